/* The kernel for one form of pass. NVRTC compiles this while the daemon runs, with the members of
 * a struct fl_form as FL_FORM. */
#include "kernels/cuda/repair.cuh"
#include "kernels/cuda/sequel.cuh"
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

struct Sequel : Form {
    static constexpr fl_form FORM = fl_sequel_of({FL_FORM});

    static __device__ __forceinline__ fl_form of(const fl_pass &)
    {
        constexpr fl_form OWN = fl_sequel_of({FL_FORM});
        return OWN;
    }
};

/* The op before which the pass waits for the kernel before it. */
constexpr int first_to_wait()
{
    int index = FL_FIRST_OP<Form>;
    while (index < Form::FORM.op_count &&
           (!fl_needs_previous(Form::FORM.ops[index].kind) || Form::FORM.repairs >> index & 1))
        index++;
    return index;
}

/* Whether the next op drops this one's results for those of a branch. */
template <int INDEX, typename Form> FL_INLINE bool is_replaced(const fl_pass &pass)
{
    if constexpr (INDEX + 1 < Form::FORM.op_count)
        if constexpr (Form::FORM.ops[INDEX + 1].kind == FL_OP_rejoin)
            return fl_branch_has_run(fl_args_of<fl_rejoin_args>(pass.ops[INDEX + 1])->branch);
    return false;
}

/* Those from FIRST to before LAST. */
template <int FIRST, int LAST, typename Form>
FL_INLINE void run_ops(const fl_pass &pass, fl_tile<Form> tile,
                       typename fl_tile<Form>::Patch &patch)
{
    if constexpr (FIRST < LAST) {
        constexpr int KIND = Form::FORM.ops[FIRST].kind;
        if constexpr (Form::FORM.repairs >> FIRST & 1)
            fl_repair_tile(pass, FIRST, tile, patch);
        else if constexpr (fl_is_point(KIND))
            fl_run_known_point<FIRST>(pass, patch);
        else if (!is_replaced<FIRST, Form>(pass))
            fl_run_op(fl_constant<KIND>(), pass, pass.ops[FIRST], tile, patch);
        run_ops<FIRST + 1, LAST>(pass, tile, patch);
    }
}

template <typename Form>
FL_INLINE void finish(const fl_pass &pass, const fl_tiling &tiling, fl_tile<Form> tile,
                      const typename fl_tile<Form>::Patch &patch)
{
    if constexpr (Form::FORM.turn & FL_TURN_TRANSPOSE)
        fl_write_columns(pass, tiling, tile, patch);
    else
        fl_patch_write(pass, patch);
}

template <typename Patch> FL_INLINE void run_points_and_write(const fl_pass &pass, Patch patch)
{
    fl_patch_run_points(pass, 0, Sequel::FORM.op_count, patch);
    fl_patch_write(pass, patch);
}

template <typename Form>
FL_INLINE void finish(const fl_pass &pass, const fl_paired_tiling &tiling, fl_tile<Form> tile,
                      const typename fl_tile<Form>::Patch &patch)
{
    tile.stage(patch);
    if constexpr (Form::FORM.bins) {
        run_points_and_write(tiling.sequel, fl_binned_patch<Sequel>(pass, tiling, tile));
    } else if constexpr (Form::FORM.turn & FL_TURN_TRANSPOSE) {
        run_points_and_write(tiling.sequel, fl_transposed_patch<Sequel>(pass, tiling, tile));
    } else {
        const auto mirrored = fl_mirrored_tile<Sequel>(pass, tile);
        auto own = fl_mirrored_patch<Sequel>(tiling, tile, mirrored.origin);
        run_ops<0, Sequel::FORM.op_count>(tiling.sequel, mirrored, own);
        finish(tiling.sequel, static_cast<const fl_tiling &>(tiling), mirrored, own);
    }
}

template <typename Form, typename Tiling>
FL_INLINE void run_tile(const fl_pass &pass, const Tiling &tiling, fl_tile<Form> tile)
{
    constexpr int WAITS = first_to_wait();
    auto patch = tiling.template patch<Form>(pass, tile.origin);
    fl_await_input(Form::of(pass));
    fl_patch_read(pass, patch);
    run_ops<FL_FIRST_OP<Form>, WAITS>(pass, tile, patch);
    fl_await_previous();
    if (!tiling.closes_frame)
        fl_let_next_start();
    run_ops<WAITS, Form::FORM.op_count>(pass, tile, patch);
    finish(pass, tiling, tile, patch);
}

template <typename Form, typename Tiling>
FL_INLINE void run(const fl_pass &pass, const Tiling &tiling)
{
    __shared__ typename fl_tile<Form>::Shared shared;
    if (!fl_is_wanted(tiling.only_if))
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
            return fl_known_op<Form::FORM.ops[INDEX].kind>()(op, site, window);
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
template <typename OwnJob, typename OwnPart> struct Parameters {
    using Job = OwnJob;
    using Part = OwnPart;
};

constexpr auto parameters()
{
    if constexpr (Form::FORM.kernel == FL_KERNEL_repair)
        return Parameters<fl_repair, int2>();
    else if constexpr (Form::FORM.wide_op >= 0)
        return Parameters<fl_pass, fl_wide_tiling>();
    else if constexpr (Form::FORM.sequel.exists)
        return Parameters<fl_pass, fl_paired_tiling>();
    else
        return Parameters<fl_pass, fl_tiling>();
}

using Own = decltype(parameters());

extern "C" __global__ void __launch_bounds__(32 * Form::WARPS, Form::FORM.blocks)
    specialized_pass(const __grid_constant__ Own::Job job, const __grid_constant__ Own::Part part)
{
    run<Form>(job, part);
}
