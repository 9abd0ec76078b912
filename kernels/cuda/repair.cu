/* Eight threads to a defect. They fetch its surroundings together, which for most defects takes
 * one round of loads, and one of them works out the repair. */
#include "kernels/cuda/early.cuh"
#include "kernels/cuda/patch.cuh"

namespace
{

constexpr int TEAM = 8, THREADS = 128;
/* A window of 7 columns touches up to three aligned quads. */
constexpr int HEIGHT = 2 * FL_MAX_REPAIR_RADIUS + 1, PITCH = 3 * FL_LANES;

/* For the defects of a frame, whose number only the device knows. */
constexpr int LISTED_BLOCKS = 256;

/* To be called by all threads of a warp together. */
FL_INLINE void repair_one(const fl_repair &repair, fl_defect defect, bool stores)
{
    __shared__ float windows[THREADS / TEAM][HEIGHT * PITCH + 1];
    float *window = windows[threadIdx.x / TEAM];

    const fl_pass &pass = repair.before;
    const int radius = defect.radius;
    const int left = (defect.x - radius) & ~3, top = defect.y - radius;
    const int across = (defect.x + radius - left) / FL_LANES + 1;

    for (int quad = threadIdx.x % TEAM; quad < across * (2 * radius + 1); quad += TEAM) {
        const int x = left + quad % across * FL_LANES, y = top + quad / across;
        fl_patch_of<1> patch(pass, x, y, 0, 0);
        for (int i = 0; i < pass.op_count; i++)
            if (pass.ops[i].streams)
                fl_prefetch(fl_op_stream(&pass.ops[i]) + patch.site(pass, 0).index);
        fl_patch_read(pass, patch);
        fl_patch_run_points(pass, 0, pass.op_count, patch);

        const fl_site site = patch.site(pass, 0);
        const fl_mask good = ~fl_marked(site, FL_MARKS_BAD) & (site.x == x && site.y == y) &
                             (fl_lane_numbers() < pass.shape.width - x);
        FL_UNROLL
        for (int i = 0; i < FL_LANES; i++)
            window[(y - top) * PITCH + x - left + i] = good.lane[i] ? patch.values[0].lane[i] : NAN;
    }
    __syncwarp();

    if (threadIdx.x % TEAM == 0 && stores)
        repair.repairs[defect.y * FL_PITCH(pass.shape.width) + defect.x] = fl_defect_repair(
            &repair, fl_surroundings{&window[radius * PITCH + defect.x - left], PITCH, radius});
}

__global__ void __launch_bounds__(THREADS, fl_tuned_blocks(8))
    repair_defects(const __grid_constant__ fl_repair repair, int first, int last)
{
    fl_let_next_start();
    const int number = first + (blockIdx.x * THREADS + threadIdx.x) / TEAM;
    repair_one(repair, repair.defects[min(number, last - 1)], number < last);
}

__global__ void __launch_bounds__(THREADS, 1)
    repair_listed(const __grid_constant__ fl_repair repair, int first, int last)
{
    fl_let_next_start();
    const uint32_t count = *repair.count;
    for (uint32_t start = blockIdx.x * (THREADS / TEAM); start < count;
         start += LISTED_BLOCKS * (THREADS / TEAM)) {
        const uint32_t number = start + threadIdx.x / TEAM;
        const fl_defect defect = repair.defects[min(number, count - 1)];
        repair_one(repair, defect, number < count && defect.y >= first && defect.y < last);
        __syncwarp();
    }
}

} // namespace

cudaError_t fl_cuda_repair(const fl_job *job, cudaStream_t stream)
{
    const int blocks = FL_DIVIDE_UP(job->last - job->first, THREADS / TEAM);
    if (job->repair.count)
        repair_listed<<<LISTED_BLOCKS, THREADS, 0, stream>>>(job->repair, job->first, job->last);
    else
        repair_defects<<<blocks, THREADS, 0, stream>>>(job->repair, job->first, job->last);
    return cudaGetLastError();
}
