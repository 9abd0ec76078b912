#include "kernels/builder.h"

struct params {
    int frames;
};

static uint32_t frames_in_mean(const struct params *params, const struct fl_moment *moment)
{
    return (uint32_t)(moment->age % params->frames) + 1;
}

static void prepare_mean(void *args, const void *params, const struct fl_moment *moment)
{
    const uint32_t frames = frames_in_mean(params, moment);
    *(struct fl_recursive_args *)args = (struct fl_recursive_args){
        .past = moment->past,
        .next = moment->next,
        .weight = 1 / (float)frames,
        .first = frames == 1,
    };
}

static void prepare_report(void *args, const void *params, const struct fl_moment *moment)
{
    *(struct fl_average_report_args *)args =
        (struct fl_average_report_args){moment->report, frames_in_mean(params, moment)};
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    /* State of another size is not inherited, so a new length starts a new group. */
    fl_builder_state(builder, fl_builder_plane_bytes(builder) + params->frames);
    fl_builder_op(builder,
                  (struct fl_op_spec){FL_OP_recursive, .streams = true, .hook = prepare_mean});

    const struct fl_average_report_args args = {0};
    fl_builder_report(builder, sizeof *args.report);
    fl_builder_job(builder,
                   (struct fl_job_spec){FL_KERNEL_each, FL_OP_average_report, FL_ONE_PIXEL,
                                        FL_ARGS(args), .aside = true, .hook = prepare_report});
}

static void report(const void *params, const void *report, struct fl_reporter *reporter)
{
    (void)params;
    reporter->number(reporter, "averaged", *(const uint32_t *)report);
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

const struct fl_stage fl_stage_average = {
    .name = "average",
    .summary = "Give the plain mean of each group of frames, as it builds up",
    .options = options,
    .params_size = sizeof(struct params),
    .build = build,
    .report = report,
};
