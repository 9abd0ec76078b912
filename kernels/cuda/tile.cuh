/* A tile is what a block works on at a time. Its rim is apron: computed, but stored by another.
 *
 * Each thread keeps its patch in registers throughout, and a warp spans the tile's width. A near op
 * gets the rows above and below through shared memory, and the columns beside by warp shuffles. */
#ifndef FL_KERNELS_CUDA_TILE_CUH
#define FL_KERNELS_CUDA_TILE_CUH

#include "kernels/cuda/patch.cuh"

constexpr int FL_TILE_WIDTH = 32 * FL_LANES;

template <typename Form> struct fl_tile {
    static constexpr int ROWS = Form::ROWS, HEIGHT = Form::WARPS * ROWS;
    using Patch = fl_patch_of<ROWS, Form>;

    /* In shared memory, with a margin of a quad on every side. A near op's outer warps read from
     * there into results that nobody keeps. */
    static constexpr int MARGIN = FL_LANES, PITCH = FL_TILE_WIDTH + 2 * MARGIN;
    struct alignas(16) Shared {
        float rows[MARGIN + HEIGHT + MARGIN][PITCH];
    };

    Shared &shared;
    int2 origin;

    /* Counted from the first pixel of the warp's first patch. */
    __device__ float &pixel(int row, int column) const
    {
        return shared.rows[MARGIN + threadIdx.y * ROWS + row][MARGIN + column];
    }

    __device__ float4 &quad(int row) const
    {
        return reinterpret_cast<float4 &>(pixel(row, threadIdx.x * FL_LANES));
    }

    /* The same memory without a margin, for a tile that is read by columns. A quad then lies in
     * other banks than those below it, whether they are taken row by row or four apart. */
    __device__ float4 &staged(unsigned row, unsigned quad) const
    {
        return reinterpret_cast<float4 *>(&shared)[row * 33 + row / 8 + quad];
    }

    __device__ __forceinline__ void stage(const Patch &patch) const
    {
        __syncthreads();
        FL_UNROLL
        for (int r = 0; r < ROWS; r++)
            staged(threadIdx.y * ROWS + r, threadIdx.x) = fl_to_float4(patch.values[r]);
        __syncthreads();
    }

    __device__ bool crosses_sides(const fl_pass &pass) const
    {
        return origin.x < 0 || origin.x + FL_TILE_WIDTH > pass.shape.width;
    }

    __device__ bool crosses_ends(const fl_pass &pass) const
    {
        return origin.y < 0 || origin.y + HEIGHT > pass.shape.height;
    }
};

/* These two give the pixels outside the frame the values that an op's border calls for. */
template <typename Form>
FL_INLINE void fl_extend_sideways(const fl_pass &pass, const fl_op &op, fl_tile<Form> tile,
                                  typename fl_tile<Form>::Patch &patch)
{
    /* Columns of the tile. The frame's first starts a patch. */
    const int first = max(-tile.origin.x, 0);
    const int last = min(pass.shape.width - 1 - tile.origin.x, FL_TILE_WIDTH - 1);
    const int last_lane = Form::FORM.whole_quads ? FL_LANES - 1 : last % FL_LANES;
    const fl_ints own = fl_lane_numbers() + int(threadIdx.x * FL_LANES);
    const fl_mask outside =
        (own.lane[0] < first) | FL_LANEWISE(own.lane[Form::FORM.whole_quads ? 0 : i] > last);
    FL_UNROLL
    for (fl_lanes &x : patch.values) {
        const float ending = last_lane & 2 ? (last_lane & 1 ? x.lane[3] : x.lane[2])
                                           : (last_lane & 1 ? x.lane[1] : x.lane[0]);
        const float before = __shfl_sync(FL_WHOLE_WARP, x.lane[0], first / FL_LANES);
        const float after = __shfl_sync(FL_WHOLE_WARP, ending, last / FL_LANES);
        const float beyond = op.border == FL_BORDER_ZERO ? 0 : own.lane[0] < first ? before : after;
        x = fl_select(outside, fl_splat(beyond), x);
    }
}

template <typename Form>
FL_INLINE void fl_extend_vertically(const fl_pass &pass, const fl_op &op, fl_tile<Form> tile,
                                    typename fl_tile<Form>::Patch &patch)
{
    __syncthreads();
    FL_UNROLL
    for (int r = 0; r < tile.ROWS; r++)
        tile.quad(r) = fl_to_float4(patch.values[r]);
    __syncthreads();
    FL_UNROLL
    for (int r = 0; r < tile.ROWS; r++) {
        const int y = patch.y + r, inside = min(max(y, 0), pass.shape.height - 1);
        if (y != inside)
            patch.values[r] = op.border == FL_BORDER_ZERO
                                  ? fl_splat(0)
                                  : fl_from_float4(tile.quad(r + inside - y));
    }
}

