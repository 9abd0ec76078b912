/* One pixel of a frame as it came, for jobs that look at few or work pixel by pixel.
 * kernels/ops/pixel.h does the same for lanes. */
#ifndef FL_KERNELS_OPS_RAW_H
#define FL_KERNELS_OPS_RAW_H

#include <string.h>

#include "kernels/ops/job.h"
#include "kernels/ops/lanes.h"

/* Pixel (x, y) of an image is at origin + x along + y down in the array that it was taken from. */
struct fl_walk {
    int32_t origin, along, down;
};

FL_INLINE int fl_walk_index(struct fl_walk walk, int x, int y)
{
    return walk.origin + x * walk.along + y * walk.down;
}

/* Widened to 32, with the sign of a signed type. */
FL_INLINE int32_t fl_raw_bits(const struct fl_raw *raw, size_t pixel)
{
    switch (raw->dtype) {
    case FL_UINT8:
        return ((const uint8_t *)raw->pixels)[pixel];
    case FL_UINT16:
        return ((const uint16_t *)raw->pixels)[pixel];
    case FL_INT16:
        return ((const int16_t *)raw->pixels)[pixel];
    default:
        return ((const int32_t *)raw->pixels)[pixel];
    }
}

/* The same for a constant number of pixels, whose loads a GPU then has under way together. */
FL_INLINE void fl_raw_gather(const struct fl_raw *raw, const uint32_t *pixels, int count,
                             int32_t *bits)
{
    if (raw->dtype == FL_UINT8) {
        FL_UNROLL
        for (int i = 0; i < count; i++)
            bits[i] = ((const uint8_t *)raw->pixels)[pixels[i]];
    } else if (raw->dtype == FL_UINT16 || raw->dtype == FL_INT16) {
        const int32_t sign = raw->dtype == FL_INT16 ? 0x8000 : 0;
        FL_UNROLL
        for (int i = 0; i < count; i++)
            bits[i] = (((const uint16_t *)raw->pixels)[pixels[i]] ^ sign) - sign;
    } else {
        FL_UNROLL
        for (int i = 0; i < count; i++)
            bits[i] = ((const int32_t *)raw->pixels)[pixels[i]];
    }
}

FL_INLINE double fl_raw_value(const struct fl_raw *raw, int32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    if (raw->dtype == FL_FLOAT32)
        return value;
    return raw->dtype == FL_UINT32 ? (double)(uint32_t)bits : (double)bits;
}

FL_INLINE bool fl_raw_is_marker(const struct fl_raw *raw, int32_t bits)
{
    bool is = raw->void_gains && (raw->void_gains >> (bits >> FL_ADC_BITS) & 1 ||
                                  bits == FL_EMPTY_G1 || bits == UINT16_MAX);
    FL_UNROLL
    for (int i = 0; i < FL_MAX_MARKERS + 1; i++)
        is |= (i < raw->marker_count) & (bits == raw->markers[i]);
    return is;
}

/* Neither a marker, nor NaN or infinite. */
FL_INLINE bool fl_raw_has_data(const struct fl_raw *raw, int32_t bits)
{
    return !fl_raw_is_marker(raw, bits) &&
           (raw->dtype != FL_FLOAT32 || (bits & 0x7f800000) != 0x7f800000);
}

/* Of a pixel that has data. */
FL_INLINE bool fl_raw_is_saturated(const struct fl_raw *raw, int32_t bits)
{
    return (bits ^ raw->order) > raw->highest_unsaturated;
}

#endif
