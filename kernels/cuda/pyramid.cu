/* On a large level, a thread stands for two coarse pixels of each of ROWS rows, and so for a quad
 * of fine ones in twice as many. Small levels share a launch: a block works out for itself, in
 * shared memory, all that its part of the last one depends on. */
#include "kernels/cuda/block.cuh"
#include "kernels/cuda/early.cuh"
#include "kernels/ops/pyramid.h"

namespace
{

using Level = fl_pyramid_level;

constexpr int WARPS = 8, THREADS = 32 * WARPS;

FL_INLINE int inside(int at, int side)
{
    return min(max(at, 0), side - 1);
}

FL_INLINE uint32_t row_start(fl_shape shape, int y)
{
    return inside(y, shape.height) * FL_PITCH(uint32_t(shape.width));
}

/* Reducing */

constexpr int TAPS = 7; /* under two coarse pixels */
constexpr int REDUCE_ROWS = 4;
constexpr int TILE_WIDTH = 2 * 32, TILE_HEIGHT = REDUCE_ROWS * WARPS;

/* How many pixels along a side a tile yields, so many reductions after the one that fills it. */
constexpr __host__ __device__ int side_after(int side, int reductions)
{
    return reductions ? side_after((side - 3) / 2, reductions - 1) : side;
}

/* A block's pixels of one level. It stores those of the core, and the rest are apron. */
struct Tile {
    int2 core_start, core_size, start;

    /* For the level that is `below` reductions from the last of SPAN. */
    template <int SPAN> static __device__ __forceinline__ Tile at(int below)
    {
        constexpr int2 LAST = {side_after(TILE_WIDTH, SPAN - 1), side_after(TILE_HEIGHT, SPAN - 1)};
        const int2 size = {LAST.x << below, LAST.y << below};
        const int2 core = {int(blockIdx.x) * size.x, int(blockIdx.y) * size.y};
        const int apron = (2 << below) - 2;
        return {core, size, {core.x - apron, core.y - apron}};
    }

