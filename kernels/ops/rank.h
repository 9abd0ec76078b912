/* Medians of a window, without branches. Lines are sorted first, because on the GPU
 * neighbouring windows share them, and the compiler sorts each only once. */
#ifndef FL_KERNELS_OPS_RANK_H
#define FL_KERNELS_OPS_RANK_H

#include "kernels/ops/voids.h"

FL_INLINE void fl_order(fl_lanes *low, fl_lanes *high)
{
    const fl_lanes least = fl_min(*low, *high);
    *high = fl_max(*low, *high);
    *low = least;
}

FL_INLINE fl_lanes fl_middle(fl_lanes a, fl_lanes b, fl_lanes c)
{
    return fl_max(fl_min(a, b), fl_min(fl_max(a, b), c));
}

FL_INLINE fl_lanes fl_window_median3(struct fl_window window)
{
    fl_lanes low[3], middle[3], high[3];
    FL_UNROLL
    for (int i = 0; i < 3; i++) {
        low[i] = fl_tap(window, i - 1, -1);
        middle[i] = fl_tap(window, i - 1, 0);
        high[i] = fl_tap(window, i - 1, 1);
        fl_order(&low[i], &middle[i]);
        fl_order(&middle[i], &high[i]);
        fl_order(&low[i], &middle[i]);
    }
    return fl_middle(fl_max(fl_max(low[0], low[1]), low[2]),
                     fl_middle(middle[0], middle[1], middle[2]),
                     fl_min(fl_min(high[0], high[1]), high[2])) +
           0.0F;
}

#define FL_ORDER(a, b) fl_order(&v[(a)*step], &v[(b)*step])

/* Sorts 7 values that lie `step` apart, with the fewest comparisons known: 16. */
FL_INLINE void fl_sort7(fl_lanes *v, int step)
{
    FL_ORDER(0, 6), FL_ORDER(2, 3), FL_ORDER(4, 5), FL_ORDER(0, 2), FL_ORDER(1, 4);
    FL_ORDER(3, 6), FL_ORDER(0, 1), FL_ORDER(2, 5), FL_ORDER(3, 4), FL_ORDER(1, 2);
    FL_ORDER(4, 6), FL_ORDER(2, 3), FL_ORDER(4, 5), FL_ORDER(1, 2), FL_ORDER(3, 4);
    FL_ORDER(5, 6);
}

/* The five pixels of a window's row, sorted. */
FL_INLINE void fl_sorted_row(fl_lanes v[5], struct fl_window window, int dy)
{
    const int step = 1;
    FL_UNROLL
    for (int i = 0; i < 5; i++)
        v[i] = fl_tap(window, i - 2, dy);
    FL_ORDER(0, 1), FL_ORDER(2, 3), FL_ORDER(0, 2), FL_ORDER(1, 3), FL_ORDER(1, 2);
    FL_ORDER(3, 4), FL_ORDER(2, 3), FL_ORDER(1, 2), FL_ORDER(0, 1);
}

/* The ten of that row and the next, by Batcher's odd-even merge. */
FL_INLINE void fl_sorted_rows(fl_lanes v[10], struct fl_window window, int dy)
{
    const int step = 1;
    fl_sorted_row(v, window, dy);
    fl_sorted_row(v + 5, window, dy + 1);
    FL_ORDER(0, 5), FL_ORDER(4, 9), FL_ORDER(4, 5), FL_ORDER(2, 7), FL_ORDER(2, 4);
    FL_ORDER(5, 7), FL_ORDER(1, 6), FL_ORDER(3, 8), FL_ORDER(3, 6), FL_ORDER(1, 2);
    FL_ORDER(3, 4), FL_ORDER(5, 6), FL_ORDER(7, 8);
}

/* Four of the rows are merged, and only their middle six can be the median, whatever the fifth row
 * holds. Two windows of a pair of rows choose the same four, so the GPU merges those only once. */
FL_INLINE fl_lanes fl_window_median5(struct fl_window window)
{
    const int step = 1, top = window.second_of_pair ? -2 : -1;
    fl_lanes v[20], fifth[5];
    fl_sorted_rows(v, window, top);
    fl_sorted_rows(v + 10, window, top + 2);
    FL_ORDER(0, 10), FL_ORDER(8, 18), FL_ORDER(8, 10), FL_ORDER(4, 14), FL_ORDER(4, 8);
    FL_ORDER(14, 10), FL_ORDER(2, 12), FL_ORDER(6, 16), FL_ORDER(6, 12), FL_ORDER(6, 8);
    FL_ORDER(12, 14), FL_ORDER(1, 11), FL_ORDER(9, 19), FL_ORDER(9, 11), FL_ORDER(5, 15);
    FL_ORDER(5, 9), FL_ORDER(15, 11), FL_ORDER(3, 13), FL_ORDER(7, 17), FL_ORDER(7, 13);
    FL_ORDER(7, 9), FL_ORDER(13, 15), FL_ORDER(7, 8), FL_ORDER(9, 12), FL_ORDER(13, 14);
    const fl_lanes falling[6] = {v[14], v[13], v[12], v[9], v[8], v[7]};

    fl_sorted_row(fifth, window, window.second_of_pair ? 2 : -2);
    fl_lanes median = falling[0];
    FL_UNROLL
    for (int i = 0; i < 5; i++)
        median = fl_min(median, fl_max(fifth[i], falling[i + 1]));
    return median + 0.0F;
}

