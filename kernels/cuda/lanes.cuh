/* kernels/ops/lanes.h for the GPU. A thread's four pixels move as one 16-byte access. */
#ifndef FL_KERNELS_CUDA_LANES_CUH
#define FL_KERNELS_CUDA_LANES_CUH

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
};

struct fl_window {
    const float *centre; /* in shared memory, or in an array that lives in registers */
    int pitch, rx, ry;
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

FL_INLINE float fl_finite_lane(float x)
{
#if __CUDA_ARCH__ >= 860
    /* The smaller magnitude with the sign of x: one instruction for two. */
    asm("min.xorsign.abs.f32 %0, %0, 0f7F7FFFFF;" : "+f"(x));
    return x;
#else
    return fminf(fmaxf(x, -FLT_MAX), FLT_MAX);
#endif
}
FL_UNARY(fl_finite, fl_lanes, fl_finite_lane)

FL_INLINE fl_lanes fl_round(fl_lanes x)
{
    /* Rounded down, the sum cannot cross an integer that the exact one does not. */
    return FL_LANEWISE(floorf(__fadd_rd(x.lane[i], 0.5F)));
}

FL_INLINE fl_lanes fl_from_float4(float4 x)
{
    return {{x.x, x.y, x.z, x.w}};
}

FL_INLINE float4 fl_to_float4(fl_lanes x)
{
    return {x.lane[0], x.lane[1], x.lane[2], x.lane[3]};
}

/* No pass reads a plane that it writes, so loads take the read-only path, and the compiler may
 * start them all before the first store. */
FL_INLINE fl_lanes fl_load(const float *plane, fl_site site)
{
    return fl_from_float4(__ldg(reinterpret_cast<const float4 *>(plane + site.index)));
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

FL_INLINE void fl_store(float *plane, fl_site site, fl_lanes x)
{
    if (site.owned)
        *reinterpret_cast<float4 *>(plane + site.index) = fl_to_float4(x);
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
    return FL_LANEWISE(window.centre[dy * window.pitch + dx + i]);
}

#endif
