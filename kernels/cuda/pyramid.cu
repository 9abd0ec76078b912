/* A thread stands for two coarse pixels of a row, and so for two quads of fine ones. */
#include "kernels/cuda/early.cuh"
#include "kernels/ops/pyramid.h"

namespace
{

constexpr int BLOCK_WIDTH = 32, BLOCK_HEIGHT = 8, THREADS = BLOCK_WIDTH * BLOCK_HEIGHT;

FL_INLINE float *row_of(float *plane, fl_shape shape, int y)
{
    return plane + min(max(y, 0), shape.height - 1) * FL_PITCH(shape.width);
}

FL_INLINE float pixel_of(const float *row, int x, int width)
{
    return row[min(max(x, 0), width - 1)];
}

FL_INLINE int2 first_coarse_pixel()
{
    return {int(blockIdx.x * BLOCK_WIDTH + threadIdx.x) * 2,
            int(blockIdx.y * BLOCK_HEIGHT + threadIdx.y)};
}

constexpr int TAPS = 7; /* under two coarse pixels */

/* From two pixels before the quad at `x` on. */
FL_INLINE void read_taps(const float *row, int x, int width, float (&taps)[TAPS])
{
    if (x >= 2 && x + 4 < width) {
        const float2 before = *reinterpret_cast<const float2 *>(row + x - 2);
        const float4 quad = *reinterpret_cast<const float4 *>(row + x);
        taps[0] = before.x, taps[1] = before.y;
        taps[2] = quad.x, taps[3] = quad.y, taps[4] = quad.z, taps[5] = quad.w;
        taps[6] = row[x + 4];
    } else {
        FL_UNROLL
        for (int i = 0; i < TAPS; i++)
            taps[i] = pixel_of(row, x - 2 + i, width);
    }
}

template <bool SPARSE>
__global__ void __launch_bounds__(THREADS) reduce(const __grid_constant__ fl_pyramid_args args)
{
    fl_take_turn();
    const fl_pyramid_level &fine = args.fine, &coarse = args.coarse;
    const int2 at = first_coarse_pixel();
    if (at.x >= coarse.shape.width || at.y >= coarse.shape.height)
        return;

    float taps[5][TAPS], line[TAPS];
    FL_UNROLL
    for (int r = 0; r < 5; r++)
        read_taps(row_of(fine.pixels, fine.shape, 2 * at.y + r - 2), 2 * at.x, fine.shape.width,
                  taps[r]);
    FL_UNROLL
    for (int i = 0; i < TAPS; i++)
        line[i] = fl_pyramid_reduce(SPARSE, false, taps[0][i], taps[1][i], taps[2][i], taps[3][i],
                                    taps[4][i]);
    *reinterpret_cast<float2 *>(row_of(coarse.pixels, coarse.shape, at.y) + at.x) = {
        fl_pyramid_reduce(SPARSE, true, line[0], line[1], line[2], line[3], line[4]),
        fl_pyramid_reduce(SPARSE, true, line[2], line[3], line[4], line[5], line[6])};
}

__global__ void __launch_bounds__(FL_PYRAMID_PARTIALS)
    compress(const __grid_constant__ fl_pyramid_args args)
{
    fl_take_turn();
    __shared__ double sums[FL_PYRAMID_PARTIALS];
    const fl_pyramid_level &top = args.coarse;
    const int width = top.shape.width, count = width * top.shape.height;
    const auto index = [&](int i) { return i / width * FL_PITCH(width) + i % width; };

    double sum = 0;
    int with_data = 0;
    for (int start = 0; start < count; start += FL_PYRAMID_PARTIALS) {
        const int i = start + threadIdx.x;
        const float pixel = i < count ? top.pixels[index(i)] : NAN;
        sum += isnan(pixel) ? 0 : pixel;
        if (args.sparse)
            with_data += __syncthreads_count(!isnan(pixel));
    }
    sums[threadIdx.x] = sum;
    __syncthreads();
    for (int half = FL_PYRAMID_PARTIALS / 2; half > 0; half /= 2) {
        if (threadIdx.x < half)
            sums[threadIdx.x] += sums[half + threadIdx.x];
        __syncthreads();
    }
    for (int i = threadIdx.x; i < count; i += FL_PYRAMID_PARTIALS)
        top.change[index(i)] = fl_pyramid_compress(&args, top.pixels[index(i)], sums[0],
                                                   args.sparse ? with_data : count);
}

FL_INLINE fl_lanes expand_line(const float (&line)[4])
{
    const fl_pyramid_pair left = fl_pyramid_expand(line[0], line[1], line[2]);
    const fl_pyramid_pair right = fl_pyramid_expand(line[1], line[2], line[3]);
    return {{left.even, left.odd, right.even, right.odd}};
}

FL_INLINE void expand_plane(float *plane, fl_shape shape, int2 at, fl_lanes (&quads)[2])
{
    float even[4], odd[4];
    FL_UNROLL
    for (int i = 0; i < 4; i++) {
        const auto tap = [&](int dy) {
            return pixel_of(row_of(plane, shape, at.y + dy), at.x + i - 1, shape.width);
        };
        const fl_pyramid_pair pair = fl_pyramid_expand(tap(-1), tap(0), tap(1));
        even[i] = pair.even;
        odd[i] = pair.odd;
    }
    quads[0] = expand_line(even);
    quads[1] = expand_line(odd);
}

__global__ void __launch_bounds__(THREADS) expand(const __grid_constant__ fl_pyramid_args args)
{
    fl_take_turn();
    const fl_pyramid_level &fine = args.fine, &coarse = args.coarse;
    const int2 at = first_coarse_pixel();
    if (at.x >= coarse.shape.width || at.y >= coarse.shape.height)
        return;

    const auto quad = [&](float *plane, int r) {
        return reinterpret_cast<float4 *>(row_of(plane, fine.shape, 2 * at.y + r) + 2 * at.x);
    };
    const fl_lanes pixels[2] = {fl_from_float4(*quad(fine.pixels, 0)),
                                fl_from_float4(*quad(fine.pixels, 1))};
    fl_lanes smooth[2], change[2];
    expand_plane(coarse.pixels, coarse.shape, at, smooth);
    expand_plane(coarse.change, coarse.shape, at, change);
    FL_UNROLL
    for (int r = 0; r < 2; r++)
        if (2 * at.y + r < fine.shape.height)
            *quad(fine.change, r) = fl_to_float4(FL_LANEWISE(fl_pyramid_amplify(
                &args, pixels[r].lane[i], smooth[r].lane[i], change[r].lane[i])));
}

} // namespace

cudaError_t fl_cuda_pyramid(const fl_job *job, cudaStream_t stream)
{
    fl_pyramid_args args;
    memcpy(&args, job->args, sizeof args);
    if (args.step == FL_PYRAMID_COMPRESS)
        return fl_launch<compress>(true, {1, FL_PYRAMID_PARTIALS, 0, stream}, args);

    const dim3 blocks(FL_DIVIDE_UP(args.coarse.shape.width, 2 * BLOCK_WIDTH),
                      FL_DIVIDE_UP(args.coarse.shape.height, BLOCK_HEIGHT));
    const cudaLaunchConfig_t config = {blocks, {BLOCK_WIDTH, BLOCK_HEIGHT}, 0, stream};
    if (args.step == FL_PYRAMID_EXPAND)
        return fl_launch<expand>(true, config, args);
    return args.sparse ? fl_launch<reduce<true>>(true, config, args)
                       : fl_launch<reduce<false>>(true, config, args);
}
