/* kernels/ops/lanes.h for the CPU, in the vector types that gcc and clang share. The width follows
 * the instruction set that the including file is compiled for. */
#ifndef FL_KERNELS_CPU_LANES_H
#define FL_KERNELS_CPU_LANES_H

#ifdef __AVX2__
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#endif

#if defined(__AVX512F__)
#define FL_LANES 16
#define FL_X86(operation) _mm512_##operation
#elif defined(__AVX2__)
#define FL_LANES 8
#define FL_X86(operation) _mm256_##operation
#else
#define FL_LANES 4
#ifdef __SSE2__
#define FL_X86(operation) _mm_##operation
#endif
#endif

#define FL_INLINE static inline __attribute__((always_inline, unused))
#ifdef __clang__
#define FL_UNROLL
#define FL_ROLLED
#else
#define FL_UNROLL _Pragma("GCC unroll 32")
#define FL_ROLLED _Pragma("GCC unroll 1")
#endif

/* These may be loaded from any address. */
#define FL_VECTOR_OF(type) __attribute__((vector_size(FL_LANES * sizeof(type)), aligned(1)))
typedef float fl_lanes FL_VECTOR_OF(float);
typedef int32_t fl_ints FL_VECTOR_OF(int32_t);
typedef uint32_t fl_uints FL_VECTOR_OF(uint32_t);
typedef uint16_t fl_words FL_VECTOR_OF(uint16_t);
typedef uint8_t fl_bytes FL_VECTOR_OF(uint8_t);
typedef fl_ints fl_mask;

struct fl_site {
    int x, y;
    size_t index;
    bool owned;           /* false in an apron, whose pixels another thread stores */
    const uint8_t *marks; /* of this row */
};

struct fl_window {
    const float *const *rows; /* indexed by dy */
    int x, rx, ry;
    bool second_of_pair; /* never here: see kernels/cuda/lanes.cuh */
};

FL_INLINE fl_ints fl_bits(fl_lanes x)
{
    return (fl_ints)x;
}

FL_INLINE fl_lanes fl_from_bits(fl_ints bits)
{
    return (fl_lanes)bits;
}

FL_INLINE fl_ints fl_splat_int(int32_t value)
{
    return (fl_ints){0} + value;
}

FL_INLINE fl_lanes fl_splat(float value)
{
    return value - (fl_lanes){0};
}

FL_INLINE fl_ints fl_lane_numbers(void)
{
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return *(const fl_ints *)numbers;
}

FL_INLINE fl_ints fl_select_ints(fl_mask mask, fl_ints yes, fl_ints no)
{
    return (mask & yes) | (~mask & no);
}

FL_INLINE fl_lanes fl_select(fl_mask mask, fl_lanes yes, fl_lanes no)
{
    return fl_from_bits(fl_select_ints(mask, fl_bits(yes), fl_bits(no)));
}

FL_INLINE fl_lanes fl_abs(fl_lanes x)
{
    return fl_from_bits(fl_bits(x) & INT32_MAX);
}

#ifdef FL_X86
#define fl_min FL_X86(min_ps)
#define fl_max FL_X86(max_ps)
#define fl_sqrt FL_X86(sqrt_ps)
#else
FL_INLINE fl_lanes fl_min(fl_lanes a, fl_lanes b)
{
    return fl_select(a < b, a, b);
}

FL_INLINE fl_lanes fl_max(fl_lanes a, fl_lanes b)
{
    return fl_select(a > b, a, b);
}

