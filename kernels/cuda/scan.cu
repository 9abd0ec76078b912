#include "kernels/cuda/patch.cuh"

namespace
{

constexpr int WARPS = 8, ROWS = 4;

__global__ void __launch_bounds__(32 * WARPS, 2)
    scan_frame(const __grid_constant__ fl_scan scan, int first, int last)
{
    const fl_pass &frame = scan.frame;
    fl_patch_of<ROWS> patch(frame, (blockIdx.x * 32 + threadIdx.x) * FL_LANES,
                            first + (blockIdx.y * WARPS + threadIdx.y) * ROWS, first, last);
    fl_patch_read(frame, patch);

    uint32_t all = 0;
    FL_UNROLL
    for (int r = 0; r < ROWS; r++) {
        const fl_site site = patch.site(frame, r);
        if (!site.owned)
            continue;
        uint32_t marks = site.marks;
        all |= marks;
        FL_ROLLED
        for (int i = 0; marks && scan.defects && i < FL_LANES; i++)
            if (marks >> 8 * i & FL_MARK_NON_FINITE)
                marks |= fl_scan_list(&scan, site.x + i, site.y) << 8 * i;
        *reinterpret_cast<uint32_t *>(scan.marks + site.index) = marks;
    }
    if (all)
        fl_raise(&scan.found->any);
}

} // namespace

cudaError_t fl_cuda_scan(const fl_job *job, cudaStream_t stream)
{
    const dim3 blocks(FL_DIVIDE_UP(job->scan.frame.shape.width, 32 * FL_LANES),
                      FL_DIVIDE_UP(job->last - job->first, WARPS * ROWS));
    scan_frame<<<blocks, dim3(32, WARPS), 0, stream>>>(job->scan, job->first, job->last);
    return cudaGetLastError();
}
