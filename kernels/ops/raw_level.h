/* The mean of a raw frame above its dark, in the patches of base/patches.h. One job sums columns of
 * each patch, and a second adds those up, always in the same order. */
#ifndef FL_KERNELS_OPS_RAW_LEVEL_H
#define FL_KERNELS_OPS_RAW_LEVEL_H

#include "base/patches.h"
#include "kernels/ops/raw.h"

#define FL_OPS_raw_level(POINT, NEAR, WIDE, EACH) EACH(level_part, level) EACH(level_total, level)

struct fl_level_sum {
    double sum;
    uint32_t count, saturated;
};

enum {
    FL_LEVEL_PARTS = FL_PATCHES_SIDE * FL_PATCHES_A_SIDE
};

struct fl_level_args {
    struct fl_raw raw;
    struct fl_shape shape;
    const float *dark;          /* of the patches; NaN leaves a pixel out */
    struct fl_level_sum *parts; /* those that no thread writes are 0 */
    struct fl_tally *tally;
};

/* Its extent is the patches' width, and their number down. */
FL_INLINE void fl_level_part(const struct fl_level_args *args, int column, int patch)
{
    const struct fl_shape shape = args->shape;
    const int end = FL_MIN((patch + 1) * FL_PATCH_SIDE, FL_PATCHES_LENGTH(shape.height));
    struct fl_level_sum part = {0, 0, 0};
    for (int row = patch * FL_PATCH_SIDE; row < end; row++) {
        const size_t pixel = (size_t)FL_PATCHES_TO_FRAME(row, shape.height) * shape.width +
                             FL_PATCHES_TO_FRAME(column, shape.width);
        const int32_t bits = fl_raw_bits(&args->raw, pixel);
        const float dark = args->dark[row * FL_PATCHES_LENGTH(shape.width) + column];
        if (!isnan(dark) && fl_raw_has_data(&args->raw, bits)) {
            part.sum += fl_raw_value(&args->raw, bits) - dark;
            part.count++;
            part.saturated += fl_raw_is_saturated(&args->raw, bits);
        }
    }
    args->parts[patch * FL_PATCHES_SIDE + column] = part;
}

FL_INLINE void fl_level_total(const struct fl_level_args *args, int x, int y)
{
    (void)x, (void)y;
    struct fl_level_sum total = {0, 0, 0};
    for (int i = 0; i < FL_LEVEL_PARTS; i++) {
        total.sum += args->parts[i].sum;
        total.count += args->parts[i].count;
        total.saturated += args->parts[i].saturated;
    }
    const double count = total.count ? (double)total.count : NAN;
    args->tally->raw_level = (float)(total.sum / count);
    args->tally->raw_saturated = (float)(total.saturated / count);
}

#endif
