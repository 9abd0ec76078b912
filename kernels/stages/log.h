#ifndef FL_KERNELS_STAGES_LOG_H
#define FL_KERNELS_STAGES_LOG_H

#include "kernels/ops/logarithm.h"

#define FL_OPS_log(POINT, NEAR, WIDE, EACH) POINT(attenuation, attenuation)

struct fl_attenuation_args {
    float per_i0, least_ratio, factor;
};

FL_INLINE fl_lanes fl_attenuation(const struct fl_attenuation_args *args, struct fl_site site,
                                  fl_lanes x)
{
    (void)site;
    return fl_ln(fl_clamp(x * args->per_i0, args->least_ratio, FLT_MAX)) * args->factor + 0.0F;
}

#endif
