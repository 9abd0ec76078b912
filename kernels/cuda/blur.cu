/* Both sweeps see the frame as lines: rows across, columns down. A block makes SPAN results along
 * each of 16 lines, from codes that it has gathered in shared memory.
 *
 * On the tensor cores, 16 results of 16 lines are the product of the lines' codes and a band of
 * the weights' matrix. Both are split into bytes, which makes six products for each tile of taps.
 * Up to a radius of 32, blur_strips.cuh does both sweeps in one launch. */
#include <mma.h>

#include "kernels/cuda/block.cuh"
#include "kernels/cuda/blur_strips.cuh"
#include "kernels/cuda/early.cuh"
#include "kernels/cuda/tensor_cores.h"
#include "kernels/ops/blur.h"

namespace
{

namespace wmma = nvcuda::wmma;

constexpr int TILE = FL_BLUR_TILE, TILE_QUADS = TILE * TILE / FL_LANES;
constexpr int WARPS = 8, THREADS = 32 * WARPS;
constexpr int SPAN = 256, MAX_TAPS = SPAN + 2 * FL_MAX_RADIUS;
constexpr int MEASURE_BLOCKS = 512, MEASURE_ROWS = 4, STRIP_WARPS = 4;

__global__ void __launch_bounds__(THREADS) measure(const __grid_constant__ fl_blur_args args)
{
    fl_await_previous();
    fl_let_next_start();
    if (args.only_if && !*args.only_if)
        return;
    __shared__ uint32_t warp_peaks[WARPS];
    const int width = args.shape.width;
    uint32_t peak = 0;
    for (int top = blockIdx.x * MEASURE_ROWS; top < args.shape.height;
         top += gridDim.x * MEASURE_ROWS) {
#pragma unroll 2
        for (int x = threadIdx.x * FL_LANES; x < width; x += THREADS * FL_LANES) {
            FL_UNROLL
            for (int r = 0; r < MEASURE_ROWS; r++) {
                const int y = min(top + r, args.shape.height - 1);
                const fl_site site = {x, y, uint32_t(y * FL_PITCH(width) + x)};
                const fl_ints bits = fl_bits(fl_abs(fl_load(args.from, site)));
                FL_UNROLL
                for (int i = 0; i < FL_LANES; i++)
                    peak = max(peak, x + i < width ? uint32_t(bits.lane[i]) : 0);
            }
        }
    }
    for (int distance = 16; distance > 0; distance /= 2)
        peak = max(peak, __shfl_xor_sync(FL_WHOLE_WARP, peak, distance));
    if (threadIdx.x % 32 == 0)
        warp_peaks[threadIdx.x / 32] = peak;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (uint32_t other : warp_peaks)
            peak = max(peak, other);
        atomicMax(&args.peak->sought, peak);
    }
    if (fl_is_last_block(&args.peak->done) && threadIdx.x == 0)
        args.peak->found = atomicExch(&args.peak->sought, 0);
}

/* Four neighbours along a line. Quads are numbered as their bytes lie in a row-major tile, tile
 * after tile, so a warp's quads fill whole sectors of a plane in either direction. */
struct Quad {
    int line, at;

    __device__ explicit Quad(int number)
        : line(number / 4 % TILE), at(number / TILE_QUADS * TILE + number % 4 * FL_LANES)
    {
    }
};

