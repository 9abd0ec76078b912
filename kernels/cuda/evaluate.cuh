/* The ops of kernels/ops/evaluate.h in a known form. Each instruction is a constant of its own
 * instance, so the stack is gone before the compiler optimises, and so is every choice. */
#ifndef FL_KERNELS_CUDA_EVALUATE_CUH
#define FL_KERNELS_CUDA_EVALUATE_CUH

#include "kernels/cuda/form.cuh"
#include "kernels/ops/evaluate.h"

/* By halves, since the depth of instances is limited. */
template <typename Form, int FIRST, int COUNT>
FL_INLINE void fl_run_instructions(fl_evaluation &state, const fl_evaluate_args *args, fl_site site,
                                   const fl_window *window)
{
    if constexpr (COUNT == 1) {
        constexpr fl_instruction EACH = Form::FORM.code.instructions[FIRST];
        constexpr int OPERATION = EACH.operation, OPERAND = EACH.operand, DETAIL = EACH.detail;
        fl_evaluation_step(&state, args, site, window, OPERATION, OPERAND, DETAIL);
    } else {
        fl_run_instructions<Form, FIRST, COUNT / 2>(state, args, site, window);
        fl_run_instructions<Form, FIRST + COUNT / 2, COUNT - COUNT / 2>(state, args, site, window);
    }
}

template <typename Form, int INDEX> constexpr bool FL_HAS_CODE = Form::FORM.code.of_op[INDEX].count;

constexpr __host__ __device__ bool fl_reads_previous(const fl_code &code, int op)
{
    bool does = false;
    for (int i = 0; i < code.of_op[op].count; i++)
        does |= code.instructions[code.of_op[op].first + i].operand == FL_FROM_PREVIOUS;
    return does;
}

/* For the op of this index. */
template <typename Form, int INDEX>
FL_INLINE fl_lanes fl_run_code(const fl_op &op, fl_site site, const fl_window *window, fl_lanes x)
{
    constexpr auto SPAN = Form::FORM.code.of_op[INDEX];
    constexpr bool REMEMBERS = fl_reads_previous(Form::FORM.code, INDEX);
    const auto *args = reinterpret_cast<const fl_evaluate_args *>(op.args);
    fl_evaluation state = fl_evaluation_start(x, FL_ALL_TURNS);
    fl_run_instructions<Form, SPAN.first, SPAN.count>(state, args, site, window);
    return fl_evaluation_finish(args, site, state.value, REMEMBERS);
}

#endif
