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

/* `levels` has room for a job's, from any band on. */
static void emit(struct fl_builder *builder, const struct params *params, enum fl_pyramid_step step,
                 const struct fl_pyramid_level *levels, int band, int span, bool compresses)
{
    struct fl_pyramid_args args = {
        .step = step,
        .span = span,
        .excess = (float)(params->range - 1),
        .knee = (float)params->knee,
        .compresses = compresses,
        .last = band == 0,
        .sparse = builder->voids,
    };
    memcpy(args.levels, levels + band, sizeof args.levels);
    const int items = step == FL_PYRAMID_COMPRESS ? 1 : args.levels[1].shape.height;
    fl_builder_job(builder,
                   (struct fl_job_spec){FL_KERNEL_pyramid, .extent = {1, items}, FL_ARGS(args)});
}

static bool is_small(struct fl_pyramid_level level)
{
    return fl_shape_pixels(level.shape) <= (size_t)512 * 512;
}

/* Whether the launch that starts from level `top` goes on after it has made this band. */
static bool expands_with_next(const struct fl_pyramid_level *levels, int band, int top)
{
    return band > 1 && is_small(levels[band - 1]) && top - band < FL_PYRAMID_MAX_EXPANSIONS;
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    const int bands = params->gains.columns;
    struct fl_pyramid_level levels[FL_PYRAMID_MAX_BANDS + FL_PYRAMID_MAX_EXPANSIONS + 1] = {
        {builder->shape}};
    fl_builder_set_voids(builder, NAN);
    levels[0].pixels = (float *)fl_builder_settle(builder);
    levels[0].change = fl_builder_replace(builder);
    for (int i = 0; i < bands; i++) {
        levels[i].lift = (float)(params->gains.values[i] - params->range);
        levels[i + 1] = level_above(builder, levels[i].shape);
    }

    /* Each further reduction in a launch widens the apron that is worked out twice. */
    for (int i = 0, reached = 0; i < bands; i++) {
        const int most = FL_PYRAMID_MAX_REDUCTIONS - !is_small(levels[i + 1]);
        const int span = i == reached ? FL_MIN(most, bands - i) : 0;
        reached += span;
        emit(builder, params, FL_PYRAMID_REDUCE, levels, i, span, false);
    }

    /* Every block of the first expansion can afford to take the mean of a tiny top. */
    const bool compresses = params->range != 1;
    const bool joined = compresses && expands_with_next(levels, bands - 1, bands) &&
                        fl_shape_pixels(levels[bands].shape) <= 4 * FL_PYRAMID_PARTIALS;
    if (compresses)
        emit(builder, params, FL_PYRAMID_COMPRESS, levels, bands, !joined, false);
    for (int i = bands - 1, reached = bands; i >= 0; i--) {
        const int span = expands_with_next(levels, i, reached) ? 0 : reached - i;
        emit(builder, params, FL_PYRAMID_EXPAND, levels, i, span, joined && reached == bands);
        reached -= span;
    }
}

static const struct fl_option options[] = {
    {.name = "gains",
     .help = "the gain for faint detail in each band, the finest first",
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
