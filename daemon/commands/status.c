/** reference: commands status
 * The reply has the members that the [figures](figures.md) list.
 */
#include "daemon/commands/context.h"
#include "daemon/monitor/figures.h"

static void run(struct fl_request *request)
{
    fl_request_answer(request, fl_status_json(request->context->monitoring));
}

const struct fl_command fl_command_status = {
    .name = "status",
    .summary = "Show the settings, and account for every frame",
    .http_get = "{}",
    .run = run,
};
