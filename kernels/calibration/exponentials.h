/* Fits a sum of falling exponentials to a curve, with as many terms as the curve shows. */
#ifndef FL_KERNELS_CALIBRATION_EXPONENTIALS_H
#define FL_KERNELS_CALIBRATION_EXPONENTIALS_H

#include "kernels/calibration/calibration.h"

/* A faster term would show in the first value alone. */
#define FL_FASTEST_RATE 5.0

/* values[k] = offset + the sum of amplitudes[i] * exp(-rates[i] * k), fastest first. */
struct fl_exponentials {
    int terms;
    double rates[FL_MAX_LAG_TERMS], amplitudes[FL_MAX_LAG_TERMS];
    bool has_offset;
    double offset;
    double residual; /* the root of the mean square */
};

/* Values that are NaN are left out; 4 or more must be left. */
struct fl_exponentials fl_exponentials_fit(const float *values, int count);

#endif
