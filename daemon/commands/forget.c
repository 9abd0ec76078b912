/** reference: commands forget
 * The next frame is processed as if the daemon had just started with the present settings. This
 * goes further than the end of a series, which leaves such things as a road map or a held picture.
 */
#include "daemon/commands/context.h"
#include "daemon/pipeline/pump.h"

static void run(struct fl_request *request)
{
    fl_pump_forget(request->context->path->pump);
    fl_request_answer(request, json_object());
}

const struct fl_command fl_command_forget = {
    .name = "forget",
    .summary = "Make all stages forget the frames so far, of every source",
    .run = run,
};
