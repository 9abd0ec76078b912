/* Defects are few, so they widen no apron. A job of its own repairs them from a list, and the op
 * `repaired` picks the results up. A specialised pass does both, unless the repairs `are_slow`: see
 * kernels/cuda/tile_repair.cuh. */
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

/* Pixel i of the 8 * radius on the window's rim, row by row. */
FL_INLINE float fl_rim_pixel(struct fl_surroundings around, int i)
{
    const int radius = around.radius, beside = i - 2 * radius - 1;
    if (beside < 0)
        return around.centre[-radius * around.pitch + i - radius];
    if (i >= 6 * radius - 1)
        return around.centre[radius * around.pitch + i + 1 - 7 * radius];
    return around
        .centre[(beside / 2 + 1 - radius) * around.pitch + (beside % 2 ? radius : -radius)];
}

/* Of the rim. By counting, since a sorted copy would need a stack frame on the GPU. */
FL_INLINE float fl_defect_median(struct fl_surroundings around, int good)
{
    float lower = 0, upper = 0;
    FL_ROLLED
    for (int i = 0; i < 8 * around.radius; i++) {
        const float value = fl_rim_pixel(around, i);
        if (isnan(value))
            continue;
        int below = 0, up_to = 0;
        FL_ROLLED
        for (int j = 0; j < 8 * around.radius; j++) {
            const float other = fl_rim_pixel(around, j);
            below += other < value;
            up_to += other <= value;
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

/* Tries the windows up to `all.radius`, from the smallest, so only the rim of each can have good
 * pixels. The first nearly always does, and the others are kept short and not fast. */
FL_INLINE float fl_defect_repair(const struct fl_repairs *repairs, struct fl_surroundings all)
{
    struct fl_surroundings around = {all.centre, all.pitch, 1};
    double sum = 0;
    int good = 0;
    FL_UNROLL
    for (int i = 0; i < 8; i++)
        fl_defect_add(fl_rim_pixel(around, i), &sum, &good);
    while (!good && around.radius < all.radius) {
        around.radius++;
        FL_ROLLED
        for (int i = 0; i < 8 * around.radius; i++)
            fl_defect_add(fl_rim_pixel(around, i), &sum, &good);
    }
    if (!good)
        return repairs->fill;
    return repairs->by_median ? fl_defect_median(around, good) : (float)(sum / good);
}

#endif
