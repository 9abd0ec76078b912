/* What a calibration says of the detector: its noise, and the response and marks of its pixels. */
#include <errno.h>
#include <string.h>

#include "kernels/calibration/calibration.h"
#include "kernels/calibration/jungfrau.h"
#include "kernels/ops/lanes.h"

static double signal_of(const struct fl_reference *flat, const struct fl_reference *dark)
{
    return fl_reference_has_noise(flat) ? flat->noise.level - dark->noise.level : 0;
}

/* What the flats add to the dark's covariance, for each count of signal. */
static void find_quantum_correlation(const struct fl_calibration *calibration,
                                     struct fl_noise_model *model)
{
    const struct fl_reference *dark = calibration->references[FL_DARK], *flat;
    double slopes[FL_NOISE_DISTANCES][FL_NOISE_DISTANCES] = {0};
    for (int rank = 0; (flat = fl_calibration_flat(calibration, rank)); rank++) {
        const double signal = signal_of(flat, dark);
        if (!(signal > 0) || !fl_correlation_is_known(&flat->correlation))
            continue;
        for (int dy = 0; dy < FL_NOISE_DISTANCES; dy++)
            for (int dx = 0; dx < FL_NOISE_DISTANCES; dx++)
                slopes[dy][dx] += (flat->noise.variance * flat->correlation.at[dy][dx] -
                                   dark->noise.variance * model->electronic.at[dy][dx]) /
                                  signal;
    }
    for (int dy = 0; dy < FL_NOISE_DISTANCES && slopes[0][0] > 0; dy++)
        for (int dx = 0; dx < FL_NOISE_DISTANCES; dx++)
            model->quantum.at[dy][dx] = (float)fmin(fmax(slopes[dy][dx] / slopes[0][0], -1), 1);
}

/* A variance is known to a share of itself, so each level's slope counts alike. */
bool fl_calibration_noise(const struct fl_calibration *calibration, struct fl_noise_model *model)
{
    const struct fl_reference *dark = calibration->references[FL_DARK], *flat;
    if (!fl_reference_has_noise(dark))
        return false;

    double slopes = 0;
    int count = 0;
    for (int rank = 0; (flat = fl_calibration_flat(calibration, rank)); rank++) {
        const double signal = signal_of(flat, dark);
        if (signal > 0) {
            slopes += (flat->noise.variance - dark->noise.variance) / signal;
            count++;
        }
    }
    if (!(slopes > 0 && isfinite(slopes)))
        return false;
    *model = (struct fl_noise_model){slopes / count, sqrt(dark->noise.variance),
                                     .electronic = fl_correlation_is_known(&dark->correlation)
                                                       ? dark->correlation
                                                       : FL_WHITE_NOISE};
    find_quantum_correlation(calibration, model);
    return true;
}

double fl_calibration_response(const struct fl_calibration *calibration, size_t pixel)
{
    struct fl_reference *const *references = calibration->references;
    if (references[FL_GAIN])
        return references[FL_GAIN]->values[pixel];
    if (!references[FL_FLAT])
        return 1;
    const double dark = references[FL_DARK] ? references[FL_DARK]->values[pixel] : 0;
    return references[FL_FLAT]->values[pixel] - dark;
}

int fl_calibration_responds(const struct fl_calibration *calibration, struct fl_error *error)
{
    const size_t pixels = fl_shape_pixels(fl_calibration_shape(calibration));
    size_t numb = 0;
    for (size_t i = 0; i < pixels; i++)
        numb += fl_calibration_response(calibration, i) <= 0;
    if (5 * numb <= 2 * pixels)
        return 0;
    return fl_fail(error, -EDOM, "%.0f %% of the pixels count as defects, since their %s",
                   100.0 * (double)numb / (double)pixels,
                   calibration->references[FL_GAIN]
                       ? "gain is not positive"
                       : "flat is not above their dark; mask what lies outside the field");
}

bool fl_calibration_curve(const struct fl_calibration *calibration, size_t pixel,
                          float knots[FL_MAX_FLATS])
{
    const struct fl_reference *dark = calibration->references[FL_DARK];
    const int count = fl_calibration_flat_count(calibration);
    for (int knot = 0; knot < count; knot++) {
        knots[knot] = fl_calibration_flat(calibration, count - 1 - knot)->values[pixel] -
                      (dark ? dark->values[pixel] : 0);
        if (!(knots[knot] > (knot ? knots[knot - 1] : 0) && isfinite(knots[knot])))
            return false;
    }
    return true;
}

void fl_calibration_mark_listed(const struct fl_calibration *calibration, struct fl_shape frame,
                                uint8_t *marks)
{
    memset(marks, 0, fl_shape_pixels(frame));
    fl_reference_draw(calibration->references[FL_DEFECTS], frame, marks, FL_MARK_DEFECT);
    /* Last, because where there is no pixel there is nothing to repair. */
    fl_reference_draw(calibration->references[FL_MASK], frame, marks, FL_MARK_MASKED);
}

int fl_calibration_mark(const struct fl_calibration *calibration, struct fl_shape frame,
                        uint8_t *marks)
{
    const struct fl_reference *dark = calibration->references[FL_DARK];
    const int flats = fl_calibration_flat_count(calibration);
    fl_calibration_mark_listed(calibration, frame, marks);
    fl_jungfrau_mark(calibration, marks);

    int found = 0;
    float knots[FL_MAX_FLATS];
    for (size_t i = 0; i < fl_shape_pixels(frame); i++) {
        const double response = fl_calibration_response(calibration, i);
        const bool sound = response > 0 && isfinite(response) &&
                           (!dark || isfinite(dark->values[i])) &&
                           (flats < 2 || fl_calibration_curve(calibration, i, knots));
        if (!sound && !marks[i])
            marks[i] = FL_MARK_DEFECT;
        found |= marks[i];
    }
    return found;
}
