#include "kernels/calibration/jungfrau.h"

#include "kernels/ops/jungfrau_sums.h"

static bool lacks_layer(const struct fl_reference *reference, int gain)
{
    const size_t pixels = fl_shape_pixels(reference->shape);
    for (size_t i = gain * pixels; i < (gain + 1) * pixels; i++)
        if (isfinite(reference->values[i]))
            return false;
    return true;
}

int fl_jungfrau_lacking_gains(const struct fl_calibration *calibration)
{
    static const int gain_bits[FL_JUNGFRAU_GAINS] = {0, 1, 3};
    const struct fl_reference *pedestal = calibration->references[FL_JUNGFRAU_PEDESTAL];
    int lacking = 0;
    for (int gain = 0; pedestal && gain < FL_JUNGFRAU_GAINS; gain++)
        lacking |= lacks_layer(pedestal, gain) << gain_bits[gain];
    return lacking;
}

void fl_jungfrau_mark(const struct fl_calibration *calibration, uint8_t *marks)
{
    const struct fl_reference *pedestal = calibration->references[FL_JUNGFRAU_PEDESTAL];
    const struct fl_reference *gains = calibration->references[FL_JUNGFRAU_GAIN];
    for (int gain = 0; pedestal && gains && gain < FL_JUNGFRAU_GAINS; gain++) {
        const size_t pixels = lacks_layer(pedestal, gain) ? 0 : fl_shape_pixels(pedestal->shape);
        for (size_t i = 0, at = gain * pixels; i < pixels; i++, at++)
            if (!isfinite(pedestal->values[at]) || !isnormal(gains->values[at]))
                marks[i] = FL_MARK_MASKED;
    }
}

static struct fl_pedestal_stats average_gain(float *pedestals, const struct fl_jungfrau_sums *sums,
                                             size_t pixels, int gain)
{
    struct fl_pedestal_stats stats = {0};
    for (size_t i = 0; i < pixels; i++) {
        const uint32_t count = sums[i].counts[gain];
        pedestals[i] = count ? (float)((double)sums[i].codes[gain] / count) : NAN;
        stats.frames = FL_MAX(stats.frames, count);
        stats.lacking += !count;
        stats.level += count ? pedestals[i] : 0;
    }
    stats.level = stats.frames ? stats.level / (double)(pixels - stats.lacking) : NAN;
    return stats;
}

int fl_jungfrau_average(struct fl_reference **out,
                        struct fl_pedestal_stats stats[FL_JUNGFRAU_GAINS],
                        const struct fl_jungfrau_sums *sums, struct fl_shape shape,
                        const struct fl_reference *old, struct fl_error *error)
{
    FL_TRY(fl_reference_create(out, FL_JUNGFRAU_PEDESTAL, shape, false, error));
    const size_t pixels = fl_shape_pixels(shape);
    for (int gain = 0; gain < FL_JUNGFRAU_GAINS; gain++) {
        float *pedestals = (*out)->values + gain * pixels;
        stats[gain] = average_gain(pedestals, sums, pixels, gain);
        if (!stats[gain].frames && old)
            memcpy(pedestals, old->values + gain * pixels, pixels * sizeof *pedestals);
        (*out)->frames = FL_MAX((*out)->frames, stats[gain].frames);
    }
    fl_reference_sum_up(*out);
    return 0;
}
