/* A tile is what a block works on at a time. Its rim is apron: computed, but stored by another.
 *
 * Each thread keeps a 4 x 4 patch in registers throughout, and a warp spans the tile's width. A
 * near op gets the rows above and below through shared memory, and the columns beside by warp
 * shuffles. */
#ifndef FL_KERNELS_CUDA_TILE_CUH
#define FL_KERNELS_CUDA_TILE_CUH

#include "kernels/cuda/early.cuh"
#include "kernels/cuda/patch.cuh"

namespace
{

constexpr int WARPS = 8, THREADS = 32 * WARPS;
constexpr int ROWS = 4;
constexpr int TILE_WIDTH = 32 * FL_LANES, TILE_HEIGHT = WARPS * ROWS;

using Patch = fl_patch_of<ROWS>;

/* With spare rows above and below, which the outer warps read into results that nobody keeps. */
struct Tile {
    float4 rows[ROWS + TILE_HEIGHT + ROWS][32];

    /* Counted from the first row of the thread's own patch. */
    __device__ float4 &quad(int row)
    {
        return rows[ROWS + threadIdx.y * ROWS + row][threadIdx.x];
    }
};

/* These two give the pixels outside the frame the values that an op's border calls for. */
FL_INLINE void extend_sideways(const fl_pass &pass, const fl_op &op, int left, Patch &patch)
{
    /* Columns of the tile. The frame's first starts a patch. */
    const int first = max(-left, 0), last = min(pass.shape.width - 1 - left, TILE_WIDTH - 1);
    const fl_ints own = fl_lane_numbers() + int(threadIdx.x * FL_LANES);
    FL_UNROLL
    for (fl_lanes &x : patch.values) {
        const float ending =
            last & 2 ? (last & 1 ? x.lane[3] : x.lane[2]) : (last & 1 ? x.lane[1] : x.lane[0]);
        const float before = __shfl_sync(FL_WHOLE_WARP, x.lane[0], first / FL_LANES);
        const float behind = __shfl_sync(FL_WHOLE_WARP, ending, last / FL_LANES);
        const float beyond = op.border == FL_BORDER_ZERO ? 0
                             : own.lane[0] < first       ? before
                                                         : behind;
        x = fl_select((own < first) | (own > last), fl_splat(beyond), x);
    }
}

FL_INLINE void extend_vertically(const fl_pass &pass, const fl_op &op, int top, Tile &tile,
                                 Patch &patch)
{
    __syncthreads();
    FL_UNROLL
    for (int r = 0; r < ROWS; r++)
        tile.quad(r) = fl_to_float4(patch.values[r]);
    __syncthreads();
    FL_UNROLL
    for (int r = 0; r < ROWS; r++) {
        const int y = top + threadIdx.y * ROWS + r, inside = min(max(y, 0), pass.shape.height - 1);
        if (y != inside)
            patch.values[r] = op.border == FL_BORDER_ZERO
                                  ? fl_splat(0)
                                  : fl_from_float4(tile.quad(r + inside - y));
    }
}

template <int RX, int RY, typename F>
FL_INLINE void run_near(const fl_pass &pass, const fl_op &op, int2 origin, Tile &tile, Patch &patch,
                        F function)
{
    static_assert(RX <= FL_LANES && RY <= ROWS, "a window reaches only the next thread");
    constexpr int PITCH = FL_LANES + 2 * RX;

    /* As with forget_sites(). */
    asm volatile("" : "+r"(origin.x), "+r"(origin.y));
    if (RX > 0 && (origin.x < 0 || origin.x + TILE_WIDTH > pass.shape.width))
        extend_sideways(pass, op, origin.x, patch);
    if (RY > 0 && (origin.y < 0 || origin.y + TILE_HEIGHT > pass.shape.height))
        extend_vertically(pass, op, origin.y, tile, patch);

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

#define NEAR_CASE(id, function, args_type, rx, ry)                                            \
    case FL_OP_##id:                                                                          \
        run_near<rx, ry>(pass, op, origin, tile, patch, [&](fl_site site, fl_window window) { \
            return fl_##function(fl_args_of<fl_##args_type##_args>(op), site, window);        \
        });                                                                                   \
        break;

/* Hides from the compiler that the sites stay the same from op to op. It would otherwise work out
 * what every op in the registry derives from them before the loop, and run out of registers. */
FL_INLINE void forget_sites(Patch &patch)
{
    asm volatile("" : "+r"(patch.y), "+r"(patch.owned));
    FL_UNROLL
    for (uint32_t &marks : patch.marks)
        asm volatile("" : "+r"(marks));
}

/* How a launch's rows are cut into tiles. */
struct Tiling {
    int2 inset, core; /* the part of a tile that is stored */
    int first, last;  /* the rows to make */
    int across, count;
    bool backwards;

    Tiling(const fl_job &job, bool backwards)
        : inset{FL_ROUND_UP(job.pass.apron_x, FL_LANES), job.pass.apron_y},
          core{TILE_WIDTH - 2 * inset.x, TILE_HEIGHT - 2 * inset.y}, first(job.first),
          last(job.last), across(FL_DIVIDE_UP(job.pass.shape.width, core.x)),
          count(across * FL_DIVIDE_UP(last - first, core.y)), backwards(backwards)
    {
    }

    __device__ int2 origin(int number) const
    {
        const unsigned place = backwards ? count - 1 - number : number;
        return {int(place % across) * core.x - inset.x,
                first + int(place / across) * core.y - inset.y};
    }

    __device__ Patch patch(const fl_pass &pass, int2 origin) const
    {
        const int x = threadIdx.x * FL_LANES, top = origin.y + inset.y;
        const bool in_core = unsigned(x - inset.x) < unsigned(core.x);
        return Patch(pass, origin.x + x, origin.y + threadIdx.y * ROWS, top,
                     in_core ? min(top + core.y, last) : top);
    }
};

/* `kind` is the op's: as a constant, it leaves just that op's code. */
FL_INLINE void run_op(const fl_pass &pass, const fl_op &op, int kind, int2 origin, Tile &tile,
                      Patch &patch)
{
    if (kind == FL_OP_patch)
        fl_await_previous();
    switch (kind) {
        FL_OPS(FL_POINT_CASE, NEAR_CASE, FL_SKIP, FL_SKIP)
    }
}

} // namespace

#endif
