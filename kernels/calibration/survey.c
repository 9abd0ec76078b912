#include "kernels/calibration/survey.h"

#include <errno.h>
#include <stdlib.h>

#include "kernels/calibration/plateau.h"

/* docs/calibration.md lists the rules that these belong to. */
#define MOST_FLICKER 0.05
#define BRIGHTEST_DARK 0.2 /* of the full scale */
#define DIMMEST_FLAT 0.01
#define REFRESH_WEIGHT (1.0 / 32)

/* A pixel that never varies in so many frames of so much noise has been clipped. */
#define STILL_FRAMES 8
#define STILL_VARIANCE 4.0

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
    return reference && reference->variances ? sqrt(reference->noise.variance) : NAN;
}

/* How a flat shows that it was clipped, beside the saturation level that may be known. */
struct clipping {
    float plateau;     /* of the pixels' highest values */
    double still_from; /* the level from which a pixel has to vary */
};

static int find_clipping(struct clipping *clipping, const struct fl_reference *flat,
                         const struct fl_burst *burst, const struct fl_reference *dark,
                         const uint8_t *left_out, struct fl_error *error)
{
    const size_t pixels = fl_shape_pixels(burst->shape);
    if (flat->variances &&
        fmax(usual_variance(flat, left_out), pow(noise_of(dark), 2)) >= STILL_VARIANCE)
        clipping->still_from = 0.9 * level_of(flat, left_out);

    float *highest = malloc(pixels * sizeof *highest);
    if (!highest)
        return fl_fail(error, -ENOMEM, "no memory to survey the frames");
    for (size_t i = 0; i < pixels; i++)
        highest[i] = burst->sums[i].count ? burst->sums[i].highest : NAN;
    const int rc = fl_plateau_find(&clipping->plateau, highest, left_out, pixels, error);
    free(highest);
    return rc;
}

static bool is_always_saturated(const struct fl_pixel_sums *sums, struct clipping clipping)
{
    if (sums->saturated && sums->saturated >= sums->count)
        return true;
    return sums->count >= STILL_FRAMES && sums->highest >= clipping.still_from &&
           (float)mean_of(sums) == sums->highest;
}

/* Adds to `left_out` the pixels without data and the saturated ones, and counts. */
static void choose_pixels(struct fl_survey *survey, const struct fl_burst *burst,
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
        const bool is_saturated = sums->saturated || sums->highest >= clipping.plateau ||
                                  is_always_saturated(sums, clipping);
        left_out[i] = counts && !is_saturated ? 0 : FL_MARK_DEFECT;
        unlisted++;
        without_data += !has_data;
        saturated += counts && is_saturated;
        survey->pixels += !left_out[i];
    }
    survey->saturated = saturated ? (double)saturated / (double)(saturated + survey->pixels) : 0;
    survey->no_data = without_data ? (double)without_data / (double)unlisted : 0;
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

