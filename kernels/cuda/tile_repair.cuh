/* Repairs a tile's defects within its pass, which spares the pass a launch before it and a wait for
 * memory in its middle.
 *
 * The tile goes to shared memory, with NaN for each pixel that is not good, and each thread repairs
 * its own defects from there. Few lie so near the tile's edge that they need pixels beyond it, so
 * those are worked out on demand, into the margin, and widen no apron. */
#ifndef FL_KERNELS_CUDA_TILE_REPAIR_CUH
#define FL_KERNELS_CUDA_TILE_REPAIR_CUH

#include "kernels/cuda/tile.cuh"

/* The values of a row, with NaN where a repair must not use them. x is where it was asked for. */
template <int ROWS, typename Form>
FL_INLINE fl_lanes fl_good_values(const fl_pass &pass, const fl_patch_of<ROWS, Form> &patch, int x,
                                  int row)
{
    const fl_site site = patch.site(pass, row);
    const fl_mask good = ~fl_marked(site, FL_MARKS_BAD) & (site.x == x && site.y == patch.y + row) &
                         (fl_lane_numbers() < pass.shape.width - x);
    return fl_select(good, patch.values[row], fl_splat(NAN));
}

/* The same for any quad, after the first `ops` ops. */
template <typename Form> FL_INLINE fl_lanes fl_good_quad(const fl_pass &pass, int ops, int x, int y)
{
    fl_patch_of<1, Form> patch(pass, x, y, 0, 0);
    fl_patch_read(pass, patch);
    fl_patch_run_points(pass, 0, ops, patch);
    return fl_good_values(pass, patch, x, 0);
}

/* A set of a patch's pixels has bit 8 * lane + row for each. This gives those with any of `marks`.
 */
template <int ROWS, typename Form>
FL_INLINE uint32_t fl_marked_pixels(const fl_pass &pass, const fl_patch_of<ROWS, Form> &patch,
                                    int marks)
{
    static_assert(ROWS <= 8);
    uint32_t pixels = 0;
    FL_UNROLL
    for (int r = 0; r < ROWS; r++) {
        const uint32_t bytes = patch.site(pass, r).marks & marks * FL_EACH_BYTE;
        const bool is_bit_0 = (Form::FORM.marks & marks) <= 1;
        pixels |= (is_bit_0 ? bytes : (bytes + 0x7f * FL_EACH_BYTE) >> 7 & FL_EACH_BYTE) << r;
    }
    return pixels;
}

/* Fills the parts of the margin that the warp's defects can reach. Each step is a quad for every
 * thread: step 0 on both sides, then the rows above, then those below. */
template <typename Form>
FL_INLINE void fl_fill_margin(const fl_pass &pass, int ops, int radius, fl_tile<Form> tile,
                              uint32_t defects)
{
    constexpr int ROWS = Form::ROWS, REACH = FL_MAX_REPAIR_RADIUS;
    static_assert(ROWS >= REACH && ROWS + 2 * REACH <= 16);
    const int thread = threadIdx.x, warp = threadIdx.y;
    const uint32_t first_rows = ((1U << radius) - 1) * FL_EACH_BYTE;
    const bool beside = defects & (thread == 0    ? ~(~0U << 8 * radius)
                                   : thread == 31 ? ~(~0U >> 8 * radius)
                                                  : 0);
    const bool beyond = defects & (warp == 0                 ? first_rows
                                   : warp == Form::WARPS - 1 ? first_rows << (ROWS - radius)
                                                             : 0);
    if (!__any_sync(FL_WHOLE_WARP, beside || beyond))
        return;

    const int last = __any_sync(FL_WHOLE_WARP, beyond) ? radius : 0;
    FL_ROLLED
    for (int step = !__any_sync(FL_WHOLE_WARP, beside); step <= last; step++) {
        const int column = step ? thread * FL_LANES : thread < 16 ? -FL_LANES : FL_TILE_WIDTH;
        const int row = !step       ? min(thread % 16, ROWS - 1 + 2 * radius) - radius
                        : warp == 0 ? -step
                                    : ROWS - 1 + step;
        reinterpret_cast<float4 &>(tile.pixel(row, column)) = fl_to_float4(fl_good_quad<Form>(
            pass, ops, tile.origin.x + column, tile.origin.y + warp * ROWS + row));
    }
}

/* In place of the op `repaired`, which has this index. No op before it has a window. */
template <typename Form>
FL_INLINE void fl_repair_tile(const fl_pass &pass, int index, fl_tile<Form> tile,
                              typename fl_tile<Form>::Patch &patch)
{
    static_assert(Form::WARPS > 1);
    const fl_repairs &repairs = *fl_args_of<fl_repairs>(pass.ops[index]);
    const int column = threadIdx.x * FL_LANES;
    const uint32_t bad = fl_marked_pixels(pass, patch, FL_MARKS_BAD);
    uint32_t defects = fl_marked_pixels(pass, patch, FL_MARKS_REPAIRED) &
                       ~fl_marked_pixels(pass, patch, FL_MARK_MASKED | FL_MARK_ISOLATED);

    if (tile.crosses_sides(pass) || tile.crosses_ends(pass) || __popc(bad) > Form::ROWS) {
        FL_UNROLL
        for (int r = 0; r < Form::ROWS; r++)
            tile.quad(r) = fl_to_float4(fl_good_values(pass, patch, tile.origin.x + column, r));
    } else {
        FL_UNROLL
        for (int r = 0; r < Form::ROWS; r++)
            tile.quad(r) = fl_to_float4(patch.values[r]);
        for (uint32_t left = bad; left; left &= left - 1) {
            const int bit = __ffs(left) - 1;
            tile.pixel(bit % 8, column + bit / 8) = NAN;
        }
    }
    fl_fill_margin(pass, index, repairs.radius, tile, defects);
    __syncthreads();

    for (; defects; defects &= defects - 1) {
        const int bit = __ffs(defects) - 1;
        const float value = fl_defect_repair(
            &repairs, {&tile.pixel(bit % 8, column + bit / 8), tile.PITCH, repairs.radius});
        FL_UNROLL
        for (int r = 0; r < Form::ROWS; r++)
            patch.values[r] =
                fl_select(fl_lane_numbers() * 8 + r == bit, fl_splat(value), patch.values[r]);
    }
}

#endif
