#include "kernels/cuda/early.cuh"
#include "kernels/ops/ops.h"

namespace
{

constexpr int BLOCK_WIDTH = 32, BLOCK_HEIGHT = 8;

/* Up to here a block has one row, which spreads a job's scattered loads over the multiprocessors.
 */
constexpr int FEW_PIXELS = 1 << 14;

/* A job with `beside` waits for nothing, and could overwrite what the last frame still reads. So in
 * such a program, a job that closes its frame keeps the next from starting. */
#define DEFINE_KERNEL(function, args_type)                                                     \
    __global__ void function##_each(const __grid_constant__ fl_each each, int first, int last, \
                                    bool beside, bool closes_frame)                            \
    {                                                                                          \
        if (!closes_frame)                                                                     \
            fl_let_next_start();                                                               \
        if (!beside)                                                                           \
            fl_await_previous();                                                               \
        const int x = blockIdx.x * BLOCK_WIDTH + threadIdx.x;                                  \
        const int y = first + blockIdx.y * blockDim.y + threadIdx.y;                           \
        if (x < each.width && y < last)                                                        \
            fl_##function(reinterpret_cast<const fl_##args_type##_args *>(each.args), x, y);   \
        fl_await_previous();                                                                   \
    }
FL_OPS(FL_SKIP, FL_SKIP, FL_SKIP, DEFINE_KERNEL)

} // namespace

#define LAUNCH(function, args_type)                                                      \
    case FL_OP_##function:                                                               \
        return fl_launch<function##_each>(true, {blocks, threads, 0, stream}, job->each, \
                                          job->first, job->last, job->beside, job->closes_frame);

cudaError_t fl_cuda_each(const fl_job *job, cudaStream_t stream)
{
    const int rows = job->last - job->first;
    const dim3 threads(BLOCK_WIDTH, job->each.width * rows <= FEW_PIXELS ? 1 : BLOCK_HEIGHT);
    const dim3 blocks(FL_DIVIDE_UP(job->each.width, BLOCK_WIDTH), FL_DIVIDE_UP(rows, threads.y));
    switch (job->each.kind) {
        FL_OPS(FL_SKIP, FL_SKIP, FL_SKIP, LAUNCH)
    }
    return cudaErrorInvalidValue;
}