FL_INLINE fl_lanes fl_sqrt(fl_lanes x)
{
    return (fl_lanes){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}
#endif

FL_INLINE float fl_limit_lane(float x, float most)
{
    const float high = x < most ? x : most;
    return high > -most ? high : -most;
}

FL_INLINE fl_lanes fl_limit(fl_lanes x, float most)
{
    return fl_min(fl_max(x, fl_splat(-most)), fl_splat(most));
}

FL_INLINE fl_lanes fl_finite(fl_lanes x)
{
    return fl_limit(x, FLT_MAX);
}

FL_INLINE fl_lanes fl_rectify(fl_lanes x)
{
    return fl_max(x, fl_splat(0));
}

FL_INLINE fl_lanes fl_round(fl_lanes x)
{
#if defined(__AVX512F__)
    enum {
        DOWN = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC
    };
    return _mm512_roundscale_ps(_mm512_add_round_ps(x, fl_splat(0.5F), DOWN), DOWN);
#else
    /* Not floor(x + 0.5): that sum rounds, and takes 0.49999997 to 1. */
#if defined(__AVX2__)
    const fl_lanes near = _mm256_floor_ps(x);
#else
    const fl_lanes big = fl_from_bits((fl_bits(x) & INT32_MIN) | fl_bits(fl_splat(0x1p23F)));
    const fl_lanes near = fl_select(fl_abs(x) < 0x1p23F, (x + big) - big, x);
#endif
    return near + fl_select(x - near >= 0.5F, fl_splat(1), fl_splat(0));
#endif
}

FL_INLINE fl_lanes fl_to_float(fl_ints x)
{
    return __builtin_convertvector(x, fl_lanes);
}

FL_INLINE fl_lanes fl_unsigned_to_float(fl_ints x)
{
    return __builtin_convertvector((fl_uints)x, fl_lanes);
}

/* These two cut off the fraction. The value must fit. */
FL_INLINE fl_ints fl_to_int(fl_lanes x)
{
    return __builtin_convertvector(x, fl_ints);
}

FL_INLINE fl_ints fl_to_unsigned(fl_lanes x)
{
    return (fl_ints) __builtin_convertvector(x, fl_uints);
}

/* gcc 12 turns the portable widening and narrowing into many shuffles, or a loop. */
FL_INLINE fl_ints fl_widen_bytes(const void *bytes)
{
#if defined(__AVX512F__)
    return (fl_ints)_mm512_cvtepu8_epi32(_mm_loadu_si128(bytes));
#elif defined(__AVX2__)
    return (fl_ints)_mm256_cvtepu8_epi32(_mm_loadl_epi64(bytes));
#else
    return __builtin_convertvector(__builtin_convertvector(*(const fl_bytes *)bytes, fl_words),
                                   fl_ints);
#endif
}

FL_INLINE fl_ints fl_widen_words(const void *words)
{
#if defined(__AVX512F__)
    return (fl_ints)_mm512_cvtepu16_epi32(_mm256_loadu_si256(words));
#elif defined(__AVX2__)
    return (fl_ints)_mm256_cvtepu16_epi32(_mm_loadu_si128(words));
#else
    return __builtin_convertvector(*(const fl_words *)words, fl_ints);
#endif
}

FL_INLINE fl_words fl_narrow_to_words(fl_ints x)
{
    return __builtin_convertvector(x, fl_words);
}

FL_INLINE fl_bytes fl_narrow_to_bytes(fl_ints x)
{
    return __builtin_convertvector(fl_narrow_to_words(x), fl_bytes);
}

FL_INLINE bool fl_any(fl_mask mask)
{
#if defined(__AVX512F__)
    return _mm512_movepi32_mask((__m512i)mask) != 0;
#elif defined(FL_X86)
    return FL_X86(movemask_ps)(fl_from_bits(mask)) != 0;
#else
    return mask[0] | mask[1] | mask[2] | mask[3];
#endif
}

/* In floats. Ops take turns along a row, so the processor's own prefetcher starts cold on each. A
 * prefetch past a plane's end is harmless. */
#define FL_PREFETCH_DISTANCE 256

FL_INLINE fl_lanes fl_load(const float *plane, struct fl_site site)
{
    __builtin_prefetch(plane + site.index + FL_PREFETCH_DISTANCE);
    return *(const fl_lanes *)(plane + site.index);
}

FL_INLINE fl_lanes fl_stream(const float *plane, struct fl_site site, int number)
{
    (void)number;
    return fl_load(plane, site);
}

FL_INLINE int fl_stream_count(struct fl_site site, int count)
{
    (void)site;
    return count;
}

FL_INLINE fl_lanes fl_load_where(fl_mask mask, const float *plane, struct fl_site site,
                                 fl_lanes otherwise)
{
    return fl_any(mask) ? fl_select(mask, fl_load(plane, site), otherwise) : otherwise;
}

FL_INLINE void fl_store(float *plane, struct fl_site site, fl_lanes x)
{
    if (!site.owned)
        return;
    __builtin_prefetch(plane + site.index + FL_PREFETCH_DISTANCE, 1);
    *(fl_lanes *)(plane + site.index) = x;
}

FL_INLINE fl_mask fl_marked(struct fl_site site, int marks)
{
    if (!marks)
        return fl_splat_int(0);
    return (fl_widen_bytes(site.marks + site.x) & marks) != 0;
}

FL_INLINE void fl_count(uint32_t *counter, uint32_t more)
{
    if (more)
        __atomic_fetch_add(counter, more, __ATOMIC_RELAXED);
}

FL_INLINE uint32_t fl_count_one(uint32_t *counter)
{
    return __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}

FL_INLINE void fl_raise(uint32_t *flag)
{
    __atomic_store_n(flag, 1, __ATOMIC_RELAXED);
}

#define fl_root fl_sqrt

FL_INLINE float fl_inverse_lane(float x)
{
    return 1.0F / x;
}

FL_INLINE fl_lanes fl_inverse(fl_lanes x)
{
    return 1.0F / x;
}

FL_INLINE fl_lanes fl_quotient(fl_lanes a, fl_lanes b)
{
    return a / b;
}

FL_INLINE fl_lanes fl_add_scaled(fl_lanes a, fl_lanes x, fl_lanes power)
{
    return a + x * power;
}

#define FL_TURNS 1
#define fl_in_turn(x, turn) ((void)(turn), (x))
#define fl_after_turn(all, x, turn) (x)

FL_INLINE fl_lanes fl_tap(struct fl_window window, int dx, int dy)
{
    return *(const fl_lanes *)(window.rows[dy] + window.x + dx);
}

#endif
