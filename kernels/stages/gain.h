#ifndef FL_KERNELS_STAGES_GAIN_H
#define FL_KERNELS_STAGES_GAIN_H

#include "kernels/ops/lanes.h"

#define FL_OPS_gain(POINT, NEAR, WIDE, EACH) \
    POINT(gain, gain) POINT(gain_curve, gain_curve) POINT(whiten, whiten)

struct fl_gain_args {
    const float *factors;
};

FL_INLINE fl_lanes fl_gain(const struct fl_gain_args *args, struct fl_site site, fl_lanes x)
{
    return fl_finite(x * fl_load(args->factors, site));
}

enum {
    FL_GAIN_MAX_KNOTS = 8
};

/* Each pixel's line from 0 through its response at each level, dimmest first, to that level's mean.
 * A pixel whose knots are all 0 has no response. */
struct fl_gain_curve_args {
    const float *knots; /* a plane for each */
    uint32_t plane_floats;
    int32_t count;
    float means[FL_GAIN_MAX_KNOTS];
};

FL_INLINE fl_lanes fl_gain_curve(const struct fl_gain_curve_args *args, struct fl_site site,
                                 fl_lanes x)
{
    fl_lanes from = fl_splat(0), to = fl_load(args->knots, site);
    fl_lanes from_mean = fl_splat(0), to_mean = fl_splat(args->means[0]);
    for (int knot = 1; knot < args->count; knot++) {
        const fl_mask beyond = x >= to;
        from = fl_select(beyond, to, from);
        from_mean = fl_select(beyond, to_mean, from_mean);
        to = fl_select(beyond, fl_load(args->knots + (size_t)knot * args->plane_floats, site), to);
        to_mean = fl_select(beyond, fl_splat(args->means[knot]), to_mean);
    }

    const fl_mask responds = to > from;
    const fl_lanes slope =
        fl_finite((to_mean - from_mean) / fl_select(responds, to - from, fl_splat(1)));
    const fl_lanes y = fl_finite(from_mean + fl_finite(fl_finite(x - from) * slope));
    return fl_select(responds, y, fl_splat(0));
}

struct fl_whiten_args {
    float value;
};

FL_INLINE fl_lanes fl_whiten(const struct fl_whiten_args *args, struct fl_site site, fl_lanes x)
{
    return fl_select(fl_marked(site, FL_MARK_SATURATED), fl_splat(args->value), x);
}

#endif
