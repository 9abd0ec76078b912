#ifndef FL_KERNELS_STAGES_UNSHARP_H
#define FL_KERNELS_STAGES_UNSHARP_H

#include "kernels/ops/lanes.h"

#define FL_OPS_unsharp(POINT, NEAR, WIDE, EACH) POINT(unsharp, unsharp)

struct fl_unsharp_args {
    const float *sharp;
    float amount;
};

FL_INLINE fl_lanes fl_unsharp(const struct fl_unsharp_args *args, struct fl_site site,
                              fl_lanes blurred)
{
    const fl_lanes x = fl_load(args->sharp, site);
    return fl_finite(x + fl_finite(x - blurred) * args->amount);
}

#endif
