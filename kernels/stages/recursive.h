#ifndef FL_KERNELS_STAGES_RECURSIVE_H
#define FL_KERNELS_STAGES_RECURSIVE_H

#include "kernels/lanes.h"

#define FL_OPS_recursive(POINT, NEAR, WIDE, EACH) POINT(recursive, recursive)

struct fl_recursive_args {
    const float *past;
    float *next;
    float weight;
    bool first;
};

FL_INLINE fl_lanes fl_recursive(const struct fl_recursive_args *args, struct fl_site site,
                                fl_lanes x)
{
    const fl_lanes blended = fl_blend(fl_load(args->past, site), x, fl_splat(args->weight));
    const fl_lanes y = args->first ? x : blended;
    fl_store(args->next, site, fl_settle(y));
    return y;
}

#endif
