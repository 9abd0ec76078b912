/** reference: commands drain
 * The reply comes when every frame received before the request has been sent on the lossless
 * outputs, and is safe in a recording if one is running. It has the number of frames `processed`.
 * The stream need not pause. After the timeout the request fails, and the error names what holds
 * the frames. Either way, the log then has the warnings that it had been holding back.
 */
#include <errno.h>

#include "daemon/commands/context.h"

struct members {
    double timeout_ms;
    bool counted;
};

static void drained(void *context, const char *obstacle)
{
    struct fl_request *request = context;
    const int64_t processed = fl_ledger_read(request->context->path->ledger).processed;
    fl_warnings_flush(&request->context->monitoring->warnings);
    if (obstacle)
        fl_request_fail(request, -ETIMEDOUT, "the drain timed out with %s", obstacle);
    else
        fl_request_answer(request, json_pack("{sI}", "processed", processed));
}

static void run(struct fl_request *request)
{
    const struct members *members = request->members;
    if (fl_drains_start(request->context->drains,
                        members->counted ? FL_DRAIN_COUNTED : FL_DRAIN_OUTPUTS,
                        (int64_t)(members->timeout_ms * FL_NS_PER_MS), drained, request) < 0)
        fl_request_fail(request, -ENOMEM, "no memory to drain");
}

static const struct fl_member members[] = {
    {FL_MEMBER(struct members, timeout_ms), "how long to wait before naming what holds the frames",
     FL_TIMEOUT(10000, 0)},
    {FL_MEMBER(struct members, counted),
     "only for frames that are counted as received, which saves looking into the sockets for 20 ms",
     .usage = FL_NO_USAGE},
    {0},
};

const struct fl_command fl_command_drain = {
    .name = "drain",
    .summary = "Wait until all frames received so far have left",
    .members = members,
    .members_size = sizeof(struct members),
    .waits = true,
    .run = run,
};
