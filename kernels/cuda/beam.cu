/* One block, and a thread to a cell. Unless it goes by a field, it needs only the frame, and runs
 * beside the kernels before it. Its state is safe, since a whole pass lies between two frames'. */
#include "kernels/cuda/block.cuh"
#include "kernels/cuda/early.cuh"
#include "kernels/ops/beam_detect.h"

namespace
{

static_assert(FL_BEAM_CELLS == 32 * 32, "a warp adds up what all warps found");

__global__ void __launch_bounds__(FL_BEAM_CELLS) detect(const __grid_constant__ fl_beam_args args)
{
    __shared__ fl_beam_sums of_warps[32];
    fl_let_next_start();
    const fl_beam_sums of_warp = fl_reduce_warp(fl_beam_read(&args, threadIdx.x), fl_beam_add);
    if (threadIdx.x % 32 == 0)
        of_warps[threadIdx.x / 32] = of_warp;
    __syncthreads();

    const fl_beam_sums all = fl_reduce_warp(of_warps[threadIdx.x % 32], fl_beam_add);
    if (args.field)
        fl_await_previous();
    if (threadIdx.x == 0)
        fl_beam_detect(&args, all);
    fl_await_previous();
}

} // namespace

cudaError_t fl_cuda_beam(const fl_job *job, cudaStream_t stream)
{
    fl_beam_args args;
    memcpy(&args, job->args, sizeof args);
    return fl_launch<detect>(true, {1, FL_BEAM_CELLS, 0, stream}, args);
}
