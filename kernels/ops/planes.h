/* Ops that take pixels out of the chain into a plane, or from a plane into the chain. */
#ifndef FL_KERNELS_OPS_PLANES_H
#define FL_KERNELS_OPS_PLANES_H

#include "kernels/ops/voids.h"

#define FL_OPS_planes(POINT, NEAR, WIDE, EACH) POINT(keep, keep) POINT(fetch, fetch)

/* Leaves a copy of the pixels, as they are at this point of the chain. */
struct fl_keep_args {
    float *plane;
    struct fl_fill_args fill;
};

FL_INLINE fl_lanes fl_keep(const struct fl_keep_args *args, struct fl_site site, fl_lanes x)
{
    fl_store(args->plane, site, args->fill.voids ? fl_fill(&args->fill, site, x) : x);
    return x;
}

/* Goes on from what a job has made. */
struct fl_fetch_args {
    const float *plane;
};

FL_INLINE fl_lanes fl_fetch(const struct fl_fetch_args *args, struct fl_site site, fl_lanes x)
{
    (void)x;
    return fl_stream(args->plane, site, 0);
}

#endif