/* A block's view of a sweep. Lines and positions count from its first result. */
template <bool DOWN> struct Sweep {
    const fl_blur_args &args;
    int pitch, lines, length;
    int first_line, first_at;
    int tiles; /* of results, that reach into the frame */
    float unit, per_unit;

    __device__ explicit Sweep(const fl_blur_args &args_)
        : args(args_), pitch(FL_PITCH(args.shape.width)),
          lines(DOWN ? args.shape.width : args.shape.height),
          length(DOWN ? args.shape.height : args.shape.width), first_line(blockIdx.x * TILE),
          first_at(blockIdx.y * SPAN), tiles(FL_DIVIDE_UP(min(length - first_at, SPAN), TILE))
    {
        unit = fl_blur_unit(args.peak->found, 1);
        per_unit = fl_blur_unit(args.peak->found, -1);
    }

    __device__ int index(int frame_line, int frame_at) const
    {
        return DOWN ? frame_at * pitch + frame_line : frame_line * pitch + frame_at;
    }

    /* The codes from `at` on, wherever that is. */
    __device__ fl_ints read(int line, int at) const
    {
        line = min(first_line + line, lines - 1);
        at += first_at;
        const auto nearest = [&](int i) { return index(line, min(max(at + i, 0), length - 1)); };
        fl_ints codes;
        if (DOWN)
            codes = FL_LANEWISE(__ldg(args.codes + nearest(i)));
        else if (at >= 0 && at + FL_LANES <= length)
            codes = fl_blur_encode(fl_load(args.from, {0, 0, uint32_t(index(line, at))}), per_unit);
        else
            codes = fl_blur_encode(FL_LANEWISE(__ldg(args.from + nearest(i))), per_unit);
        return FL_LANEWISE(args.zero_border && unsigned(at + i) >= unsigned(length)
                               ? int32_t(FL_BLUR_ZERO)
                               : codes.lane[i]);
    }

    /* What is stored for a sum: a code, or the bits of a pixel. */
    __device__ int32_t result(uint64_t sum) const
    {
        const int32_t code = int32_t((sum + (1U << (args.shift - 1))) >> args.shift);
        return DOWN ? __float_as_int(float(code - FL_BLUR_ZERO) * unit) : code;
    }

    /* All of the block's `tiles` lie within the plane, though not all within the frame. */
    __device__ int32_t *target(int line, int at) const
    {
        int32_t *plane = DOWN ? reinterpret_cast<int32_t *>(args.to) : args.codes;
        return plane + index(first_line + line, first_at + at);
    }
};

/* Each thread slides two windows of four codes outwards from its four results. */
template <bool DOWN>
__global__ void __launch_bounds__(THREADS) plain_sweep(const __grid_constant__ fl_blur_args args)
{
    /* Two spare words spread a warp's quads over all banks. */
    __shared__ uint32_t codes[MAX_TAPS][TILE + 2], weights[FL_MAX_RADIUS + 1];
    fl_await_previous();
    fl_let_next_start();
    if (args.only_if && !*args.only_if)
        return;
    const Sweep<DOWN> sweep(args);
    const int margin = FL_BLUR_MARGIN(args.radius);

    for (int i = threadIdx.x; i <= args.radius; i += THREADS)
        weights[i] = args.weights[i];
    for (int n = threadIdx.x; n < (sweep.tiles + 2 * margin / TILE) * TILE_QUADS; n += THREADS) {
        const Quad quad(n);
        const fl_ints read = sweep.read(quad.line, quad.at - margin);
        FL_UNROLL
        for (int i = 0; i < FL_LANES; i++)
            codes[quad.at + i][quad.line] = read.lane[i];
    }
    __syncthreads();

    for (int n = threadIdx.x; n < sweep.tiles * TILE_QUADS; n += THREADS) {
        const Quad quad(n);
        const auto tap = [&](int offset) { return codes[margin + quad.at + offset][quad.line]; };
        auto before = FL_LANEWISE(tap(i)), after = before;
        auto sums = FL_LANEWISE(uint64_t(before.lane[i]) * weights[0]);
#pragma unroll 4
        for (int distance = 1; distance <= args.radius; distance++) {
            before = {{tap(-distance), before.lane[0], before.lane[1], before.lane[2]}};
            after = {{after.lane[1], after.lane[2], after.lane[3], tap(3 + distance)}};
            FL_UNROLL
            for (int i = 0; i < FL_LANES; i++)
                sums.lane[i] += uint64_t(before.lane[i] + after.lane[i]) * weights[distance];
        }
        FL_UNROLL
        for (int i = 0; i < FL_LANES; i++)
            *sweep.target(quad.line, quad.at + i) = sweep.result(sums.lane[i]);
    }
}

