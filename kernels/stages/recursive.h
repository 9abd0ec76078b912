#ifndef FL_KERNELS_STAGES_RECURSIVE_H
#define FL_KERNELS_STAGES_RECURSIVE_H

#include "kernels/ops/voids.h"

#define FL_OPS_recursive(POINT, NEAR, WIDE, EACH) POINT(recursive, recursive)

struct fl_recursive_args {
    const float *past; /* NaN for a pixel that has had no data */
    float *next;
    float weight;
    int32_t voids;
    bool first;
};

FL_INLINE fl_lanes fl_recursive(const struct fl_recursive_args *args, struct fl_site site,
                                fl_lanes x)
{
    const fl_lanes past = fl_load(args->past, site);
    const fl_mask is_new = fl_is_nan(past) | (fl_splat_int(args->first) != 0);
    const fl_lanes y = fl_select(is_new, x, fl_blend(past, x, fl_splat(args->weight)));
    const fl_lanes unchanged = fl_select(is_new, fl_splat(NAN), past);
    fl_store(args->next, site, fl_select(fl_voids(site, args->voids), unchanged, fl_settle(y)));
    return y;
}

#endif
