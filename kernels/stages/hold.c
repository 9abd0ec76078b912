#include "kernels/compiler/storing.h"

struct params {
    double full;
};

/* The picture outlasts its series. */
static void prepare(void *args, const void *params, const struct fl_moment *moment)
{
    (void)params;
    fl_stored_prepare(args, moment, false);
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    builder->held = fl_stored_build(
        builder, (struct fl_stored_spec){FL_STORED_LAST, .full = params->full, .hook = prepare});
}

static void report(const void *params, const void *report, struct fl_reporter *reporter)
{
    (void)params;
    reporter->flag(reporter, "held", ((const struct fl_stored_report *)report)->shown);
}

static const struct fl_option options[] = {
    {.name = "full",
     .help = "a frame counts as fully lit if it has this share of the kept frame's level",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, full),
     .initial = "0.9",
     .max = 1},
    {0},
};

/** reference: stages hold
 *
 * This is last-image hold. While [the beam is off](#the-beam), `stats` has `"held": true`. A
 * viewer should show that, since the picture is not live. fluorod makes no frames of its own, so
 * the detector must go on sending.
 *
 * The picture is kept from one series to the next, until `fluorod-ctl cue hold`. After a
 * `window`, it is kept as it was before that stage, so it follows changes to the window.
 *
 * The last frame of a run is often half lit. A frame is therefore kept only if its level reaches
 * `full` times that of the kept one, or is within that share of the last lit frame's.
 */
const struct fl_stage fl_stage_hold = {
    .name = "hold",
    .summary = "Show the last fully lit frame while the beam is off",
    .cue = "forgets the picture",
    .image = "held picture",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_DELAYS | FL_STAGE_HOLDS | FL_STAGE_KEEPS_NOISE | FL_STAGE_KEEPS_MEANING |
             FL_STAGE_FOLLOWS_BEAM,
    .state_lives = FL_WHILE_SAME_VIEW,
    .build = build,
    .report = report,
};
