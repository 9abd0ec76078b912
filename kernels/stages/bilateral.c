/* Neighbours are weighted in opposite pairs, which halves the work and leaves slopes unbent. They
 * are compared with a lightly smoothed centre, so that its own noise does not choose them. */
#include "kernels/compiler/denoising.h"

/* begin ops */
#include "kernels/ops/noise.h"

#define FL_OPS_bilateral(POINT, NEAR, WIDE, EACH) \
    WIDE(bilateral1, bilateral, 1, 1, 3)          \
    WIDE(bilateral2, bilateral, 2, 2, 3)          \
    WIDE(bilateral3, bilateral, 3, 3, 3) WIDE(bilateral_sparse, bilateral, 0, 0, 3)

enum {
    FL_BILATERAL_MAX_RADIUS = 3
};

struct fl_bilateral_args {
    const float *variances; /* or NULL, to go by `noise` */
    const struct fl_noise *noise;
    float reach; /* 2 range^2 */
};

/* The centre stands in for a void. */
FL_INLINE fl_lanes fl_bilateral_tap(struct fl_window window, int dx, int dy, fl_lanes centre,
                                    bool sparse)
{
    const fl_lanes value = fl_tap(window, dx, dy);
    return sparse ? fl_select(fl_is_nan(value), centre, value) : value;
}

/* Each tap is weighted before it is added, so that the sum can overflow only by its rounding. */
FL_INLINE fl_lanes fl_bilateral_guide(struct fl_window window, fl_lanes centre, bool sparse)
{
    const float share = 0.75F / 9;
    fl_lanes sum = centre * 0.25F;
    FL_UNROLL
    for (int dx = -1; dx <= 1; dx++)
        sum = sum + (fl_bilateral_tap(window, dx, -1, centre, sparse) * share +
                     fl_bilateral_tap(window, dx, 0, centre, sparse) * share +
                     fl_bilateral_tap(window, dx, 1, centre, sparse) * share);
    return fl_finite(sum);
}

FL_INLINE fl_lanes fl_bilateral(const struct fl_bilateral_args *args, struct fl_site site,
                                struct fl_window window, int radius, bool sparse)
{
    const fl_lanes centre = fl_bilateral_tap(window, 0, 0, fl_splat(0), sparse);
    const fl_lanes guide = fl_bilateral_guide(window, centre, sparse);
    const fl_lanes variance =
        args->variances ? fl_reload(args->variances, site) : fl_noise_variance(*args->noise, guide);
    /* A pair's weight is the square of what its squares leave of this limit. Any common factor
     * cancels, so a power of two brings the limit to between 1/2 and 1. */
    const fl_ints limit = fl_bits(variance * args->reach);
    const fl_lanes most = fl_from_bits((limit & 0x7fffff) | 0x3f000000);
    const fl_lanes minus_scale = fl_from_bits((0x7e800000 - (limit & 0x7f800000)) | INT32_MIN);

    /* The centre counts a quarter as much as a perfect neighbour; `pairs` counts in twos. */
    fl_lanes pairs = most * most * 0.125F, sum = (centre - guide) * (pairs + pairs);
    FL_UNROLL
    for (int dy = 0; dy <= radius; dy++) {
        FL_UNROLL
        for (int dx = -radius; dx <= radius; dx++) {
            if ((dy == 0 && dx <= 0) || dx * dx + dy * dy > radius * radius + 1)
                continue;
            const fl_lanes a = fl_tap(window, dx, dy) - guide, b = fl_tap(window, -dx, -dy) - guide;
            const fl_lanes root = fl_rectify(fl_add_scaled(most, a * a + b * b, minus_scale));
            const fl_lanes weight = root * root;
            /* A pair with a void has no weight. */
            const fl_lanes both = a + b;
            sum = sum + (sparse ? fl_select(fl_is_nan(both), fl_splat(0), both) : both) * weight;
            pairs = pairs + weight;
        }
    }
    /* Where a difference overflowed this is no number, and the pixel stays as it is. */
    const fl_lanes mean = guide + sum * fl_inverse(pairs + pairs);
    return fl_select(fl_abs(mean) <= FLT_MAX, mean, centre);
}

#define FL_BILATERAL_OF_RADIUS(radius)                                                    \
    FL_INLINE fl_lanes fl_bilateral##radius(const struct fl_bilateral_args *args,         \
                                            struct fl_site site, struct fl_window window) \
    {                                                                                     \
        return fl_bilateral(args, site, window, radius, false);                           \
    }
