/* The language that stages are written in, once, for the C compiler and for nvcc.
 *
 * A value is FL_LANES neighbouring pixels of a row: a SIMD register on the CPU, four registers of
 * a thread on the GPU. Each back end provides:
 *
 *   fl_lanes, fl_ints    floats and int32s, with C's operators, also against a scalar
 *   fl_mask              what a comparison yields, with & | and ~
 *   struct fl_site       where the lanes are: x, y, and `index` into a plane
 *   struct fl_window     the neighbours of a site, out to `rx` and `ry`
 *
 *   fl_splat, fl_abs, fl_sqrt, fl_select, fl_min, fl_max
 *   fl_finite            holds an overflowed result at the largest float; not for NaN
 *   fl_limit             the same at any magnitude. fl_limit_lane, for one float, takes NaN to that
 *   fl_rectify           for x up to 1: 0 if it is negative or NaN. Free on a GPU
 *   fl_inverse, fl_root  1 / x and fl_sqrt(x), for x from 2^-100 to 2^120. A GPU needs no
 *                        branch for these. fl_inverse_lane takes one float
 *   fl_quotient          a / b likewise, for magnitudes from 2^-40 to 2^40; a may also be +0
 *   fl_add_scaled        a + x * p, for p a power of two: that is exact, so a GPU may fuse it
 *   fl_round             to the nearest integer, halves up
 *   fl_to_float, fl_to_int, fl_bits, fl_from_bits, fl_select_ints, fl_splat_int, fl_lane_numbers
 *   fl_load, fl_load_where, fl_store    a plane at the site
 *   fl_stream            fl_load of the op's stream of that number, which a GPU may have read early
 *   fl_stream_count      the number of streams that it is given, which a GPU may know as a constant
 *   fl_marked            which lanes bear any of the given marks
 *   fl_count             adds to a counter that all threads share
 *   fl_count_one, fl_raise    add 1 to such a counter and return what it was; make it not 0
 *   fl_in_turn           for work with too many values for a GPU's registers, done in FL_TURNS
 *                        turns: the lanes of x whose turn it is. fl_after_turn puts them back
 *   fl_tap               the input dx, dy away, with the stage's border applied
 *
 * Both give the same bits for the same expression, with one exception: fl_min and fl_max choose
 * differently between -0 and +0. Add 0.0f to a result that came straight from them. */
#ifndef FL_KERNELS_OPS_LANES_H
#define FL_KERNELS_OPS_LANES_H

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

/* What is known about a pixel besides its value. */
enum fl_mark {
    FL_MARK_DEFECT = 1,      /* from the calibration: to be repaired */
    FL_MARK_MASKED = 2,      /* by the user, or as a defect beyond repair */
    FL_MARK_INVALID = 4,     /* this frame has the detector's marker value here */
    FL_MARK_SATURATED = 8,   /* this frame's raw value is at the top of the range */
    FL_MARK_NON_FINITE = 16, /* it is NaN or infinite: a defect of this frame */
    FL_MARK_ISOLATED = 32,   /* and no good pixel is near enough to repair it */

    FL_MARKS_FIXED = FL_MARK_DEFECT | FL_MARK_MASKED,
    FL_MARKS_REPAIRED = FL_MARK_DEFECT | FL_MARK_NON_FINITE,
    FL_MARKS_OF_VALUE = FL_MARK_INVALID | FL_MARK_SATURATED | FL_MARK_NON_FINITE,
    FL_MARKS_SCANNED = FL_MARK_INVALID | FL_MARK_NON_FINITE | FL_MARK_ISOLATED,
    /* Which of these make a void at some point of a chain is in the builder's `voids`. */
    FL_MARKS_VOID = FL_MARK_MASKED | FL_MARKS_SCANNED,
    FL_MARKS_BAD = FL_MARKS_VOID | FL_MARK_DEFECT,
};

#ifdef __CUDACC__
#include "kernels/cuda/lanes.cuh"
#else
#include "kernels/cpu/lanes.h"
#endif

FL_INLINE fl_lanes fl_clamp(fl_lanes x, float low, float high)
{
    return fl_min(fl_max(x, fl_splat(low)), fl_splat(high));
}

/* fl_load() of a plane that an earlier op of the same pass may have stored. */
FL_INLINE fl_lanes fl_reload(const float *plane, struct fl_site site)
{
    return fl_load_where(fl_splat_int(0) == 0, plane, site, fl_splat(0));
}

/* For state that decays: takes what is below 1e-31 to 0 before it gets denormal, which x86
 * multiplies a hundred times more slowly. Values above 1e-16 are not touched. */
FL_INLINE fl_lanes fl_settle(fl_lanes x)
{
    return (x + 0x1p-80F) - 0x1p-80F;
}

/* from + share * (to - from), for a share from 0 to 1. Halving loses no bit, and keeps the
 * difference of two finite values finite. */
FL_INLINE fl_lanes fl_blend(fl_lanes from, fl_lanes to, fl_lanes share)
{
    const fl_lanes half = from * 0.5F;
    return fl_finite((half + share * (to * 0.5F - half)) * 2.0F);
}

#endif
