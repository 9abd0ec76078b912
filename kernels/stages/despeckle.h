#ifndef FL_KERNELS_STAGES_DESPECKLE_H
#define FL_KERNELS_STAGES_DESPECKLE_H

#include "kernels/rank.h"

#define FL_OPS_despeckle(POINT, NEAR, WIDE, EACH) \
    WIDE(despeckle3, despeckle) WIDE(despeckle5, despeckle)

struct fl_despeckle_args {
    float k, least;
};

/* Distances are from the median, which keeps the variance from cancelling, and are held at 1e18,
 * which keeps their squares finite. */
FL_INLINE fl_lanes fl_despeckle_distance(fl_lanes x, fl_lanes median)
{
    return fl_clamp(x - median, -1e18F, 1e18F);
}

FL_INLINE fl_lanes fl_despeckle(const struct fl_despeckle_args *args, struct fl_site site,
                                struct fl_window window, int side, fl_lanes median)
{
    fl_lanes sum = fl_splat(0), squares = fl_splat(0);
    FL_UNROLL
    for (int i = 0; i < side * side; i++) {
        const fl_lanes distance =
            fl_despeckle_distance(fl_tap(window, i % side - side / 2, i / side - side / 2), median);
        sum = sum + distance;
        squares = squares + distance * distance;
    }
    const float share = 1.0F / (float)(side * side);
    const fl_lanes mean = sum * share;
    const fl_lanes deviation = fl_sqrt(fl_max(squares * share - mean * mean, fl_splat(0)));

    const fl_lanes x = fl_tap(window, 0, 0);
    const fl_lanes distance = fl_abs(fl_despeckle_distance(x, median));
    const fl_mask is_speck = (distance > deviation * args->k) & (distance > args->least);
    return fl_select(is_speck & ~fl_marked(site, FL_MARKS_VOID), median, x);
}

FL_INLINE fl_lanes fl_despeckle3(const struct fl_despeckle_args *args, struct fl_site site,
                                 struct fl_window window)
{
    return fl_despeckle(args, site, window, 3, fl_window_median3(window));
}

FL_INLINE fl_lanes fl_despeckle5(const struct fl_despeckle_args *args, struct fl_site site,
                                 struct fl_window window)
{
    return fl_despeckle(args, site, window, 5, fl_window_median(window, 5));
}

#endif
