#include "kernels/calibration/jungfrau.h"

#include "kernels/ops/lanes.h"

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
