/* Medians of a window, without branches. Columns are sorted first, because on the GPU
 * neighbouring lanes share them, and the compiler sorts each only once. */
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

/* Sorts 5 or 7 values that lie `step` apart, with the fewest comparisons known: 9 and 16. */
FL_INLINE void fl_sort(fl_lanes *v, int count, int step)
{
#define FL_ORDER(a, b) fl_order(&v[(a)*step], &v[(b)*step])
    if (count == 5) {
        FL_ORDER(0, 3), FL_ORDER(1, 4), FL_ORDER(0, 2), FL_ORDER(1, 3), FL_ORDER(0, 1);
        FL_ORDER(2, 4), FL_ORDER(1, 2), FL_ORDER(3, 4), FL_ORDER(2, 3);
    } else {
        FL_ORDER(0, 6), FL_ORDER(2, 3), FL_ORDER(4, 5), FL_ORDER(0, 2), FL_ORDER(1, 4);
        FL_ORDER(3, 6), FL_ORDER(0, 1), FL_ORDER(2, 5), FL_ORDER(3, 4), FL_ORDER(1, 2);
        FL_ORDER(4, 6), FL_ORDER(2, 3), FL_ORDER(4, 5), FL_ORDER(1, 2), FL_ORDER(3, 4);
        FL_ORDER(5, 6);
    }
#undef FL_ORDER
}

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

/* For a side of 5 or 7. With columns and rows sorted, a value is known to be above everything
 * up and left of it, and below everything down and right, which rules out two corners. */
FL_INLINE fl_lanes fl_window_median(struct fl_window window, int side)
{
    const int half = side * side / 2 + 1;
    fl_lanes v[7 * 7];
    FL_UNROLL
    for (int x = 0; x < side; x++) {
        FL_UNROLL
        for (int y = 0; y < side; y++)
            v[y * side + x] = fl_tap(window, x - side / 2, y - side / 2);
        fl_sort(&v[x], side, side);
    }

    int candidates = 0;
    FL_UNROLL
    for (int y = 0; y < side; y++) {
        fl_sort(&v[y * side], side, 1);
        FL_UNROLL
        for (int x = 0; x < side; x++)
            if ((x + 1) * (y + 1) <= half && (side - x) * (side - y) <= half)
                v[candidates++] = v[y * side + x];
    }
    return fl_median_of(v, side == 5 ? 13 : 29) + 0.0F;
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
    return fl_select(lower == upper, lower, lower * 0.5F + upper * 0.5F) + 0.0F;
}

#endif
