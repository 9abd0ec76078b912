/* A picture in a 32-bit integer type, of a chain that keeps the values of such a frame or of a sum.
 * It is made straight from those, since a trip through float32 would lose bits. */
#ifndef FL_KERNELS_OPS_CONVERT_H
#define FL_KERNELS_OPS_CONVERT_H

#include "kernels/ops/raw.h"

#define FL_OPS_convert(POINT, NEAR, WIDE, EACH) EACH(convert, convert) EACH(convert_sum, convert)

struct fl_convert_args {
    struct fl_raw raw;
    const double *sums; /* NaN where there are no data */
    struct fl_output output;
    const uint8_t *marks; /* in the picture's shape; NULL if no pixel is masked */
    uint32_t *clipped;
    int64_t lowest, highest;
    struct fl_walk walk; /* in the frame, or the sums */
    int32_t width;
    float masked, invalid; /* what those become in a sum; the second is NaN for the marker */
};

FL_INLINE bool fl_convert_is_masked(const struct fl_convert_args *args, int x, int y)
{
    return args->marks && args->marks[y * FL_PITCH(args->width) + x] & FL_MARK_MASKED;
}

FL_INLINE void fl_convert_store(const struct fl_convert_args *args, int x, int y, bool is_marker,
                                int64_t count)
{
    const struct fl_output *output = &args->output;
    int32_t *to = (int32_t *)output->pixels + (size_t)y * args->width + x;
    if (is_marker) {
        *to = output->marker;
        return;
    }
    const int64_t value = count + (int64_t)output->pedestal;
    const int64_t held = FL_CLAMP(value, args->lowest, args->highest);
    const bool collides = output->has_marker && (int32_t)held == output->marker;
    *to = collides ? output->beside_marker : (int32_t)held;
    fl_count(args->clipped, held != value || collides);
}

FL_INLINE void fl_convert(const struct fl_convert_args *args, int x, int y)
{
    const int32_t bits = ((const int32_t *)args->raw.pixels)[fl_walk_index(args->walk, x, y)];
    const bool masked = fl_convert_is_masked(args, x, y);
    const int64_t raw = args->raw.dtype == FL_INT32 ? bits : (int64_t)(uint32_t)bits;
    fl_convert_store(args, x, y, !masked && fl_raw_is_marker(&args->raw, bits), masked ? 0 : raw);
}

FL_INLINE void fl_convert_sum(const struct fl_convert_args *args, int x, int y)
{
    const double sum = args->sums[fl_walk_index(args->walk, x, y)];
    const double value = fl_convert_is_masked(args, x, y) ? args->masked
                         : sum != sum                     ? args->invalid
                                                          : sum;
    const bool is_marker = value != value;
    /* Halves go up, as in fl_round(). */
    const double raised = is_marker ? 0 : FL_CLAMP(value, -0x1p40, 0x1p40) + 0.5;
    const int64_t whole = (int64_t)raised;
    fl_convert_store(args, x, y, is_marker, whole - ((double)whole > raised));
}

#endif
