/* Separable: along the rows, then down the columns. Every border mode separates too. */
#ifndef FL_KERNELS_STAGES_GAUSSIAN_H
#define FL_KERNELS_STAGES_GAUSSIAN_H

#include "kernels/ops/lanes.h"

#define FL_OPS_gaussian(POINT, NEAR, WIDE, EACH) \
    NEAR(smooth_x1, smooth_near, smooth, 1, 0)   \
    NEAR(smooth_x2, smooth_near, smooth, 2, 0)   \
    NEAR(smooth_x3, smooth_near, smooth, 3, 0)   \
    NEAR(smooth_x4, smooth_near, smooth, 4, 0)   \
    NEAR(smooth_y1, smooth_near, smooth, 0, 1)   \
    NEAR(smooth_y2, smooth_near, smooth, 0, 2)   \
    NEAR(smooth_y3, smooth_near, smooth, 0, 3)   \
    NEAR(smooth_y4, smooth_near, smooth, 0, 4)   \
    WIDE(smooth_wide, smooth)

enum {
    FL_SMOOTH_MAX_NEAR = 4
};

/* Weights by distance from the centre. */
struct fl_smooth_args {
    float near[FL_SMOOTH_MAX_NEAR + 1];
    const float *wide;
};

/* The weights are positive and add up to 1, so a sum can overflow only by its rounding, and never
 * to NaN. That is why each tap is weighted before it is added to its mirror image. */
FL_INLINE fl_lanes fl_smooth_pair(struct fl_window window, int distance, float weight)
{
    const int dx = window.rx ? distance : 0, dy = distance - dx;
    return fl_tap(window, -dx, -dy) * weight + fl_tap(window, dx, dy) * weight;
}

FL_INLINE fl_lanes fl_smooth_near(const struct fl_smooth_args *args, struct fl_site site,
                                  struct fl_window window)
{
    (void)site;
    fl_lanes sum = fl_tap(window, 0, 0) * args->near[0];
    FL_UNROLL
    for (int i = 1; i <= window.rx + window.ry; i++)
        sum = sum + fl_smooth_pair(window, i, args->near[i]);
    return fl_finite(sum);
}

/* From the outside in: small terms first. */
FL_INLINE fl_lanes fl_smooth_wide(const struct fl_smooth_args *args, struct fl_site site,
                                  struct fl_window window)
{
    (void)site;
    fl_lanes sum = fl_splat(0);
    for (int i = window.rx + window.ry; i > 0; i--)
        sum = sum + fl_smooth_pair(window, i, args->wide[i]);
    return fl_finite(sum + fl_tap(window, 0, 0) * args->wide[0]);
}

#endif
