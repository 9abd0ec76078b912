/* kernels/ops/lanes.h for the GPU. A thread's four pixels move as one 16-byte access. */
#ifndef FL_KERNELS_CUDA_LANES_CUH
#define FL_KERNELS_CUDA_LANES_CUH

#include "kernels/ops/form.h"

#define FL_LANES 4
#define FL_INLINE static __device__ __forceinline__
#define FL_UNROLL _Pragma("unroll")
#define FL_ROLLED _Pragma("unroll 1")

template <typename T> struct fl_quad {
    T lane[FL_LANES];
};
using fl_lanes = fl_quad<float>;
using fl_ints = fl_quad<int32_t>;
using fl_mask = fl_quad<bool>;

struct fl_site {
    int x, y;
    uint32_t index;
    bool owned;     /* false in an apron, whose pixels another block stores */
    uint32_t marks; /* a byte a lane */
    /* Constants: what has been read for the op that is running. */
    int stream_count;
    const fl_lanes *streams;
};

struct fl_window {
    const float *centre; /* in shared memory, or in an array that lives in registers */
    int pitch, rx, ry;
    /* A constant: the thread has just made the row above, with which an op may share work. No
     * result may depend on it. */
    bool second_of_pair;
    bool aligned; /* a constant: its rows are read in quads, and taps are at constant distances */
};

/* The quad of what `value` gives for each lane number. */
template <typename F> FL_INLINE auto fl_each_lane(F value)
{
    return fl_quad<decltype(value(0))>{{value(0), value(1), value(2), value(3)}};
}
#define FL_LANEWISE(expression) fl_each_lane([&](int i) { return expression; })

#define FL_OPERATOR(Result, op)                                                     \
    template <typename T> FL_INLINE auto operator op(fl_quad<T> a, fl_quad<T> b)    \
    {                                                                               \
        return FL_LANEWISE(static_cast<Result>(a.lane[i] op b.lane[i]));            \
    }                                                                               \
    template <typename T, typename S> FL_INLINE auto operator op(fl_quad<T> a, S b) \
    {                                                                               \
        return FL_LANEWISE(static_cast<Result>(a.lane[i] op static_cast<T>(b)));    \
    }                                                                               \
    template <typename S, typename T> FL_INLINE auto operator op(S a, fl_quad<T> b) \
    {                                                                               \
        return FL_LANEWISE(static_cast<Result>(static_cast<T>(a) op b.lane[i]));    \
    }
FL_OPERATOR(T, +)
FL_OPERATOR(T, -)
FL_OPERATOR(T, *)
FL_OPERATOR(T, /)
FL_OPERATOR(T, &)
FL_OPERATOR(T, |)
FL_OPERATOR(T, ^)
FL_OPERATOR(T, <<)
FL_OPERATOR(T, >>)
FL_OPERATOR(bool, <)
FL_OPERATOR(bool, <=)
FL_OPERATOR(bool, >)
FL_OPERATOR(bool, >=)
FL_OPERATOR(bool, ==)
FL_OPERATOR(bool, !=)

FL_INLINE fl_mask operator~(fl_mask mask)
{
    return FL_LANEWISE(!mask.lane[i]);
}

#define FL_UNARY(name, Argument, function)       \
    FL_INLINE auto name(Argument x)              \
    {                                            \
        return FL_LANEWISE(function(x.lane[i])); \
    }
FL_UNARY(fl_abs, fl_lanes, fabsf)
FL_UNARY(fl_sqrt, fl_lanes, __fsqrt_rn)
FL_UNARY(fl_rectify, fl_lanes, __saturatef)
FL_UNARY(fl_bits, fl_lanes, __float_as_int)
FL_UNARY(fl_from_bits, fl_ints, __int_as_float)
FL_UNARY(fl_to_float, fl_ints, __int2float_rn)
FL_UNARY(fl_unsigned_to_float, fl_ints, __uint2float_rn)
FL_UNARY(fl_to_int, fl_lanes, __float2int_rz)
FL_UNARY(fl_to_unsigned, fl_lanes, (int32_t)__float2uint_rz)

FL_INLINE fl_lanes fl_splat(float value)
{
    return {{value, value, value, value}};
}

FL_INLINE fl_ints fl_splat_int(int32_t value)
{
    return {{value, value, value, value}};
}

FL_INLINE fl_ints fl_lane_numbers()
{
    return {{0, 1, 2, 3}};
}

template <typename T> FL_INLINE fl_quad<T> fl_select(fl_mask mask, fl_quad<T> yes, fl_quad<T> no)
{
    return FL_LANEWISE(mask.lane[i] ? yes.lane[i] : no.lane[i]);
}
#define fl_select_ints fl_select

FL_INLINE bool fl_any(fl_mask mask)
{
    return mask.lane[0] | mask.lane[1] | mask.lane[2] | mask.lane[3];
}

