#ifndef FL_KERNELS_STAGES_SHUTTER_H
#define FL_KERNELS_STAGES_SHUTTER_H

#include "kernels/lanes.h"

#define FL_OPS_shutter(POINT, NEAR, WIDE, EACH) POINT(shutter, shutter)

struct fl_shutter_args {
    float fill;
};

FL_INLINE fl_lanes fl_shutter(const struct fl_shutter_args *args, struct fl_site site, fl_lanes x)
{
    return fl_select(fl_marked(site, FL_MARK_MASKED), fl_splat(args->fill), x);
}

#endif
