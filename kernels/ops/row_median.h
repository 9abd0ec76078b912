/* The exact median of each row of a plane, over some spans of columns. Infinite samples are left
 * out. Of an even number it is the mean of the middle two, and of none it is 0. */
#ifndef FL_KERNELS_OPS_ROW_MEDIAN_H
#define FL_KERNELS_OPS_ROW_MEDIAN_H

#include "kernels/ops/field.h"

enum {
    FL_MAX_SPANS = 8
};

struct fl_row_median_args {
    const float *samples; /* none of them -0 */
    int32_t pitch;
    int32_t span_count;
    struct {
        int32_t start, end;
    } spans[FL_MAX_SPANS]; /* they do not overlap */
    bool of_magnitudes;
    float *medians; /* one a row */
};

FL_INLINE float fl_row_median_of(float lower, float upper)
{
    return (float)(((double)lower + upper) / 2);
}

#endif