#undef FL_ORDER

/* The median of an odd number of values. Of any half of them and two more, neither the least nor
 * the greatest can be it: both are dropped, and the next value takes a place. */
FL_INLINE fl_lanes fl_median_of(fl_lanes *v, int count)
{
    const int top = count / 2 + 1;
    FL_UNROLL
    for (int bottom = 0; bottom < top - 1; bottom++) {
        const int pairs = (top - bottom + 1) / 2;
        if (bottom)
            v[top] = v[top + bottom];
        /* Constant bounds, with the condition inside, are what every compiler unrolls. */
        FL_UNROLL
        for (int i = 0; i <= top / 2; i++)
            if (i < pairs)
                fl_order(&v[bottom + i], &v[top - i]);
        FL_UNROLL
        for (int i = 1; i <= top / 2; i++) {
            if (i <= (top - bottom) / 2) {
                fl_order(&v[bottom], &v[bottom + i]);
                fl_order(&v[top - i], &v[top]);
            }
        }
    }
    return v[top - 1];
}

/* With columns and rows sorted, a value is known to be above everything up and left of it, and
 * below everything down and right, which rules out two corners. */
FL_INLINE fl_lanes fl_window_median7(struct fl_window window)
{
    const int side = 7, half = side * side / 2 + 1;
    fl_lanes v[7 * 7];
    FL_UNROLL
    for (int x = 0; x < side; x++) {
        FL_UNROLL
        for (int y = 0; y < side; y++)
            v[y * side + x] = fl_tap(window, x - side / 2, y - side / 2);
        fl_sort7(&v[x], side);
    }

    int candidates = 0;
    FL_UNROLL
    for (int y = 0; y < side; y++) {
        fl_sort7(&v[y * side], 1);
        FL_UNROLL
        for (int x = 0; x < side; x++)
            if ((x + 1) * (y + 1) <= half && (side - x) * (side - y) <= half)
                v[candidates++] = v[y * side + x];
    }
    return fl_median_of(v, 29) + 0.0F;
}

/* It may also say so of values that are merely huge. */
FL_INLINE bool fl_window_has_voids(struct fl_window window, int side)
{
    fl_lanes sum = fl_splat(0);
    FL_UNROLL
    for (int dx = -side / 2; dx <= side / 2; dx++) {
        fl_lanes column = fl_tap(window, dx, -side / 2);
        FL_UNROLL
        for (int dy = 1 - side / 2; dy <= side / 2; dy++)
            column = column + fl_tap(window, dx, dy);
        sum = sum + column;
    }
    return fl_any(fl_is_nan(sum));
}

FL_INLINE fl_lanes fl_mean_of_middles(fl_lanes lower, fl_lanes upper)
{
    return fl_select(lower == upper, lower, lower * 0.5F + upper * 0.5F) + 0.0F;
}

/* The median of the pixels that are not NaN: of an even number the mean of the middle two, and of
 * none 0. By counting, which is slow but short, and is needed only beside voids. */
FL_INLINE fl_lanes fl_window_sparse_median(struct fl_window window)
{
    const fl_lanes one = fl_splat(1), none = fl_splat(0);
    fl_lanes lower = fl_splat(FLT_MAX), upper = fl_splat(-FLT_MAX);
    FL_ROLLED
    for (int i = 0; i < (2 * window.rx + 1) * (2 * window.ry + 1); i++) {
        const fl_lanes value = fl_tap(window, i % (2 * window.rx + 1) - window.rx,
                                      i / (2 * window.rx + 1) - window.ry);
        fl_lanes lead = none, equal = none; /* of those below it over those above */
        FL_ROLLED
        for (int dy = -window.ry; dy <= window.ry; dy++) {
            FL_ROLLED
            for (int dx = -window.rx; dx <= window.rx; dx++) {
                const fl_lanes other = fl_tap(window, dx, dy);
                lead = lead +
                       fl_select(other < value, one, fl_select(other > value, none - one, none));
                equal = equal + fl_select(other == value, one, none);
            }
        }
        const fl_mask is_middle = (equal > 0.0F) & (fl_abs(lead) <= equal);
        lower = fl_select(is_middle & (value < lower), value, lower);
        upper = fl_select(is_middle & (value > upper), value, upper);
    }
    return fl_mean_of_middles(lower, upper);
}

/* The same for 3 x 3, and faster. The voids become the lowest and the highest value in turn, which
 * leaves one of the middle two in the middle; starting the other way round leaves the other. */
FL_INLINE fl_lanes fl_window_sparse_median3(struct fl_window window)
{
    fl_lanes lower[3 * 3], upper[3 * 3], end = fl_splat(FLT_MAX);
    FL_UNROLL
    for (int i = 0; i < 3 * 3; i++) {
        const fl_lanes value = fl_tap(window, i % 3 - 1, i / 3 - 1);
        const fl_mask is_void = fl_is_nan(value);
        upper[i] = fl_select(is_void, end, value);
        end = fl_select(is_void, 0.0F - end, end);
        lower[i] = fl_select(is_void, end, value);
    }
    return fl_mean_of_middles(fl_median_of(lower, 3 * 3), fl_median_of(upper, 3 * 3));
}

#endif
