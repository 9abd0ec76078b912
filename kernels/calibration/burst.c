#include "kernels/calibration/burst.h"

#include <errno.h>
#include <stdlib.h>

#include "kernels/calibration/clipping.h"
#include "kernels/calibration/patches.h"

/* docs/reference/calibration.md lists the rules that these belong to. */
#define MOST_FLICKER 0.05
#define BRIGHTEST_DARK 0.2 /* of the full scale */
#define DIMMEST_FLAT 0.01
#define REFRESH_WEIGHT (1.0 / 32)

static double mean_of(const struct fl_pixel_sums *sums)
{
    if (!sums->count)
        return sums->saturated ? INFINITY : NAN;
    return sums->sum / sums->count;
}

static double covariance(double products, const struct fl_pixel_sums *a,
                         const struct fl_pixel_sums *b)
{
    return (products - a->sum * b->sum / a->count) / (a->count - 1);
}

static void fill(struct fl_reference *reference, const struct fl_burst *burst)
{
    for (size_t i = 0; i < fl_shape_pixels(burst->shape); i++) {
        const struct fl_pixel_sums *sums = &burst->sums[i];
        reference->values[i] = (float)mean_of(sums);
        if (reference->variances)
            reference->variances[i] =
                sums->count > 1 ? (float)FL_CLAMP(covariance(sums->squares, sums, sums), 0, FLT_MAX)
                                : NAN;
    }
    reference->frames = burst->frames;
}

/* Of the values up to `most`; NaN if there are none. */
static double average(const float *values, const uint8_t *left_out, size_t pixels, double most)
{
    double sum = 0, count = 0;
    for (size_t i = 0; i < pixels; i++) {
        if (!left_out[i] && fabsf(values[i]) <= most) {
            sum += values[i];
            count++;
        }
    }
    return count ? sum / count : NAN;
}

static double level_of(const struct fl_reference *reference, const uint8_t *left_out)
{
    return reference
               ? average(reference->values, left_out, fl_shape_pixels(reference->shape), FLT_MAX)
               : NAN;
}

/* A mean without the noisy pixels. A median would be biased, and coarse for a few whole counts. */
static double usual_variance(const struct fl_reference *reference, const uint8_t *left_out)
{
    double variance = FLT_MAX;
    for (int round = 0; round < 4; round++)
        variance = average(reference->variances, left_out, fl_shape_pixels(reference->shape),
                           20 * variance);
    return variance;
}

static double noise_of(const struct fl_reference *reference)
{
    return fl_reference_has_noise(reference) ? sqrt(reference->noise.variance) : NAN;
}

/* How a flat shows that it was clipped, beside the saturation level that may be known. */
struct clipping {
    float level;       /* of the pixels' highest values */
    double still_from; /* the level from which a pixel has to vary */
};

static int find_clipping(struct clipping *clipping, const struct fl_reference *flat,
                         const struct fl_burst *burst, const struct fl_reference *dark,
                         const uint8_t *left_out, struct fl_error *error)
{
    const size_t pixels = fl_shape_pixels(burst->shape);
    if (flat->variances &&
        fmax(usual_variance(flat, left_out), pow(noise_of(dark), 2)) >= FL_STILL_VARIANCE)
        clipping->still_from = 0.9 * level_of(flat, left_out);

    float *highest = malloc(pixels * sizeof *highest);
    if (!highest)
        return fl_fail(error, -ENOMEM, "no memory to average the frames");
    for (size_t i = 0; i < pixels; i++)
        highest[i] = burst->sums[i].count ? burst->sums[i].highest : NAN;
    const int rc = fl_clip_level_find(&clipping->level, highest, left_out, pixels, error);
    free(highest);
    return rc;
}

static bool is_always_saturated(const struct fl_pixel_sums *sums, struct clipping clipping)
{
    if (sums->saturated && sums->saturated >= sums->count)
        return true;
    return sums->count >= FL_STILL_FRAMES && sums->highest >= clipping.still_from &&
           (float)mean_of(sums) == sums->highest;
}

