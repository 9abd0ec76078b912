#ifndef FL_KERNELS_STAGES_NORMALIZE_H
#define FL_KERNELS_STAGES_NORMALIZE_H

#include "kernels/ops/beam.h"
#include "kernels/ops/field.h"

#define FL_OPS_normalize(POINT, NEAR, WIDE, EACH) \
    EACH(normalize_measure, normalize_measure) POINT(normalize, normalize)

struct fl_normalize_measure_args {
    const struct fl_field_result *field;
    const struct fl_beam *beam;
    double level, least;
    float *factor;
    double *air; /* the report; NaN if the region has no usable pixel */
};

/* For one pixel. Without a beam there is nothing to go by, and the frame passes as it is. */
FL_INLINE void fl_normalize_measure(const struct fl_normalize_measure_args *args, int x, int y)
{
    (void)x, (void)y;
    const struct fl_field_totals totals = args->field->totals;
    const double air = totals.count ? totals.sum / totals.count : NAN;
    *args->air = air;
    const bool lit = air > args->least && (args->least > 0 || args->beam->state != FL_BEAM_OFF);
    *args->factor = lit ? (float)FL_MIN(args->level / air, FLT_MAX) : 1;
}

struct fl_normalize_args {
    const float *factor;
};

FL_INLINE fl_lanes fl_normalize(const struct fl_normalize_args *args, struct fl_site site,
                                fl_lanes x)
{
    (void)site;
    return fl_finite(x * *args->factor);
}

#endif
