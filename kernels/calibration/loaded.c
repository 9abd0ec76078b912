#include "kernels/calibration/loaded.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "kernels/calibration/clipping.h"

#define NOISY_SHARE 0.05 /* of the pixels: more than cosmic rays and hot pixels make up */

/* `image` is a flat, or a gain map without a dark. Light adds to the dark, even if only in a part
 * of the frame, whereas noise takes as much as it adds. */
static int check_response(const struct fl_reference *image, const struct fl_reference *dark,
                          const uint8_t *left_out, struct fl_error *error)
{
    double level = 0, dark_level = 0, distance = 0, count = 0;
    for (size_t i = 0; i < fl_shape_pixels(image->shape); i++) {
        const double value = image->values[i], offset = dark ? dark->values[i] : 0;
        if (!left_out[i] && isfinite(value - offset)) {
            level += value;
            dark_level += offset;
            distance += fabs(value - offset);
            count++;
        }
    }
    const double signal = level - dark_level;
    if (!count || (signal > 0.01 * fabs(dark_level) && signal > 0.5 * distance))
        return 0;

    if (!dark)
        return fl_fail(error, -EDOM, "the %s is not positive: its mean is %.5g",
                       fl_reference_names[image->kind], level / count);
    return fl_fail(error, -EDOM, "%s: the flat's level is %.5g, and the dark's %.5g",
                   signal < -0.01 * fabs(dark_level) ? "the dark and the flat seem swapped"
                                                     : "the flat is unlit or the dark is lit",
                   level / count, dark_level / count);
}

/* Returns the level from which a pixel of the stack has to vary, or INFINITY. The noise shows in
 * the dark, or in how far pixels peak above their mean: by less than sqrt(2 ln frames) deviations.
 */
static double still_from(const struct fl_reference *flat, const float *highest,
                         const struct fl_reference *dark, const uint8_t *left_out)
{
    if (flat->frames < FL_STILL_FRAMES)
        return INFINITY;
    const double noisy_peak = sqrt(FL_STILL_VARIANCE * 2 * log((double)flat->frames));
    double level = 0, noisy = 0, count = 0;
    for (size_t i = 0; i < fl_shape_pixels(flat->shape); i++) {
        if (!left_out[i] && isfinite(flat->values[i])) {
            level += flat->values[i];
            noisy += highest[i] - flat->values[i] >= noisy_peak;
            count++;
        }
    }
    const bool is_noisy = noisy > NOISY_SHARE * count ||
                          (dark && dark->variances && dark->noise.variance >= FL_STILL_VARIANCE);
    return is_noisy && count ? 0.9 * level / count : INFINITY;
}

/* `tops` are the flat's own values, or the highest of each pixel in its frames. */
static int check_clipping(const struct fl_reference *flat, const float *tops, double saturation,
                          double still_level, const uint8_t *left_out, struct fl_error *error)
{
    const size_t pixels = fl_shape_pixels(flat->shape);
    float clip_level;
    FL_TRY(fl_clip_level_find(&clip_level, tops, left_out, pixels, error));

    const double ceiling = saturation > 0 ? fmin(saturation, clip_level) : clip_level;
    double saturated = 0, count = 0;
    for (size_t i = 0; i < pixels; i++) {
        if (!left_out[i] && isfinite(flat->values[i])) {
            saturated +=
                tops[i] >= ceiling || (tops[i] >= still_level && tops[i] == flat->values[i]);
            count++;
        }
    }
    return fl_saturation_check(count ? saturated / count : 0, "flat is saturated", error);
}

/* Pedestals are codes of 14 bits, and no gain is near a thousand counts per keV. The stage that
 * inverts a pixel's signal in G0 is bypassed in G1 and G2. */
