/* Measures the noise of a dark or a flat in the patches of its frames: see base/patches.h. */
#ifndef FL_KERNELS_CALIBRATION_PATCHES_H
#define FL_KERNELS_CALIBRATION_PATCHES_H

#include "base/patches.h"
#include "kernels/calibration/reference.h"

struct fl_patches {
    const float *pixels; /* frame after frame; not finite where there was no data */
    int frames;
};

/* Gives `reference`, which no other thread has yet, its `correlation`, and its `noise` unless it
 * has `variances`. `left_out` has a byte for each of its pixels. With too few pixels
 * or frames it does nothing. Returns 0 or -ENOMEM. */
int fl_patches_measure(struct fl_reference *reference, struct fl_patches patches,
                       const uint8_t *left_out, struct fl_error *error);

#endif
