#include "kernels/compiler/builder.h"

struct params {
    double sigma;
    int radius, border;
};

/* For each position along a side, the share of the weights that falls within it. */
static const double *shares_inside(struct fl_builder *builder, const double *weights, int radius,
                                   int side)
{
    double *shares = fl_builder_temporary(builder, side * sizeof *shares);
    for (int at = 0; shares && at < side; at++)
        for (int i = FL_MAX(-radius, -at); i <= FL_MIN(radius, side - 1 - at); i++)
            shares[at] += weights[i < 0 ? -i : i];
    return shares;
}

static void renormalize(struct fl_builder *builder, const double *weights, int radius)
{
    const struct fl_shape shape = builder->shape;
    const double *across = shares_inside(builder, weights, radius, shape.width);
    const double *down = shares_inside(builder, weights, radius, shape.height);
    float *factors = fl_builder_temporary(builder, fl_shape_pixels(shape) * sizeof *factors);
    for (int y = 0; factors && y < shape.height; y++)
        for (int x = 0; x < shape.width; x++)
            factors[(size_t)y * shape.width + x] = (float)(1 / (across[x] * down[y]));

    const struct fl_scale_args args = {fl_builder_plane(builder, factors)};
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_scale, FL_ARGS(args), .streams = true});
}

static int radius_of(const struct params *params)
{
    return params->radius >= 0 ? params->radius : (int)floor(4 * params->sigma + 0.5);
}

static void build_sum(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    const int radius = radius_of(params);

    double weights[FL_MAX_RADIUS + 1] = {0}, total = 0;
    for (int i = 0; i <= radius; i++) {
        weights[i] = exp(-0.5 * i * i / (params->sigma * params->sigma));
        total += i ? 2 * weights[i] : weights[i];
    }
    float rounded[FL_MAX_RADIUS + 1] = {0};
    for (int i = 0; i <= radius; i++) {
        weights[i] /= total;
        rounded[i] = (float)weights[i];
    }

    const bool near = radius <= FL_SMOOTH_MAX_NEAR;
    struct fl_smooth_args args = {0};
    if (near)
        memcpy(args.near, rounded, sizeof args.near);
    else
        args.wide = fl_builder_memory(builder, rounded, sizeof rounded);

    fl_builder_op(builder,
                  (struct fl_op_spec){near ? FL_OP_smooth_x1 + radius - 1 : FL_OP_smooth_wide,
                                      FL_ARGS(args), .rx = radius, .border = params->border});
    fl_builder_op(builder,
                  (struct fl_op_spec){near ? FL_OP_smooth_y1 + radius - 1 : FL_OP_smooth_wide,
                                      FL_ARGS(args), .ry = radius, .border = params->border});
    if (params->border == FL_BORDER_RENORMALIZE)
        renormalize(builder, weights, radius);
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

const struct fl_stage fl_stage_gaussian = {
    .name = "gaussian",
    .summary = "Smooth with a normalised Gaussian",
    .example = "sigma=2.5",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_KEEPS_MEANING,
    .build = build,
};
