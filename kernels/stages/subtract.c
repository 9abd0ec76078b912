#include "kernels/compiler/storing.h"

enum take {
    TAKE_EACH_SERIES,
    TAKE_ON_COMMAND
};

struct params {
    int frames, take;
    double steady;
    struct fl_overlay overlay;
};

static void prepare(void *opaque_args, const void *opaque, const struct fl_moment *moment)
{
    const struct params *params = opaque;
    struct fl_stored_decide_args *args = opaque_args;
    fl_stored_prepare(args, moment, params->take == TAKE_EACH_SERIES);
    args->waits = params->take == TAKE_ON_COMMAND && !moment->cued;
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    fl_stored_build(builder, (struct fl_stored_spec){FL_STORED_MEAN, params->frames,
                                                     .steady = params->steady,
                                                     .overlay = &params->overlay, .hook = prepare});
}

static void report(const void *params, const void *report, struct fl_reporter *reporter)
{
    reporter->number(reporter, "mask_frames", ((const struct fl_stored_report *)report)->frames);
    fl_overlay_report(&((const struct params *)params)->overlay, report, reporter);
}

static const struct fl_option options[] = {
    {.name = "frames",
     .help = "how many frames are averaged into the mask",
     .type = FL_OPTION_INTEGER,
     .offset = offsetof(struct params, frames),
     .initial = "8",
     .min = 1,
     .max = 1024},
    {.name = "take",
     .help = "series takes a new mask as each series starts; command does so only on a cue",
     .type = FL_OPTION_CHOICE,
     .offset = offsetof(struct params, take),
     .initial = "series",
     .choices = (const char *const[]){"series", "command", NULL}},
    FL_NUMBER_OPTION(struct params, steady,
                     "the share by which the levels of the mask's frames may differ; 0 for any",
                     .initial = "0", .max = 1),
    FL_OVERLAY_OPTIONS(struct params),
    {0},
};

/** reference: stages subtract
 *
 *     y = x - (1 - landmark) * mask
 *
 * The mask is the mean of the first `frames` [lit frames](#the-beam). Until it is complete, the
 * mean so far is subtracted, and `stats` has its number of frames as `mask_frames`. Before the
 * first one, frames pass unchanged. `fluorod-ctl cue subtract` takes a new mask from the next
 * frames. With `take=command` the stage waits for that, and [keeps the
 * mask](#what-stages-remember) from one series to the next.
 *
 * `steady` keeps half-lit frames and a detector's afterglow out of the mask. The mask starts
 * afresh if a frame's level differs from that of the mask's first frame by more than this share.
 * A complete mask starts afresh only if the level more than doubles.
 *
 * `dx` and `dy` move the complete mask by bilinear interpolation, and its edge pixels repeat.
 * With `shift` the stage [finds that shift itself](#following-the-patient).
 */
const struct fl_stage fl_stage_subtract = {
    .name = "subtract",
    .summary = "Subtract a mask that is averaged from the stream; after log, this is DSA",
    .example = "frames=2 landmark=0.1 dx=0.5 dy=-1.25",
    .cue = "takes a new mask",
    .image = "mask",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_NONLINEAR | FL_STAGE_FOLLOWS_BEAM,
    .state_lives = FL_WHILE_SAME_MEANING,
    .build = build,
    .report = report,
};
