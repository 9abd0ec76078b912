#ifndef FL_KERNELS_STAGES_CONVOLVE_H
#define FL_KERNELS_STAGES_CONVOLVE_H

#include "kernels/ops/voids.h"

#define FL_OPS_convolve(POINT, NEAR, WIDE, EACH) \
    NEAR(convolve3, convolve3, convolve, 1, 1)   \
    WIDE(convolve_wide, convolve) WIDE(convolve_sparse, convolve) POINT(scale, scale)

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

/* For weights that are no average, such as a derivative's, and so cannot be renormalised: the
 * centre stands in for a void, which thus makes no edge. Adds in the order of the plain ops. */
FL_INLINE fl_lanes fl_convolve_sparse(const struct fl_convolve_args *args, struct fl_site site,
                                      struct fl_window window)
{
    (void)site;
    const fl_lanes own = fl_tap(window, 0, 0), centre = fl_select(fl_is_nan(own), fl_splat(0), own);
    const bool near = window.rx == 1 && window.ry == 1;
    const float *weight = args->wide;
    fl_lanes sum = fl_splat(0);
    for (int dy = -window.ry; dy <= window.ry; dy++) {
        fl_lanes row = near ? sum : fl_splat(0);
        for (int dx = -window.rx; dx <= window.rx; dx++) {
            const fl_lanes value = fl_tap(window, dx, dy);
            row = row + fl_select(fl_is_nan(value), centre, value) * *weight++;
        }
        sum = near ? row : sum + row;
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
