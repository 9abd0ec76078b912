/* Per-pixel sums over raw frames, from which a calibration takes mean and variance. They are in
 * double, which holds those of 16-bit pixels exactly for a million frames. */
#ifndef FL_KERNELS_SUMS_H
#define FL_KERNELS_SUMS_H

#include <string.h>

#include "kernels/job.h"
#include "kernels/lanes.h"

#define FL_OPS_sums(POINT, NEAR, WIDE, EACH) EACH(accumulate, accumulate)

struct fl_pixel_sums {
    double sum, squares;
    /* With the pixel's partner, which is half the frame away, so that the two share no noise but
     * the beam's. Of use only where both were valid in every frame. */
    double products;
    uint32_t count;     /* of frames in which it was neither invalid nor NaN or infinite */
    uint32_t saturated; /* of those */
};

struct fl_accumulate_args {
    struct fl_pixel_sums *sums; /* without padding */
    struct fl_shape shape;
    struct fl_raw raw;
    bool has_invalid;
};

FL_INLINE size_t fl_sums_partner(size_t pixel, struct fl_shape shape)
{
    const size_t pixels = (size_t)shape.width * shape.height;
    const size_t ahead = pixel + (size_t)(shape.height / 2) * shape.width + shape.width / 2;
    return ahead < pixels ? ahead : ahead - pixels;
}

FL_INLINE int32_t fl_sums_bits(const struct fl_raw *raw, size_t pixel)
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

FL_INLINE double fl_sums_value(enum fl_dtype dtype, int32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return dtype == FL_FLOAT32 ? value : dtype == FL_UINT32 ? (double)(uint32_t)bits : (double)bits;
}

FL_INLINE void fl_accumulate(const struct fl_accumulate_args *args, int x, int y)
{
    const struct fl_raw *raw = &args->raw;
    const size_t pixel = (size_t)y * args->shape.width + x;
    const int32_t bits = fl_sums_bits(raw, pixel);
    const double value = fl_sums_value(raw->dtype, bits);
    const double partner =
        fl_sums_value(raw->dtype, fl_sums_bits(raw, fl_sums_partner(pixel, args->shape)));
    if (!isfinite(value) || (args->has_invalid && bits == raw->invalid))
        return;

    struct fl_pixel_sums sums = args->sums[pixel];
    sums.sum += value;
    sums.squares += value * value;
    sums.products += isfinite(partner) ? value * partner : 0;
    sums.count++;
    sums.saturated += (bits ^ raw->order) > raw->highest_unsaturated;
    args->sums[pixel] = sums;
}

#endif
