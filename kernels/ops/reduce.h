/* A rectangle of an image, made small enough to look at. Each sample is the mean of four pixels of
 * its block, so the cost does not grow with the frame. */
#ifndef FL_KERNELS_OPS_REDUCE_H
#define FL_KERNELS_OPS_REDUCE_H

#include "kernels/ops/raw.h"

#define FL_OPS_reduce(POINT, NEAR, WIDE, EACH) EACH(reduce, reduce)

struct fl_reduce_args {
    struct fl_raw image;
    int32_t image_width;
    struct fl_rect rect;
    int32_t step;   /* the side of a block */
    int32_t spread; /* from the first of its four pixels to the others; 0 takes that one alone */
    float *samples; /* without padding; NaN where no pixel was valid and finite */
    int32_t samples_width;
};

FL_INLINE void fl_reduce(const struct fl_reduce_args *args, int x, int y)
{
    const struct fl_rect rect = args->rect;
    double sum = 0;
    int count = 0;
    for (int i = 0; i < 4; i++) {
        const int column = FL_MIN(x * args->step + i % 2 * args->spread, rect.width - 1);
        const int row = FL_MIN(y * args->step + i / 2 * args->spread, rect.height - 1);
        const int32_t bits =
            fl_raw_bits(&args->image, (size_t)(rect.y + row) * args->image_width + rect.x + column);
        if (fl_raw_has_data(&args->image, bits)) {
            sum += fl_raw_value(&args->image, bits);
            count++;
        }
    }
    args->samples[y * args->samples_width + x] = count ? (float)(sum / count) : NAN;
}

#endif