static double pattern_of(const struct fl_survey *survey, const struct fl_reference *reference,
                         const struct fl_reference *dark, const uint8_t *left_out)
{
    double squares = 0;
    for (size_t i = 0; i < fl_shape_pixels(reference->shape); i++) {
        const double deviation = left_out[i] ? 0 : signal_at(reference, dark, i) - survey->signal;
        squares += deviation * deviation;
    }
    return survey->pixels ? sqrt(squares / (double)survey->pixels) : NAN;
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

static void measure_noise(struct fl_survey *survey, struct fl_reference *reference,
                          const struct fl_burst *burst, const uint8_t *left_out)
{
    const double variance = usual_variance(reference, left_out);
    const double shared = shared_variance(burst, left_out, variance);
    const double own = isnan(variance) ? NAN : FL_MAX(variance - shared, 0);
    survey->noise = sqrt(own);
    survey->flicker = sqrt(shared);
    /* What a dark's pixels do together is the detector's own noise too. */
    if (!isnan(variance))
        reference->noise =
            (struct fl_noise_point){survey->level, burst->kind == FL_DARK ? variance : own};
}

/* `left_out` has a byte for each pixel. */
static int measure(struct fl_survey *survey, struct fl_reference *reference,
                   const struct fl_burst *burst, const struct fl_calibration *calibration,
                   uint8_t *left_out, struct fl_error *error)
{
    const bool is_flat = burst->kind == FL_FLAT;
    const struct fl_reference *dark = is_flat ? calibration->references[FL_DARK] : NULL;
    struct clipping clipping = {INFINITY, INFINITY};
    *survey = (struct fl_survey){.noise = NAN, .flicker = NAN};
    fill(reference, burst);
    fl_calibration_mark_listed(calibration, burst->shape, left_out);
    if (is_flat)
        FL_TRY(find_clipping(&clipping, reference, burst, dark, left_out, error));
    choose_pixels(survey, burst, dark, clipping, left_out);
    /* With more of them, the flat is taken only by force, and then as it is. */
    if (is_flat && survey->saturated <= FL_MOST_SATURATED)
        void_saturated(reference, burst, clipping, left_out);
    fl_reference_sum_up(reference);

    survey->level = level_of(reference, left_out);
    survey->dark_level = level_of(calibration->references[FL_DARK], left_out);
    survey->flat_level = level_of(calibration->references[FL_FLAT], left_out);
    survey->signal = survey->level - (dark ? survey->dark_level : 0);
    survey->pattern = pattern_of(survey, reference, dark, left_out);
    if (reference->variances)
        measure_noise(survey, reference, burst, left_out);
    return 0;
}

int fl_survey_make(struct fl_survey *survey, struct fl_reference **out,
                   const struct fl_burst *burst, const struct fl_calibration *calibration,
                   struct fl_error *error)
{
    uint8_t *left_out = malloc(fl_shape_pixels(burst->shape));
    int rc = left_out
                 ? fl_reference_create(out, burst->kind, burst->shape, burst->frames > 1, error)
                 : fl_fail(error, -ENOMEM, "no memory to survey the frames");
    if (rc == 0)
        rc = measure(survey, *out, burst, calibration, left_out, error);
    free(left_out);
    return rc;
}

/* From here on, a rule that lacks one of its figures compares with NaN, and so does not apply. */
static int unsteady(const struct fl_survey *survey, struct fl_error *error)
{
    return fl_fail(error, -EDOM,
                   "the beam came or went during the frames: their level of %.5g varies by %.3g "
                   "from one to the next",
                   survey->level, survey->flicker);
}

static int judge_dark(const struct fl_survey *survey, double full_scale, double old_noise,
                      struct fl_error *error)
{
    const double rise = survey->level - survey->dark_level;
    const double flat_signal = survey->flat_level - survey->dark_level;

    if (survey->flicker > 3 * survey->noise &&
        (survey->flicker > 0.005 * full_scale || survey->flicker > 0.02 * fabs(flat_signal) ||
         (survey->noise > 0 && survey->flicker > 0.25 * fabs(survey->level))))
        return unsteady(survey, error);
    if (survey->level > BRIGHTEST_DARK * full_scale)
        return fl_fail(error, -EDOM,
                       "the dark is lit: its level of %.5g is %.0f %% of the full scale",
                       survey->level, 100 * survey->level / full_scale);
    if (survey->level > 0.9 * survey->flat_level && survey->flat_level > 0 && !(rise <= 0))
        return fl_fail(error, -EDOM, "the dark is lit: its level is %.5g, and the flat's %.5g",
                       survey->level, survey->flat_level);

    /* Unlike drift, light brings noise of its own. */
    const bool noisier = old_noise > 0 && rise > 20 * old_noise && survey->noise > 3 * old_noise;
    if (noisier || rise > 0.05 * full_scale || (flat_signal > 0 && rise > 0.25 * flat_signal))
        return fl_fail(error, -EDOM,
                       "the dark is lit: its level is %.5g, and that of the dark in use %.5g",
                       survey->level, survey->dark_level);
    return 0;
}

static int judge_flat(const struct fl_survey *survey, double full_scale, double dark_noise,
                      struct fl_error *error)
{
    const bool has_dark = !isnan(survey->dark_level);
    const bool faint = survey->signal <= 0 || survey->signal < survey->noise;

    if (has_dark && (faint || survey->signal < 5 * dark_noise ||
                     survey->signal < 0.05 * fabs(survey->dark_level)))
        return fl_fail(error, -EDOM, "the flat is unlit: its level is %.5g, and the dark's %.5g",
                       survey->level, survey->dark_level);
    if (!has_dark && (faint || survey->level < DIMMEST_FLAT * full_scale))
        return fl_fail(error, -EDOM,
                       "the flat is unlit: its level is only %.5g (if that is light, take the "
                       "dark first)",
                       survey->level);
    return survey->flicker > MOST_FLICKER * survey->signal ? unsteady(survey, error) : 0;
}

int fl_survey_judge(const struct fl_survey *survey, const struct fl_burst *burst,
                    const struct fl_calibration *calibration, struct fl_error *error)
{
    const bool is_dark = burst->kind == FL_DARK;
    FL_TRY(fl_saturation_judge(survey->saturated,
                               is_dark ? "dark is lit and saturated" : "flat is saturated", error));
    if (!survey->pixels)
        return fl_fail(error, -EDOM, "every pixel is invalid, masked or a defect");
    return (is_dark ? judge_dark : judge_flat)(survey, burst->full_scale ? burst->full_scale : NAN,
                                               noise_of(calibration->references[FL_DARK]), error);
}

static float blend(double old, double fresh, double weight)
{
    if (!isfinite(old) || !isfinite(fresh))
        return (float)(isfinite(old) ? old : fresh);
    return (float)(old + weight * (fresh - old));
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
    fresh->frames += old->frames;
    fl_reference_sum_up(fresh);
}