FL_INLINE fl_lanes fl_min(fl_lanes a, fl_lanes b)
{
    return FL_LANEWISE(fminf(a.lane[i], b.lane[i]));
}

FL_INLINE fl_lanes fl_max(fl_lanes a, fl_lanes b)
{
    return FL_LANEWISE(fmaxf(a.lane[i], b.lane[i]));
}

FL_INLINE float fl_limit_lane(float x, float most)
{
#if __CUDA_ARCH__ >= 860
    /* The smaller magnitude with the sign of x: one instruction for two. */
    asm("min.xorsign.abs.f32 %0, %0, %1;" : "+f"(x) : "f"(most));
    return x;
#else
    return fmaxf(fminf(x, most), -most);
#endif
}

FL_INLINE fl_lanes fl_limit(fl_lanes x, float most)
{
    return FL_LANEWISE(fl_limit_lane(x.lane[i], most));
}

FL_INLINE fl_lanes fl_finite(fl_lanes x)
{
    return fl_limit(x, FLT_MAX);
}

/* These three are the steps that the compiler's own correctly rounded versions take in this range.
 */
FL_INLINE float fl_inverse_lane(float x)
{
    float guess;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(guess) : "f"(x));
    return __fmaf_rn(guess, __fmaf_rn(-x, guess, 1), guess);
}
FL_UNARY(fl_inverse, fl_lanes, fl_inverse_lane)

FL_INLINE fl_lanes fl_quotient(fl_lanes a, fl_lanes b)
{
    const fl_lanes inverse = fl_inverse(b), guess = a * inverse;
    return FL_LANEWISE(
        __fmaf_rn(inverse.lane[i], __fmaf_rn(-b.lane[i], guess.lane[i], a.lane[i]), guess.lane[i]));
}

FL_INLINE float fl_root_lane(float x)
{
    float inverse;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x));
    const float guess = x * inverse;
    return __fmaf_rn(__fmaf_rn(-guess, guess, x), inverse * 0.5F, guess);
}
FL_UNARY(fl_root, fl_lanes, fl_root_lane)

FL_INLINE fl_lanes fl_add_scaled(fl_lanes a, fl_lanes x, fl_lanes power)
{
    return FL_LANEWISE(__fmaf_rn(x.lane[i], power.lane[i], a.lane[i]));
}

/* Rounded down, the sum cannot cross an integer that the exact one does not. */
FL_INLINE float fl_round_lane(float x)
{
    return floorf(__fadd_rd(x, 0.5F));
}
FL_UNARY(fl_round, fl_lanes, fl_round_lane)

/* All lanes are alike within a turn and only the first is used, so the compiler drops the others.
 */
constexpr int FL_TURNS = FL_LANES, FL_ALL_TURNS = -1;

FL_INLINE fl_lanes fl_in_turn(fl_lanes x, int turn)
{
    if (turn == FL_ALL_TURNS)
        return x;
    return fl_splat(turn & 2 ? (turn & 1 ? x.lane[3] : x.lane[2])
                             : (turn & 1 ? x.lane[1] : x.lane[0]));
}

FL_INLINE fl_lanes fl_after_turn(fl_lanes all, fl_lanes x, int turn)
{
    return fl_select(fl_lane_numbers() == turn, fl_splat(x.lane[0]), all);
}

FL_INLINE fl_lanes fl_from_float4(float4 x)
{
    return {{x.x, x.y, x.z, x.w}};
}

FL_INLINE float4 fl_to_float4(fl_lanes x)
{
    return {x.lane[0], x.lane[1], x.lane[2], x.lane[3]};
}

/* How soon the second-level cache is to give up what an access brings there. */
enum fl_eviction {
    FL_EVICT_NORMAL,
    FL_EVICT_FIRST,
    FL_EVICT_LAST,
};

/* The hints are for kernels that are compiled for a form on Hopper, where they were tuned. */
#if defined FL_FORM && __CUDA_ARCH__ == 900
constexpr int FL_CACHING = fl_form{FL_FORM}.caching;
constexpr fl_eviction FL_EVICT_FRAMES = FL_EVICT_FIRST;
constexpr fl_eviction FL_EVICT_PACKED =
    FL_CACHING & FL_CACHE_PACKED_LAST_OUT ? FL_EVICT_LAST : FL_EVICT_FIRST;
constexpr fl_eviction FL_EVICT_LOADS =
    FL_CACHING & FL_CACHE_LOADS_FIRST_OUT ? FL_EVICT_FIRST : FL_EVICT_NORMAL;
constexpr fl_eviction FL_EVICT_STORES =
    FL_CACHING & FL_CACHE_STORES_FIRST_OUT ? FL_EVICT_FIRST : FL_EVICT_NORMAL;
#else
#define FL_EVICT_FRAMES FL_EVICT_NORMAL
#define FL_EVICT_PACKED FL_EVICT_NORMAL
#define FL_EVICT_LOADS FL_EVICT_NORMAL
#define FL_EVICT_STORES FL_EVICT_NORMAL
#endif

