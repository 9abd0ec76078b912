/* What the threads of a block do together. */
#ifndef FL_KERNELS_CUDA_BLOCK_CUH
#define FL_KERNELS_CUDA_BLOCK_CUH

#include "kernels/ops/lanes.h"

constexpr unsigned FL_WHOLE_WARP = 0xffffffffU;

/* For launch bounds that just fit on Hopper, where they were tuned. Other chips would spill. */
constexpr int fl_tuned_blocks(int blocks)
{
#if __CUDA_ARCH__ == 900
    return blocks;
#else
    return blocks / 2 + 1;
#endif
}

/* Joins the values of a warp as a tree: neighbours, then neighbouring pairs, and so on. All of its
 * threads call this together, and all get the result. */
template <typename T, typename F> FL_INLINE T fl_reduce_warp(T own, F join)
{
    static_assert(sizeof(T) % sizeof(uint32_t) == 0);
    FL_UNROLL
    for (int distance = 1; distance < 32; distance *= 2) {
        uint32_t words[sizeof(T) / sizeof(uint32_t)];
        memcpy(words, &own, sizeof own);
        FL_UNROLL
        for (uint32_t &word : words)
            word = __shfl_xor_sync(FL_WHOLE_WARP, word, distance);
        T other;
        memcpy(&other, words, sizeof other);
        own = join(own, other);
    }
    return own;
}

/* Whether all other blocks have called this, in which case __ldcg() sees what they stored
 * before. `done` is 0 between launches. */
FL_INLINE bool fl_is_last_block(uint32_t *done)
{
    __syncthreads();
    bool is_last = false;
    if (threadIdx.x == 0) {
        __threadfence();
        is_last = atomicInc(done, gridDim.x - 1) == gridDim.x - 1;
        __threadfence();
    }
    return __syncthreads_or(is_last);
}

/* The sum of `own` over this thread and those before it in the warp. */
FL_INLINE uint32_t fl_sum_up_to(uint32_t own)
{
    FL_UNROLL
    for (int distance = 1; distance < 32; distance *= 2) {
        const uint32_t before = __shfl_up_sync(FL_WHOLE_WARP, own, distance);
        own += threadIdx.x % 32 >= distance ? before : 0;
    }
    return own;
}

/* The sum of `own` over the threads before this one, and in `total` over all. `warp_totals` is
 * shared, with a word for each warp, and free again after the next barrier. */
template <int THREADS>
FL_INLINE uint32_t fl_sum_before(uint32_t own, uint32_t *warp_totals, uint32_t *total)
{
    uint32_t sum = fl_sum_up_to(own);
    if (threadIdx.x % 32 == 31)
        warp_totals[threadIdx.x / 32] = sum;
    __syncthreads();

    *total = 0;
    FL_UNROLL
    for (int warp = 0; warp < THREADS / 32; warp++) {
        sum += warp < threadIdx.x / 32 ? warp_totals[warp] : 0;
        *total += warp_totals[warp];
    }
    return sum - own;
}

#endif