using Codes = wmma::fragment<wmma::matrix_a, TILE, TILE, TILE, uint8_t, wmma::row_major>;
using Weights = wmma::fragment<wmma::matrix_b, TILE, TILE, TILE, uint8_t, wmma::col_major>;
using Sums = wmma::fragment<wmma::accumulator, TILE, TILE, TILE, int32_t>;

/* Products of bytes whose places add up to the same share a sum. */
constexpr int PLACES = FL_BLUR_CODE_BYTES + FL_BLUR_WEIGHT_BYTES - 1;

/* One tile of codes, as a matrix for each byte. */
struct alignas(32) ByteTile {
    uint32_t quads[FL_BLUR_CODE_BYTES][TILE_QUADS];
};

FL_INLINE void split(fl_ints codes, ByteTile &tile, int number)
{
    const fl_code_bytes bytes = fl_split_codes(codes);
    FL_UNROLL
    for (int byte = 0; byte < FL_BLUR_CODE_BYTES; byte++)
        tile.quads[byte][number] = bytes.words[byte];
}

/* Adds the products of one tile of codes and one tile of the band. */
FL_INLINE void multiply(const ByteTile &tile, const uint8_t *band, Sums (&sums)[PLACES])
{
    Weights weights[FL_BLUR_WEIGHT_BYTES];
    FL_UNROLL
    for (int byte = 0; byte < FL_BLUR_WEIGHT_BYTES; byte++)
        wmma::load_matrix_sync(weights[byte], band + byte * TILE * TILE, TILE);
    FL_UNROLL
    for (int byte = 0; byte < FL_BLUR_CODE_BYTES; byte++) {
        Codes codes;
        wmma::load_matrix_sync(codes, reinterpret_cast<const uint8_t *>(tile.quads[byte]), TILE);
        FL_UNROLL
        for (int other = 0; other < FL_BLUR_WEIGHT_BYTES; other++)
            wmma::mma_sync(sums[byte + other], codes, weights[other], sums[byte + other]);
    }
}

/* Fragments of one type hold the same elements in the same places, whichever those are. */
template <bool DOWN> FL_INLINE void store(const Sweep<DOWN> &sweep, int tile, Sums (&sums)[PLACES])
{
    FL_UNROLL
    for (int i = 0; i < Sums::num_elements; i++) {
        uint64_t sum = 0;
        FL_UNROLL
        for (int place = 0; place < PLACES; place++)
            sum += uint64_t(uint32_t(sums[place].x[i])) << 8 * place;
        sums[0].x[i] = sweep.result(sum);
    }
    wmma::store_matrix_sync(sweep.target(0, tile * TILE), sums[0], sweep.pitch,
                            DOWN ? wmma::mem_col_major : wmma::mem_row_major);
}

template <bool DOWN>
__global__ void __launch_bounds__(THREADS, 2)
    tensor_sweep(const __grid_constant__ fl_blur_args args)
{
    __shared__ ByteTile tiles[MAX_TAPS / TILE];
    fl_await_previous();
    fl_let_next_start();
    if (args.only_if && !*args.only_if)
        return;
    const Sweep<DOWN> sweep(args);
    const int band_tiles = FL_BLUR_BAND_TILES(args.radius);

#pragma unroll 4
    for (int n = threadIdx.x; n < (sweep.tiles + band_tiles - 1) * TILE_QUADS; n += THREADS) {
        const Quad quad(n);
        split(sweep.read(quad.line, quad.at - FL_BLUR_MARGIN(args.radius)), tiles[n / TILE_QUADS],
              n % TILE_QUADS);
    }
    __syncthreads();

    for (int tile = threadIdx.x / 32; tile < sweep.tiles; tile += WARPS) {
        Sums sums[PLACES];
        FL_UNROLL
        for (Sums &sum : sums)
            wmma::fill_fragment(sum, 0);
#pragma unroll 1
        for (int i = 0; i < band_tiles; i++)
            multiply(tiles[tile + i], args.band + i * FL_BLUR_WEIGHT_BYTES * TILE * TILE, sums);
        store(sweep, tile, sums);
    }
}

