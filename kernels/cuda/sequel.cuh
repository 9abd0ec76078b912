/* Hands the tile of a pass that turns or bins to the pass after it, in the same kernel. Each thread
 * gets a patch in that one's coordinates, so its ops find their planes as they always do. */
#ifndef FL_KERNELS_CUDA_SEQUEL_CUH
#define FL_KERNELS_CUDA_SEQUEL_CUH

#include "kernels/cuda/tile.cuh"

constexpr fl_form fl_sequel_of(fl_form first)
{
    fl_form form = {};
    form.output = first.output;
    form.from_plane = true;
    form.to_plane = first.sequel.to_plane;
    form.whole_quads = first.sequel.whole_quads;
    form.wide_op = -1;
    form.op_count = first.sequel.op_count;
    form.turn = first.sequel.turn;
    form.bins = first.sequel.bins;
    form.code = first.code;
    for (int i = 0; i < form.op_count; i++) {
        form.ops[i] = first.ops[first.op_count + i];
        form.code.of_op[i] = first.code.of_op[first.op_count + i];
    }
    return form;
}

/* Where a run of `length` pixels starts after the mirror. */
template <bool MIRRORS> FL_INLINE int fl_mirror(int start, int length, int side)
{
    return MIRRORS ? side - length - start : start;
}

/* A mirrored tile is a tile again, so windows may follow. */
template <typename Sequel, typename Form>
FL_INLINE fl_tile<Sequel> fl_mirrored_tile(const fl_pass &pass, fl_tile<Form> tile)
{
    constexpr bool X = Form::FORM.turn & FL_TURN_MIRROR_X, Y = Form::FORM.turn & FL_TURN_MIRROR_Y;
    return {reinterpret_cast<typename fl_tile<Sequel>::Shared &>(tile.shared),
            {fl_mirror<X>(tile.origin.x, FL_TILE_WIDTH, pass.shape.width),
             fl_mirror<Y>(tile.origin.y, tile.HEIGHT, pass.shape.height)}};
}

/* These three read a tile that has been staged. */
template <typename Sequel, typename Form>
FL_INLINE auto fl_mirrored_patch(const fl_paired_tiling &tiling, fl_tile<Form> tile, int2 origin)
{
    constexpr bool X = Form::FORM.turn & FL_TURN_MIRROR_X, Y = Form::FORM.turn & FL_TURN_MIRROR_Y;
    auto patch = tiling.patch<Sequel>(tiling.sequel, origin);
    FL_UNROLL
    for (int r = 0; r < Form::ROWS; r++) {
        const fl_lanes quad =
            fl_from_float4(tile.staged(fl_mirror<Y>(threadIdx.y * Form::ROWS + r, 1, tile.HEIGHT),
                                       fl_mirror<X>(threadIdx.x, 1, 32)));
        patch.values[r] = FL_LANEWISE(quad.lane[fl_mirror<X>(i, 1, FL_LANES)]);
    }
    return patch;
}

/* Of 4 x 4 pixels. The tile's core starts and ends at whole ones. */
template <typename Sequel, typename Form>
FL_INLINE auto fl_transposed_patch(const fl_pass &pass, const fl_paired_tiling &tiling,
                                   fl_tile<Form> tile)
{
    static_assert(Form::ROWS == FL_LANES);
    constexpr bool X = Form::FORM.turn & FL_TURN_MIRROR_X, Y = Form::FORM.turn & FL_TURN_MIRROR_Y;
    const unsigned number = threadIdx.y * 32 + threadIdx.x;
    const int row = number % Form::WARPS * FL_LANES, quad = number / Form::WARPS;
    fl_patch_of<FL_LANES, Sequel> patch(
        tiling.sequel, fl_mirror<Y>(tile.origin.y + row, FL_LANES, pass.shape.height),
        fl_mirror<X>(tile.origin.x + quad * FL_LANES, FL_LANES, pass.shape.width), 0,
        tiling.is_in_core(quad * FL_LANES, row) ? pass.shape.width : 0);
    FL_UNROLL
    for (int i = 0; i < FL_LANES; i++) {
        const fl_lanes column =
            fl_from_float4(tile.staged(row + fl_mirror<Y>(i, 1, FL_LANES), quad));
        FL_UNROLL
        for (int r = 0; r < FL_LANES; r++)
            patch.values[r].lane[i] = column.lane[fl_mirror<X>(r, 1, FL_LANES)];
    }
    return patch;
}

/* Of one row, from 8 x 2 pixels. Those are counted from the core, which is whole ones wide. */
template <typename Sequel, typename Form>
FL_INLINE auto fl_binned_patch(const fl_pass &pass, const fl_paired_tiling &tiling,
                               fl_tile<Form> tile)
{
    static_assert(Form::ROWS == 4);
    const int column = tiling.inset.x + threadIdx.x % 16 * 8;
    const int row = threadIdx.y * Form::ROWS + threadIdx.x / 16 * 2;
    fl_patch_of<1, Sequel> patch(tiling.sequel, (tile.origin.x + column) >> 1,
                                 (tile.origin.y + row) >> 1, 0,
                                 tiling.is_in_core(column, row) ? tiling.sequel.shape.height : 0);
    FL_UNROLL
    for (int half = 0; half < 2; half++) {
        const int quad = min(column / FL_LANES + half, 31);
        const fl_lanes upper = fl_from_float4(tile.staged(row, quad));
        const fl_lanes lower = fl_from_float4(tile.staged(row + 1, quad));
        FL_UNROLL
        for (int i = 0; i < 2; i++)
            patch.values[0].lane[2 * half + i] =
                fl_pixel_bin(upper.lane + 2 * i, lower.lane + 2 * i, pass.bin_factor);
    }
    return patch;
}

#endif
