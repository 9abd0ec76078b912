#include <string.h>

#include "kernels/cuda/cuda.h"
#include "kernels/ops/spectral_strip.h"

namespace
{

/* As many strips as Hopper's shared memory holds on a multiprocessor. Most others hold fewer. */
#if __CUDA_ARCH__ == 900
constexpr int STRIPS = 5;
#else
constexpr int STRIPS = 2;
#endif

__global__ void __launch_bounds__(FL_STRIP_BLOCKS *FL_BLOCK_ITEMS, STRIPS)
    filter_strips(const __grid_constant__ fl_spectral_args args, int first_row)
{
    __shared__ fl_spectral_scratch scratch;
    fl_spectral_strip(&args, blockIdx.x * FL_STRIP_BLOCKS, first_row + blockIdx.y, &scratch);
}

} // namespace

cudaError_t fl_cuda_spectral(const fl_job *job, cudaStream_t stream)
{
    fl_spectral_args args;
    memcpy(&args, job->args, sizeof args);
    const int first_row = FL_DIVIDE_UP(job->first, FL_BLOCK_STEP);
    const dim3 strips(FL_DIVIDE_UP(FL_SPECTRAL_BLOCKS(args.shape.width), FL_STRIP_BLOCKS),
                      FL_DIVIDE_UP(job->last, FL_BLOCK_STEP) - first_row);
    filter_strips<<<strips, dim3(FL_STRIP_BLOCKS, FL_BLOCK_ITEMS), 0, stream>>>(args, first_row);
    return cudaGetLastError();
}