/* Adds to `left_out` the pixels without data and the saturated ones, and counts. */
static void choose_pixels(struct fl_burst_stats *stats, const struct fl_burst *burst,
                          const struct fl_reference *dark, struct clipping clipping,
                          uint8_t *left_out)
{
    size_t saturated = 0, without_data = 0, unlisted = 0;
    for (size_t i = 0; i < fl_shape_pixels(burst->shape); i++) {
        if (left_out[i])
            continue;
        const struct fl_pixel_sums *sums = &burst->sums[i];
        const bool has_data = sums->count || sums->saturated;
        const bool counts = has_data && (!dark || isfinite(dark->values[i]));
        const bool is_saturated = sums->saturated || sums->highest >= clipping.level ||
                                  is_always_saturated(sums, clipping);
        left_out[i] = counts && !is_saturated ? 0 : FL_MARK_DEFECT;
        unlisted++;
        without_data += !has_data;
        saturated += counts && is_saturated;
        stats->pixels += !left_out[i];
    }
    stats->saturated = saturated ? (double)saturated / (double)(saturated + stats->pixels) : 0;
    stats->no_data = without_data ? (double)without_data / (double)unlisted : 0;
}

/* Their response is not known, only that it is high. They are thus defects. */
static void void_saturated(struct fl_reference *flat, const struct fl_burst *burst,
                           struct clipping clipping, const uint8_t *left_out)
{
    for (size_t i = 0; i < fl_shape_pixels(burst->shape); i++)
        if (left_out[i] != FL_MARK_MASKED && is_always_saturated(&burst->sums[i], clipping))
            flat->values[i] = INFINITY;
}

static double signal_at(const struct fl_reference *reference, const struct fl_reference *dark,
                        size_t pixel)
{
    return (double)reference->values[pixel] - (dark ? dark->values[pixel] : 0);
}

static double pattern_of(const struct fl_burst_stats *stats, const struct fl_reference *reference,
                         const struct fl_reference *dark, const uint8_t *left_out)
{
    double squares = 0;
    for (size_t i = 0; i < fl_shape_pixels(reference->shape); i++) {
        const double deviation = left_out[i] ? 0 : signal_at(reference, dark, i) - stats->signal;
        squares += deviation * deviation;
    }
    return stats->pixels ? sqrt(squares / (double)stats->pixels) : NAN;
}

/* The variance that far-apart pixels share, or 0 if chance explains it. */
static double shared_variance(const struct fl_burst *burst, const uint8_t *left_out,
                              double variance)
{
    double sum = 0, pairs = 0;
    for (size_t i = 0; i < fl_shape_pixels(burst->shape); i++) {
        const size_t partner = fl_sums_partner(i, burst->shape);
        const struct fl_pixel_sums *a = &burst->sums[i], *b = &burst->sums[partner];
        if (partner != i && !left_out[i] && !left_out[partner] && a->count == burst->frames &&
            b->count == burst->frames) {
            sum += covariance(a->products, a, b);
            pairs++;
        }
    }
    const double samples = pairs * (double)(burst->frames - 1);
    return pairs && sum / pairs > 4 * variance / sqrt(samples) ? sum / pairs : 0;
}

static void measure_noise(struct fl_burst_stats *stats, struct fl_reference *reference,
                          const struct fl_burst *burst, const uint8_t *left_out)
{
    const double variance = usual_variance(reference, left_out);
    const double shared = shared_variance(burst, left_out, variance);
    const double own = isnan(variance) ? NAN : FL_MAX(variance - shared, 0);
    stats->noise = sqrt(own);
    stats->flicker = sqrt(shared);
    /* What a dark's pixels do together is the detector's own noise too. */
    if (!isnan(variance))
        reference->noise =
            (struct fl_noise_point){stats->level, burst->kind == FL_DARK ? variance : own};
}

/* A pixel that lacked data in a frame has its patches out of step with those of its neighbours. */
static int measure_spectrum(struct fl_reference *reference, const struct fl_burst *burst,
                            uint8_t *left_out, struct fl_error *error)
{
    const size_t pixels = fl_shape_pixels(burst->shape);
    for (size_t i = 0; i < pixels; i++)
        left_out[i] |= burst->sums[i].count != burst->frames;
    const struct fl_patches patches = {(const float *)(burst->sums + pixels),
                                       (int)FL_MIN(burst->frames, FL_PATCH_FRAMES)};
    return fl_patches_measure(reference, patches, left_out, error);
}

