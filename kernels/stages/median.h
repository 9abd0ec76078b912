#ifndef FL_KERNELS_STAGES_MEDIAN_H
#define FL_KERNELS_STAGES_MEDIAN_H

#include "kernels/ops/rank.h"

#define FL_OPS_median(POINT, NEAR, WIDE, EACH) \
    NEAR(median3, median3, median, 1, 1)       \
    WIDE(median5, median)                      \
    WIDE(median7, median) WIDE(median3_sparse, median) WIDE(median_sparse, median)

struct fl_median_args {
    char unused;
};

FL_INLINE fl_lanes fl_median3(const struct fl_median_args *args, struct fl_site site,
                              struct fl_window window)
{
    (void)args, (void)site;
    return fl_window_median3(window);
}

FL_INLINE fl_lanes fl_median5(const struct fl_median_args *args, struct fl_site site,
                              struct fl_window window)
{
    (void)args, (void)site;
    return fl_window_median(window, 5);
}

FL_INLINE fl_lanes fl_median7(const struct fl_median_args *args, struct fl_site site,
                              struct fl_window window)
{
    (void)args, (void)site;
    return fl_window_median(window, 7);
}

FL_INLINE fl_lanes fl_median3_sparse(const struct fl_median_args *args, struct fl_site site,
                                     struct fl_window window)
{
    (void)args, (void)site;
    return fl_window_has_voids(window, 3) ? fl_window_sparse_median(window)
                                          : fl_window_median3(window);
}

FL_INLINE fl_lanes fl_median_sparse(const struct fl_median_args *args, struct fl_site site,
                                    struct fl_window window)
{
    (void)args, (void)site;
    if (window.rx == 2 ? fl_window_has_voids(window, 5) : fl_window_has_voids(window, 7))
        return fl_window_sparse_median(window);
    return window.rx == 2 ? fl_window_median(window, 5) : fl_window_median(window, 7);
}

#endif
