/* The passes' device code is written once, for a class Form. Form::of(pass) is read off the pass in
 * the kernels that take any, and is a constant in one that is compiled for a single form, where the
 * compiler then drops every branch on it. */
#ifndef FL_KERNELS_CUDA_FORM_CUH
#define FL_KERNELS_CUDA_FORM_CUH

#include "kernels/ops/form.h"
#include "kernels/ops/pixel.h"

struct fl_any_form {
    static constexpr bool KNOWN = false;
    static constexpr fl_form FORM = {};
    static constexpr int ROWS = 4, WARPS = 8;

    static __device__ __forceinline__ fl_form of(const fl_pass &pass)
    {
        return FL_FORM_OF(pass);
    }
};

/* Any pass without the op `evaluate`, for a kernel that has no registers for its interpreter. */
struct fl_plain_form : fl_any_form {
};

template <typename Form> inline constexpr bool FL_INTERPRETS = true;
template <> inline constexpr bool FL_INTERPRETS<fl_plain_form> = false;

/* A number as a type, which a generic lambda can use where a constant is needed. */
template <int NUMBER> struct fl_constant {
    static constexpr int VALUE = NUMBER;
};

/* Calls function(fl_constant<i>()) for the index of each op of a known form. */
template <typename Form, int INDEX = 0, typename F> FL_INLINE void fl_for_each_op(F function)
{
    if constexpr (INDEX < Form::FORM.op_count) {
        function(fl_constant<INDEX>());
        fl_for_each_op<Form, INDEX + 1>(function);
    }
}

/* Calls function(fl_constant<dtype>()). KNOWN is that type, if the form is known. */
template <typename Form, int KNOWN, typename F> FL_INLINE void fl_with_dtype(int dtype, F function)
{
    if constexpr (Form::KNOWN) {
        function(fl_constant<KNOWN>());
    } else {
#define FL_CALL(dtype) function(fl_constant<dtype>())
        FL_WITH_DTYPE(dtype, FL_CALL)
#undef FL_CALL
    }
}

#endif
