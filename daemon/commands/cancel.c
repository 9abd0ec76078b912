/** reference: commands cancel
 * The `calibrate` request that waits for frames fails, and the calibration stays as it was. The
 * reply has `cancelled`, which is false if none was waiting.
 */
#include "daemon/commands/context.h"

static void run(struct fl_request *request)
{
    const bool cancelled =
        fl_capture_requests_cancel(request->context->captures, FL_CAPTURE_SUMS, "it was cancelled");
    fl_request_answer(request, json_pack("{sb}", "cancelled", cancelled));
}

const struct fl_command fl_command_cancel = {
    .name = "cancel",
    .summary = "Give up the calibration in progress",
    .http_post = true,
    .run = run,
};
