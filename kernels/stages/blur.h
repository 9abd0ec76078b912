/* The work is in kernels/ops/blur.h; these ops bring its result back into the chain. */
#ifndef FL_KERNELS_STAGES_BLUR_H
#define FL_KERNELS_STAGES_BLUR_H

#include "kernels/ops/lanes.h"

#define FL_OPS_blur(POINT, NEAR, WIDE, EACH) POINT(fetch, fetch)

struct fl_fetch_args {
    const float *plane;
};

FL_INLINE fl_lanes fl_fetch(const struct fl_fetch_args *args, struct fl_site site, fl_lanes x)
{
    (void)x;
    return fl_load(args->plane, site);
}

#endif