template <int RX, int RY, typename Form, typename F>
FL_INLINE void fl_run_near(const fl_pass &pass, const fl_op &op, fl_tile<Form> tile,
                           typename fl_tile<Form>::Patch &patch, F function)
{
    static_assert(RX <= FL_LANES && RY <= fl_tile<Form>::MARGIN, "a window reaches one quad far");
    constexpr int ROWS = Form::ROWS, PITCH = FL_LANES + 2 * RX;

    if (RX > 0 && tile.crosses_sides(pass))
        fl_extend_sideways(pass, op, tile, patch);
    if (RY > 0 && tile.crosses_ends(pass))
        fl_extend_vertically(pass, op, tile, patch);

    if (RY > 0) {
        __syncthreads();
        FL_UNROLL
        for (int r = 0; r < ROWS; r++)
            if (r < RY || r >= ROWS - RY)
                tile.quad(r) = fl_to_float4(patch.values[r]);
        __syncthreads();
    }

    /* Each result is made as soon as its last row is there, which keeps few rows alive. */
    float window[(ROWS + 2 * RY) * PITCH];
    FL_UNROLL
    for (int r = -RY; r < ROWS + RY; r++) {
        const fl_lanes own = r >= 0 && r < ROWS ? patch.values[r] : fl_from_float4(tile.quad(r));
        float *row = &window[(r + RY) * PITCH + RX];
        FL_UNROLL
        for (int i = 0; i < FL_LANES; i++) {
            row[i] = own.lane[i];
            if (i < RX) {
                row[-1 - i] = __shfl_up_sync(FL_WHOLE_WARP, own.lane[FL_LANES - 1 - i], 1);
                row[FL_LANES + i] = __shfl_down_sync(FL_WHOLE_WARP, own.lane[i], 1);
            }
        }
        if (r >= RY)
            patch.values[r - RY] =
                function(patch.site(pass, r - RY), fl_window{row - RY * PITCH, PITCH, RX, RY});
    }
}

/* fl_run_op(fl_constant<KIND>(), pass, op, tile, patch) for each kind of near op. */
#define FL_DEFINE_NEAR(id, function, args_type, rx, ry)                                     \
    template <typename Form>                                                                \
    FL_INLINE void fl_run_op(fl_constant<FL_OP_##id>, const fl_pass &pass, const fl_op &op, \
                             fl_tile<Form> tile, typename fl_tile<Form>::Patch &patch)      \
    {                                                                                       \
        fl_run_near<rx, ry>(pass, op, tile, patch, [&](fl_site site, fl_window window) {    \
            return fl_##function(fl_args_of<fl_##args_type##_args>(op), site, window);      \
        });                                                                                 \
    }
FL_OPS(FL_SKIP, FL_DEFINE_NEAR, FL_SKIP, FL_SKIP)

/* How a launch's rows are cut into tiles. A block takes those of its column, from its row on. */
struct fl_tiling {
    int2 inset, core; /* the part of a tile that is stored */
    int first, last;  /* the rows to make */
    int down;         /* tiles in a column */
    bool backwards, closes_frame;
    const uint32_t *only_if;

    __device__ int2 origin(int row) const
    {
        return {int(blockIdx.x) * core.x - inset.x,
                first + (backwards ? down - 1 - row : row) * core.y - inset.y};
    }

    __device__ bool is_in_core(int x, int y) const
    {
        return unsigned(x - inset.x) < unsigned(core.x) && unsigned(y - inset.y) < unsigned(core.y);
    }

    /* From column x and row y of a tile on. */
    template <int ROWS, typename Form>
    __device__ fl_patch_of<ROWS, Form> patch(const fl_pass &pass, int2 origin, int x, int y) const
    {
        const int top = origin.y + inset.y;
        const bool in_core = unsigned(x - inset.x) < unsigned(core.x);
        return {pass, origin.x + x, origin.y + y, max(top, 0),
                in_core ? min(top + core.y, last) : 0};
    }

    /* The thread's own. */
    template <typename Form>
    __device__ fl_patch_of<Form::ROWS, Form> patch(const fl_pass &pass, int2 origin) const
    {
        return patch<Form::ROWS, Form>(pass, origin, threadIdx.x * FL_LANES,
                                       threadIdx.y * Form::ROWS);
    }
};

/* For a pass that transposes. Each warp takes columns of the tile, which are rows where they go. */
template <typename Form>
FL_INLINE void fl_write_columns(const fl_pass &pass, const fl_tiling &tiling, fl_tile<Form> tile,
                                const typename fl_tile<Form>::Patch &patch)
{
    tile.stage(patch);
    FL_UNROLL
    for (int r = 0; r < Form::ROWS; r++) {
        const unsigned number = (threadIdx.y * Form::ROWS + r) * 32 + threadIdx.x;
        const int row = number % tile.HEIGHT, quad = number / tile.HEIGHT;
        auto one = tiling.patch<1, Form>(pass, tile.origin, quad * FL_LANES, row);
        one.values[0] = fl_from_float4(tile.staged(row, quad));
        fl_patch_write(pass, one);
    }
}

/* What a pass with a sequel is launched with. */
struct fl_paired_tiling : fl_tiling {
    fl_pass sequel;
};

#endif
