/* The lanes that share a block: 32 under nvcc, and one in C. So the code that the GPU runs on
 * untrusted bytes also runs under the fuzzer and the sanitizers.
 *
 * All lanes make each call together, with the same arguments unless it says otherwise. */
#ifndef FL_KERNELS_CODEC_WARP_H
#define FL_KERNELS_CODEC_WARP_H

#include <string.h>

#include "kernels/codec/job.h"

#ifdef __CUDACC__

#define FL_WARP_INLINE static __device__ __forceinline__
#define FL_WARP_UNROLL _Pragma("unroll")
#define FL_WARP_ROLLED _Pragma("unroll 1")
#define FL_WARP 32U
#define FL_LANE (threadIdx.x)
/* What lanes wrote before, all can read after. */
#define fl_warp_sync() __syncwarp()
/* A bit for each lane that says yes, or that has the same value as this one. */
#define fl_warp_vote(yes) __ballot_sync(~0U, yes)
#define fl_warp_peers(value) __match_any_sync(~0U, value)
#define fl_warp_value_of(lane, value) __shfl_sync(~0U, value, lane)
#define fl_lowest_bit(bits) ((uint32_t)__ffs(bits) - 1)
#define fl_highest_bit(bits) (31 - (uint32_t)__clz(bits))

#define FL_LOAD(type, to, from) (*(to) = *reinterpret_cast<const type *>(from))
#define FL_STORE(type, to, from) (*reinterpret_cast<type *>(to) = *(from))

/* Of this lane's value and those of the lanes before it. */
FL_WARP_INLINE uint32_t fl_warp_running_sum(uint32_t value)
{
    FL_WARP_UNROLL
    for (uint32_t distance = 1; distance < FL_WARP; distance *= 2) {
        const uint32_t before = __shfl_up_sync(~0U, value, distance);
        value += FL_LANE >= distance ? before : 0;
    }
    return value;
}

/* At any address. Reads the aligned words that hold the four bytes. */
FL_WARP_INLINE uint32_t fl_word_at(const uint8_t *at)
{
    const uint32_t skew = (uintptr_t)at % 4;
    const uint32_t *words = reinterpret_cast<const uint32_t *>(at - skew);
    return __funnelshift_r(words[0], words[skew != 0], 8 * skew);
}

#else

#define FL_WARP_INLINE static inline
#define FL_WARP_UNROLL
#define FL_WARP_ROLLED
#define FL_WARP 1U
#define FL_LANE 0U
#define fl_warp_sync() ((void)0)
#define fl_warp_vote(yes) ((uint32_t)(yes))
#define fl_warp_peers(value) 1U
#define fl_warp_value_of(lane, value) ((void)(lane), value)
#define fl_warp_running_sum(value) (value)
#define fl_lowest_bit(bits) ((uint32_t)__builtin_ctz(bits))
#define fl_highest_bit(bits) (31 - (uint32_t)__builtin_clz(bits))

#define FL_LOAD(type, to, from) memcpy(to, from, sizeof(type))
#define FL_STORE(type, to, from) memcpy(to, from, sizeof(type))

FL_WARP_INLINE uint32_t fl_word_at(const uint8_t *at)
{
    uint32_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

#endif

/* Gives each lane its share of the numbers below `count`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `i` */
#define FL_WARP_FOR(i, count) \
    FL_WARP_ROLLED            \
    for (uint32_t i = FL_LANE; i < (count); i += FL_WARP)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The most that a lane moves at once. */
struct __attribute__((aligned(16))) fl_vector {
    uint64_t halves[2];
};

/* Between aligned addresses, in whole vectors. */
FL_WARP_INLINE void fl_warp_copy_vectors(uint8_t *to, const uint8_t *from, uint32_t bytes)
{
    const uint32_t count = FL_DIVIDE_UP(bytes, 16);
    FL_WARP_ROLLED
    for (uint32_t first = FL_LANE; first < count; first += 4 * FL_WARP) {
        /* Several loads at a time, since each may have to cross the link. */
        struct fl_vector vectors[4];
        FL_WARP_UNROLL
        for (uint32_t k = 0, i = first; k < 4; k++, i += FL_WARP)
            if (i < count)
                FL_LOAD(struct fl_vector, &vectors[k], from + 16 * (size_t)i);
        FL_WARP_UNROLL
        for (uint32_t k = 0, i = first; k < 4; k++, i += FL_WARP)
            if (i < count)
                FL_STORE(struct fl_vector, to + 16 * (size_t)i, &vectors[k]);
    }
}

/* Between any addresses that are apart. */
FL_WARP_INLINE void fl_warp_copy(uint8_t *to, const uint8_t *from, uint32_t bytes)
{
    if (bytes <= FL_WARP) {
        if (FL_LANE < bytes)
            to[FL_LANE] = from[FL_LANE];
        return;
    }
    const uint32_t head = FL_MIN((uint32_t)(-(uintptr_t)to % 4), bytes);
    const uint32_t words = (bytes - head) / 4, tail = head + 4 * words;
    FL_WARP_FOR (i, head)
        to[i] = from[i];
    FL_WARP_FOR (i, words) {
        const uint32_t word = fl_word_at(from + head + 4 * (size_t)i);
        FL_STORE(uint32_t, to + head + 4 * (size_t)i, &word);
    }
    FL_WARP_FOR (i, bytes - tail)
        to[tail + i] = from[tail + i];
}

#endif
