/* From a frame's type to float32 and back: once on entry, once on exit. Pixels travel as their
 * bits, widened to 32. Callers pass `dtype` as a constant, and get only that type's code. */
#ifndef FL_KERNELS_OPS_PIXEL_H
#define FL_KERNELS_OPS_PIXEL_H

#include "kernels/ops/voids.h"

/* Expands to a switch that runs ACTION(type) with each type as a constant. */
#define FL_WITH_DTYPE(dtype, ACTION) \
    switch (dtype) {                 \
    case FL_UINT8:                   \
        ACTION(FL_UINT8);            \
        break;                       \
    case FL_UINT16:                  \
        ACTION(FL_UINT16);           \
        break;                       \
    case FL_UINT32:                  \
        ACTION(FL_UINT32);           \
        break;                       \
    case FL_INT16:                   \
        ACTION(FL_INT16);            \
        break;                       \
    case FL_INT32:                   \
        ACTION(FL_INT32);            \
        break;                       \
    default:                         \
        ACTION(FL_FLOAT32);          \
        break;                       \
    }

FL_INLINE int fl_pixel_bytes(enum fl_dtype dtype)
{
    return dtype == FL_UINT8 ? 1 : dtype == FL_UINT16 || dtype == FL_INT16 ? 2 : 4;
}

FL_INLINE fl_mask fl_pixel_non_finite(fl_ints float_bits)
{
    return (float_bits & 0x7f800000) == 0x7f800000;
}

/* Completes bits that were loaded without a sign, and takes NaN and infinities to 0. */
FL_INLINE fl_ints fl_pixel_tidy(enum fl_dtype dtype, fl_ints bits)
{
    if (dtype == FL_INT16)
        return (bits ^ 0x8000) - 0x8000;
    if (dtype == FL_FLOAT32)
        return fl_select_ints(fl_pixel_non_finite(bits), fl_splat_int(0), bits);
    return bits;
}

FL_INLINE fl_lanes fl_pixel_value(enum fl_dtype dtype, fl_ints tidy_bits)
{
    if (dtype == FL_FLOAT32)
        return fl_from_bits(tidy_bits);
    return dtype == FL_UINT32 ? fl_unsigned_to_float(tidy_bits) : fl_to_float(tidy_bits);
}

/* Those of the `wanted` marks that a raw pixel earns by its value. */
FL_INLINE fl_ints fl_pixel_marks(enum fl_dtype dtype, const struct fl_raw *raw, int wanted,
                                 fl_ints bits)
{
    const fl_ints none = fl_splat_int(0), tidy_bits = fl_pixel_tidy(dtype, bits);
    const fl_mask saturated = (tidy_bits ^ raw->order) > raw->highest_unsaturated;
    fl_ints marks = fl_select_ints(saturated, fl_splat_int(wanted & FL_MARK_SATURATED), none);
    for (int i = 0; wanted & FL_MARK_INVALID && i < raw->marker_count; i++)
        marks =
            fl_select_ints(tidy_bits == raw->markers[i], marks | (int32_t)FL_MARK_INVALID, marks);
    if (dtype == FL_UINT16 && wanted & FL_MARK_INVALID && raw->void_gains) {
        const fl_mask in_void_gain =
            (fl_splat_int(raw->void_gains) >> (bits >> FL_ADC_BITS) & 1) != 0;
        marks = fl_select_ints(in_void_gain | (bits == (int32_t)FL_EMPTY_G1) | (bits == UINT16_MAX),
                               marks | (int32_t)FL_MARK_INVALID, marks);
    }
    if (dtype == FL_FLOAT32)
        marks = fl_select_ints(fl_pixel_non_finite(bits), fl_splat_int(wanted & FL_MARK_NON_FINITE),
                               marks);
    return marks;
}

FL_INLINE fl_ints fl_pixel_round(enum fl_dtype dtype, const struct fl_output *output, fl_lanes x,
                                 fl_mask *clipped)
{
    if (dtype == FL_FLOAT32) {
        *clipped = fl_splat_int(0) != 0;
        return fl_bits(x);
    }

    const fl_lanes rounded = fl_round(x) + output->pedestal;
    const fl_lanes held = fl_clamp(rounded, output->lowest, output->highest);
    *clipped = held != rounded;
    if (fl_pixel_bytes(dtype) < 4)
        return fl_to_int(held);
    return fl_select_ints(rounded > output->highest, fl_splat_int(output->highest_bits),
                          dtype == FL_UINT32 ? fl_to_unsigned(held) : fl_to_int(held));
}

/* For an output with a marker: completes what fl_pixel_round() made of x. */
FL_INLINE fl_ints fl_pixel_mark(enum fl_dtype dtype, const struct fl_output *output, fl_lanes x,
                                fl_ints bits, fl_mask *clipped)
{
    const fl_mask is_invalid = fl_is_nan(x), collides = bits == output->marker;
    if (dtype != FL_FLOAT32)
        *clipped = (*clipped | collides) & ~is_invalid;
    return fl_select_ints(is_invalid, fl_splat_int(output->marker),
                          fl_select_ints(collides, fl_splat_int(output->beside_marker), bits));
}

FL_INLINE fl_ints fl_pixel_encode(enum fl_dtype dtype, const struct fl_output *output, fl_lanes x,
                                  fl_mask *clipped)
{
    const fl_ints bits = fl_pixel_round(dtype, output, x, clipped);
    if (!output->has_marker)
        return bits;
    return fl_pixel_mark(dtype, output, x, bits, clipped);
}

/* For fl_pass.bin_factor: the block of the first two pixels of each row. */
FL_INLINE float fl_pixel_bin(const float *upper, const float *lower, float factor)
{
    const double sum = 0.0 + upper[0] + upper[1] + lower[0] + lower[1];
    const float value = (float)(sum * factor);
    return FL_CLAMP(value, -FLT_MAX, FLT_MAX);
}

/* Pixel (x, y) of a pass is stored at index origin + x * along + y * down. */
struct fl_destination {
    int32_t origin, along, down;
};

FL_INLINE struct fl_destination fl_destination_of(struct fl_shape shape, int turn, bool is_plane)
{
    const bool transposes = turn & FL_TURN_TRANSPOSE;
    const int32_t width = transposes ? shape.height : shape.width;
    const int32_t pitch = is_plane ? FL_PITCH(width) : width;
    struct fl_destination to = {0, transposes ? pitch : 1, transposes ? 1 : pitch};
    if (turn & FL_TURN_MIRROR_X) {
        to.origin += (shape.width - 1) * to.along;
        to.along = -to.along;
    }
    if (turn & FL_TURN_MIRROR_Y) {
        to.origin += (shape.height - 1) * to.down;
        to.down = -to.down;
    }
    return to;
}

#endif