FL_BILATERAL_OF_RADIUS(1)
FL_BILATERAL_OF_RADIUS(2)
FL_BILATERAL_OF_RADIUS(3)

FL_INLINE fl_lanes fl_bilateral_sparse(const struct fl_bilateral_args *args, struct fl_site site,
                                       struct fl_window window)
{
    if (window.rx == 1)
        return fl_bilateral(args, site, window, 1, true);
    return window.rx == 2 ? fl_bilateral(args, site, window, 2, true)
                          : fl_bilateral(args, site, window, 3, true);
}
/* end ops */

struct params {
    struct fl_noise_spec noise;
    double range;
    int radius, border;
};

static unsigned adjust_flags(const void *opaque, unsigned flags)
{
    const struct fl_noise_spec noise = ((const struct params *)opaque)->noise;
    return isnan(noise.gain) && isnan(noise.read_noise) && isnan(noise.blur)
               ? flags
               : flags & ~FL_STAGE_TAKES_VARIANCES;
}

/* How much the neighbours differ from the guide by noise alone, scaled to give white noise its own
 * variance. */
static struct fl_noise_probe probe_differences(int radius)
{
    enum {
        SIDE = 2 * FL_BILATERAL_MAX_RADIUS + 1,
        CENTRE = SIDE * SIDE / 2
    };
    struct fl_noise_probe probe = {0};
    for (int neighbour = 0; neighbour < SIDE * SIDE; neighbour++) {
        const int dx = neighbour % SIDE - SIDE / 2, dy = neighbour / SIDE - SIDE / 2;
        if (neighbour == CENTRE || dx * dx + dy * dy > radius * radius + 1)
            continue;
        float weights[SIDE * SIDE] = {[CENTRE] = -0.25F};
        for (int i = 0; i < 9; i++)
            weights[CENTRE + (i / 3 - 1) * SIDE + i % 3 - 1] -= 0.75F / 9;
        weights[neighbour] += 1;
        fl_noise_probe_kernel(&probe, weights, SIDE, SIDE);
    }
    const double white = probe.at[0][0];
    for (int dy = 0; dy < FL_NOISE_DISTANCES; dy++)
        for (int dx = 0; dx < FL_NOISE_DISTANCES; dx++)
            probe.at[dy][dx] /= white;
    return probe;
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    struct fl_bilateral_args args = {.reach = (float)(2 * params->range * params->range)};
    args.variances = builder->variances;
    builder->variances = NULL;
    if (!args.variances) {
        const struct fl_noise_probe probe = probe_differences(params->radius);
        args.noise = fl_noise_choose(builder, params->noise, NULL, &probe, 1);
    }
    const struct fl_op_spec plain = {FL_OP_bilateral1 + params->radius - 1, FL_ARGS(args),
                                     .rx = params->radius, .ry = params->radius,
                                     .border = params->border};
    fl_builder_filter(builder, plain, FL_OP_bilateral_sparse);
}

static const struct fl_option options[] = {
    {.name = "range",
     .help = "neighbours that differ by this many standard deviations are left out",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, range),
     .initial = "2",
     .min = 0.1,
     .max = 100},
    {.name = "radius",
     .help = "the radius of the round window, in pixels",
     .type = FL_OPTION_INTEGER,
     .offset = offsetof(struct params, radius),
     .initial = "3",
     .min = 1,
     .max = FL_BILATERAL_MAX_RADIUS},
    FL_NOISE_OPTIONS,
    FL_NONLINEAR_BORDER_OPTION(struct params),
    {0},
};

/** reference: stages bilateral
 *
 * Each pixel becomes a weighted mean over a round window, of 9, 21 or 37 pixels for a `radius`
 * of 1, 2 or 3. A neighbour counts less the more it differs, relative to the
 * [noise](#the-noise-model).
 *
 * Neighbours are weighted in opposite pairs, which leaves slopes straight. With a and b their
 * differences from a lightly smoothed centre, the weight of a pair is
 *
 *     max(0, 1 - (a ^ 2 + b ^ 2) / (2 * range ^ 2 * variance)) ^ 2
 *
 * The variance is a pixel's, times what the noise's spectrum does to such differences on average.
 * Directly after `temporal`, and without noise options of its own, the stage uses the variance
 * that `temporal` left in each pixel. It then smooths most where things move.
 */
const struct fl_stage fl_stage_bilateral = {
    .name = "bilateral",
    .summary = "Smooth among neighbours that differ by no more than the noise",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_CALIBRATED | FL_STAGE_KEEPS_MEANING | FL_STAGE_TAKES_VARIANCES,
    .adjust_flags = adjust_flags,
    .build = build,
};
