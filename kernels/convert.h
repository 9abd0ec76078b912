/* The empty chain between 32-bit integer types, where a trip through float32 would lose bits. */
#ifndef FL_KERNELS_CONVERT_H
#define FL_KERNELS_CONVERT_H

#include "kernels/job.h"
#include "kernels/lanes.h"

#define FL_OPS_convert(POINT, NEAR, WIDE, EACH) EACH(convert, convert)

struct fl_convert_args {
    const uint32_t *from;
    uint32_t *to, *clipped;
    int64_t pedestal, lowest, highest;
    int32_t width;
    bool from_signed;
};

FL_INLINE void fl_convert(const struct fl_convert_args *args, int x, int y)
{
    const size_t index = (size_t)y * args->width + x;
    const uint32_t bits = args->from[index];
    const int64_t value = (args->from_signed ? (int64_t)(int32_t)bits : bits) + args->pedestal;
    const int64_t held = FL_CLAMP(value, args->lowest, args->highest);
    args->to[index] = (uint32_t)held;
    if (held != value)
        fl_count(args->clipped, 1);
}

#endif