template <bool DOWN> cudaError_t launch_sweep(const fl_blur_args &args, cudaStream_t stream)
{
    const dim3 blocks(FL_DIVIDE_UP(DOWN ? args.shape.width : args.shape.height, TILE),
                      FL_DIVIDE_UP(DOWN ? args.shape.height : args.shape.width, SPAN));
    const cudaLaunchConfig_t config = {blocks, THREADS, 0, stream};
    return args.band ? fl_launch<tensor_sweep<DOWN>>(true, config, args)
                     : fl_launch<plain_sweep<DOWN>>(true, config, args);
}

constexpr __host__ __device__ int strip_blocks(int reach)
{
    return reach == 1 ? 3 : 2;
}

/* Each warp makes so many `rows` of its strip. */
template <int REACH>
__global__ void __launch_bounds__(32 * STRIP_WARPS, fl_tuned_blocks(strip_blocks(REACH)))
    sweep_strips(const __grid_constant__ fl_blur_args args, int rows)
{
    using Strip = fl_blur_strip<REACH>;
    const int left = (blockIdx.x * STRIP_WARPS + threadIdx.y) * Strip::WIDTH * TILE;
    const int first = blockIdx.y * rows, last = min(first + rows, args.shape.height);
    const Strip strip(args, left);
    fl_await_previous();
    fl_let_next_start();
    if (left >= args.shape.width || (args.only_if && !*args.only_if))
        return;
    strip.run(first, last);
}

/* Tall strips sweep the fewest rows twice, so there are just enough to fill the GPU once. */
template <int REACH>
cudaError_t launch_strips(const fl_blur_args &args, int multiprocessors, cudaStream_t stream)
{
    const int across =
        FL_DIVIDE_UP(args.shape.width, STRIP_WARPS * fl_blur_strip<REACH>::WIDTH * TILE);
    const int most_down = FL_MAX(multiprocessors * strip_blocks(REACH) / across, 1);
    const int rows = FL_ROUND_UP(FL_DIVIDE_UP(args.shape.height, most_down), TILE);
    const dim3 blocks(across, FL_DIVIDE_UP(args.shape.height, rows));
    return fl_launch<sweep_strips<REACH>>(true, {blocks, {32, STRIP_WARPS}, 0, stream}, args, rows);
}

cudaError_t find_gpu(const cudaDeviceProp **found)
{
    static cudaDeviceProp gpu;
    if (gpu.major == 0) {
        int device;
        FL_CUDA_TRY(cudaGetDevice(&device));
        FL_CUDA_TRY(cudaGetDeviceProperties(&gpu, device));
    }
    *found = &gpu;
    return cudaSuccess;
}

} // namespace

cudaError_t fl_cuda_blur(const fl_job *job, cudaStream_t stream)
{
    fl_blur_args args;
    memcpy(&args, job->args, sizeof args);
    args.only_if = job->only_if;
    if (args.phase == FL_BLUR_MEASURE) {
        const dim3 blocks(FL_MIN(FL_DIVIDE_UP(args.shape.height, MEASURE_ROWS), MEASURE_BLOCKS));
        return fl_launch<measure>(true, {blocks, THREADS, 0, stream}, args);
    }

    const cudaDeviceProp *gpu;
    FL_CUDA_TRY(find_gpu(&gpu));
    if (!fl_has_tensor_cores(10 * gpu->major + gpu->minor, gpu->name) && !args.insists)
        args.band = nullptr;
    const int reach = FL_BLUR_MARGIN(args.radius) / TILE;
    if (args.band && (reach == 1 || reach == 2))
        return args.phase == FL_BLUR_ACROSS ? cudaSuccess
               : reach == 1 ? launch_strips<1>(args, gpu->multiProcessorCount, stream)
                            : launch_strips<2>(args, gpu->multiProcessorCount, stream);
    return args.phase == FL_BLUR_ACROSS ? launch_sweep<false>(args, stream)
                                        : launch_sweep<true>(args, stream);
}
