#ifndef FL_KERNELS_STAGES_BIN_H
#define FL_KERNELS_STAGES_BIN_H

#include "base/common.h"
#include "kernels/lanes.h"

#define FL_OPS_bin(POINT, NEAR, WIDE, EACH) EACH(bin, bin)

struct fl_bin_args {
    const float *from;
    float *to;
    int32_t from_pitch, to_pitch, size;
    double factor;
};

FL_INLINE void fl_bin(const struct fl_bin_args *args, int x, int y)
{
    const float *block = args->from + (y * args->from_pitch + x) * args->size;
    double sum = 0;
    for (int dy = 0; dy < args->size; dy++)
        for (int dx = 0; dx < args->size; dx++)
            sum += block[dy * args->from_pitch + dx];
    args->to[y * args->to_pitch + x] = (float)FL_CLAMP(sum * args->factor, -FLT_MAX, FLT_MAX);
}

#endif
