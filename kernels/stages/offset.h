#ifndef FL_KERNELS_STAGES_OFFSET_H
#define FL_KERNELS_STAGES_OFFSET_H

#include "kernels/ops/lanes.h"

#define FL_OPS_offset(POINT, NEAR, WIDE, EACH) POINT(offset, offset)

struct fl_offset_args {
    const float *dark;
};

FL_INLINE fl_lanes fl_offset(const struct fl_offset_args *args, struct fl_site site, fl_lanes x)
{
    return fl_finite(x - fl_load(args->dark, site));
}

#endif
