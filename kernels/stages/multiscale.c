#include <errno.h>

#include "kernels/compiler/builder.h"
#include "kernels/ops/pyramid.h"

struct params {
    struct fl_matrix gains;
    double knee, range;
};

static int check(const void *opaque, struct fl_error *error)
{
    const int bands = ((const struct params *)opaque)->gains.columns;
    if (bands > FL_PYRAMID_MAX_BANDS)
        return fl_fail(error, -EINVAL, "gains has %d bands, and may have up to %d", bands,
                       FL_PYRAMID_MAX_BANDS);
    return 0;
}

static struct fl_pyramid_level level_above(struct fl_builder *builder, struct fl_shape below)
{
    struct fl_pyramid_level level = {{FL_DIVIDE_UP(below.width, 2), FL_DIVIDE_UP(below.height, 2)}};
    const size_t bytes = sizeof(float) * FL_PITCH(level.shape.width) * level.shape.height;
    level.pixels = fl_builder_memory(builder, NULL, bytes);
    level.change = fl_builder_memory(builder, NULL, bytes);
    return level;
}

static void emit(struct fl_builder *builder, struct fl_pyramid_args args)
{
    args.sparse = builder->voids;
    const int items = args.step == FL_PYRAMID_COMPRESS ? 1 : args.coarse.shape.height;
    fl_builder_job(builder,
                   (struct fl_job_spec){FL_KERNEL_pyramid, .extent = {1, items}, FL_ARGS(args)});
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    const int bands = params->gains.columns;
    const float excess = (float)(params->range - 1);

    struct fl_pyramid_level levels[FL_PYRAMID_MAX_BANDS + 1] = {{builder->shape}};
    fl_builder_set_voids(builder, NAN);
    levels[0].pixels = (float *)fl_builder_settle(builder);
    levels[0].change = fl_builder_replace(builder);
    for (int i = 0; i < bands; i++) {
        levels[i + 1] = level_above(builder, levels[i].shape);
        emit(builder, (struct fl_pyramid_args){FL_PYRAMID_REDUCE, levels[i], levels[i + 1]});
    }
    if (params->range != 1)
        emit(builder, (struct fl_pyramid_args){FL_PYRAMID_COMPRESS, .coarse = levels[bands],
                                               .excess = excess});
    for (int i = bands - 1; i >= 0; i--)
        emit(builder,
             (struct fl_pyramid_args){FL_PYRAMID_EXPAND, levels[i], levels[i + 1], .excess = excess,
                                      .lift = (float)(params->gains.values[i] - params->range),
                                      .knee = (float)params->knee, .last = i == 0});
}

static const struct fl_option options[] = {
    {.name = "gains",
     .help = "for faint detail in each band, the finest first",
     .type = FL_OPTION_LIST,
     .offset = offsetof(struct params, gains),
     .initial = "1,1.5,1.8,1.6,1.3",
     .max = 10},
    {.name = "knee",
     .help = "detail this strong is halfway from faint to strong; the default suits logarithms",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, knee),
     .initial = "0.2",
     .min = 1e-30,
     .max = 1e30},
    {.name = "range",
     .help = "the gain for strong detail, and for what is coarser than all bands",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, range),
     .initial = "1",
     .max = 2},
    {0},
};

/** reference: stages multiscale
 *
 * The stage is meant for the image after `log`. It splits the image into up to 8 bands, by a
 * Laplacian pyramid with the kernel [1 4 6 4 1] / 16, and amplifies each:
 *
 *     detail = detail * (range + (gain - range) * knee / (knee + |detail|))
 *
 * What is coarser than all bands is multiplied by `range` about its mean, so a `range` below 1
 * compresses the image's range. A strong edge gets about the same gain at every scale, and thus
 * little halo. With all gains and `range` at 1, the input comes back bit for bit.
 */
const struct fl_stage fl_stage_multiscale = {
    .name = "multiscale",
    .summary = "Lift faint detail at each scale and compress the range, in a Laplacian pyramid",
    .example = "gains=1,1.5,2,2,1.5 knee=2000 range=0.5",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_NONLINEAR,
    .check = check,
    .build = build,
};
