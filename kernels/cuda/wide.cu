/* Launches the passes that have a wide op. The kernels here interpret any, until specialized.cu has
 * been compiled for it. */
#include "kernels/cuda/wide.cuh"

namespace
{

/* Each kernel takes long to compile, so the ops that leave room for equally many blocks share one.
 */
constexpr __host__ __device__ int blocks_of(int kind)
{
    return FL_CLAMP(fl_traits_of(kind).blocks, 1, 3);
}

#define RUN(function, ...)                                                             \
    if constexpr (blocks_of(FL_OP_##function) == BLOCKS &&                             \
                  (!FIRST || fl_traits_of(FL_OP_##function).pairing != FL_WIDE_ALONE)) \
        if (op.kind == FL_OP_##function)                                               \
            x = fl_known_op<FL_OP_##function>()(op, site, window);

template <int BLOCKS, bool FIRST> struct AnyOp {
    __device__ __forceinline__ fl_lanes operator()(const fl_op &op, fl_site site,
                                                   fl_window window) const
    {
        fl_lanes x = {};
        FL_OPS(FL_SKIP, FL_SKIP, RUN, FL_SKIP)
        return x;
    }
};

/* Formulas run here only until their kernel is compiled, so the interpreter gets every register. */
template <int BLOCKS, typename Form = fl_any_form>
__global__ void __launch_bounds__(32 * Form::WARPS,
                                  fl_tuned_blocks(BLOCKS == 3 && FL_INTERPRETS<Form> ? 1 : BLOCKS))
    wide_pass(const __grid_constant__ fl_pass pass, const __grid_constant__ fl_wide_tiling tiling)
{
    fl_run_wide<Form>(pass, tiling, AnyOp<BLOCKS, false>(), AnyOp<BLOCKS, true>());
}

fl_wide_layout square_layout(const fl_pass &pass)
{
    const fl_op *last = &pass.ops[pass.wide_op];
    return {{pass.apron_x, pass.apron_y},
            {last->rx, last->ry},
            pass.wide_op ? fl_traits_of(last[-1].kind).pairing : FL_WIDE_ALONE,
            0};
}

} // namespace

cudaError_t fl_cuda_wide_pass(const fl_job *job, bool backwards, cudaStream_t stream)
{
    const fl_pass &pass = job->pass;
    const fl_module *module = job->module;
    const fl_wide_layout layout =
        module && fl_is_broad(module->form) ? fl_broad_layout(module->form) : square_layout(pass);
    const fl_wide_tiling tiling = {layout,    job->first,        job->last,
                                   backwards, job->closes_frame, job->only_if};

    const cudaLaunchConfig_t config = {
        dim3(FL_DIVIDE_UP(pass.shape.width, layout.core.x),
             FL_DIVIDE_UP(job->last - job->first, layout.core.y)),
        dim3(32 * (module ? module->form.warps : fl_any_form::WARPS)),
        sizeof(float) * layout.read.end(), stream};
    if (module)
        return fl_cuda_launch_module(module, config, &pass, &tiling);
    const int blocks = blocks_of(pass.ops[pass.wide_op].kind);
    if (blocks == 3 && fl_is_plain(pass))
        return fl_launch<wide_pass<3, fl_plain_form>>(true, config, pass, tiling);
    return blocks == 3   ? fl_launch<wide_pass<3>>(true, config, pass, tiling)
           : blocks == 2 ? fl_launch<wide_pass<2>>(true, config, pass, tiling)
                         : fl_launch<wide_pass<1>>(true, config, pass, tiling);
}
