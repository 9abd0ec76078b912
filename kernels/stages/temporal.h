/* A point op takes the past from each pixel, and a wide op judges those differences together and
 * blends. Beside its result a pixel remembers two things, in one word to spare a trip through
 * memory: the share of a frame's variance that is left in it, and its drift. */
#ifndef FL_KERNELS_STAGES_TEMPORAL_H
#define FL_KERNELS_STAGES_TEMPORAL_H

#include "kernels/ops/beam.h"
#include "kernels/ops/noise.h"

#define FL_OPS_temporal(POINT, NEAR, WIDE, EACH) \
    EACH(poll, poll) POINT(temporal_difference, temporal_past) WIDE(temporal, temporal)

enum {
    FL_TEMPORAL_RADIUS = 2
};

/* Differences are divided by this, so that no sum of them overflows. */
#define FL_TEMPORAL_HEADROOM 256.0F
/* A change of dose beyond this factor, either way, makes the past useless. */
#define FL_TEMPORAL_MAX_RESCALE 4.0F

#define FL_TEMPORAL_SHARE_STEPS 65535.0F
#define FL_TEMPORAL_DRIFT_STEPS 8000.0F
#define FL_TEMPORAL_MAX_DRIFT 4.0F

struct fl_temporal_past_args {
    const float *pixels;  /* NaN for one that has had no data */
    const float *answers; /* the poll's */
    const struct fl_beam *beam;
    float least_change;
    uint8_t voids;
    bool first;
};

struct fl_temporal_args {
    struct fl_temporal_past_args past;
    float *next_pixels;
    float *variances; /* for a `bilateral` behind it, or NULL */
    struct fl_noise noise;
    uint32_t memory_offset; /* from the pixels, past or next */
    float weight, still, slope;
};

/* The factor that brings the past to this frame's dose; 0 to forget it. */
FL_INLINE float fl_temporal_rescale(const struct fl_temporal_past_args *past)
{
    const float change = past->answers[FL_POLL_CHANGE], factor = 1 + change;
    const struct fl_beam beam = *past->beam;
    if (factor > FL_TEMPORAL_MAX_RESCALE || factor < 1 / FL_TEMPORAL_MAX_RESCALE ||
        beam.state == FL_BEAM_OFF || beam.onset)
        return 0;
    return fabsf(change) > past->least_change ? factor : 1;
}

/* NaN where there is no past to go by. */
FL_INLINE fl_lanes fl_temporal_recall(const struct fl_temporal_past_args *past, struct fl_site site)
{
    const float rescale = fl_temporal_rescale(past);
    return fl_load(past->pixels, site) * (rescale != 0 ? rescale / FL_TEMPORAL_HEADROOM : NAN);
}

FL_INLINE fl_lanes fl_temporal_or_zero(fl_lanes x)
{
    return fl_select(fl_is_nan(x), fl_splat(0), x);
}

/* A void shows no change. */
FL_INLINE fl_lanes fl_temporal_difference(const struct fl_temporal_past_args *past,
                                          struct fl_site site, fl_lanes x)
{
    const fl_lanes difference =
        x * (1 / FL_TEMPORAL_HEADROOM) - fl_temporal_or_zero(fl_temporal_recall(past, site));
    return fl_select(fl_voids(site, past->voids), fl_splat(0), difference);
}

/* Sums over the window. Those along a line weigh 1 2 1 across it, and so find a wire that is too
 * faint for a square. */
struct fl_temporal_sums {
    fl_lanes upright, level, square;
};

/* The roots of their squared weights, by which each sum multiplies white noise. */
#define FL_TEMPORAL_LINE_NORM 5.47722558F
#define FL_TEMPORAL_SQUARE_NORM 5.0F

/* Column by column, since a GPU thread's lanes share those sums. */
FL_INLINE struct fl_temporal_sums fl_temporal_sum(struct fl_window window)
{
    struct fl_temporal_sums sums = {fl_splat(0), fl_splat(0), fl_splat(0)};
    FL_UNROLL
    for (int dx = -FL_TEMPORAL_RADIUS; dx <= FL_TEMPORAL_RADIUS; dx++) {
        const fl_lanes one = fl_tap(window, dx, 0);
        const fl_lanes three = one + (fl_tap(window, dx, -1) + fl_tap(window, dx, 1));
        const fl_lanes five = three + (fl_tap(window, dx, -2) + fl_tap(window, dx, 2));
        if (dx >= -1 && dx <= 1)
            sums.upright = sums.upright + (dx == 0 ? five + five : five);
        sums.level = sums.level + (one + three);
        sums.square = sums.square + five;
    }
    return sums;
}

