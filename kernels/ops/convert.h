/* A picture of a chain that keeps the pixels' values, between 32-bit integer types. It is made
 * straight from the frame, since a trip through float32 would lose bits. */
#ifndef FL_KERNELS_OPS_CONVERT_H
#define FL_KERNELS_OPS_CONVERT_H

#include "kernels/ops/raw.h"

#define FL_OPS_convert(POINT, NEAR, WIDE, EACH) EACH(convert, convert)

struct fl_convert_args {
    struct fl_raw raw;
    struct fl_output output;
    const uint8_t *marks; /* in the picture's shape; NULL if no pixel is masked */
    uint32_t *clipped;
    int64_t lowest, highest;
    int32_t origin, along, down; /* in the frame */
    int32_t width;
};

FL_INLINE void fl_convert(const struct fl_convert_args *args, int x, int y)
{
    const struct fl_output *output = &args->output;
    const int32_t bits =
        ((const int32_t *)args->raw.pixels)[args->origin + x * args->along + y * args->down];
    const bool masked = args->marks && args->marks[y * FL_PITCH(args->width) + x] & FL_MARK_MASKED;
    int32_t *to = (int32_t *)output->pixels + (size_t)y * args->width + x;
    if (!masked && fl_raw_is_marker(&args->raw, bits)) {
        *to = output->marker;
        return;
    }

    const int64_t raw = args->raw.dtype == FL_INT32 ? bits : (int64_t)(uint32_t)bits;
    const int64_t value = (masked ? 0 : raw) + (int64_t)output->pedestal;
    const int64_t held = FL_CLAMP(value, args->lowest, args->highest);
    const bool collides = output->has_marker && (int32_t)held == output->marker;
    *to = collides ? output->beside_marker : (int32_t)held;
    fl_count(args->clipped, held != value || collides);
}

#endif
