#include <errno.h>

#include "kernels/compiler/denoising.h"

struct params {
    struct fl_noise_spec noise;
    double weight, still, moving, step;
};

static int check(const void *opaque, struct fl_error *error)
{
    const struct params *params = opaque;
    if (params->moving <= params->still)
        return fl_fail(error, -EINVAL, "moving=%g is not above still=%g", params->moving,
                       params->still);
    return 0;
}

static void aim_poll(void *args, const void *params, const struct fl_moment *moment)
{
    (void)params;
    ((struct fl_poll_args *)args)->past = moment->age ? moment->past : NULL;
}

static void aim_difference(void *args, const void *params, const struct fl_moment *moment)
{
    (void)params;
    ((struct fl_temporal_past_args *)args)->pixels = moment->past;
}

static void aim_blend(void *opaque, const void *params, const struct fl_moment *moment)
{
    (void)params;
    struct fl_temporal_args *args = opaque;
    args->past.pixels = moment->past;
    args->past.first = moment->age == 0;
    args->next_pixels = moment->next;
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    const size_t plane_bytes = fl_builder_plane_bytes(builder);
    fl_builder_state(builder, 2 * plane_bytes);

    const float *answers = fl_poll_emit(builder, aim_poll);
    const struct fl_temporal_args args = {
        .past = {.answers = answers,
                 .beam = fl_builder_beam(builder),
                 .least_change = (float)params->step,
                 .voids = builder->voids},
        .memory_offset = (uint32_t)(plane_bytes / sizeof(float)),
        .noise = fl_noise_choose(builder, params->noise, answers),
        .weight = (float)params->weight,
        .still = (float)params->still,
        .slope = (float)(1 / (params->moving - params->still)),
    };
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_temporal_difference, FL_ARGS(args.past),
                                               .marks = builder->voids, .streams = true,
                                               .hook = aim_difference});
    fl_builder_op(builder,
                  (struct fl_op_spec){FL_OP_temporal, FL_ARGS(args), .rx = FL_TEMPORAL_RADIUS,
                                      .ry = FL_TEMPORAL_RADIUS, .border = FL_BORDER_ZERO,
                                      .marks = builder->voids, .hook = aim_blend});
}

static const struct fl_option options[] = {
    {.name = "weight",
     .help = "the new frame's share of the result where nothing moves",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, weight),
     .initial = "0.1",
     .min = 0.01,
     .max = 1},
    {.name = "still",
     .help = "a change up to this many standard deviations is noise",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, still),
     .initial = "2",
     .max = 100},
    {.name = "moving",
     .help = "a change from this many standard deviations on is followed at once",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, moving),
     .initial = "4",
     .min = 0.1,
     .max = 1000},
    {.name = "step",
     .help = "the share by which the whole frame's level must change to rescale the past",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, step),
     .initial = "0.01",
     .max = 3},
    FL_NOISE_GAIN_OPTION,
    FL_READ_NOISE_OPTION,
    {0},
};

const struct fl_stage fl_stage_temporal = {
    .name = "temporal",
    .summary = "Reduce noise by averaging over time wherever nothing moves",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_CALIBRATED | FL_STAGE_DELAYS | FL_STAGE_KEEPS_MEANING | FL_STAGE_FOLLOWS_BEAM,
    .check = check,
    .build = build,
};
