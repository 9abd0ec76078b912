#ifndef FL_KERNELS_STAGES_GAIN_H
#define FL_KERNELS_STAGES_GAIN_H

#include "kernels/lanes.h"

#define FL_OPS_gain(POINT, NEAR, WIDE, EACH) POINT(gain, gain)

struct fl_gain_args {
    const float *factors;
};

FL_INLINE fl_lanes fl_gain(const struct fl_gain_args *args, struct fl_site site, fl_lanes x)
{
    return fl_select(fl_marked(site, FL_MARKS_VOID), x,
                     fl_finite(x * fl_load(args->factors, site)));
}

#endif
