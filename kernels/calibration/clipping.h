/* Tells where a detector clips from its image alone: many pixels share the highest value. */
#ifndef FL_KERNELS_CALIBRATION_CLIPPING_H
#define FL_KERNELS_CALIBRATION_CLIPPING_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* The share of its pixels that a reference may have saturated. */
#define FL_MOST_SATURATED 0.02

/* A pixel that never varies in so many frames of so much noise has been clipped. */
#define FL_STILL_FRAMES 8
#define FL_STILL_VARIANCE 4.0

/* Gives the level at which over that share of the values is clipped, or INFINITY. Those that are
 * `left_out` or not finite do not count. Returns 0 or -ENOMEM. */
int fl_clip_level_find(float *level, const float *values, const uint8_t *left_out, size_t pixels,
                       struct fl_error *error);

/* Returns -EDOM and says so if `share` is too many. `subject` is as in "flat is saturated". */
int fl_saturation_check(double share, const char *subject, struct fl_error *error);

#endif
