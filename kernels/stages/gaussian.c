/* Separable: along the rows, then down the columns. Every border mode separates too. */
#include "kernels/compiler/blurring.h"

/* begin ops */
#include "kernels/ops/lanes.h"

#define FL_OPS_gaussian(POINT, NEAR, WIDE, EACH)               \
    NEAR(smooth_x1, smooth_near, smooth, 1, 0)                 \
    NEAR(smooth_x2, smooth_near, smooth, 2, 0)                 \
    NEAR(smooth_x3, smooth_near, smooth, 3, 0)                 \
    NEAR(smooth_x4, smooth_near, smooth, 4, 0)                 \
    NEAR(smooth_y1, smooth_near, smooth, 0, 1)                 \
    NEAR(smooth_y2, smooth_near, smooth, 0, 2)                 \
    NEAR(smooth_y3, smooth_near, smooth, 0, 3)                 \
    NEAR(smooth_y4, smooth_near, smooth, 0, 4)                 \
    WIDE(smooth_middle, smooth, 8, 8, 2, 4, FL_WIDE_SEPARABLE) \
    WIDE(smooth_wide, smooth, 0, 0, 4)

enum {
    FL_SMOOTH_MAX_NEAR = 4,
    FL_SMOOTH_MAX_MIDDLE = 8,
};

/* Weights by distance from the centre. */
struct fl_smooth_args {
    float near[FL_SMOOTH_MAX_MIDDLE + 1]; /* 0 beyond the radius */
    const float *wide;
};

/* The weights are positive and add up to 1, so a sum can overflow only by its rounding, and never
 * to NaN. That is why each tap is weighted before it is added to its mirror image. */
FL_INLINE fl_lanes fl_smooth_pair(struct fl_window window, int distance, float weight)
{
    const int dx = window.rx ? distance : 0, dy = distance - dx;
    return fl_tap(window, -dx, -dy) * weight + fl_tap(window, dx, dy) * weight;
}

FL_INLINE fl_lanes fl_smooth_near(const struct fl_smooth_args *args, struct fl_site site,
                                  struct fl_window window)
{
    (void)site;
    fl_lanes sum = fl_tap(window, 0, 0) * args->near[0];
    FL_UNROLL
    for (int i = 1; i <= window.rx + window.ry; i++)
        sum = sum + fl_smooth_pair(window, i, args->near[i]);
    return fl_finite(sum);
}

/* From the outside in: small terms first. */
FL_INLINE fl_lanes fl_smooth_wide(const struct fl_smooth_args *args, struct fl_site site,
                                  struct fl_window window)
{
    (void)site;
    fl_lanes sum = fl_splat(0);
    for (int i = window.rx + window.ry; i > 0; i--)
        sum = sum + fl_smooth_pair(window, i, args->wide[i]);
    return fl_finite(sum + fl_tap(window, 0, 0) * args->wide[0]);
}

/* The same sum, with a window that is fixed. */
FL_INLINE fl_lanes fl_smooth_middle(const struct fl_smooth_args *args, struct fl_site site,
                                    struct fl_window window)
{
    (void)site;
    fl_lanes sum = fl_splat(0);
    FL_UNROLL
    for (int i = FL_SMOOTH_MAX_MIDDLE; i > 0; i--)
        sum = sum + fl_smooth_pair(window, i, args->near[i]);
    return fl_finite(sum + fl_tap(window, 0, 0) * args->near[0]);
}
/* end ops */

struct params {
    double sigma;
    int radius, border;
};

static int radius_of(const struct params *params)
{
    return params->radius >= 0 ? params->radius : fl_gaussian_radius(params->sigma);
}

static void build_sum(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    const int radius = radius_of(params);

    double weights[FL_MAX_RADIUS + 1];
    fl_gaussian_weights(params->sigma, radius, weights);
    float rounded[FL_MAX_RADIUS + 1] = {0};
    for (int i = 0; i <= radius; i++)
        rounded[i] = (float)weights[i];

    struct fl_smooth_args args = {0};
    memcpy(args.near, rounded, sizeof args.near);
    struct fl_op_spec along = {FL_OP_smooth_wide, FL_ARGS(args), .rx = radius,
                               .border = params->border};
    struct fl_op_spec down = {FL_OP_smooth_wide, FL_ARGS(args), .ry = radius,
                              .border = params->border};
    if (radius <= FL_SMOOTH_MAX_NEAR) {
        along.kind = FL_OP_smooth_x1 + radius - 1;
        down.kind = FL_OP_smooth_y1 + radius - 1;
        along.symmetry = down.symmetry = FL_SYMMETRY_ALL;
        along.transposed = down.kind;
        down.transposed = along.kind;
    } else if (radius <= FL_SMOOTH_MAX_MIDDLE) {
        along.kind = down.kind = FL_OP_smooth_middle;
        along.rx = down.ry = FL_SMOOTH_MAX_MIDDLE;
    } else {
        args.wide = fl_builder_memory(builder, rounded, sizeof rounded);
    }
    fl_builder_op(builder, along);
    fl_builder_op(builder, down);
    if (params->border == FL_BORDER_RENORMALIZE)
        fl_gaussian_renormalize(builder, weights, radius);
}

static void build(const void *params, struct fl_builder *builder)
{
    if (radius_of(params) > 0)
        fl_builder_weighted_sum(builder, build_sum, params, 1);
}

static const struct fl_option options[] = {
    {.name = "sigma",
     .help = "the standard deviation, in pixels",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, sigma),
     .initial = "1",
     .min = 0.01,
     .max = 32},
    {.name = "radius",
     .help = "where the weights end; by default int(4 sigma + 0.5)",
     .type = FL_OPTION_INTEGER,
     .offset = offsetof(struct params, radius),
     .max = FL_MAX_RADIUS},
    FL_BORDER_OPTION(struct params),
    {0},
};

/** reference: stages gaussian
 *
 * The weights are exp(-d ^ 2 / (2 * sigma ^ 2)) at a distance of d pixels, out to `radius` along
 * each axis, and are scaled to add up to 1. For a large `sigma`, `blur` is faster.
 */
const struct fl_stage fl_stage_gaussian = {
    .name = "gaussian",
    .summary = "Smooth with a normalised Gaussian",
    .example = "sigma=2.5",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_KEEPS_MEANING,
    .build = build,
};