static int check_jungfrau(const struct fl_reference *reference, struct fl_error *error)
{
    const size_t pixels = fl_shape_pixels(reference->shape);
    const bool is_gain = reference->kind == FL_JUNGFRAU_GAIN;
    for (int layer = 0; layer < FL_JUNGFRAU_GAINS; layer++) {
        size_t known = 0, odd = 0, like_g0 = 0;
        for (size_t i = layer * pixels; i < (layer + 1) * pixels; i++) {
            const float value = reference->values[i];
            known += !isnan(value);
            odd += is_gain ? value == 0 || fabsf(value) > 1000 : value < 0 || value > 0x3fff;
            like_g0 += value * reference->values[i - layer * pixels] > 0;
        }
        if (2 * odd > known)
            return fl_fail(
                error, -EDOM,
                "most values of G%d cannot be %s; are the pedestals and the gains swapped?", layer,
                is_gain ? "counts per keV" : "pedestals, from 0 to 16383");
        if (is_gain && layer > 0 && 2 * like_g0 > known)
            return fl_fail(error, -EDOM,
                           "most gains of G%d have the sign of G0's, expected the opposite, as in "
                           "41, -1.4 and -0.11 counts per keV",
                           layer);
    }
    return 0;
}

int fl_loaded_check(const struct fl_reference *reference, const float *highest,
                    const struct fl_calibration *calibration, double saturation,
                    struct fl_error *error)
{
    if (reference->kind == FL_PLANE)
        return 0;
    if (fl_reference_layers(reference->kind) > 1)
        return check_jungfrau(reference, error);

    const struct fl_reference *image =
        reference->kind == FL_DARK ? calibration->references[FL_FLAT] : reference;
    if (!image || !image->values)
        return 0;
    uint8_t *left_out = malloc(fl_shape_pixels(image->shape));
    if (!left_out)
        return fl_fail(error, -ENOMEM, "no memory to check the %s",
                       fl_reference_names[reference->kind]);

    fl_calibration_mark_listed(calibration, image->shape, left_out);
    const struct fl_reference *dark =
        image->kind == FL_FLAT ? calibration->references[FL_DARK] : NULL;
    int rc = check_response(image, dark, left_out, error);
    if (rc == 0 && reference->kind == FL_FLAT && highest)
        rc = check_clipping(image, highest, saturation, still_from(image, highest, dark, left_out),
                            left_out, error);
    if (rc == 0 && reference->kind == FL_FLAT)
        rc = check_clipping(image, image->values, saturation, INFINITY, left_out, error);
    free(left_out);
    return rc;
}

int fl_loaded_measure(struct fl_reference *reference, struct fl_patches patches,
                      const struct fl_calibration *calibration, struct fl_error *error)
{
    if (!patches.frames)
        return 0;
    uint8_t *left_out = malloc(fl_shape_pixels(reference->shape));
    if (!left_out)
        return fl_fail(error, -ENOMEM, "no memory to measure the noise");
    fl_calibration_mark_listed(calibration, reference->shape, left_out);
    const int rc = fl_patches_measure(reference, patches, left_out, error);
    free(left_out);
    return rc;
}

/** reference: calibration When a file is refused
 *
 * References from files are checked by `load`, at start and on a reload. `load --force`, or
 * `,force` after a file's name, takes one that would be refused.
 *
 * | Reason | If |
 * |---|---|
 * | saturated | over 2 % of a flat's pixels are [saturated](#when-a-dark-or-flat-is-refused) in any of its frames, as for `calibrate flat` |
 * | swapped, or the flat is unlit | the mean of flat - dark is at most 1 % of the dark's level, or at most half the mean of its absolute value |
 * | not positive | a gain map, or a flat without a dark, fails the same test |
 * | cannot be pedestals, or counts per keV | most of one gain's JUNGFRAU pedestals are outside 0 to 16383, or most of its gains are 0 or beyond 1000 |
 * | have the sign of G0's | most JUNGFRAU gains of G1 or G2 do. In those the code falls as the signal rises, so PSI's files have them negative |
 */
