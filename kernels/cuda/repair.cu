#include "kernels/cuda/repair.cuh"

namespace
{

/* For the defects of a frame, whose number only the device knows. */
constexpr int LISTED_BLOCKS = 256;

__global__ void __launch_bounds__(FL_REPAIR_THREADS, 4)
    repair_defects(const __grid_constant__ fl_repair repair, int2 range)
{
    fl_repair_list<fl_any_form>(repair, range);
}

} // namespace

cudaError_t fl_cuda_repair(const fl_job *job, cudaStream_t stream)
{
    const int2 range = {job->first, job->last};
    const int blocks =
        job->repair.count ? LISTED_BLOCKS : FL_DIVIDE_UP(range.y - range.x, FL_REPAIR_TEAMS);
    const cudaLaunchConfig_t config = {dim3(blocks), dim3(FL_REPAIR_THREADS), 0, stream};
    if (job->module)
        return fl_cuda_launch_module(job->module, config, &job->repair, &range);
    return fl_launch<repair_defects>(true, config, job->repair, range);
}