struct fl_temporal_memory {
    fl_lanes share, drift;
};

FL_INLINE struct fl_temporal_memory fl_temporal_unpack(fl_lanes word)
{
    const struct fl_temporal_memory memory = {
        fl_to_float(fl_bits(word) & 0xffff) * (1 / FL_TEMPORAL_SHARE_STEPS),
        fl_to_float(fl_bits(word) >> 16) * (1 / FL_TEMPORAL_DRIFT_STEPS)};
    return memory;
}

FL_INLINE fl_lanes fl_temporal_pack(fl_lanes share, fl_lanes drift)
{
    return fl_from_bits(fl_to_int(fl_round(share * FL_TEMPORAL_SHARE_STEPS)) +
                        fl_to_int(fl_round(drift * FL_TEMPORAL_DRIFT_STEPS)) * 0x10000);
}

/* An unlit frame passes, and leaves the memory as it was. */
FL_INLINE fl_lanes fl_temporal_pass(const struct fl_temporal_args *args, struct fl_site site,
                                    fl_lanes difference)
{
    const fl_lanes y = fl_finite(difference * FL_TEMPORAL_HEADROOM) + 0.0F;
    fl_store(args->next_pixels, site,
             args->past.first ? fl_splat(NAN) : fl_load(args->past.pixels, site));
    fl_store(args->next_pixels + args->memory_offset, site,
             fl_load(args->past.pixels + args->memory_offset, site));
    if (args->variances)
        fl_store(args->variances, site, fl_noise_variance(args->noise, y));
    return y;
}

FL_INLINE fl_lanes fl_temporal(const struct fl_temporal_args *args, struct fl_site site,
                               struct fl_window window)
{
    const float rescale = fl_temporal_rescale(&args->past);
    const fl_lanes recalled = fl_temporal_recall(&args->past, site);
    const fl_lanes old_word = fl_load(args->past.pixels + args->memory_offset, site);
    if (args->past.beam->state == FL_BEAM_OFF)
        return fl_temporal_pass(args, site, fl_tap(window, 0, 0));

    const fl_mask is_new = fl_is_nan(recalled);
    const fl_lanes past = fl_temporal_or_zero(recalled);
    const struct fl_temporal_memory memory = fl_temporal_unpack(old_word);
    fl_lanes share = memory.share * rescale, drift = fl_splat(0), weight = fl_splat(1);

    if (rescale != 0) {
        const fl_lanes variance =
            fl_noise_variance(args->noise, fl_finite(past * FL_TEMPORAL_HEADROOM));
        const fl_lanes per_sigma = FL_TEMPORAL_HEADROOM / fl_sqrt(variance * (share + 1.0F));
        const struct fl_temporal_sums sums = fl_temporal_sum(window);
        const fl_lanes sudden = fl_max(fl_abs(sums.upright), fl_abs(sums.level)) *
                                (per_sigma * (1 / FL_TEMPORAL_LINE_NORM));
        drift =
            memory.drift * 0.75F + sums.square * (per_sigma * (0.25F / FL_TEMPORAL_SQUARE_NORM));
        drift = fl_clamp(drift, -FL_TEMPORAL_MAX_DRIFT, FL_TEMPORAL_MAX_DRIFT);

        const fl_lanes evidence = fl_max(sudden, fl_abs(drift) * 3.0F);
        const fl_lanes motion = fl_clamp((evidence - args->still) * args->slope, 0, 1);
        weight = fl_max(share / (share + 1.0F), fl_splat(args->weight));
        weight = weight + (1.0F - weight) * motion;
        weight = fl_select(is_new, fl_splat(1), weight);
        drift = fl_select(is_new, fl_splat(0), drift);
    }
    share = (1.0F - weight) * (1.0F - weight) * share + weight * weight;

    const fl_lanes y =
        fl_finite((past + fl_tap(window, 0, 0) * weight) * FL_TEMPORAL_HEADROOM) + 0.0F;
    fl_lanes pixels = fl_settle(y), word = fl_temporal_pack(share, drift);
    if (args->past.voids) {
        const fl_mask is_void = fl_voids(site, args->past.voids);
        pixels = fl_select(is_void & is_new, fl_splat(NAN), pixels);
        word = fl_select(is_void, fl_load(args->past.pixels + args->memory_offset, site), word);
    }
    fl_store(args->next_pixels, site, pixels);
    fl_store(args->next_pixels + args->memory_offset, site, word);
    /* More than the noise that is left: the blend also errs by what it lags. */
    if (args->variances)
        fl_store(args->variances, site,
                 fl_noise_variance(args->noise, y) * (share * 0.875F + 0.125F));
    return y;
}

#endif
