/* Whether references that came from files can be what they are said to be. */
#ifndef FL_KERNELS_CALIBRATION_LOADED_H
#define FL_KERNELS_CALIBRATION_LOADED_H

#include "kernels/calibration/calibration.h"
#include "kernels/calibration/patches.h"

/* Checks `reference`, which is in `calibration`, together with the rest. For a flat that is the
 * mean of several frames, `highest` has each pixel's highest value in them; else it is NULL.
 * `saturation` is 0 if it is not known. Returns 0, -ENOMEM, or -EDOM and what speaks against it. */
int fl_loaded_check(const struct fl_reference *reference, const float *highest,
                    const struct fl_calibration *calibration, double saturation,
                    struct fl_error *error);

/* Measures the noise of a dark or flat that no other thread has yet, without the pixels that
 * `calibration` lists. Returns 0 or -ENOMEM. */
int fl_loaded_measure(struct fl_reference *reference, struct fl_patches patches,
                      const struct fl_calibration *calibration, struct fl_error *error);

#endif
