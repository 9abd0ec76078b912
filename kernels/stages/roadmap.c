#include "kernels/compiler/storing.h"

enum phase {
    PHASE_COLLECT,
    PHASE_GUIDE
};

struct params {
    int phase, keep;
    struct fl_overlay overlay;
};

/* The map is made in one run to be used in the next, so it outlasts a series. */
static void prepare(void *args, const void *params, const struct fl_moment *moment)
{
    (void)params;
    fl_stored_prepare(args, moment, false);
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    struct fl_stored_spec spec = {params->keep, .hook = prepare};
    if (params->phase == PHASE_COLLECT)
        spec.wanted = FL_STORED_ALL;
    else
        spec.overlay = &params->overlay;
    fl_stored_build(builder, spec);
}

static void report(const void *opaque, const void *report, struct fl_reporter *reporter)
{
    const struct params *params = opaque;
    reporter->number(reporter, "map_frames", ((const struct fl_stored_report *)report)->frames);
    if (params->phase == PHASE_GUIDE)
        fl_overlay_report(&params->overlay, report, reporter);
}

static const struct fl_option options[] = {
    {.name = "phase",
     .help = "collect makes and shows the map; guide subtracts it from the live frame",
     .type = FL_OPTION_CHOICE,
     .offset = offsetof(struct params, phase),
     .initial = "collect",
     .choices = (const char *const[]){"collect", "guide", NULL}},
    {.name = "keep",
     .help = "after log, max collects iodine and min carbon dioxide",
     .type = FL_OPTION_CHOICE,
     .offset = offsetof(struct params, keep),
     .initial = "max",
     .choices = fl_extreme_names},
    FL_OVERLAY_OPTIONS(struct params),
    {0},
};

/** reference: stages roadmap
 *
 * With `phase=collect` the stage works as [`peak`](#peak) does. With `phase=guide` it subtracts
 * that image from the live one, as [`subtract`](#subtract) does. The map is kept from one series
 * to the next, until `fluorod-ctl cue roadmap`. `stats` has its number of frames as
 * `map_frames`. While it guides, `shift` lets the map [follow the patient](#following-the-patient).
 *
 *     fluorod-ctl chain 'offset | gain | defect | temporal | log | roadmap | window low=-0.6 high=0.6'
 *     # Inject the contrast agent. Then:
 *     fluorod-ctl set roadmap.phase=guide roadmap.landmark=0.1
 */
const struct fl_stage fl_stage_roadmap = {
    .name = "roadmap",
    .summary = "Collect the vessels' peak image, and then subtract it from live frames",
    .cue = "forgets the map",
    .image = "road map",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_DELAYS | FL_STAGE_FOLLOWS_BEAM,
    .state_lives = FL_WHILE_SAME_MEANING,
    .build = build,
    .report = report,
};