    __device__ __forceinline__ bool stores(fl_shape shape, int x, int y) const
    {
        return unsigned(x - core_start.x) <
                   unsigned(min(core_size.x, shape.width - core_start.x)) &&
               unsigned(y - core_start.y) < unsigned(min(core_size.y, shape.height - core_start.y));
    }
};

/* The pixels of each row, from two before the quad at `x` on. */
template <int ROWS>
FL_INLINE void read_taps(const Level &fine, int x, int y, float (&taps)[ROWS][TAPS])
{
    const int last = fine.shape.width - 1;
    FL_UNROLL
    for (int r = 0; r < ROWS; r++) {
        const float *row = fine.pixels + row_start(fine.shape, y + r);
        const float2 before =
            *reinterpret_cast<const float2 *>(row + min(max(x - 2, 0), last & ~1));
        const float4 quad = *reinterpret_cast<const float4 *>(row + min(max(x, 0), last & ~3));
        taps[r][0] = before.x, taps[r][1] = x > 0 ? before.y : before.x;
        taps[r][2] = quad.x, taps[r][3] = quad.y, taps[r][4] = quad.z, taps[r][5] = quad.w;
        taps[r][6] = row[inside(x + 4, last + 1)];
    }
    /* Where the quad juts out of the row, the last tap is the row's last pixel. */
    if (x + 3 > last) {
        FL_UNROLL
        for (int r = 0; r < ROWS; r++) {
            FL_UNROLL
            for (int i = 1; i < FL_LANES; i++)
                taps[r][2 + i] = x + i > last ? taps[r][6] : taps[r][2 + i];
        }
    }
}

using Pixels = float[TILE_HEIGHT][TILE_WIDTH];

/* What lies outside the coarse level comes out as nonsense, which nothing reads. */
template <bool SPARSE, bool KEEPS>
FL_INLINE void reduce_plane(const Level &fine, const Level &coarse, Tile tile, Pixels &kept)
{
    const int column = 2 * threadIdx.x, row = REDUCE_ROWS * threadIdx.y;
    const int x = tile.start.x + column, y = tile.start.y + row;
    float taps[2 * REDUCE_ROWS + 3][TAPS];
    read_taps(fine, 2 * x, 2 * y - 2, taps);
    FL_UNROLL
    for (int r = 0; r < REDUCE_ROWS; r++) {
        const float(*t)[TAPS] = taps + 2 * r;
        float line[TAPS];
        FL_UNROLL
        for (int i = 0; i < TAPS; i++)
            line[i] = fl_pyramid_reduce(SPARSE, false, t[0][i], t[1][i], t[2][i], t[3][i], t[4][i]);
        const float2 pair = {
            fl_pyramid_reduce(SPARSE, true, line[0], line[1], line[2], line[3], line[4]),
            fl_pyramid_reduce(SPARSE, true, line[2], line[3], line[4], line[5], line[6])};
        if (KEEPS)
            *reinterpret_cast<float2 *>(&kept[row + r][column]) = pair;
        if (tile.stores(coarse.shape, x, y + r))
            *reinterpret_cast<float2 *>(coarse.pixels + row_start(coarse.shape, y + r) + x) = pair;
    }
}

template <bool SPARSE>
FL_INLINE float reduce_pixel(const Pixels &fine, fl_shape shape, int2 start, int x, int y)
{
    float line[5];
    FL_UNROLL
    for (int i = 0; i < 5; i++) {
        const auto tap = [&](int dy) {
            return fine[inside(2 * y + dy, shape.height) - start.y]
                       [inside(2 * x + i - 2, shape.width) - start.x];
        };
        line[i] = fl_pyramid_reduce(SPARSE, false, tap(-2), tap(-1), tap(0), tap(1), tap(2));
    }
    return fl_pyramid_reduce(SPARSE, true, line[0], line[1], line[2], line[3], line[4]);
}

template <bool SPARSE, int SPAN>
__global__ void __launch_bounds__(THREADS, SPARSE ? 1 : 2)
    reduce(const __grid_constant__ fl_pyramid_args args)
{
    __shared__ alignas(8) Pixels kept[2];
    fl_take_turn();
    reduce_plane<SPARSE, (SPAN > 1)>(args.levels[0], args.levels[1], Tile::at<SPAN>(SPAN - 1),
                                     kept[0]);

    FL_UNROLL
    for (int level = 2; level <= SPAN; level++) {
        const Level &fine = args.levels[level - 1], &coarse = args.levels[level];
        const Tile from = Tile::at<SPAN>(SPAN - level + 1), to = Tile::at<SPAN>(SPAN - level);
        /* The apron is one pixel narrower on the far side. */
        const int2 end = {to.core_start.x + to.core_size.x + (level < SPAN),
                          to.core_start.y + to.core_size.y + (level < SPAN)};
        const int x = to.start.x + threadIdx.x;
        __syncthreads();
        for (int y = to.start.y + threadIdx.y; y < min(end.y, coarse.shape.height); y += WARPS) {
            if (y < 0 || x < 0 || x >= min(end.x, coarse.shape.width))
                continue;
            const float pixel = reduce_pixel<SPARSE>(kept[level % 2], fine.shape, from.start, x, y);
            if (level < SPAN)
                kept[1 - level % 2][y - to.start.y][threadIdx.x] = pixel;
            if (to.stores(coarse.shape, x, y))
                coarse.pixels[row_start(coarse.shape, y) + x] = pixel;
        }
    }
}

template <int SPAN> cudaError_t launch_reduce(const fl_pyramid_args &args, cudaStream_t stream)
{
    const fl_shape last = args.levels[SPAN].shape;
    const dim3 blocks(FL_DIVIDE_UP(last.width, side_after(TILE_WIDTH, SPAN - 1)),
                      FL_DIVIDE_UP(last.height, side_after(TILE_HEIGHT, SPAN - 1)));
    const cudaLaunchConfig_t config = {blocks, {32, WARPS}, 0, stream};
    return args.sparse ? fl_launch<reduce<true, SPAN>>(true, config, args)
                       : fl_launch<reduce<false, SPAN>>(true, config, args);
}

/* Compressing */

struct Mean {
    double sum;
    int64_t count;
};

FL_INLINE uint32_t index_of(fl_shape shape, uint32_t number)
{
    const uint32_t width = shape.width;
    return number + number / width * (FL_PITCH(width) - width);
}

/* To be called by all threads of a block together, each with its own number. */
FL_INLINE float mean_of(const Level &top, int thread)
{
    constexpr int SHARE = FL_PYRAMID_PARTIALS / THREADS, BATCH = 4;
    static_assert(SHARE == 4 && WARPS == 8);
    __shared__ Mean of_warps[WARPS];
    const auto add = [](Mean a, Mean b) { return Mean{a.sum + b.sum, a.count + b.count}; };
    const uint32_t count = top.shape.width * top.shape.height;

    Mean own[SHARE] = {};
    for (uint32_t start = thread * SHARE; start < count; start += BATCH * FL_PYRAMID_PARTIALS) {
        const auto number = [&](int i) {
            return start + i / SHARE * FL_PYRAMID_PARTIALS + i % SHARE;
        };
        float pixels[BATCH * SHARE];
        FL_UNROLL
        for (int i = 0; i < BATCH * SHARE; i++)
            pixels[i] = top.pixels[index_of(top.shape, min(number(i), count - 1))];
        FL_UNROLL
        for (int i = 0; i < BATCH * SHARE; i++) {
            const bool counts = (number(i) < count) & !isnan(pixels[i]);
            own[i % SHARE] = add(own[i % SHARE], {counts ? pixels[i] : 0, counts});
        }
    }
    const auto add_four = [&](const Mean *of) { return add(add(of[0], of[1]), add(of[2], of[3])); };
    const Mean of_warp = fl_reduce_warp(add_four(own), add);
    if (thread % 32 == 0)
        of_warps[thread / 32] = of_warp;
    __syncthreads();
    const Mean all = add(add_four(of_warps), add_four(of_warps + 4));
    return float(all.sum / all.count);
}

__global__ void __launch_bounds__(THREADS) compress(const __grid_constant__ fl_pyramid_args args)
{
    const Level &top = args.levels[0];
    fl_take_turn();
    const float mean = mean_of(top, threadIdx.x);
#pragma unroll 8
    for (uint32_t i = threadIdx.x; i < top.shape.width * top.shape.height; i += THREADS) {
        const uint32_t index = index_of(top.shape, i);
        top.change[index] = fl_pyramid_compress(&args, top.pixels[index], mean);
    }
}

/* Expanding */

/* The two rows of fine pixels that stand for the middle ones of three rows of coarse ones. */
template <int COLUMNS>
FL_INLINE void expand_rows(const float (*coarse)[COLUMNS], float (&fine)[2][2 * COLUMNS - 4])
{
    float lines[2][COLUMNS];
    FL_UNROLL
    for (int i = 0; i < COLUMNS; i++) {
        const fl_pyramid_pair pair = fl_pyramid_expand(coarse[0][i], coarse[1][i], coarse[2][i]);
        lines[0][i] = pair.even;
        lines[1][i] = pair.odd;
    }
    FL_UNROLL
    for (int i = 0; i < 2 * (COLUMNS - 2); i++) {
        const float *line = lines[i % 2] + i / 2;
        const fl_pyramid_pair pair = fl_pyramid_expand(line[0], line[1], line[2]);
        fine[i % 2][i & ~1] = pair.even;
        fine[i % 2][i | 1] = pair.odd;
    }
}

constexpr int EXPAND_ROWS = 2;

/* The pair at `x`, and all pixels around. */
FL_INLINE void read_coarse(const float *plane, fl_shape shape, int x, int y,
                           float (&taps)[EXPAND_ROWS + 2][4])
{
    FL_UNROLL
    for (int r = 0; r < EXPAND_ROWS + 2; r++) {
        const float *own = plane + (row_start(shape, y + r - 1) + x);
        const float2 pair = *reinterpret_cast<const float2 *>(own);
        taps[r][0] = x > 0 ? own[-1] : pair.x;
        taps[r][1] = pair.x;
        taps[r][2] = x + 1 < shape.width ? pair.y : pair.x;
        taps[r][3] = x + 2 < shape.width ? own[2] : taps[r][2];
    }
}

__global__ void __launch_bounds__(THREADS, fl_tuned_blocks(4))
    expand(const __grid_constant__ fl_pyramid_args args)
{
    const Level &fine = args.levels[0], &coarse = args.levels[1];
    const int x = (blockIdx.x * 32 + threadIdx.x) * 2;
    const int y = (blockIdx.y * WARPS + threadIdx.y) * EXPAND_ROWS;
    fl_take_turn();
    if (x >= coarse.shape.width || y >= coarse.shape.height)
        return;

    const auto quad = [&](float *plane, int row) {
        return reinterpret_cast<float4 *>(plane + (row_start(fine.shape, 2 * y + row) + 2 * x));
    };
    fl_lanes pixels[2 * EXPAND_ROWS];
    FL_UNROLL
    for (int row = 0; row < 2 * EXPAND_ROWS; row++)
        pixels[row] = fl_from_float4(*quad(fine.pixels, row));
    float coarse_pixels[EXPAND_ROWS + 2][4], coarse_change[EXPAND_ROWS + 2][4];
    read_coarse(coarse.pixels, coarse.shape, x, y, coarse_pixels);
    read_coarse(coarse.change, coarse.shape, x, y, coarse_change);

    FL_UNROLL
    for (int r = 0; r < EXPAND_ROWS; r++) {
        float smooth[2][FL_LANES], change[2][FL_LANES];
        expand_rows(coarse_pixels + r, smooth);
        expand_rows(coarse_change + r, change);
        FL_UNROLL
        for (int row = 2 * r; row < 2 * r + 2; row++)
            if (2 * y + row < fine.shape.height)
                *quad(fine.change, row) = fl_to_float4(
                    FL_LANEWISE(fl_pyramid_amplify(&args, fine.lift, pixels[row].lane[i],
                                                   smooth[row % 2][i], change[row % 2][i])));
    }
}

/* For several levels at once, a thread stands for one coarse pixel of each. */
constexpr int SIDE = 16;
static_assert(SIDE * SIDE == THREADS);

/* The coarse pixels along one side, both ends included, that a block expands. */
struct Run {
    int first, last;