/* `left_out` has a byte for each pixel. */
static int measure(struct fl_burst_stats *stats, struct fl_reference *reference,
                   const struct fl_burst *burst, const struct fl_calibration *calibration,
                   uint8_t *left_out, struct fl_error *error)
{
    const bool is_flat = burst->kind == FL_FLAT;
    const struct fl_reference *dark = is_flat ? calibration->references[FL_DARK] : NULL;
    struct clipping clipping = {INFINITY, INFINITY};
    *stats = (struct fl_burst_stats){.noise = NAN, .flicker = NAN};
    fill(reference, burst);
    fl_calibration_mark_listed(calibration, burst->shape, left_out);
    if (is_flat)
        FL_TRY(find_clipping(&clipping, reference, burst, dark, left_out, error));
    choose_pixels(stats, burst, dark, clipping, left_out);
    /* With more of them, the flat is taken only by force, and then as it is. */
    if (is_flat && stats->saturated <= FL_MOST_SATURATED)
        void_saturated(reference, burst, clipping, left_out);
    fl_reference_sum_up(reference);

    stats->level = level_of(reference, left_out);
    stats->dark_level = level_of(calibration->references[FL_DARK], left_out);
    stats->flat_level = level_of(calibration->references[FL_FLAT], left_out);
    stats->signal = stats->level - (dark ? stats->dark_level : 0);
    stats->pattern = pattern_of(stats, reference, dark, left_out);
    if (reference->variances)
        measure_noise(stats, reference, burst, left_out);
    return measure_spectrum(reference, burst, left_out, error);
}

int fl_burst_average(struct fl_burst_stats *stats, struct fl_reference **out,
                     const struct fl_burst *burst, const struct fl_calibration *calibration,
                     struct fl_error *error)
{
    uint8_t *left_out = malloc(fl_shape_pixels(burst->shape));
    int rc = left_out
                 ? fl_reference_create(out, burst->kind, burst->shape, burst->frames > 1, error)
                 : fl_fail(error, -ENOMEM, "no memory to average the frames");
    if (rc == 0)
        rc = measure(stats, *out, burst, calibration, left_out, error);
    free(left_out);
    return rc;
}

/* From here on, a rule that lacks one of its figures compares with NaN, and so does not apply. */
static int unsteady(const struct fl_burst_stats *stats, struct fl_error *error)
{
    return fl_fail(error, -EDOM,
                   "the beam came or went during the frames: their level of %.5g varies by %.3g "
                   "from one to the next",
                   stats->level, stats->flicker);
}

static int check_dark(const struct fl_burst_stats *stats, double full_scale, double old_noise,
                      struct fl_error *error)
{
    const double rise = stats->level - stats->dark_level;
    const double flat_signal = stats->flat_level - stats->dark_level;

    if (stats->flicker > 3 * stats->noise &&
        (stats->flicker > 0.005 * full_scale || stats->flicker > 0.02 * fabs(flat_signal) ||
         (stats->noise > 0 && stats->flicker > 0.25 * fabs(stats->level))))
        return unsteady(stats, error);
    if (stats->level > BRIGHTEST_DARK * full_scale)
        return fl_fail(error, -EDOM,
                       "the dark is lit: its level of %.5g is %.0f %% of the full scale",
                       stats->level, 100 * stats->level / full_scale);
    if (stats->level > 0.9 * stats->flat_level && stats->flat_level > 0 && !(rise <= 0))
        return fl_fail(error, -EDOM, "the dark is lit: its level is %.5g, and the flat's %.5g",
                       stats->level, stats->flat_level);

    /* Unlike drift, light brings noise of its own. */
    const bool noisier = old_noise > 0 && rise > 20 * old_noise && stats->noise > 3 * old_noise;
    if (noisier || rise > 0.05 * full_scale || (flat_signal > 0 && rise > 0.25 * flat_signal))
        return fl_fail(error, -EDOM,
                       "the dark is lit: its level is %.5g, and that of the dark in use %.5g",
                       stats->level, stats->dark_level);
    return 0;
}

static int check_flat(const struct fl_burst_stats *stats, double full_scale, double dark_noise,
                      struct fl_error *error)
{
    const bool has_dark = !isnan(stats->dark_level);
    const bool faint = stats->signal <= 0 || stats->signal < stats->noise;

