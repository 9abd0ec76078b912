#include "kernels/compiler/blurring.h"

/* begin ops */
#include "kernels/ops/lanes.h"

#define FL_OPS_unsharp(POINT, NEAR, WIDE, EACH)                        \
    POINT(unsharp_shrink, unsharp_sweep)                               \
    WIDE(unsharp_sweep4, unsharp_sweep, 4, 4, 3, 4, FL_WIDE_SEPARABLE) \
    WIDE(unsharp_sweep8, unsharp_sweep, 8, 8, 2, 4, FL_WIDE_SEPARABLE) POINT(unsharp, unsharp)

/* Up to this radius the blur is in floats, which takes one pass where integers take five. */
enum {
    FL_UNSHARP_MAX_RADIUS = 8
};

/* Its pixels are divided by this, so that no difference of their sums overflows. */
#define FL_UNSHARP_HEADROOM 8.0F

struct fl_unsharp_sweep_args {
    float weights[FL_UNSHARP_MAX_RADIUS + 1]; /* by distance from the centre; 0 beyond the radius */
};

FL_INLINE fl_lanes fl_unsharp_shrink(const struct fl_unsharp_sweep_args *args, struct fl_site site,
                                     fl_lanes x)
{
    (void)args, (void)site;
    return x * (1 / FL_UNSHARP_HEADROOM);
}

/* It weighs differences from the centre, so an even frame stays exactly as it is. */
FL_INLINE fl_lanes fl_unsharp_sweep(const struct fl_unsharp_sweep_args *args,
                                    struct fl_window window, int radius)
{
    const fl_lanes centre = fl_tap(window, 0, 0), twice = centre + centre;
    fl_lanes sum = fl_splat(0);
    FL_UNROLL
    for (int i = radius; i > 0; i--) {
        const int dx = window.rx ? i : 0, dy = i - dx;
        sum = sum + (fl_tap(window, -dx, -dy) + fl_tap(window, dx, dy) - twice) * args->weights[i];
    }
    return centre + sum;
}

FL_INLINE fl_lanes fl_unsharp_sweep4(const struct fl_unsharp_sweep_args *args, struct fl_site site,
                                     struct fl_window window)
{
    (void)site;
    return fl_unsharp_sweep(args, window, 4);
}

FL_INLINE fl_lanes fl_unsharp_sweep8(const struct fl_unsharp_sweep_args *args, struct fl_site site,
                                     struct fl_window window)
{
    (void)site;
    return fl_unsharp_sweep(args, window, 8);
}

struct fl_unsharp_args {
    const float *sharp;
    float amount;
    float headroom; /* by which the blurred pixels are too small */
};

FL_INLINE fl_lanes fl_unsharp(const struct fl_unsharp_args *args, struct fl_site site,
                              fl_lanes blurred)
{
    const fl_lanes x = fl_reload(args->sharp, site);
    return fl_finite(x + fl_finite(x - blurred * args->headroom) * args->amount);
}
/* end ops */

struct params {
    struct fl_blur_spec blur;
    double amount;
};

static void build_sweeps(const void *opaque, struct fl_builder *builder)
{
    const struct fl_blur_spec *blur = opaque;
    const int radius = fl_gaussian_radius(blur->sigma);
    double weights[FL_UNSHARP_MAX_RADIUS + 1];
    fl_gaussian_weights(blur->sigma, radius, weights);
    struct fl_unsharp_sweep_args args = {0};
    for (int i = 0; i <= radius; i++)
        args.weights[i] = (float)weights[i];

    const enum fl_op_kind kind = radius <= 4 ? FL_OP_unsharp_sweep4 : FL_OP_unsharp_sweep8;
    const int reach = radius <= 4 ? 4 : 8;
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_unsharp_shrink});
    fl_builder_op(builder,
                  (struct fl_op_spec){kind, FL_ARGS(args), .rx = reach, .border = blur->border});
    fl_builder_op(builder,
                  (struct fl_op_spec){kind, FL_ARGS(args), .ry = reach, .border = blur->border});
    if (blur->border == FL_BORDER_RENORMALIZE)
        fl_gaussian_renormalize(builder, weights, radius);
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    struct fl_unsharp_args args = {.amount = (float)params->amount, .headroom = 1};
    if (fl_gaussian_radius(params->blur.sigma) > FL_UNSHARP_MAX_RADIUS) {
        args.sharp = fl_blur_emit(builder, &params->blur);
    } else {
        args.sharp = fl_builder_copy_for_later(builder);
        args.headroom = FL_UNSHARP_HEADROOM;
        fl_builder_weighted_sum(builder, build_sweeps, &params->blur, 1 / FL_UNSHARP_HEADROOM);
    }
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_unsharp, FL_ARGS(args)});
}

static const struct fl_option options[] = {
    FL_BLUR_SIGMA_OPTION("2"),
    {.name = "amount",
     .help = "how much of what the blur removes is added again",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, amount),
     .initial = "0.7",
     .max = 20},
    FL_BORDER_OPTION(struct fl_blur_spec),
    {0},
};

/** reference: stages unsharp
 *
 *     y = x + amount * (x - blurred)
 *
 * The blurred image is a Gaussian of `sigma` that ends at int(4 * sigma + 0.5). Up to 8 pixels it
 * is worked out in float32, and beyond that as in [`blur`](#blur).
 */
const struct fl_stage fl_stage_unsharp = {
    .name = "unsharp",
    .summary = "Sharpen by adding the difference from a Gaussian blur",
    .example = "sigma=4 amount=1.5",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_KEEPS_MEANING,
    .build = build,
};
