#include "kernels/compiler/storing.h"

struct params {
    int keep;
};

static void prepare(void *args, const void *params, const struct fl_moment *moment)
{
    (void)params;
    fl_stored_prepare(args, moment, true);
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    fl_stored_build(builder, (struct fl_stored_spec){params->keep, FL_STORED_ALL, .hook = prepare});
}

static void report(const void *params, const void *report, struct fl_reporter *reporter)
{
    (void)params;
    reporter->number(reporter, "peak_frames", ((const struct fl_stored_report *)report)->frames);
}

static const struct fl_option options[] = {
    {.name = "keep",
     .help = "after log, max collects iodine and min carbon dioxide",
     .type = FL_OPTION_CHOICE,
     .offset = offsetof(struct params, keep),
     .initial = "max",
     .choices = fl_extreme_names},
    {0},
};

/** reference: stages peak
 *
 * Only [lit frames](#the-beam) count, and `stats` has their number as `peak_frames`. Before the
 * first one, frames pass unchanged. The stage collects noise too, so filter first. It starts
 * afresh with each series and on `fluorod-ctl cue peak`.
 */
const struct fl_stage fl_stage_peak = {
    .name = "peak",
    .summary = "Show each pixel's running maximum or minimum",
    .cue = "starts afresh",
    .image = "peak image",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_DELAYS | FL_STAGE_KEEPS_MEANING | FL_STAGE_FOLLOWS_BEAM,
    .state_lives = FL_WHILE_SAME_MEANING,
    .build = build,
    .report = report,
};
