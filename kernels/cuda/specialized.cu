/* The kernel for one form of pass. NVRTC compiles this while the daemon runs, with the members of
 * a struct fl_form as FL_FORM. */
#include "kernels/cuda/repair.cuh"
#include "kernels/cuda/wide.cuh"

struct Form {
    static constexpr bool KNOWN = true;
    static constexpr fl_form FORM = {FL_FORM};
    static constexpr int ROWS = FORM.rows, WARPS = FORM.warps;

    static __device__ __forceinline__ fl_form of(const fl_pass &)
    {
        return {FL_FORM};
    }
};

constexpr bool is_own_repair(int index)
{
    return Form::FORM.repairs >> index & 1;
}

/* The op before which a pass that was started early waits. */
constexpr int first_to_wait()
{
    int index = 0;
    while (index < Form::FORM.op_count &&
           (!fl_needs_previous(Form::FORM.kinds[index]) || is_own_repair(index)))
        index++;
    return index;
}

template <typename Form>
FL_INLINE void run_tile(const fl_pass &pass, const fl_tiling &tiling, fl_tile<Form> tile)
{
    constexpr int WAITS = first_to_wait();
    auto patch = tiling.patch<Form>(pass, tile.origin);
    if (Form::FORM.from_plane)
        fl_await_previous();
    /* A pass that makes a picture keeps the next frame's kernels from starting. */
    if (Form::FORM.to_plane)
        fl_let_next_start();
    fl_patch_read(pass, patch);
    fl_for_each_op<Form, FL_FIRST_OP<Form>>([&](auto index) {
        constexpr int I = index.VALUE, KIND = Form::FORM.kinds[I];
        if (I == WAITS)
            fl_await_previous();
        if constexpr (is_own_repair(I))
            fl_repair_tile(pass, I, tile, patch);
        else if constexpr (fl_is_point(KIND))
            fl_run_known_point<I>(pass, patch);
        else
            fl_run_op(fl_constant<KIND>(), pass, pass.ops[I], tile, patch);
    });
    if (WAITS == Form::FORM.op_count)
        fl_await_previous();
    if constexpr (Form::FORM.turn & FL_TURN_TRANSPOSE)
        fl_write_columns(pass, tiling, tile, patch);
    else
        fl_patch_write(pass, patch);
}

template <typename Form> FL_INLINE void run(const fl_pass &pass, const fl_tiling &tiling)
{
    __shared__ typename fl_tile<Form>::Shared shared;
    if (tiling.only_if && !*tiling.only_if)
        return;
    /* Only a pass without a window is ever given fewer blocks than tiles. */
    for (int row = blockIdx.y;;) {
        run_tile<Form>(pass, tiling, {shared, tiling.origin(row)});
        if (Form::FORM.apron_x || Form::FORM.apron_y || (row += gridDim.y) >= tiling.down)
            return;
        __syncthreads();
    }
}

template <typename Form, int INDEX> struct WideOp {
    __device__ __forceinline__ fl_lanes operator()(const fl_op &op, fl_site site,
                                                   fl_window window) const
    {
        if constexpr (FL_HAS_CODE<Form, INDEX>)
            return fl_run_code<Form, INDEX>(op, site, &window, fl_tap(window, 0, 0));
        else
            return fl_known_op<Form::FORM.kinds[INDEX]>()(op, site, window);
    }
};

template <typename Form> FL_INLINE void run(const fl_pass &pass, const fl_wide_tiling &tiling)
{
    fl_run_wide<Form>(pass, tiling, WideOp<Form, Form::FORM.wide_op>(),
                      WideOp<Form, fl_first_wide_op(Form::FORM)>());
}

template <typename Form> FL_INLINE void run(const fl_repair &repair, int2 range)
{
    fl_repair_list<Form>(repair, range);
}

/* Each kind of kernel takes its job, and which part of that the launch is to do. */
template <int KERNEL, bool WIDE> struct Parameters;

template <> struct Parameters<FL_KERNEL_pass, false> {
    using Job = fl_pass;
    using Part = fl_tiling;
};

template <> struct Parameters<FL_KERNEL_pass, true> {
    using Job = fl_pass;
    using Part = fl_wide_tiling;
};

template <> struct Parameters<FL_KERNEL_repair, false> {
    using Job = fl_repair;
    using Part = int2;
};

using Own = Parameters<Form::FORM.kernel, Form::FORM.wide_op >= 0>;

extern "C" __global__ void __launch_bounds__(32 * Form::WARPS, Form::FORM.blocks)
    specialized_pass(const __grid_constant__ Own::Job job, const __grid_constant__ Own::Part part)
{
    run<Form>(job, part);
}
