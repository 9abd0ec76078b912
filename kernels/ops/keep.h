/* Leaves a copy of the pixels, as they are at this point of the chain, in a plane. */
#ifndef FL_KERNELS_OPS_KEEP_H
#define FL_KERNELS_OPS_KEEP_H

#include "kernels/ops/voids.h"

#define FL_OPS_keep(POINT, NEAR, WIDE, EACH) POINT(keep, keep)

struct fl_keep_args {
    float *plane;
    struct fl_fill_args fill;
};

FL_INLINE fl_lanes fl_keep(const struct fl_keep_args *args, struct fl_site site, fl_lanes x)
{
    fl_store(args->plane, site, args->fill.voids ? fl_fill(&args->fill, site, x) : x);
    return x;
}

#endif