    /* Those of the next level, under which lie these and their neighbours. */
    __device__ Run coarser(int side) const
    {
        return {max(first - 1, 0) / 2, min(last + 1, side - 1) / 2};
    }
};

__global__ void __launch_bounds__(SIDE *SIDE)
    expand_small(const __grid_constant__ fl_pyramid_args args)
{
    __shared__ float changes[2][SIDE + 4][SIDE + 4];
    fl_take_turn();

    const float mean =
        args.compresses ? mean_of(args.levels[args.span], threadIdx.y * SIDE + threadIdx.x) : 0;
    int2 kept_start = {};
    FL_ROLLED
    for (int level = args.span - 1; level >= 0; level--) {
        const Level &fine = args.levels[level], &coarse = args.levels[level + 1];
        const fl_shape lowest = args.levels[1].shape;
        Run across = {int(blockIdx.x) * SIDE, min(int(blockIdx.x + 1) * SIDE, lowest.width) - 1};
        Run down = {int(blockIdx.y) * SIDE, min(int(blockIdx.y + 1) * SIDE, lowest.height) - 1};
        FL_ROLLED
        for (int i = 1; i <= level; i++) {
            across = across.coarser(args.levels[i].shape.width);
            down = down.coarser(args.levels[i].shape.height);
        }

        const int x = across.first + threadIdx.x, y = down.first + threadIdx.y;
        if (x <= across.last && y <= down.last) {
            /* Calls function(u, v) for the coarse pixels around, with no branch between loads. */
            const auto gather = [&](float(&taps)[3][3], auto function) {
                FL_UNROLL
                for (int i = 0; i < 9; i++)
                    taps[i / 3][i % 3] = function(inside(x + i % 3 - 1, coarse.shape.width),
                                                  inside(y + i / 3 - 1, coarse.shape.height));
            };
            float2 pixels[2];
            FL_UNROLL
            for (int r = 0; r < 2; r++)
                pixels[r] = *reinterpret_cast<const float2 *>(
                    fine.pixels + (row_start(fine.shape, 2 * y + r) + 2 * x));
            float pixel_taps[3][3], change_taps[3][3], smooth[2][2], change[2][2];
            gather(pixel_taps,
                   [&](int u, int v) { return coarse.pixels[row_start(coarse.shape, v) + u]; });
            if (level < args.span - 1) {
                gather(change_taps, [&](int u, int v) {
                    return changes[1 - level % 2][v - kept_start.y][u - kept_start.x];
                });
            } else if (args.compresses) {
                FL_UNROLL
                for (int i = 0; i < 9; i++)
                    change_taps[i / 3][i % 3] =
                        fl_pyramid_compress(&args, pixel_taps[i / 3][i % 3], mean);
            } else {
                gather(change_taps,
                       [&](int u, int v) { return coarse.change[row_start(coarse.shape, v) + u]; });
            }
            expand_rows(pixel_taps, smooth);
            expand_rows(change_taps, change);

            FL_UNROLL
            for (int r = 0; r < 2; r++) {
                const float2 pair = {
                    fl_pyramid_amplify(&args, fine.lift, pixels[r].x, smooth[r][0], change[r][0]),
                    fl_pyramid_amplify(&args, fine.lift, pixels[r].y, smooth[r][1], change[r][1])};
                if (level > 0) {
                    changes[level % 2][2 * threadIdx.y + r][2 * threadIdx.x] = pair.x;
                    changes[level % 2][2 * threadIdx.y + r][2 * threadIdx.x + 1] = pair.y;
                } else if (2 * y + r < fine.shape.height) {
                    *reinterpret_cast<float2 *>(fine.change +
                                                (row_start(fine.shape, 2 * y + r) + 2 * x)) = pair;
                }
            }
        }
        kept_start = {2 * across.first, 2 * down.first};
        __syncthreads();
    }
}

cudaError_t launch_expand(const fl_pyramid_args &args, cudaStream_t stream)
{
    const fl_shape coarse = args.levels[1].shape;
    if (args.span > 1) {
        const dim3 blocks(FL_DIVIDE_UP(coarse.width, SIDE), FL_DIVIDE_UP(coarse.height, SIDE));
        return fl_launch<expand_small>(true, {blocks, {SIDE, SIDE}, 0, stream}, args);
    }
    const dim3 blocks(FL_DIVIDE_UP(coarse.width, 2 * 32),
                      FL_DIVIDE_UP(coarse.height, EXPAND_ROWS * WARPS));
    return fl_launch<expand>(true, {blocks, {32, WARPS}, 0, stream}, args);
}

} // namespace

cudaError_t fl_cuda_pyramid(const fl_job *job, cudaStream_t stream)
{
    fl_pyramid_args args;
    memcpy(&args, job->args, sizeof args);
    if (args.span == 0)
        return cudaSuccess;
    if (args.step == FL_PYRAMID_COMPRESS)
        return fl_launch<compress>(true, {1, THREADS, 0, stream}, args);
    if (args.step == FL_PYRAMID_EXPAND)
        return launch_expand(args, stream);

    static_assert(FL_PYRAMID_MAX_REDUCTIONS == 3);
    return args.span == 1   ? launch_reduce<1>(args, stream)
           : args.span == 2 ? launch_reduce<2>(args, stream)
                            : launch_reduce<3>(args, stream);
}
