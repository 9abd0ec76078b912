/* What a JUNGFRAU's pedestals and gains say of its pixels, and how pedestals are measured. */
#ifndef FL_KERNELS_CALIBRATION_JUNGFRAU_H
#define FL_KERNELS_CALIBRATION_JUNGFRAU_H

#include "kernels/calibration/calibration.h"

struct fl_jungfrau_sums;

/* Returns those for which no pixel has a pedestal, as fl_raw.void_gains has them. */
int fl_jungfrau_lacking_gains(const struct fl_calibration *calibration);

/* Sets FL_MARK_MASKED for each pixel that cannot be converted in one of the other gains. */
void fl_jungfrau_mark(const struct fl_calibration *calibration, uint8_t *marks);

/* What the frames held of one gain. */
struct fl_pedestal_stats {
    int64_t frames; /* the most that any pixel had; 0 if none was in this gain */
    size_t lacking; /* pixels that had none */
    double level;   /* the mean pedestal of the others */
};

/* Makes the pedestals. A gain that no frame was in keeps those of `old`, which may be NULL. */
int fl_jungfrau_average(struct fl_reference **out,
                        struct fl_pedestal_stats stats[FL_JUNGFRAU_GAINS],
                        const struct fl_jungfrau_sums *sums, struct fl_shape shape,
                        const struct fl_reference *old, struct fl_error *error);

#endif
