/* Each row's offset is a median: of its reference columns, or else of how far its pixels stand out
 * from the rows around. The two halves of a split frame each have their own. */
#ifndef FL_KERNELS_STAGES_ROWNOISE_H
#define FL_KERNELS_STAGES_ROWNOISE_H

#include "kernels/rank.h"
#include "kernels/row_median.h"

#define FL_OPS_rownoise(POINT, NEAR, WIDE, EACH) \
    POINT(row_sample, row_sample) WIDE(row_relief, row_sample) POINT(row_level, row_level)

enum {
    FL_ROWNOISE_RADIUS = 4
};

struct fl_row_sample_args {
    float *samples;
    int32_t left_out; /* marks */
};

FL_INLINE fl_lanes fl_row_sample(const struct fl_row_sample_args *args, struct fl_site site,
                                 fl_lanes x)
{
    fl_store(args->samples, site,
             fl_select(fl_marked(site, args->left_out), fl_splat(FL_SAMPLE_BAD), x + 0.0F));
    return x;
}

FL_INLINE fl_lanes fl_row_relief(const struct fl_row_sample_args *args, struct fl_site site,
                                 struct fl_window window)
{
    fl_lanes column[2 * FL_ROWNOISE_RADIUS + 1];
    FL_UNROLL
    for (int i = 0; i <= 2 * FL_ROWNOISE_RADIUS; i++)
        column[i] = fl_tap(window, 0, i - FL_ROWNOISE_RADIUS);
    const fl_lanes x = column[FL_ROWNOISE_RADIUS];
    fl_row_sample(args, site, fl_finite(x - fl_median_of(column, 2 * FL_ROWNOISE_RADIUS + 1)));
    return x;
}

struct fl_row_level_args {
    const float *offsets[2]; /* by row: left of `split`, and from it on */
    const float *spreads[2]; /* their median magnitudes; NULL for no limit */
    float limit;             /* in those */
    int32_t split;
};

FL_INLINE fl_lanes fl_row_offset(const struct fl_row_level_args *args, int y, int half)
{
    const float most = args->spreads[half] ? *args->spreads[half] * args->limit : FLT_MAX;
    return fl_clamp(fl_splat(args->offsets[half][y]), -most, most) + 0.0F;
}

FL_INLINE fl_lanes fl_row_level(const struct fl_row_level_args *args, struct fl_site site,
                                fl_lanes x)
{
    const fl_lanes offset =
        fl_select(fl_lane_numbers() < args->split - site.x, fl_row_offset(args, site.y, 0),
                  fl_row_offset(args, site.y, 1));
    return fl_select(fl_marked(site, FL_MARKS_VOID), x, fl_finite(x - offset));
}

#endif
