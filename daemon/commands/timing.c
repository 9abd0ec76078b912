/** reference: commands timing
 * The reply has the [timing figures](figures.md#timing). A reset leaves the counters and histograms
 * of `/metrics` alone.
 */
#include "daemon/commands/context.h"
#include "daemon/pipeline/passes.h"

struct members {
    bool reset, passes;
};

static void run(struct fl_request *request)
{
    const struct members *members = request->members;
    const struct fl_context *context = request->context;
    struct fl_passes *passes = context->path->passes;
    if (fl_request_has(request, "passes"))
        fl_passes_switch(passes, members->passes);

    json_t *reply = fl_timing_json(&context->monitoring->timing, context->current->settings);
    if (reply && members->reset)
        fl_timeline_reset(context->path->timeline);
    if ((reply && members->reset) || !fl_passes_are_timed(passes))
        fl_passes_reset(passes);
    fl_request_answer(request, reply);
}

static const struct fl_member members[] = {
    {FL_MEMBER(struct members, reset), "start the figures afresh after showing them"},
    {FL_MEMBER(struct members, passes),
     "break compute down by pass from now on, which slows it a little", .usage = "--passes on|off"},
    {0},
};

const struct fl_command fl_command_timing = {
    .name = "timing",
    .summary = "Show times, rates, the overlap of copies with kernels, and the bottleneck",
    .members = members,
    .members_size = sizeof(struct members),
    .http_get = "{}",
    .run = run,
};
