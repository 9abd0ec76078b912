/* Each row's offset is a median: of its reference columns, or else of how far its pixels stand out
 * from the rows around. The two halves of a split frame each have their own. */
#ifndef FL_KERNELS_STAGES_ROWNOISE_H
#define FL_KERNELS_STAGES_ROWNOISE_H

#include "kernels/ops/rank.h"
#include "kernels/ops/row_median.h"

#define FL_OPS_rownoise(POINT, NEAR, WIDE, EACH) \
    POINT(row_sample, row_sample) WIDE(row_relief, row_sample) POINT(row_level, row_level)

enum {
    FL_ROWNOISE_RADIUS = 4
};

struct fl_row_sample_args {
    float *samples;
    int32_t left_out; /* marks */
    bool sparse; /* the window has NaN for voids, and a pixel with one above or below is left out */
};

FL_INLINE fl_lanes fl_row_sample(const struct fl_row_sample_args *args, struct fl_site site,
                                 fl_lanes x)
{
    fl_store(args->samples, site,
             fl_select(fl_marked(site, args->left_out), fl_splat(FL_SAMPLE_BAD), x + 0.0F));
    return x;
}

/* The four rows above a pixel (`side` -1) or below it (1), sorted. */
FL_INLINE void fl_row_neighbours(fl_lanes v[FL_ROWNOISE_RADIUS], struct fl_window window, int side)
{
    FL_UNROLL
    for (int i = 0; i < FL_ROWNOISE_RADIUS; i++)
        v[i] = fl_tap(window, 0, side * (i + 1));
    fl_order(&v[0], &v[1]), fl_order(&v[2], &v[3]);
    fl_order(&v[0], &v[2]), fl_order(&v[1], &v[3]);
    fl_order(&v[1], &v[2]);
}

/* The pixel itself has no part in the median. If it had, one relief in nine would be exactly 0, and
 * so would the median of any row whose offset is under a seventh of the pixels' noise. */
FL_INLINE fl_lanes fl_row_relief(const struct fl_row_sample_args *args, struct fl_site site,
                                 struct fl_window window)
{
    fl_lanes above[FL_ROWNOISE_RADIUS], below[FL_ROWNOISE_RADIUS];
    fl_row_neighbours(above, window, -1);
    fl_row_neighbours(below, window, 1);

    /* Paired in opposite order, the two lists part into a lower and an upper half. */
    fl_lanes lower = fl_splat(-FLT_MAX), upper = fl_splat(FLT_MAX);
    FL_UNROLL
    for (int i = 0; i < FL_ROWNOISE_RADIUS; i++) {
        lower = fl_max(lower, fl_min(above[i], below[FL_ROWNOISE_RADIUS - 1 - i]));
        upper = fl_min(upper, fl_max(above[i], below[FL_ROWNOISE_RADIUS - 1 - i]));
    }
    const fl_lanes x = fl_tap(window, 0, 0);
    const fl_lanes relief = fl_finite(x - (lower * 0.5F + upper * 0.5F));
    if (!args->sparse) {
        fl_row_sample(args, site, relief);
        return x;
    }
    fl_mask by_void = fl_is_nan(x);
    FL_UNROLL
    for (int dy = -FL_ROWNOISE_RADIUS; dy <= FL_ROWNOISE_RADIUS; dy++)
        by_void = by_void | fl_is_nan(fl_tap(window, 0, dy));
    fl_row_sample(args, site, fl_select(by_void, fl_splat(FL_SAMPLE_BAD), relief));
    return fl_select(fl_is_nan(x), fl_splat(0), x);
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
    return fl_finite(x - offset);
}

#endif
