#include "kernels/compiler/blurring.h"

#include <stdlib.h>

#include "kernels/ops/blur.h"

/* From this radius on, that of a sigma of 2, `auto` takes the tensor cores. On an H100 they are
 * 4 % slower than the plain kernel at a sigma of 1, and 20 % faster at 4. */
#define LEAST_TENSOR_RADIUS 8

/* Rounds the running sum from the outside in, so that the errors of neighbours cancel and the
 * total is exact. Returns the power of two that it is. */
static int quantize(double sigma, int radius, uint32_t *weights)
{
    double bell[FL_MAX_RADIUS + 1], area = 0;
    for (int i = 0; i <= radius; i++) {
        bell[i] = exp(-0.5 * i * i / (sigma * sigma));
        area += i ? 2 * bell[i] : bell[i];
    }

    const int shift = ilogb((UINT16_MAX - 1) * area);
    double exact = 0;
    uint32_t given = 0;
    for (int i = radius; i > 0; i--) {
        exact += ldexp(bell[i] / area, shift);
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

/* For each position along a side, all of the weights over those that fall within it. */
static const double *edge_factors(struct fl_builder *builder, const struct fl_blur_args *args,
                                  const uint32_t *weights, int side)
{
    double *factors = fl_builder_temporary(builder, side * sizeof *factors);
    for (int at = 0; factors && at < side; at++) {
        double inside = 0;
        for (int i = FL_MAX(-args->radius, -at); i <= FL_MIN(args->radius, side - 1 - at); i++)
            inside += weights[abs(i)];
        factors[at] = ldexp(1 / inside, args->shift);
    }
    return factors;
}

static void renormalize(struct fl_builder *builder, const struct fl_blur_args *blur,
                        const uint32_t *weights)
{
    const double *across = edge_factors(builder, blur, weights, blur->shape.width);
    const double *down = edge_factors(builder, blur, weights, blur->shape.height);
    const size_t count = fl_shape_pixels(blur->shape);
    float *factors = fl_builder_temporary(builder, count * sizeof *factors);
    for (size_t i = 0; factors && i < count; i++)
        factors[i] = (float)(across[i % blur->shape.width] * down[i / blur->shape.width]);

    const struct fl_scale_args args = {fl_builder_plane(builder, factors)};
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_scale, FL_ARGS(args), .streams = true});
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
        .radius = (int)floor(4 * spec->sigma + 0.5),
        .zero_border = spec->border != FL_BORDER_REPLICATE,
        .from = fl_builder_settle(builder),
    };
    uint32_t weights[FL_MAX_RADIUS + 1] = {0};
    args.shift = quantize(spec->sigma, args.radius, weights);
    args.weights = fl_builder_memory(builder, weights, sizeof weights);
    if (spec->engine == FL_BLUR_AUTO ? args.radius >= LEAST_TENSOR_RADIUS
                                     : spec->engine == FL_BLUR_TENSOR)
        args.band = lay_out_band(builder, weights, args.radius);

    const size_t bytes =
        sizeof(float) * FL_PITCH(shape.width) * FL_ROUND_UP(shape.height, FL_BLUR_TILE);
    args.codes = fl_builder_memory(builder, NULL, bytes);
    args.to = fl_builder_memory(builder, NULL, bytes);
    args.peak = fl_builder_memory(builder, NULL, sizeof *args.peak);
    for (; args.phase < FL_BLUR_PHASES; args.phase++)
        fl_builder_job(builder,
                       (struct fl_job_spec){FL_KERNEL_blur, .extent = shape, FL_ARGS(args)});

    const struct fl_fetch_args result = {args.to};
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_fetch, FL_ARGS(result), .streams = true});
    if (spec->border == FL_BORDER_RENORMALIZE)
        renormalize(builder, &args, weights);
    *blurring->sharp = args.from;
}

const float *fl_blur_emit(struct fl_builder *builder, const struct fl_blur_spec *spec)
{
    const float *sharp = NULL;
    fl_builder_weighted_sum(builder, build_sum, &(struct blurring){spec, &sharp}, 1);
    return sharp;
}
