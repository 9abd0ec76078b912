/* A block to a row, whose keys stay in registers while it counts their bytes, from the top. */
#include "kernels/cuda/block.cuh"
#include "kernels/cuda/early.cuh"
#include "kernels/ops/row_quantile.h"

namespace
{

/* Keys a thread: many for the rate of many rows, and few for the latency of a few. */
constexpr int MANY = 16, FEW = 4, FEW_ROWS = 64;
constexpr int MAX_THREADS = FL_MAX_SIDE / MANY;
constexpr int ROUNDS = 4, BINS = 256;

/* Above the key of any sample, so it changes no rank from below. */
constexpr uint32_t NO_KEY = UINT32_MAX;

/* The sample sought is number `rank` of the `count` whose keys start with `prefix`. */
struct Search {
    uint32_t prefix, rank, count;
    uint32_t all; /* the row's samples */
};

template <int KEYS>
FL_INLINE void read_keys(const fl_row_quantile_args &args, int row, int first_column,
                         uint32_t (&keys)[KEYS])
{
    /* Each warp takes a run of columns, and its threads take them in turn. */
    const int own = first_column + threadIdx.x / 32 * 32 * KEYS + threadIdx.x % 32;
    const auto keys_before = [&](int column) {
        return (1U << min(max((column - own + 31) >> 5, 0), KEYS)) - 1;
    };
    uint32_t inside = 0;
    for (int i = 0; i < args.span_count; i++)
        inside |= keys_before(args.spans[i].end) & ~keys_before(args.spans[i].start);

    const float *from = args.samples + row * args.pitch + own;
    float samples[KEYS];
    FL_UNROLL
    for (int i = 0; i < KEYS; i++)
        samples[i] = inside >> i & 1 ? from[32 * i] : INFINITY;
    FL_UNROLL
    for (int i = 0; i < KEYS; i++) {
        const float sample = args.of_magnitudes ? fabsf(samples[i]) : samples[i];
        keys[i] = fabsf(sample) < INFINITY ? fl_field_key(sample) : NO_KEY;
    }
}

/* Adds a byte to the prefix. For one warp. */
FL_INLINE void narrow_down(const fl_row_quantile_args &args, int row, int round,
                           const uint32_t *bins, Search &search)
{
    constexpr int SHARE = BINS / 32;
    uint32_t counts[SHARE], own = 0;
    FL_UNROLL
    for (int i = 0; i < SHARE; i++)
        own += counts[i] = bins[threadIdx.x * SHARE + i];
    const uint32_t up_to = fl_sum_up_to(own);

    Search found = {};
    if (round) {
        found = search;
    } else {
        found.all = __shfl_sync(FL_WHOLE_WARP, up_to, 31);
        found.rank = found.all ? fl_row_quantile_rank(&args, row, found.all) : 0;
    }
    __syncwarp();
    if (!found.all)
        search.all = 0;
    if (found.rank < up_to - own || found.rank >= up_to)
        return;

    uint32_t digit = threadIdx.x * SHARE;
    found.rank -= up_to - own;
    found.count = counts[0];
    FL_UNROLL
    for (int i = 1; i < SHARE; i++) {
        if (found.rank >= found.count) {
            found.rank -= found.count;
            found.count = counts[i];
            digit++;
        }
    }
    found.prefix = found.prefix << 8 | digit;
    search = found;
}

/* The next kernel starts only once all before this one are done: see fl_builder_run_fields(). */
template <int KEYS>
__global__ void __launch_bounds__(MAX_THREADS)
    find_quantiles(const __grid_constant__ fl_row_quantile_args args, int first, int first_column)
{
    __shared__ alignas(16) uint32_t bins[ROUNDS][BINS];
    __shared__ Search search;
    __shared__ uint32_t next;
    for (int i = threadIdx.x; i < ROUNDS * BINS / 4; i += blockDim.x)
        reinterpret_cast<uint4 *>(bins)[i] = {};
    if (threadIdx.x == 0)
        next = NO_KEY;
    __syncthreads();
    fl_await_previous();
    fl_let_next_start();

    const int row = first + blockIdx.x;
    uint32_t keys[KEYS];
    read_keys(args, row, first_column, keys);

    FL_UNROLL
    for (int round = 0; round < ROUNDS; round++) {
        const int shift = 24 - 8 * round;
        const uint32_t least = round ? search.prefix << 8 : 0;
        FL_UNROLL
        for (const uint32_t key : keys) {
            const uint32_t digit = (key >> shift) - least;
            if (round ? digit < BINS : key != NO_KEY)
                atomicAdd(&bins[round][digit], 1);
        }
        __syncthreads();
        if (threadIdx.x < 32)
            narrow_down(args, row, round, bins[round], search);
        __syncthreads();
        if (round == 0 && !search.all) {
            if (threadIdx.x == 0)
                args.results[row] = fl_row_quantile_of_none(&args);
            return;
        }
    }

    const Search found = search;
    const bool needs_next =
        fl_row_quantile_takes_two(&args, found.all) && found.rank + 1 == found.count;
    if (needs_next) {
        uint32_t least = NO_KEY;
        FL_UNROLL
        for (const uint32_t key : keys)
            least = key > found.prefix ? min(least, key) : least;
        atomicMin(&next, least);
        __syncthreads();
    }
    if (threadIdx.x == 0)
        args.results[row] = fl_row_quantile_of(found.prefix, needs_next ? next : found.prefix);
}

} // namespace

cudaError_t fl_cuda_row_quantile(const fl_job *job, cudaStream_t stream)
{
    fl_row_quantile_args args;
    memcpy(&args, job->args, sizeof args);
    int first_column = FL_MAX_SIDE, end = 0;
    for (int i = 0; i < args.span_count; i++) {
        first_column = FL_MIN(first_column, args.spans[i].start);
        end = FL_MAX(end, args.spans[i].end);
    }
    const int rows = job->last - job->first, columns = FL_MAX(end - first_column, 1);
    const bool few = rows <= FEW_ROWS && columns <= FEW * MAX_THREADS;
    const cudaLaunchConfig_t config = {
        dim3(rows), dim3(32 * FL_DIVIDE_UP(columns, 32 * (few ? FEW : MANY))), 0, stream};
    return few ? fl_launch<find_quantiles<FEW>>(true, config, args, job->first, first_column)
               : fl_launch<find_quantiles<MANY>>(true, config, args, job->first, first_column);
}