/* What `createpolicy` gives there. That would take six instructions at
 * each use. */
constexpr __device__ uint64_t fl_cache_policy(fl_eviction eviction)
{
    return eviction == FL_EVICT_FIRST ? 0x12f0000000000000 : 0x14f0000000000000;
}

/* No pass reads what it writes, so loads take the read-only path, and the compiler may start them
 * all before the first store. Volatile, as __ldg() is, so that none moves before a wait for
 * the previous kernel. */
template <fl_eviction EVICTION, typename T> FL_INLINE T fl_read_words(const T *from)
{
    if constexpr (EVICTION == FL_EVICT_NORMAL || sizeof(T) == 4) {
        return __ldg(from);
    } else {
        T x;
        if constexpr (sizeof x == 8)
            asm volatile("ld.global.nc.L2::cache_hint.v2.b32 {%0, %1}, [%2], %3;"
                         : "=r"(x.x), "=r"(x.y)
                         : "l"(from), "l"(fl_cache_policy(EVICTION)));
        else
            asm volatile("ld.global.nc.L2::cache_hint.v4.b32 {%0, %1, %2, %3}, [%4], %5;"
                         : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
                         : "l"(from), "l"(fl_cache_policy(EVICTION)));
        return x;
    }
}

/* Without a branch, which would keep the loads after it from starting early. */
template <fl_eviction EVICTION, typename T> FL_INLINE void fl_write_words(bool wanted, T *to, T x)
{
#define FL_STORE_IF "{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.L2::cache_hint"
    if constexpr (EVICTION == FL_EVICT_NORMAL) {
        if (wanted)
            *to = x;
    } else if constexpr (sizeof x == 8) {
        asm volatile(FL_STORE_IF ".v2.b32 [%1], {%3, %4}, %2;}" ::"r"(int(wanted)), "l"(to),
                     "l"(fl_cache_policy(EVICTION)), "r"(x.x), "r"(x.y));
    } else {
        asm volatile(FL_STORE_IF ".v4.b32 [%1], {%3, %4, %5, %6}, %2;}" ::"r"(int(wanted)), "l"(to),
                     "l"(fl_cache_policy(EVICTION)), "r"(x.x), "r"(x.y), "r"(x.z), "r"(x.w));
    }
#undef FL_STORE_IF
}

FL_INLINE uint4 fl_to_words(fl_ints x)
{
    return {uint32_t(x.lane[0]), uint32_t(x.lane[1]), uint32_t(x.lane[2]), uint32_t(x.lane[3])};
}

template <fl_eviction EVICTION = FL_EVICT_LOADS>
FL_INLINE fl_lanes fl_load(const float *plane, fl_site site)
{
    const uint4 x = fl_read_words<EVICTION>(reinterpret_cast<const uint4 *>(plane + site.index));
    return {
        {__uint_as_float(x.x), __uint_as_float(x.y), __uint_as_float(x.z), __uint_as_float(x.w)}};
}

FL_INLINE fl_lanes fl_stream(const float *plane, fl_site site, int number)
{
    return site.stream_count ? site.streams[number] : fl_load(plane, site);
}

FL_INLINE int fl_stream_count(fl_site site, int count)
{
    return site.stream_count ? site.stream_count : count;
}

FL_INLINE fl_lanes fl_load_where(fl_mask mask, const float *plane, fl_site site, fl_lanes otherwise)
{
    if (!fl_any(mask))
        return otherwise;
    /* Past the first-level cache, since a kernel that still runs may have just written it. */
    return fl_select(mask,
                     fl_from_float4(__ldcg(reinterpret_cast<const float4 *>(plane + site.index))),
                     otherwise);
}

template <fl_eviction EVICTION = FL_EVICT_STORES>
FL_INLINE void fl_store(float *plane, fl_site site, fl_lanes x)
{
    fl_write_words<EVICTION>(site.owned, reinterpret_cast<uint4 *>(plane + site.index),
                             fl_to_words(fl_bits(x)));
}

FL_INLINE fl_mask fl_marked(fl_site site, int marks)
{
    return FL_LANEWISE((site.marks & (marks << 8 * i)) != 0);
}

FL_INLINE void fl_count(uint32_t *counter, uint32_t more)
{
    if (more)
        atomicAdd(counter, more);
}

FL_INLINE uint32_t fl_count_one(uint32_t *counter)
{
    return atomicAdd(counter, 1);
}

FL_INLINE void fl_raise(uint32_t *flag)
{
    *flag = 1;
}

FL_INLINE fl_lanes fl_tap(fl_window window, int dx, int dy)
{
    const float *row = window.centre + dy * window.pitch;
    if (!window.aligned)
        return FL_LANEWISE(row[dx + i]);
    const float4 *quads = reinterpret_cast<const float4 *>(row);
    return FL_LANEWISE(fl_from_float4(quads[(dx + i) >> 2]).lane[(dx + i) & 3]);
}

#endif
