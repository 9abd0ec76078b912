#ifndef FL_KERNELS_STAGES_CONVOLVE_H
#define FL_KERNELS_STAGES_CONVOLVE_H

#include "kernels/lanes.h"

#define FL_OPS_convolve(POINT, NEAR, WIDE, EACH) \
    NEAR(convolve3, convolve3, convolve, 1, 1) WIDE(convolve_wide, convolve) POINT(scale, scale)

/* The weights are in the window's order, and divided by `unit`: a power of two, which changes no
 * bit of the result, large enough that no sum overflows. One that did could end as NaN. */
struct fl_convolve_args {
    float near[3 * 3];
    float unit;
    const float *wide;
};

FL_INLINE fl_lanes fl_convolve3(const struct fl_convolve_args *args, struct fl_site site,
                                struct fl_window window)
{
    (void)site;
    fl_lanes sum = fl_splat(0);
    FL_UNROLL
    for (int i = 0; i < 3 * 3; i++)
        sum = sum + fl_tap(window, i % 3 - 1, i / 3 - 1) * args->near[i];
    return fl_finite(sum * args->unit);
}

FL_INLINE fl_lanes fl_convolve_wide(const struct fl_convolve_args *args, struct fl_site site,
                                    struct fl_window window)
{
    (void)site;
    const float *weight = args->wide;
    fl_lanes sum = fl_splat(0);
    for (int dy = -window.ry; dy <= window.ry; dy++) {
        fl_lanes row = fl_splat(0);
        for (int dx = -window.rx; dx <= window.rx; dx++)
            row = row + fl_tap(window, dx, dy) * *weight++;
        sum = sum + row;
    }
    return fl_finite(sum * args->unit);
}

/* What makes `renormalize` of `zero`, for any linear stage. */
struct fl_scale_args {
    const float *factors;
};

FL_INLINE fl_lanes fl_scale(const struct fl_scale_args *args, struct fl_site site, fl_lanes x)
{
    return fl_finite(x * fl_load(args->factors, site));
}

#endif
