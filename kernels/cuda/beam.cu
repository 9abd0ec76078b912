/* A thread to a cell, and a warp to a block: those find room beside a large kernel. They need only
 * the frame, and run beside the kernels before. So does the conclusion, unless it goes by a field
 * or the last frame may still read the beam. Its rows are safe, since a pass lies between two
 * frames'. */
#include "kernels/cuda/block.cuh"
#include "kernels/cuda/early.cuh"
#include "kernels/ops/beam_detect.h"

namespace
{

static_assert(FL_BEAM_GRID == 32, "a warp adds up a row of cells, and the last one all rows");

__global__ void __launch_bounds__(32) detect(const __grid_constant__ fl_beam_args args, bool beside)
{
    fl_let_next_start();
    const fl_beam_sums of_row =
        fl_reduce_warp(fl_beam_read(&args, blockIdx.x * 32 + threadIdx.x), fl_beam_add);
    if (threadIdx.x == 0)
        args.rows->sums[blockIdx.x] = of_row;

    if (fl_is_last_block(&args.rows->done)) {
        const fl_beam_sums *row = &args.rows->sums[threadIdx.x];
        const fl_beam_sums all = fl_reduce_warp(
            fl_beam_sums{__ldcg(&row->level), __ldcg(&row->noise), __ldcg(&row->count),
                         __ldcg(&row->scatter), __ldcg(&row->hit)},
            fl_beam_add);
        if (args.field || !beside)
            fl_await_previous();
        if (threadIdx.x == 0)
            fl_beam_detect(&args, all);
        /* One block is enough to keep the kernels after this from overtaking those before. */
        fl_await_previous();
    }
}

} // namespace

cudaError_t fl_cuda_beam(const fl_job *job, cudaStream_t stream)
{
    fl_beam_args args;
    memcpy(&args, job->args, sizeof args);
    return fl_launch<detect>(true, {FL_BEAM_GRID, 32, 0, stream}, args, job->beside);
}
