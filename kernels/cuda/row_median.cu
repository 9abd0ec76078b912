/* A block to a row, which it goes over once for each byte of the keys, from the cache. */
#include "kernels/cuda/block.cuh"
#include "kernels/cuda/early.cuh"
#include "kernels/ops/row_median.h"

namespace
{

constexpr int BINS = 256, THREADS = BINS;

template <typename F> FL_INLINE void visit_keys(const fl_row_median_args &args, int row, F visit)
{
    for (int span = 0; span < args.span_count; span++) {
        for (int x = args.spans[span].start + threadIdx.x; x < args.spans[span].end; x += THREADS) {
            const float sample = args.samples[row * args.pitch + x];
            if (fabsf(sample) < INFINITY)
                visit(fl_field_key(args.of_magnitudes ? fabsf(sample) : sample));
        }
    }
}

__global__ void __launch_bounds__(THREADS)
    find_medians(const __grid_constant__ fl_row_median_args args, int first)
{
    __shared__ uint32_t bins[BINS], warp_totals[THREADS / 32];
    __shared__ uint32_t found_prefix, found_rank, found_count, next;
    fl_take_turn();
    const int row = first + blockIdx.x;
    uint32_t prefix = 0, rank = 0, all = 0;

    for (int shift = 24; shift >= 0; shift -= 8) {
        bins[threadIdx.x] = 0;
        __syncthreads();
        visit_keys(args, row, [&](uint32_t key) {
            if ((key ^ prefix) >> shift < BINS)
                atomicAdd(&bins[key >> shift & 0xff], 1);
        });
        __syncthreads();

        uint32_t total;
        const uint32_t own = bins[threadIdx.x];
        const uint32_t below = fl_sum_before<THREADS>(own, warp_totals, &total);
        if (shift == 24) {
            all = total;
            rank = (all - 1) / 2;
        }
        if (all == 0) {
            if (threadIdx.x == 0)
                args.medians[row] = 0;
            return;
        }
        if (below <= rank && rank < below + own) {
            found_prefix = prefix | threadIdx.x << shift;
            found_rank = rank - below;
            found_count = own;
            next = UINT32_MAX;
        }
        __syncthreads();
        prefix = found_prefix;
        rank = found_rank;
    }

    const bool needs_next = all % 2 == 0 && rank + 1 == found_count;
    uint32_t least = UINT32_MAX;
    if (needs_next) {
        visit_keys(args, row,
                   [&](uint32_t key) { least = key > prefix ? min(least, key) : least; });
        atomicMin(&next, least);
    }
    __syncthreads();
    if (threadIdx.x == 0)
        args.medians[row] =
            fl_row_median_of(fl_field_value(prefix), fl_field_value(needs_next ? next : prefix));
}

} // namespace

cudaError_t fl_cuda_row_median(const fl_job *job, cudaStream_t stream)
{
    fl_row_median_args args;
    memcpy(&args, job->args, sizeof args);
    return fl_launch<find_medians>(true, {dim3(job->last - job->first), THREADS, 0, stream}, args,
                                   job->first);
}
