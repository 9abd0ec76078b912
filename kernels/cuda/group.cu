#include "kernels/cuda/early.cuh"
#include "kernels/ops/directional.h"
#include "kernels/ops/flow_reduce.h"
#include "kernels/ops/shift.h"

namespace
{

#define DEFINE_KERNEL(function, args_type, scratch_type, threads)                                 \
    __global__ void __launch_bounds__(threads)                                                    \
        function##_groups(const __grid_constant__ fl_each each)                                   \
    {                                                                                             \
        __shared__ fl_##scratch_type##_scratch scratch;                                           \
        const int number = blockIdx.x;                                                            \
        const fl_group group = {number % each.width, number / each.width, number, int(gridDim.x), \
                                threads};                                                         \
        fl_take_turn();                                                                           \
        fl_##function(reinterpret_cast<const fl_##args_type##_args *>(each.args), group,          \
                      &scratch);                                                                  \
    }
FL_GROUP_OPS(DEFINE_KERNEL)

} // namespace

#define LAUNCH(function, args_type, scratch_type, threads) \
    case FL_GROUP_##function:                              \
        return fl_launch<function##_groups>(true, {dim3(job->last), threads, 0, stream}, job->each);

cudaError_t fl_cuda_group(const fl_job *job, cudaStream_t stream)
{
    switch (job->each.kind) {
        FL_GROUP_OPS(LAUNCH)
    }
    return cudaErrorInvalidValue;
}
