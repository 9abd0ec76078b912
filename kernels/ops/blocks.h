/* The language for work on the blocks of kernels/ops/spectral.h, once, for the C compiler and for
 * nvcc.
 *
 * A strip is FL_STRIP_BLOCKS neighbouring blocks, which share scratch memory. Its work is a series
 * of steps, each of FL_BLOCK_ITEMS items, such as a block's rows:
 *
 *     FL_FOR_ITEMS(row) { ... }
 *     FL_STRIP_BARRIER();
 *
 * The items of a step may run at once, so none may write what another reads or writes. No result
 * may depend on how many blocks a strip has. Each back end provides:
 *
 *   fl_blocks, fl_block_ints, fl_block_mask    a value for each block, as fl_lanes has for pixels,
 *                          and with the same functions. Masks have & and | only
 *   fl_blocks_of, fl_block_ints_of    the same value for each
 *   FL_IN_REGISTERS        before a long loop that indexes a local array, for a GPU to unroll
 *   fl_block_numbers       0, 1, ... along the strip
 *   fl_blocks_load, fl_blocks_store    each block's own of FL_STRIP_BLOCKS floats
 *   fl_blocks_load_left, fl_blocks_load_right    its neighbour's, and at the strip's end another.
 *                          A float before and after the strip's must be readable
 *   fl_blocks_next         the value of the block to the right, and 0 for the last. All items of a
 *                          step have to call it alike
 *   fl_blocks_all          whether a mask holds for all that go together; to choose between
 *                          two ways to the same result
 *   fl_blocks_expect       a hint that these floats will soon be needed
 *   fl_blocks_gather, fl_blocks_gather_runs    a float, or FL_BLOCK_STEP in a row, from anywhere
 *   fl_blocks_gather_aligned_runs    the same from a multiple of FL_BLOCK_STEP
 *   fl_blocks_store_runs   FL_BLOCK_STEP pixels of a row for each, one run after the other from
 *                          column x on, as far as they lie within the pitch. It spoils the runs
 *   fl_blocks_store_first_run    those of the first block alone */
#ifndef FL_KERNELS_OPS_BLOCKS_H
#define FL_KERNELS_OPS_BLOCKS_H

#include "kernels/ops/spectral.h"

#ifdef __CUDACC__
#include "kernels/cuda/blocks.cuh"
#else
#include "kernels/cpu/blocks.h"
#endif

/* A value in scratch memory. */
typedef float fl_strip_value[FL_STRIP_BLOCKS];

FL_INLINE fl_blocks fl_blocks_mix(fl_blocks from, fl_blocks to, float share)
{
    return from + (to - from) * share;
}

FL_INLINE fl_blocks fl_blocks_cap(fl_blocks x, float most)
{
    return fl_min(x, fl_blocks_of(most));
}

FL_INLINE fl_blocks fl_blocks_excess(fl_blocks x)
{
    return fl_max(x, fl_blocks_of(0));
}

FL_INLINE fl_block_ints fl_blocks_clamp(fl_block_ints i, int count)
{
    i = fl_select_ints(i < 0, fl_block_ints_of(0), i);
    return fl_select_ints(i < count, i, fl_block_ints_of(count - 1));
}

FL_INLINE fl_block_ints fl_blocks_mirror(fl_block_ints i, int count)
{
    i = fl_select_ints(i < 0, -1 - i, i);
    return fl_blocks_clamp(fl_select_ints(i < count, i, 2 * count - 1 - i), count);
}

FL_INLINE fl_block_mask fl_blocks_known(fl_blocks x)
{
    return fl_abs(x) <= INFINITY;
}

FL_INLINE fl_blocks fl_blocks_total(fl_strip_value *values)
{
    fl_blocks sum = fl_blocks_of(0);
    FL_UNROLL
    for (int i = 0; i < FL_BLOCK_ITEMS; i++)
        sum = sum + fl_blocks_load(values[i]);
    return sum;
}

FL_INLINE void fl_line_load(fl_blocks line[FL_BLOCK_SIDE], fl_strip_value *from, int step)
{
    FL_UNROLL
    for (int i = 0; i < FL_BLOCK_SIDE; i++)
        line[i] = fl_blocks_load(from[i * step]);
}

FL_INLINE void fl_line_store(const fl_blocks line[FL_BLOCK_SIDE], fl_strip_value *to, int step)
{
    FL_UNROLL
    for (int i = 0; i < FL_BLOCK_SIDE; i++)
        fl_blocks_store(to[i * step], line[i]);
}

/* The pixels of a plane's row from column x on, mirrored at the frame's edges and then taken
 * `along` further. NaN where that lies outside. `is_shifted` is a constant, and false if `along` is
 * 0. */
FL_INLINE void fl_blocks_read(fl_blocks run[FL_BLOCK_STEP], const float *plane, int width,
                              fl_block_ints row_start, fl_block_ints x, fl_block_ints along,
                              bool is_shifted)
{
    const int last = width - FL_BLOCK_STEP;
    if (fl_blocks_all((x >= 0) & (x <= last) & (x + along >= 0) & (x + along <= last))) {
        if (is_shifted)
            fl_blocks_gather_runs(run, plane, row_start + x + along);
        else
            fl_blocks_gather_aligned_runs(run, plane, row_start + x);
        return;
    }
    FL_UNROLL
    for (int i = 0; i < FL_BLOCK_STEP; i++) {
        const fl_block_ints wanted = fl_blocks_mirror(x + i, width) + along;
        const fl_block_ints inside = fl_blocks_clamp(wanted, width);
        run[i] = fl_select(inside == wanted, fl_blocks_gather(plane, row_start + inside),
                           fl_blocks_of(NAN));
    }
}

#endif
