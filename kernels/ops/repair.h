/* Defects are few, so they are repaired from a list, in a small launch of their own, and do not
 * widen the apron of the pass. The pass only picks the repairs up. */
#ifndef FL_KERNELS_OPS_REPAIR_H
#define FL_KERNELS_OPS_REPAIR_H

#include "kernels/ops/job.h"
#include "kernels/ops/lanes.h"

#define FL_OPS_repair(POINT, NEAR, WIDE, EACH) POINT(patch, patch)

struct fl_patch_args {
    const float *repairs;
};

FL_INLINE fl_lanes fl_patch(const struct fl_patch_args *args, struct fl_site site, fl_lanes x)
{
    return fl_load_where(fl_marked(site, FL_MARK_DEFECT | FL_MARK_NON_FINITE), args->repairs, site,
                         x);
}

/* The pixels around a defect, with NaN for each that is not good or not in the frame. */
struct fl_surroundings {
    const float *centre;
    int pitch, radius;
};

FL_INLINE float fl_defect_neighbour(struct fl_surroundings around, int number)
{
    const int side = 2 * around.radius + 1;
    return around
        .centre[(number / side - around.radius) * around.pitch + number % side - around.radius];
}

/* By counting, since a sorted copy would need a stack frame on the GPU. */
FL_INLINE float fl_defect_median(struct fl_surroundings around, int good)
{
    const int pixels = (2 * around.radius + 1) * (2 * around.radius + 1);
    float lower = 0, upper = 0;
    for (int i = 0; i < pixels; i++) {
        const float value = fl_defect_neighbour(around, i);
        int below = 0, up_to = 0;
        for (int dy = -around.radius; dy <= around.radius; dy++) {
            for (int dx = -around.radius; dx <= around.radius; dx++) {
                below += around.centre[dy * around.pitch + dx] < value;
                up_to += around.centre[dy * around.pitch + dx] <= value;
            }
        }
        lower = below <= (good - 1) / 2 && (good - 1) / 2 < up_to ? value : lower;
        upper = below <= good / 2 && good / 2 < up_to ? value : upper;
    }
    return (float)(((double)lower + upper) / 2);
}

/* Tries the windows up to `all.radius`, from the smallest. */
FL_INLINE float fl_defect_repair(const struct fl_repair *repair, struct fl_surroundings all)
{
    FL_UNROLL
    for (int radius = 1; radius <= FL_MAX_REPAIR_RADIUS; radius++) {
        if (radius > all.radius)
            break;
        const struct fl_surroundings around = {all.centre, all.pitch, radius};
        double sum = 0;
        int good = 0;
        for (int dy = -radius; dy <= radius; dy++) {
            FL_UNROLL
            for (int dx = -radius; dx <= radius; dx++) {
                const float value = around.centre[dy * around.pitch + dx];
                sum += isnan(value) ? 0 : value;
                good += !isnan(value);
            }
        }
        if (good)
            return repair->by_median ? fl_defect_median(around, good) : (float)(sum / good);
    }
    return repair->fill;
}

#endif
