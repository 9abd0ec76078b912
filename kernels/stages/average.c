#include "kernels/compiler/storing.h"

struct params {
    int frames;
};

static void prepare(void *args, const void *params, const struct fl_moment *moment)
{
    (void)params;
    fl_stored_prepare(args, moment, true);
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    fl_stored_build(builder,
                    (struct fl_stored_spec){FL_STORED_GROUPS, params->frames, .hook = prepare});
}

static void report(const void *params, const void *report, struct fl_reporter *reporter)
{
    (void)params;
    reporter->number(reporter, "averaged", ((const struct fl_stored_report *)report)->frames);
}

static const struct fl_option options[] = {
    {.name = "frames",
     .help = "the length of a group; its last result is the mean of them all",
     .type = FL_OPTION_INTEGER,
     .offset = offsetof(struct params, frames),
     .initial = "16",
     .min = 1,
     .max = 4096},
    {0},
};

/** reference: stages average
 *
 * The stage is for objects that hold still. Every frame has a result, which is the mean of its
 * group so far, and `stats` has the number of frames in it as `averaged`. The group is complete
 * when that equals `frames`, and the next lit frame starts a new one.
 */
const struct fl_stage fl_stage_average = {
    .name = "average",
    .summary = "Give the plain mean of each group of frames, as it builds up",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_DELAYS | FL_STAGE_KEEPS_MEANING | FL_STAGE_FOLLOWS_BEAM,
    .build = build,
    .report = report,
};
