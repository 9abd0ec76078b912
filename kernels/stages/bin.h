#ifndef FL_KERNELS_STAGES_BIN_H
#define FL_KERNELS_STAGES_BIN_H

#include "kernels/ops/voids.h"

#define FL_OPS_bin(POINT, NEAR, WIDE, EACH) EACH(bin, bin)

struct fl_bin_args {
    const float *from;
    float *to;
    struct fl_void_planes voids;
    uint8_t *to_marks; /* NULL if frames have none of their own */
    int32_t from_pitch, to_pitch, size;
    double factor;
};

/* The pixels with data stand for the whole block. A block with none is void. */
FL_INLINE void fl_bin(const struct fl_bin_args *args, int x, int y)
{
    const int corner = (y * args->from_pitch + x) * args->size, all = args->size * args->size;
    double sum = 0;
    int count = 0, marks = 0;
    for (int dy = 0; dy < args->size; dy++) {
        for (int dx = 0; dx < args->size; dx++) {
            const int index = corner + dy * args->from_pitch + dx;
            const int is_void = fl_void_at(args->voids, index);
            sum += is_void ? 0 : args->from[index];
            count += !is_void;
            marks |= is_void;
        }
    }
    if (count && count < all)
        sum = sum * all / count;
    args->to[y * args->to_pitch + x] = (float)FL_CLAMP(sum * args->factor, -FLT_MAX, FLT_MAX);
    if (args->to_marks)
        args->to_marks[y * args->to_pitch + x] = count ? 0 : marks & FL_MARKS_SCANNED;
}

#endif
