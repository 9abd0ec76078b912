/* Ops that multiply the pixels. */
#ifndef FL_KERNELS_OPS_SCALE_H
#define FL_KERNELS_OPS_SCALE_H

#include "kernels/ops/lanes.h"

#define FL_OPS_scale(POINT, NEAR, WIDE, EACH) \
    POINT(scale, scale) POINT(multiply, multiply) POINT(to_white, to_white)

/* By a plane. It turns a linear filter's border `zero` into `renormalize`. */
struct fl_scale_args {
    const float *factors;
};

FL_INLINE fl_lanes fl_scale(const struct fl_scale_args *args, struct fl_site site, fl_lanes x)
{
    return fl_finite(x * fl_stream(args->factors, site, 0));
}

/* By one factor, which a job has left on the device. */
struct fl_multiply_args {
    const float *factor;
};

FL_INLINE fl_lanes fl_multiply(const struct fl_multiply_args *args, struct fl_site site, fl_lanes x)
{
    (void)site;
    return fl_finite(x * *args->factor);
}

/* Takes shares of white to the range of an integer type. */
struct fl_to_white_args {
    float white;
};

FL_INLINE fl_lanes fl_to_white(const struct fl_to_white_args *args, struct fl_site site, fl_lanes x)
{
    (void)site;
    return fl_finite(x * args->white);
}

#endif
