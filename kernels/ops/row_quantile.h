/* The exact median, or a percentile, of each row of a plane, over some spans of columns. Infinite
 * samples are left out. A row's spans lie within FL_MAX_SIDE columns. */
#ifndef FL_KERNELS_OPS_ROW_QUANTILE_H
#define FL_KERNELS_OPS_ROW_QUANTILE_H

#include "kernels/ops/field.h"

enum {
    FL_MAX_SPANS = 8
};

struct fl_row_quantile_args {
    const float *samples; /* none of them -0 */
    int32_t pitch;
    int32_t span_count;
    struct {
        int32_t start, end;
    } spans[FL_MAX_SPANS]; /* rising, and without overlap; some may be empty */
    bool of_magnitudes;
    /* Without these, it takes medians: of an even number the mean of the middle two, and of none 0.
     * With them, each row has a share as in struct fl_field_args, and gives NaN for no samples. */
    bool has_shares;
    double shares[2];
    float *results; /* one a row */
};

/* From below, and from 0, of the sample sought. `count` is not 0. */
FL_INLINE uint32_t fl_row_quantile_rank(const struct fl_row_quantile_args *args, int row,
                                        uint32_t count)
{
    return args->has_shares ? fl_nearest_rank(args->shares[row], count) - 1 : (count - 1) / 2;
}

/* Whether the result is halfway between that sample and the next. */
FL_INLINE bool fl_row_quantile_takes_two(const struct fl_row_quantile_args *args, uint32_t count)
{
    return !args->has_shares && count % 2 == 0;
}

FL_INLINE float fl_row_quantile_of(uint32_t lower_key, uint32_t upper_key)
{
    return (float)(((double)fl_field_value(lower_key) + fl_field_value(upper_key)) / 2);
}

FL_INLINE float fl_row_quantile_of_none(const struct fl_row_quantile_args *args)
{
    return args->has_shares ? NAN : 0;
}

#endif
