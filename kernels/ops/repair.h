/* Defects are few, so they widen no apron. A job of its own repairs them from a list, and the op
 * `repaired` picks the results up. A specialised pass does both: see kernels/cuda/tile_repair.cuh.
 */
#ifndef FL_KERNELS_OPS_REPAIR_H
#define FL_KERNELS_OPS_REPAIR_H

#include "kernels/ops/job.h"
#include "kernels/ops/lanes.h"

#define FL_OPS_repair(POINT, NEAR, WIDE, EACH) POINT(repaired, repaired)

struct fl_repaired_args {
    struct fl_repairs repairs;
};

FL_INLINE fl_lanes fl_repaired(const struct fl_repaired_args *args, struct fl_site site, fl_lanes x)
{
    return fl_load_where(fl_marked(site, FL_MARKS_REPAIRED), args->repairs.plane, site, x);
}

/* The pixels around a defect, with NaN for each that is not good or not in the frame. */
struct fl_surroundings {
    const float *centre;
    int pitch, radius;
};

/* By counting, since a sorted copy would need a stack frame on the GPU. */
FL_INLINE float fl_defect_median(struct fl_surroundings around, int good)
{
    const int side = 2 * around.radius + 1;
    const float *corner = around.centre - around.radius * (around.pitch + 1);
    float lower = 0, upper = 0;
    FL_ROLLED
    for (int i = 0; i < side * side; i++) {
        const float value = corner[i / side * around.pitch + i % side];
        int below = 0, up_to = 0;
        FL_ROLLED
        for (int y = 0; y < side; y++) {
            FL_ROLLED
            for (int x = 0; x < side; x++) {
                below += corner[y * around.pitch + x] < value;
                up_to += corner[y * around.pitch + x] <= value;
            }
        }
        lower = below <= (good - 1) / 2 && (good - 1) / 2 < up_to ? value : lower;
        upper = below <= good / 2 && good / 2 < up_to ? value : upper;
    }
    return (float)(((double)lower + upper) / 2);
}

FL_INLINE void fl_defect_add(float value, double *sum, int *good)
{
    if (!isnan(value)) {
        *sum += value;
        ++*good;
    }
}

/* Tries the windows up to `all.radius`, from the smallest. That nearly always does, so the others
 * are kept short and not fast. */
FL_INLINE float fl_defect_repair(const struct fl_repairs *repairs, struct fl_surroundings all)
{
    double sum = 0;
    int good = 0, radius = 1;
    FL_UNROLL
    for (int i = 0; i < 3 * 3; i++)
        if (i != 3 * 3 / 2)
            fl_defect_add(all.centre[(i / 3 - 1) * all.pitch + i % 3 - 1], &sum, &good);
    while (!good && radius < all.radius) {
        radius++;
        FL_ROLLED
        for (int dy = -radius; dy <= radius; dy++) {
            FL_ROLLED
            for (int dx = -radius; dx <= radius; dx++)
                fl_defect_add(all.centre[dy * all.pitch + dx], &sum, &good);
        }
    }
    if (!good)
        return repairs->fill;
    all.radius = radius;
    return repairs->by_median ? fl_defect_median(all, good) : (float)(sum / good);
}

#endif
