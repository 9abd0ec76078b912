/* The fused kernel: one launch walks a run-time list of point and near ops.
 *
 * A block works on a tile, of which the rim is apron: computed, but stored by another block. Each
 * thread keeps a 4 x 4 patch in registers throughout, and a warp spans the tile's width. A near op
 * gets the rows above and below through shared memory, and the columns beside by warp shuffles. */
#include "kernels/cuda/patch.cuh"

#ifndef WARPS
#define WARPS 8
#endif
#ifndef BLOCKS
#define BLOCKS 4
#endif
#ifndef PREFETCH
#define PREFETCH 1
#endif
#ifndef HOST_BLOCKS
#define HOST_BLOCKS 32
#endif

namespace
{

constexpr int ROWS = 4;
constexpr int TILE_WIDTH = 32 * FL_LANES, TILE_HEIGHT = WARPS * ROWS;

using Patch = fl_patch_of<ROWS>;

/* With spare rows above and below, which the outer warps read into results that nobody keeps. */
struct alignas(float4) Tile {
    float rows[ROWS + TILE_HEIGHT + ROWS][TILE_WIDTH];

    __device__ float &pixel(int x, int y)
    {
        return rows[ROWS + y][x];
    }

    /* Counted from the first row of the thread's own patch. */
    __device__ float4 &quad(int row)
    {
        return reinterpret_cast<float4 &>(pixel(threadIdx.x * FL_LANES, threadIdx.y * ROWS + row));
    }
};

/* Gives the pixels outside the frame the values that the op's border calls for. The loop is kept
 * rolled: unrolled, its addresses would be held in registers for the whole pass. */
FL_INLINE void apply_border(const fl_pass &pass, const fl_op &op, int2 origin, Tile &tile,
                            Patch &patch)
{
    __syncthreads();
    FL_UNROLL
    for (int r = 0; r < ROWS; r++)
        tile.quad(r) = fl_to_float4(patch.values[r]);
    __syncthreads();

    const int2 own = {int(threadIdx.x * FL_LANES), int(threadIdx.y * ROWS)};
    const int2 most = {pass.shape.width - 1 - origin.x, pass.shape.height - 1 - origin.y};
    if (own.x >= -origin.x && own.x + FL_LANES - 1 <= most.x && own.y >= -origin.y &&
        own.y + ROWS - 1 <= most.y)
        return;

#pragma unroll 1
    for (int y = own.y; y < own.y + ROWS; y++) {
        const int inside_y = min(max(y, -origin.y), most.y);
#pragma unroll 1
        for (int x = own.x; x < own.x + FL_LANES; x++) {
            const int inside_x = min(max(x, -origin.x), most.x);
            if (x != inside_x || y != inside_y)
                tile.pixel(x, y) = op.border == FL_BORDER_ZERO ? 0 : tile.pixel(inside_x, inside_y);
        }
    }
    FL_UNROLL
    for (int r = 0; r < ROWS; r++)
        patch.values[r] = fl_from_float4(tile.quad(r));
}

template <int RX, int RY, typename F>
FL_INLINE void run_near(const fl_pass &pass, Tile &tile, Patch &patch, F function)
{
    static_assert(RX <= FL_LANES && RY <= ROWS, "a window reaches only the next thread");
    constexpr int PITCH = FL_LANES + 2 * RX;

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

#define NEAR_CASE(id, function, args_type, rx, ry)                                     \
    case FL_OP_##id:                                                                   \
        run_near<rx, ry>(pass, tile, patch, [&](fl_site site, fl_window window) {      \
            return fl_##function(fl_args_of<fl_##args_type##_args>(op), site, window); \
        });                                                                            \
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

/* The part of a tile that is stored. */
struct Core {
    int2 inset, size;
    int first, last; /* the rows that the launch makes */
    int across, count;
};

FL_INLINE void run_tile(const fl_pass &pass, const Core &core, int number, Tile &tile)
{
    const int2 origin = {number % core.across * core.size.x - core.inset.x,
                         core.first + number / core.across * core.size.y - core.inset.y};
    const bool at_edge = origin.x < 0 || origin.x + TILE_WIDTH > pass.shape.width || origin.y < 0 ||
                         origin.y + TILE_HEIGHT > pass.shape.height;

    const int x = threadIdx.x * FL_LANES, first = origin.y + core.inset.y;
    const bool in_core = unsigned(x - core.inset.x) < unsigned(core.size.x);
    Patch patch(pass, origin.x + x, origin.y + threadIdx.y * ROWS, first,
                in_core ? min(first + core.size.y, core.last) : first);
    if (PREFETCH)
        fl_patch_prefetch(pass, patch);
    fl_patch_read(pass, patch);

    for (int i = 0; i < pass.op_count; i++) {
        const fl_op &op = pass.ops[i];
        forget_sites(patch);
        if (at_edge && (op.rx || op.ry))
            apply_border(pass, op, origin, tile, patch);
        switch (op.kind) {
            FL_OPS(FL_POINT_CASE, NEAR_CASE, FL_SKIP, FL_SKIP)
        }
    }
    fl_patch_write(pass, patch);
}

__global__ void __launch_bounds__(32 * WARPS, BLOCKS)
    fused_pass(const __grid_constant__ fl_pass pass, const __grid_constant__ Core core)
{
    __shared__ Tile tile;
    for (int number = blockIdx.x; number < core.count; number += gridDim.x)
        run_tile(pass, core, number, tile);
}

} // namespace

cudaError_t fl_cuda_pass(const fl_job *job, cudaStream_t stream)
{
    const fl_pass &pass = job->pass;
    if (pass.wide_op >= 0)
        return fl_cuda_wide_pass(job, stream);

    Core core;
    core.inset = {FL_ROUND_UP(pass.apron_x, FL_LANES), pass.apron_y};
    core.size = {TILE_WIDTH - 2 * core.inset.x, TILE_HEIGHT - 2 * core.inset.y};
    core.first = job->first;
    core.last = job->last;
    core.across = FL_DIVIDE_UP(pass.shape.width, core.size.x);
    core.count = core.across * FL_DIVIDE_UP(job->last - job->first, core.size.y);

    /* Over the link, a few blocks read and write at once. Many would all read, then all write. */
    const bool over_link = job->on_host_memory && !pass.from && !pass.to;
    const int blocks = over_link ? FL_MIN(core.count, HOST_BLOCKS) : core.count;
    fused_pass<<<blocks, dim3(32, WARPS), 0, stream>>>(pass, core);
    return cudaGetLastError();
}

bool fl_cuda_has_code(int device)
{
    /* Any other failure is the caller's to meet, and to word. */
    cudaFuncAttributes attributes;
    return cudaSetDevice(device) != cudaSuccess ||
           cudaFuncGetAttributes(&attributes, fused_pass) == cudaSuccess;
}
