/* What a JUNGFRAU's pedestals and gains say of its pixels, and how pedestals are measured. */
#ifndef FL_KERNELS_CALIBRATION_JUNGFRAU_H
#define FL_KERNELS_CALIBRATION_JUNGFRAU_H

#include "kernels/calibration/calibration.h"

/* Returns those for which no pixel has a pedestal, as fl_raw.void_gains has them. */
int fl_jungfrau_lacking_gains(const struct fl_calibration *calibration);

/* Sets FL_MARK_MASKED for each pixel that cannot be converted in one of the other gains. */
void fl_jungfrau_mark(const struct fl_calibration *calibration, uint8_t *marks);

#endif
