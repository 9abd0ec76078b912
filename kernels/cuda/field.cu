/* A warp to a row. The first launch sums up and counts the first digit. For a rank below the top,
 * two more count the other digits, and in those a thread whose largest sample is out of the running
 * reads nothing.
 *
 * Each block works out for itself what the round before found, so the host never has to look in
 * between. The block that ends last in the last launch concludes. */
#include "kernels/cuda/block.cuh"
#include "kernels/cuda/cuda.h"
#include "kernels/cuda/early.cuh"
#include "kernels/ops/field.h"

namespace
{

constexpr int WARPS = 16, THREADS = 32 * WARPS;
constexpr int BATCH = 8; /* loads that a thread has under way */
static_assert(FL_FIELD_PARTIALS == 32 * FL_LANES);

using Range = fl_field_search::fl_field_range;

FL_INLINE const float4 *quad_at(const fl_field_args &args, int row, int x)
{
    const int last = (args.region.x + args.region.width - 1) & ~3;
    return reinterpret_cast<const float4 *>(args.samples + (args.region.y + row) * args.pitch +
                                            min(x, last));
}

FL_INLINE fl_lanes within_region(const fl_field_args &args, int x, fl_lanes quad)
{
    const int left = args.region.x, right = left + args.region.width;
    const fl_ints at = fl_lane_numbers() + x;
    if (x < left || x + FL_LANES > right)
        return fl_select((at >= left) & (at < right), quad, fl_splat(FL_SAMPLE_BAD));
    return quad;
}

FL_INLINE int first_column(const fl_field_args &args)
{
    return (args.region.x & ~3) + threadIdx.x % 32 * FL_LANES;
}

/* Calls visit(quad) for the thread's share of a row. */
template <typename F> FL_INLINE void visit_row(const fl_field_args &args, int row, F visit)
{
    for (int start = first_column(args); start < args.region.x + args.region.width;
         start += BATCH * FL_FIELD_PARTIALS) {
        fl_lanes quads[BATCH];
        FL_UNROLL
        for (int b = 0; b < BATCH; b++)
            quads[b] = fl_from_float4(__ldg(quad_at(args, row, start + b * FL_FIELD_PARTIALS)));
        FL_UNROLL
        for (int b = 0; b < BATCH; b++)
            visit(within_region(args, start + b * FL_FIELD_PARTIALS, quads[b]));
    }
}

FL_INLINE float greatest_lane(fl_lanes x)
{
    return fmaxf(fmaxf(x.lane[0], x.lane[1]), fmaxf(x.lane[2], x.lane[3]));
}

FL_INLINE void clear_bins(uint32_t *bins, int count = FL_FIELD_BINS)
{
    for (int i = threadIdx.x; i < count; i += THREADS)
        bins[i] = 0;
    __syncthreads();
}

FL_INLINE void hand_in_bins(const uint32_t *bins, uint32_t *total)
{
    __syncthreads();
    for (int i = threadIdx.x; i < FL_FIELD_BINS; i += THREADS)
        fl_count(&total[i], bins[i]);
}

FL_INLINE bool lists_largest(const fl_field_args &args)
{
    return args.k && args.k <= FL_FIELD_MAX_LARGEST;
}

/* Finds the digit that holds the value sought, from a round's finished bins. The rank is 0 if there
 * are too few samples. After the last round each bin is a value, so those above the k-th join the
 * ones gathered before. */
FL_INLINE Range find_range(const fl_field_args &args, int round)
{
    constexpr int SHARE = FL_FIELD_BINS / THREADS;
    __shared__ uint32_t warp_totals[WARPS];
    __shared__ Range found;

    Range range = {};
    if (round)
        range = {__ldcg(&args.search->ranges[round - 1].prefix),
                 __ldcg(&args.search->ranges[round - 1].rank)};
    const int top = FL_FIELD_BINS - 1 - threadIdx.x * SHARE;
    uint32_t counts[SHARE], own = 0, total;
    FL_UNROLL
    for (int i = 0; i < SHARE; i++)
        own += counts[i] = __ldcg(&args.search->bins[round][top - i]);
    if (threadIdx.x == 0)
        found = {};
    uint32_t above = fl_sum_before<THREADS>(own, warp_totals, &total);
    if (round == 0)
        range.rank = fl_field_rank(&args, total);

    const bool lists = round == FL_FIELD_ROUNDS - 1 && lists_largest(args);
    FL_UNROLL
    for (int i = 0; i < SHARE; above += counts[i++]) {
        const uint32_t key = range.prefix | uint32_t(top - i) << fl_field_shift(round);
        for (uint32_t place = above; lists && place < min(above + counts[i], range.rank); place++)
            args.result->largest[args.k - range.rank + place] = fl_field_value(key);
        if (above < range.rank && range.rank <= above + counts[i])
            found = {key, range.rank - above};
    }
    __syncthreads();
    return found;
}

/* A thread's share of a row's totals. */
template <bool RANKS> struct RowTotals {
    uint32_t *bins; /* of the first digit */
    fl_field_totals own = fl_field_nothing();
    double sums[FL_LANES] = {};

    __device__ __forceinline__ void take(float sample, int lane)
    {
        sums[lane] += sample;
        own.min = fminf(own.min, sample);
        own.max = fmaxf(own.max, sample);
        own.count++;
        if (RANKS)
            atomicAdd(&bins[fl_field_digit(fl_field_key(sample), 0)], 1);
    }

    __device__ __forceinline__ void take(fl_lanes quad)
    {
        if (greatest_lane(fl_abs(quad)) < INFINITY) {
            FL_UNROLL
            for (int i = 0; i < FL_LANES; i++)
                take(quad.lane[i], i);
            return;
        }
        FL_UNROLL
        for (int i = 0; i < FL_LANES; i++) {
            own.saturated += quad.lane[i] == FL_SAMPLE_SATURATED;
            if (fabsf(quad.lane[i]) < INFINITY)
                take(quad.lane[i], i);
        }
    }

    /* To be called by all threads of the warp together. */
    __device__ __forceinline__ void hand_in(fl_field_totals *row)
    {
        own.sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        own = fl_reduce_warp(own, fl_field_join);
        if (threadIdx.x % 32 == 0)
            *row = own;
    }
};

FL_INLINE fl_field_totals total_rows(const fl_field_args &args)
{
    __shared__ fl_field_totals parts[FL_FIELD_PARTIALS / 32];
    if (threadIdx.x < FL_FIELD_PARTIALS) {
        fl_field_totals own = fl_field_nothing();
        const int height = args.region.height;
        FL_ROLLED
        for (int start = threadIdx.x; start < height; start += BATCH * FL_FIELD_PARTIALS) {
            fl_field_totals rows[BATCH];
            FL_UNROLL
            for (int b = 0; b < BATCH; b++) {
                const fl_field_totals *from =
                    &args.rows[min(start + b * FL_FIELD_PARTIALS, height - 1)];
                rows[b] = {__ldcg(&from->sum), __ldcg(&from->min), __ldcg(&from->max),
                           __ldcg(&from->count), __ldcg(&from->saturated)};
            }
            FL_UNROLL
            for (int b = 0; b < BATCH; b++)
                own = fl_field_join(
                    own, start + b * FL_FIELD_PARTIALS < height ? rows[b] : fl_field_nothing());
        }
        own = fl_reduce_warp(own, fl_field_join);
        if (threadIdx.x % 32 == 0)
            parts[threadIdx.x / 32] = own;
    }
    __syncthreads();
    return fl_field_join(fl_field_join(parts[0], parts[1]), fl_field_join(parts[2], parts[3]));
}

/* To be called by all blocks, once they have handed everything in. */
template <bool RANKS> FL_INLINE void conclude_if_last(const fl_field_args &args)
{
    if (!fl_is_last_block(&args.search->blocks_done))
        return;

    const fl_field_totals totals = total_rows(args);
    float kth = totals.max;
    if (RANKS) {
        kth = fl_field_value(find_range(args, FL_FIELD_ROUNDS - 1).prefix);
        clear_bins(args.search->bins[0], FL_FIELD_ROUNDS * FL_FIELD_BINS);
    }
    if (threadIdx.x > 0)
        return;
    args.search->gathered = 0;
    args.result->totals = totals;
    args.result->kth = kth;
    if (!RANKS)
        args.result->largest[0] = kth;
}

template <bool RANKS>
__global__ void __launch_bounds__(RANKS ? THREADS : FL_FIELD_PARTIALS)
    sum_rows(const __grid_constant__ fl_field_args args, bool beside)
{
    __shared__ uint32_t bins[RANKS ? FL_FIELD_BINS : 1];
    if (RANKS)
        clear_bins(bins);
    if (!beside)
        fl_await_previous();
    fl_let_next_start();

    const int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    if (row < args.region.height) {
        RowTotals<RANKS> totals = {bins};
        visit_row(args, row, [&](fl_lanes quad) { totals.take(quad); });
        if (RANKS)
            args.peaks[row * 32 + threadIdx.x % 32] = totals.own.max;
        totals.hand_in(&args.rows[row]);
    }
    if (RANKS)
        hand_in_bins(bins, args.search->bins[0]);
    else
        conclude_if_last<false>(args);
    fl_await_previous();
}

template <int ROUND>
__global__ void __launch_bounds__(THREADS) narrow_down(const __grid_constant__ fl_field_args args)
{
    __shared__ uint32_t bins[FL_FIELD_BINS];
    clear_bins(bins);
    fl_await_previous();
    fl_let_next_start();

    const int row = blockIdx.x * WARPS + threadIdx.x / 32;
    const float peak =
        row < args.region.height ? __ldcg(&args.peaks[row * 32 + threadIdx.x % 32]) : FL_SAMPLE_BAD;
    const Range range = find_range(args, ROUND - 1);
    if (blockIdx.x == 0 && threadIdx.x == 0)
        args.search->ranges[ROUND - 1] = range;

    const uint32_t ceiling = fl_field_ceiling(range.prefix, ROUND);
    const float least = fl_field_value(range.prefix);
    const bool lists = ROUND == FL_FIELD_ROUNDS - 1 && lists_largest(args);
    if (range.rank && peak >= least) {
        visit_row(args, row, [&](fl_lanes quad) {
            if (greatest_lane(quad) < least)
                return;
            FL_UNROLL
            for (const float sample : quad.lane) {
                const uint32_t key = fl_field_key(sample);
                if (key >= range.prefix && key <= ceiling)
                    atomicAdd(&bins[fl_field_digit(key, ROUND)], 1);
                else if (lists && key > ceiling && sample != FL_SAMPLE_SATURATED)
                    args.result->largest[atomicAdd(&args.search->gathered, 1)] = sample;
            }
        });
    }
    hand_in_bins(bins, args.search->bins[ROUND]);
    if (ROUND == FL_FIELD_ROUNDS - 1)
        conclude_if_last<true>(args);
}

} // namespace

cudaError_t fl_cuda_field(const fl_job *job, cudaStream_t stream)
{
    fl_field_args args;
    memcpy(&args, job->args, sizeof args);
    const cudaLaunchConfig_t rows = {dim3(FL_DIVIDE_UP(args.region.height, WARPS)), THREADS, 0,
                                     stream};
    /* Without bins to hand in, blocks may be as small as total_rows() allows, and spread better. */
    if (args.k == 1)
        return fl_launch<sum_rows<false>>(
            true,
            {dim3(FL_DIVIDE_UP(args.region.height, FL_FIELD_PARTIALS / 32)), FL_FIELD_PARTIALS, 0,
             stream},
            args, job->beside);
    FL_CUDA_TRY(fl_launch<sum_rows<true>>(true, rows, args, job->beside));
    FL_CUDA_TRY(fl_launch<narrow_down<1>>(true, rows, args));
    return fl_launch<narrow_down<2>>(true, rows, args);
}
