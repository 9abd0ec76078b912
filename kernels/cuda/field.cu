/* A warp to a row. The first launch sums up and counts the first digit; for k above 1, two more
 * find the other digits, and in those a thread whose largest sample is out of the running reads
 * nothing. The last block of each launch to finish draws the conclusion, so the host never has to
 * look in between. */
#include "kernels/cuda/cuda.h"
#include "kernels/field.h"

namespace
{

constexpr int WARPS = 8, THREADS = 32 * WARPS;
constexpr int BATCH = 8; /* loads that a thread has under way */
constexpr unsigned WHOLE_WARP = 0xffffffffU;
static_assert(FL_FIELD_PARTIALS == 32 * FL_LANES);

/* Calls visit(sample, lane of the quad) for the thread's share of a row. */
template <typename F> FL_INLINE void visit_row(const fl_field_args &args, int row, F visit)
{
    const float *samples = args.samples + (args.region.y + row) * args.pitch;
    const int left = args.region.x, right = left + args.region.width;

    for (int start = (left & ~3) + threadIdx.x % 32 * FL_LANES; start < right;
         start += BATCH * FL_FIELD_PARTIALS) {
        fl_lanes quads[BATCH];
        FL_UNROLL
        for (int b = 0; b < BATCH; b++) {
            const int x = start + b * FL_FIELD_PARTIALS;
            quads[b] = x < right ? fl_from_float4(*reinterpret_cast<const float4 *>(samples + x))
                                 : fl_splat(FL_SAMPLE_BAD);
        }
        FL_UNROLL
        for (int b = 0; b < BATCH; b++) {
            const int x = start + b * FL_FIELD_PARTIALS;
            if (x < left || x + FL_LANES > right) {
                const fl_ints at = fl_lane_numbers() + x;
                quads[b] =
                    fl_select((at >= left) & (at < right), quads[b], fl_splat(FL_SAMPLE_BAD));
            }
            FL_UNROLL
            for (int i = 0; i < FL_LANES; i++)
                visit(quads[b].lane[i], i);
        }
    }
}

FL_INLINE fl_field_totals join_warp(fl_field_totals own)
{
    for (int distance = 1; distance < 32; distance *= 2)
        own = fl_field_join(own, {__shfl_xor_sync(WHOLE_WARP, own.sum, distance),
                                  __shfl_xor_sync(WHOLE_WARP, own.min, distance),
                                  __shfl_xor_sync(WHOLE_WARP, own.max, distance),
                                  __shfl_xor_sync(WHOLE_WARP, own.count, distance),
                                  __shfl_xor_sync(WHOLE_WARP, own.saturated, distance)});
    return own;
}

FL_INLINE void clear_bins(uint32_t *bins)
{
    for (int i = threadIdx.x; i < FL_FIELD_BINS; i += THREADS)
        bins[i] = 0;
    __syncthreads();
}

FL_INLINE void hand_in_bins(const uint32_t *bins, fl_field_search *search)
{
    __syncthreads();
    for (int i = threadIdx.x; i < FL_FIELD_BINS; i += THREADS)
        fl_count(&search->bins[i], bins[i]);
}

/* True in the one block that finds all others done. It then sees what they wrote. */
FL_INLINE bool finishes_last(fl_field_search *search)
{
    __threadfence();
    __syncthreads();
    const bool last =
        threadIdx.x == 0 && atomicInc(&search->blocks_done, gridDim.x - 1) == gridDim.x - 1;
    __threadfence();
    return __syncthreads_or(last);
}

/* Finds the digit that holds number `rank`, and empties the bins for the next round. After the
 * last digit each bin is a value, so those above the k-th join the ones gathered before. */
FL_INLINE void choose_digit(const fl_field_args &args, int round, uint32_t prefix, uint32_t rank)
{
    constexpr int SHARE = FL_FIELD_BINS / THREADS;
    __shared__ uint32_t warp_totals[WARPS];
    fl_field_search *search = args.search;

    const int top = FL_FIELD_BINS - 1 - threadIdx.x * SHARE;
    uint32_t counts[SHARE], own = 0;
    FL_UNROLL
    for (int i = 0; i < SHARE; i++)
        own += counts[i] = __ldcg(&search->bins[top - i]);

    uint32_t above = own;
    for (int distance = 1; distance < 32; distance *= 2) {
        const uint32_t before = __shfl_up_sync(WHOLE_WARP, above, distance);
        above += threadIdx.x % 32 >= distance ? before : 0;
    }
    if (threadIdx.x % 32 == 31)
        warp_totals[threadIdx.x / 32] = above;
    __syncthreads();
    above -= own;
    for (int warp = 0; warp < threadIdx.x / 32; warp++)
        above += warp_totals[warp];

    const bool lists = round == FL_FIELD_ROUNDS - 1 && args.k <= FL_FIELD_MAX_LARGEST;
    FL_UNROLL
    for (int i = 0; i < SHARE; above += counts[i++]) {
        const uint32_t key = prefix | uint32_t(top - i) << fl_field_shift(round);
        search->bins[top - i] = 0;
        for (uint32_t place = above; lists && place < min(above + counts[i], rank); place++)
            args.result->largest[args.k - rank + place] = fl_field_value(key);
        if (above < rank && rank <= above + counts[i]) {
            search->prefix = key;
            search->rank = rank - above;
            search->gathered = 0;
            args.result->kth = fl_field_value(key);
        }
    }
}

FL_INLINE void total_rows(const fl_field_args &args)
{
    __shared__ fl_field_totals parts[FL_FIELD_PARTIALS / 32];
    if (threadIdx.x < FL_FIELD_PARTIALS) {
        fl_field_totals own = fl_field_nothing();
#pragma unroll 8
        for (int row = threadIdx.x; row < args.region.height; row += FL_FIELD_PARTIALS) {
            const fl_field_totals *from = &args.rows[row];
            own = fl_field_join(own, {__ldcg(&from->sum), __ldcg(&from->min), __ldcg(&from->max),
                                      __ldcg(&from->count), __ldcg(&from->saturated)});
        }
        own = join_warp(own);
        if (threadIdx.x % 32 == 0)
            parts[threadIdx.x / 32] = own;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        const fl_field_totals all =
            fl_field_join(fl_field_join(parts[0], parts[1]), fl_field_join(parts[2], parts[3]));
        args.result->totals = all;
        if (args.k == 1)
            args.result->kth = args.result->largest[0] = all.max;
    }
}

template <bool RANKS>
__global__ void __launch_bounds__(THREADS) survey(const __grid_constant__ fl_field_args args)
{
    __shared__ uint32_t bins[FL_FIELD_BINS];
    if (RANKS)
        clear_bins(bins);

    const int row = blockIdx.x * WARPS + threadIdx.x / 32;
    if (row < args.region.height) {
        fl_field_totals own = fl_field_nothing();
        double sums[FL_LANES] = {};
        visit_row(args, row, [&](float sample, int lane) {
            own.saturated += sample == FL_SAMPLE_SATURATED;
            if (fabsf(sample) == INFINITY)
                return;
            sums[lane] += sample;
            own.min = fminf(own.min, sample);
            own.max = fmaxf(own.max, sample);
            own.count++;
            if (RANKS)
                atomicAdd(&bins[fl_field_digit(fl_field_key(sample), 0)], 1);
        });
        if (RANKS)
            args.peaks[row * 32 + threadIdx.x % 32] = own.max;
        own.sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        own = join_warp(own);
        if (threadIdx.x % 32 == 0)
            args.rows[row] = own;
    }

    if (RANKS)
        hand_in_bins(bins, args.search);
    if (!finishes_last(args.search))
        return;
    total_rows(args);
    if (RANKS)
        choose_digit(args, 0, 0, args.k);
}

__global__ void __launch_bounds__(THREADS)
    narrow_down(const __grid_constant__ fl_field_args args, int round)
{
    __shared__ uint32_t bins[FL_FIELD_BINS];
    const int row = blockIdx.x * WARPS + threadIdx.x / 32;
    const float peak =
        row < args.region.height ? args.peaks[row * 32 + threadIdx.x % 32] : FL_SAMPLE_BAD;
    const uint32_t prefix = args.search->prefix, rank = args.search->rank;
    if (args.result->totals.count < args.k)
        return;
    clear_bins(bins);

    const uint32_t ceiling = fl_field_ceiling(prefix, round);
    const bool lists = round == FL_FIELD_ROUNDS - 1 && args.k <= FL_FIELD_MAX_LARGEST;
    if (fl_field_key(peak) >= prefix) {
        visit_row(args, row, [&](float sample, int) {
            const uint32_t key = fl_field_key(sample);
            if (key >= prefix && key <= ceiling)
                atomicAdd(&bins[fl_field_digit(key, round)], 1);
            else if (lists && key > ceiling && sample != FL_SAMPLE_SATURATED)
                args.result->largest[atomicAdd(&args.search->gathered, 1)] = sample;
        });
    }
    hand_in_bins(bins, args.search);
    if (finishes_last(args.search))
        choose_digit(args, round, prefix, rank);
}

} // namespace

cudaError_t fl_cuda_field(const fl_job *job, cudaStream_t stream)
{
    fl_field_args args;
    memcpy(&args, job->args, sizeof args);
    const int blocks = FL_DIVIDE_UP(args.region.height, WARPS);

    (args.k == 1 ? survey<false> : survey<true>)<<<blocks, THREADS, 0, stream>>>(args);
    for (int round = 1; args.k > 1 && round < FL_FIELD_ROUNDS; round++)
        narrow_down<<<blocks, THREADS, 0, stream>>>(args, round);
    return cudaGetLastError();
}
