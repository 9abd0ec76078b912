/* The detector is taken to answer a flash with 1 in its own frame, and with the sum over the terms
 * of share * exp(-rate * k) in that frame and each k frames later. This undoes that exactly. */
#ifndef FL_KERNELS_STAGES_LAG_H
#define FL_KERNELS_STAGES_LAG_H

#include "kernels/ops/voids.h"

#define FL_OPS_lag(POINT, NEAR, WIDE, EACH) POINT(lag, lag)

enum {
    FL_LAG_MAX_TERMS = 4
};

/* The state has a plane for each term: its share of the ghost, as the last frame left it. */
struct fl_lag_args {
    const float *past;
    float *next;
    uint32_t plane_floats;
    int32_t terms;
    float share[FL_LAG_MAX_TERMS];
    float decay[FL_LAG_MAX_TERMS]; /* since the last frame; 0 at a start */
    int32_t voids;
    bool first;
    float undo; /* 1 / (1 + the sum of the shares) */
};

FL_INLINE fl_lanes fl_lag_term(const struct fl_lag_args *args, struct fl_site site, int term)
{
    return fl_load(args->past + (size_t)term * args->plane_floats, site) * args->decay[term];
}

FL_INLINE fl_lanes fl_lag(const struct fl_lag_args *args, struct fl_site site, fl_lanes x)
{
    fl_lanes rest = x;
    for (int term = 0; term < args->terms; term++)
        rest = fl_finite(rest - fl_lag_term(args, site, term));

    const fl_lanes light = rest * args->undo;
    for (int term = 0; term < args->terms; term++) {
        const size_t plane = (size_t)term * args->plane_floats;
        fl_lanes ghost =
            fl_settle(fl_finite(fl_lag_term(args, site, term) + light * args->share[term]));
        if (args->voids)
            ghost = fl_select(fl_voids(site, args->voids),
                              args->first ? fl_splat(0) : fl_load(args->past + plane, site), ghost);
        fl_store(args->next + plane, site, ghost);
    }
    return light;
}

#endif
