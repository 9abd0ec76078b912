/* Per-pixel sums over raw frames, from which a calibration takes mean and variance. They are in
 * double, which holds those of 16-bit pixels exactly for a million frames. */
#ifndef FL_KERNELS_OPS_SUMS_H
#define FL_KERNELS_OPS_SUMS_H

#include "base/patches.h"
#include "kernels/ops/raw.h"

#define FL_OPS_sums(POINT, NEAR, WIDE, EACH) EACH(accumulate, accumulate)

struct fl_pixel_sums {
    double sum, squares;
    /* With the pixel's partner, which is half the frame away, so that the two share no noise but
     * the beam's. Of use only where both were valid in every frame. */
    double products;
    uint32_t count;     /* of frames in which it was a measurement: the ones summed */
    uint32_t saturated; /* of frames in which it was that, or overflowed */
    float highest;      /* of those summed */
};

struct fl_accumulate_args {
    struct fl_pixel_sums *sums; /* without padding; the patches of FL_PATCH_FRAMES frames follow */
    struct fl_shape shape;
    struct fl_raw raw;
    double overflow; /* a code for "too many to count", which is no measurement; or infinite */
};

FL_INLINE size_t fl_sums_partner(size_t pixel, struct fl_shape shape)
{
    const size_t pixels = (size_t)shape.width * shape.height;
    const size_t ahead = pixel + (size_t)(shape.height / 2) * shape.width + shape.width / 2;
    return ahead < pixels ? ahead : ahead - pixels;
}

FL_INLINE void fl_sums_keep_patch(const struct fl_accumulate_args *args, int x, int y,
                                  uint32_t frame, float value)
{
    const struct fl_shape shape = args->shape;
    const int column = FL_FRAME_TO_PATCHES(x, shape.width);
    const int row = FL_FRAME_TO_PATCHES(y, shape.height);
    float *patches = (float *)(args->sums + (size_t)shape.width * shape.height);
    if (frame < FL_PATCH_FRAMES && column >= 0 && row >= 0)
        patches[frame * FL_PATCHES_PIXELS(shape) + (size_t)row * FL_PATCHES_LENGTH(shape.width) +
                column] = value;
}

FL_INLINE void fl_accumulate(const struct fl_accumulate_args *args, int x, int y)
{
    const struct fl_raw *raw = &args->raw;
    const size_t pixel = (size_t)y * args->shape.width + x;
    const int32_t bits = fl_raw_bits(raw, pixel);
    const double value = fl_raw_value(raw, bits);
    const double partner = fl_raw_value(raw, fl_raw_bits(raw, fl_sums_partner(pixel, args->shape)));
    if (!fl_raw_has_data(raw, bits))
        return;

    struct fl_pixel_sums sums = args->sums[pixel];
    sums.saturated += fl_raw_is_saturated(raw, bits);
    if (value < args->overflow) {
        sums.sum += value;
        sums.squares += value * value;
        sums.products += isfinite(partner) ? value * partner : 0;
        sums.highest = sums.count && sums.highest > (float)value ? sums.highest : (float)value;
        fl_sums_keep_patch(args, x, y, sums.count++, (float)value);
    }
    args->sums[pixel] = sums;
}

#endif
