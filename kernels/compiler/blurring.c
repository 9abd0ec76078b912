#include "kernels/compiler/blurring.h"

#include <stdlib.h>

#include "kernels/ops/blur.h"

/* From this radius on, that of a sigma of 2, `auto` takes the tensor cores. On an H100 they are
 * 4 % slower than the plain kernel at a sigma of 1, and 20 % faster at 4. */
#define LEAST_TENSOR_RADIUS 8

void fl_gaussian_weights(double sigma, int radius, double *weights)
{
    double total = 0;
    for (int i = 0; i <= radius; i++) {
        weights[i] = exp(-0.5 * i * i / (sigma * sigma));
        total += i ? 2 * weights[i] : weights[i];
    }
    for (int i = 0; i <= radius; i++)
        weights[i] /= total;
}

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

void fl_gaussian_renormalize(struct fl_builder *builder, const double *weights, int radius)
{
    const struct fl_shape shape = builder->shape;
    const double *across = shares_inside(builder, weights, radius, shape.width);
    const double *down = shares_inside(builder, weights, radius, shape.height);
    float *factors = fl_builder_temporary(builder, fl_shape_pixels(shape) * sizeof *factors);
    for (int y = 0; factors && y < shape.height; y++)
        for (int x = 0; x < shape.width; x++)
            factors[(size_t)y * shape.width + x] = (float)(1 / (across[x] * down[y]));

    const struct fl_scale_args args = {fl_builder_plane(builder, factors)};
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_scale, FL_ARGS(args), .streams = 1});
}

/* Rounds the running sum from the outside in, so that the errors of neighbours cancel and the
 * total is exact. Returns the power of two that it is. */
static int quantize(double sigma, int radius, uint32_t *weights)
{
    double bell[FL_MAX_RADIUS + 1] = {0};
    fl_gaussian_weights(sigma, radius, bell);
    const int shift = ilogb((UINT16_MAX - 1) / bell[0]);
    double exact = 0;
    uint32_t given = 0;
    for (int i = radius; i > 0; i--) {
        exact += ldexp(bell[i], shift);
        weights[i] = (uint32_t)lround(exact) - given;
        given += weights[i];
    }
    weights[0] = (1U << shift) - 2 * given;
    return shift;
}

static const uint8_t *lay_out_band(struct fl_builder *builder, const uint32_t *weights, int radius)
{
    uint8_t band[FL_BLUR_BAND_TILES(FL_MAX_RADIUS)][FL_BLUR_WEIGHT_BYTES][FL_BLUR_TILE]
                [FL_BLUR_TILE] = {0};
    for (int result = 0; result < FL_BLUR_TILE; result++) {
        for (int offset = -radius; offset <= radius; offset++) {
            const int tap = FL_BLUR_MARGIN(radius) + result + offset;
            for (int byte = 0; byte < FL_BLUR_WEIGHT_BYTES; byte++)
                band[tap / FL_BLUR_TILE][byte][result][tap % FL_BLUR_TILE] =
                    (uint8_t)(weights[abs(offset)] >> 8 * byte);
        }
    }
    return fl_builder_memory(builder, band, sizeof band);
}

struct blurring {
    const struct fl_blur_spec *spec;
    const float **sharp; /* where to leave the plane that was blurred */
};

static void build_sum(const void *context, struct fl_builder *builder)
{
    const struct blurring *blurring = context;
    const struct fl_blur_spec *spec = blurring->spec;
    const struct fl_shape shape = builder->shape;
    struct fl_blur_args args = {
        .shape = shape,
        .radius = fl_gaussian_radius(spec->sigma),
        .zero_border = spec->border != FL_BORDER_REPLICATE,
        .from = fl_builder_settle(builder),
    };
    uint32_t weights[FL_MAX_RADIUS + 1] = {0};
    args.shift = quantize(spec->sigma, args.radius, weights);
    args.weights = fl_builder_memory(builder, weights, sizeof weights);
    if (spec->engine == FL_BLUR_AUTO ? args.radius >= LEAST_TENSOR_RADIUS
                                     : spec->engine == FL_BLUR_TENSOR)
        args.band = lay_out_band(builder, weights, args.radius);
    args.insists = spec->engine == FL_BLUR_TENSOR;

    const size_t bytes =
        sizeof(float) * FL_PITCH(shape.width) * FL_ROUND_UP(shape.height, FL_BLUR_TILE);
    args.codes = fl_builder_memory(builder, NULL, bytes);
    args.to = fl_builder_memory(builder, NULL, bytes);
    args.peak = fl_builder_memory(builder, NULL, sizeof *args.peak);
    for (; args.phase < FL_BLUR_PHASES; args.phase++)
        fl_builder_job(builder,
                       (struct fl_job_spec){FL_KERNEL_blur, .extent = shape, FL_ARGS(args)});

    const struct fl_fetch_args result = {args.to};
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_fetch, FL_ARGS(result), .streams = 1});
    double shares[FL_MAX_RADIUS + 1] = {0};
    for (int i = 0; i <= args.radius; i++)
        shares[i] = ldexp(weights[i], -args.shift);
    if (spec->border == FL_BORDER_RENORMALIZE)
        fl_gaussian_renormalize(builder, shares, args.radius);
    *blurring->sharp = args.from;
}

const float *fl_blur_emit(struct fl_builder *builder, const struct fl_blur_spec *spec)
{
    const float *sharp = NULL;
    fl_builder_weighted_sum(builder, build_sum, &(struct blurring){spec, &sharp}, 1);
    return sharp;
}