    if (has_dark &&
        (faint || stats->signal < 5 * dark_noise || stats->signal < 0.05 * fabs(stats->dark_level)))
        return fl_fail(error, -EDOM, "the flat is unlit: its level is %.5g, and the dark's %.5g",
                       stats->level, stats->dark_level);
    if (!has_dark && (faint || stats->level < DIMMEST_FLAT * full_scale))
        return fl_fail(error, -EDOM,
                       "the flat is unlit: its level is only %.5g (if that is light, take the "
                       "dark first)",
                       stats->level);
    return stats->flicker > MOST_FLICKER * stats->signal ? unsteady(stats, error) : 0;
}

int fl_burst_check(const struct fl_burst_stats *stats, const struct fl_burst *burst,
                   const struct fl_calibration *calibration, struct fl_error *error)
{
    const bool is_dark = burst->kind == FL_DARK;
    FL_TRY(fl_saturation_check(stats->saturated,
                               is_dark ? "dark is lit and saturated" : "flat is saturated", error));
    if (!stats->pixels)
        return fl_fail(error, -EDOM, "every pixel is invalid, masked or a defect");
    return (is_dark ? check_dark : check_flat)(stats, burst->full_scale ? burst->full_scale : NAN,
                                               noise_of(calibration->references[FL_DARK]), error);
}

static float blend(double old, double fresh, double weight)
{
    if (!isfinite(old) || !isfinite(fresh))
        return (float)(isfinite(old) ? old : fresh);
    return (float)(old + weight * (fresh - old));
}

static void blend_correlation(struct fl_correlation *fresh, const struct fl_correlation *old,
                              double weight)
{
    const double share = fl_correlation_is_known(fresh) ? weight : 0;
    for (int dy = 0; dy < FL_NOISE_DISTANCES; dy++)
        for (int dx = 0; dx < FL_NOISE_DISTANCES; dx++)
            fresh->at[dy][dx] = blend(old->at[dy][dx], fresh->at[dy][dx], share);
}

void fl_dark_refresh(struct fl_reference *fresh, const struct fl_reference *old)
{
    const double weight = 1 - pow(1 - REFRESH_WEIGHT, (double)fresh->frames);
    const bool both_vary = fresh->variances && old->variances;
    for (size_t i = 0; i < fl_shape_pixels(fresh->shape); i++) {
        fresh->values[i] = blend(old->values[i], fresh->values[i], weight);
        if (both_vary)
            fresh->variances[i] = blend(old->variances[i], fresh->variances[i], weight);
    }
    if (both_vary)
        fresh->noise =
            (struct fl_noise_point){blend(old->noise.level, fresh->noise.level, weight),
                                    blend(old->noise.variance, fresh->noise.variance, weight)};
    if (fl_correlation_is_known(&old->correlation))
        blend_correlation(&fresh->correlation, &old->correlation, weight);
    fresh->frames += old->frames;
    fl_reference_sum_up(fresh);
}

/** reference: calibration When a dark or flat is refused
 *
 * `fluorod-ctl calibrate` checks what it has averaged. A refusal says why, exits with 1 and
 * keeps the old reference. `--force` takes the new one anyway.
 *
 * The full scale is `--saturation`, or else the top of an 8- or 16-bit type. A rule that lacks
 * one of its figures does not apply. Masked pixels and listed defects do not count.
 *
 * | Reason | If |
 * |---|---|
 * | saturated | over 2 % of the pixels were |
 * | the dark is lit | its level is above 20 % of the full scale, or 90 % of the flat's level |
 * | | it lies above the dark in use by 5 % of the full scale or 25 % of the flat's signal; or by 20 times the old noise, while it has three times that noise |
 * | the flat is unlit | its signal is not positive, or is less than its noise, 5 times the dark's noise or 5 % of the dark's level |
 * | | there is no dark, and its level is under 1 % of the full scale |
 * | the beam came or went | a flat's flicker is over 5 % of its signal |
 * | | a dark's flicker is over 3 times its noise, and over 0.5 % of the full scale, 2 % of the flat's signal or 25 % of its level |
 *
 * A steady, dim beam in a first dark cannot be told from an offset.
 *
 * A flat shows its own saturation, so a 12- or 14-bit panel needs no flag. A pixel counts as
 * saturated if it reaches the full scale or a clip level. It also does if it is bright and stays
 * exactly the same through 8 or more frames of a noisy detector. A clip level is a highest value
 * that over 2 % of the pixels share, and that either has 8 or more bits all set (4095, 16383,
 * 65520) or is three times as common as the values just below it. A pixel that was saturated in
 * every frame of a flat is a defect, since its response is not known.
 */
