/* The fused kernel: one launch walks a run-time list of point and near ops. */
#include "kernels/cuda/tile.cuh"

namespace
{

/* Over the link, a few blocks read and write at once. Many would all read, then all write. */

__global__ void __launch_bounds__(THREADS, 3)
    fused_pass(const __grid_constant__ fl_pass pass, const __grid_constant__ Tiling tiling)
{
    __shared__ Tile tile;
    const int2 origin = tiling.origin(blockIdx.x);
    Patch patch = tiling.patch(pass, origin);
    fl_patch_read(pass, patch);
    for (int i = 0; i < pass.op_count; i++) {
        forget_sites(patch);
        run_op(pass, pass.ops[i], pass.ops[i].kind, origin, tile, patch);
    }
    fl_patch_write(pass, patch);
}

} // namespace

cudaError_t fl_cuda_pass(const fl_job *job, cudaStream_t stream)
{
    if (job->pass.wide_op >= 0)
        return fl_cuda_wide_pass(job, stream);

    const Tiling tiling(*job, false);
    const int blocks = tiling.count;
    return fl_launch<fused_pass>(job->follows_repair, {dim3(blocks), dim3(32, WARPS), 0, stream},
                                 job->pass, tiling);
}

bool fl_cuda_has_code(int device)
{
    /* Any other failure is the caller's to meet, and to word. */
    cudaFuncAttributes attributes;
    return cudaSetDevice(device) != cudaSuccess ||
           cudaFuncGetAttributes(&attributes, fused_pass) == cudaSuccess;
}
