/* One launch takes each pixel through a list of point and near ops. The kernels here interpret any
 * list, until specialized.cu has been compiled for it. */
#include "kernels/cuda/tile.cuh"

namespace
{

constexpr int THREADS = 32 * fl_any_form::WARPS;

/* Over the link, a few blocks read and write at once. Many would all read, then all write. */
constexpr int BLOCKS_OVER_LINK = 48;

/* Hides from the compiler that the sites stay the same from op to op. It would otherwise work out
 * what every op in the registry derives from them before the loop, and run out of registers. */
template <typename Form>
FL_INLINE void forget_sites(fl_tile<Form> &tile, typename fl_tile<Form>::Patch &patch)
{
    asm volatile("" : "+r"(patch.y), "+r"(patch.owned), "+r"(tile.origin.x), "+r"(tile.origin.y));
    FL_UNROLL
    for (uint32_t &marks : patch.marks)
        asm volatile("" : "+r"(marks));
}

#define NEAR_CASE(id, ...)                                           \
    case FL_OP_##id:                                                 \
        fl_run_op(fl_constant<FL_OP_##id>(), pass, op, tile, patch); \
        break;

template <typename Form>
__global__ void __launch_bounds__(THREADS, fl_tuned_blocks(FL_INTERPRETS<Form> ? 2 : 3))
    tiled_pass(const __grid_constant__ fl_pass pass, const __grid_constant__ fl_tiling tiling)
{
    __shared__ typename fl_tile<Form>::Shared shared;
    fl_await_input(Form::of(pass));
    if (!fl_is_wanted(tiling.only_if))
        return;
    fl_tile<Form> tile = {shared, tiling.origin(blockIdx.y)};
    auto patch = tiling.patch<Form>(pass, tile.origin);
    fl_patch_read(pass, patch);
    for (int i = 0; i < pass.op_count; i++) {
        const fl_op &op = pass.ops[i];
        forget_sites(tile, patch);
        if (fl_needs_previous(op.kind))
            fl_await_previous();
        switch (op.kind) {
            FL_OPS(FL_POINT_CASE, NEAR_CASE, FL_SKIP, FL_SKIP)
        }
    }
    fl_await_previous();
    fl_patch_write(pass, patch);
}

/* For point ops on host memory. */
__global__ void __launch_bounds__(THREADS, 1)
    mapped_pass(const __grid_constant__ fl_pass pass, const __grid_constant__ fl_tiling tiling)
{
    for (int row = blockIdx.y; row < tiling.down; row += gridDim.y) {
        auto patch = tiling.patch<fl_any_form>(pass, tiling.origin(row));
        fl_patch_read(pass, patch);
        fl_patch_run_points(pass, 0, pass.op_count, patch);
        fl_patch_write(pass, patch);
    }
}

/* Rows that must stay in one tile's core. */
int rows_together(const fl_job &job)
{
    if (job.sequel && job.pass.turn & FL_TURN_TRANSPOSE)
        return FL_LANES;
    return job.pass.bin_factor || (job.sequel && job.sequel->bin_factor) ? 2 : 1;
}

fl_tiling cut_into_tiles(const fl_job &job, bool backwards)
{
    const fl_form *form = job.module ? &job.module->form : nullptr;
    const int2 apron =
        form ? int2{form->apron_x, form->apron_y} : int2{job.pass.apron_x, job.pass.apron_y};
    const int height = form ? form->warps * form->rows : fl_any_form::WARPS * fl_any_form::ROWS;
    const int2 inset = {FL_ROUND_UP(apron.x, FL_LANES), FL_ROUND_UP(apron.y, rows_together(job))};
    const int2 core = {FL_TILE_WIDTH - 2 * inset.x, height - 2 * inset.y};
    return {inset,
            core,
            job.first,
            job.last,
            FL_DIVIDE_UP(job.last - job.first, core.y),
            backwards,
            job.closes_frame,
            job.only_if};
}

} // namespace

cudaError_t fl_cuda_pass(const fl_job *job, cudaStream_t stream)
{
    /* Each launch starts where the last one ended, on what that has left in the cache. */
    static thread_local bool backwards;
    backwards = !backwards;

    const fl_pass &pass = job->pass;
    if (pass.wide_op >= 0)
        return fl_cuda_wide_pass(job, backwards, stream);

    const fl_module *module = job->module;
    const fl_tiling tiling = cut_into_tiles(*job, backwards);
    const int across = FL_DIVIDE_UP(pass.shape.width, tiling.core.x);
    const bool mapped = job->on_host_memory && !tiling.inset.x && !tiling.inset.y;
    const int down =
        mapped ? FL_MIN(tiling.down, FL_DIVIDE_UP(BLOCKS_OVER_LINK, across)) : tiling.down;
    const int warps = module ? module->form.warps : fl_any_form::WARPS;
    const cudaLaunchConfig_t config = {dim3(across, down), dim3(32, warps), 0, stream};

    if (job->sequel) {
        const fl_paired_tiling paired = {tiling, *job->sequel};
        return fl_cuda_launch_module(module, config, &pass, &paired);
    }
    if (module)
        return fl_cuda_launch_module(module, config, &pass, &tiling);
    return mapped              ? fl_launch<mapped_pass>(false, config, pass, tiling)
           : fl_is_plain(pass) ? fl_launch<tiled_pass<fl_plain_form>>(true, config, pass, tiling)
                               : fl_launch<tiled_pass<fl_any_form>>(true, config, pass, tiling);
}

bool fl_cuda_has_code(int device)
{
    /* Any other failure is the caller's to meet, and to word. */
    cudaFuncAttributes attributes;
    return cudaSetDevice(device) != cudaSuccess ||
           cudaFuncGetAttributes(&attributes, tiled_pass<fl_plain_form>) == cudaSuccess;
}
