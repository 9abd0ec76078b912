/* Repairs defects from a list, for the passes that do not repair their own. Eight threads fetch a
 * defect's surroundings together, which mostly takes one round of loads, and one works out the
 * repair. */
#ifndef FL_KERNELS_CUDA_REPAIR_CUH
#define FL_KERNELS_CUDA_REPAIR_CUH

#include "kernels/cuda/tile_repair.cuh"

constexpr int FL_REPAIR_TEAM = 8;
constexpr int FL_REPAIR_TEAMS = FL_REPAIR_THREADS / FL_REPAIR_TEAM;

/* To be called by all threads of a warp together. */
template <typename Form>
FL_INLINE void fl_repair_one(const fl_repair &repair, fl_defect defect, bool stores)
{
    /* A window of 7 columns touches up to three aligned quads. */
    constexpr int HEIGHT = 2 * FL_MAX_REPAIR_RADIUS + 1, PITCH = 3 * FL_LANES;
    __shared__ float windows[FL_REPAIR_TEAMS][HEIGHT * PITCH + 1];
    float *window = windows[threadIdx.x / FL_REPAIR_TEAM];

    const fl_pass &pass = repair.before;
    const int radius = defect.radius;
    const int left = (defect.x - radius) & ~3, top = defect.y - radius;
    const int across = (defect.x + radius - left) / FL_LANES + 1;

    for (int quad = threadIdx.x % FL_REPAIR_TEAM; quad < across * (2 * radius + 1);
         quad += FL_REPAIR_TEAM) {
        const int column = quad % across * FL_LANES, row = quad / across;
        const fl_lanes values =
            fl_good_quad<Form>(pass, Form::of(pass).op_count, left + column, top + row);
        FL_UNROLL
        for (int i = 0; i < FL_LANES; i++)
            window[row * PITCH + column + i] = values.lane[i];
    }
    __syncwarp();

    fl_await_previous();
    if (threadIdx.x % FL_REPAIR_TEAM == 0 && stores)
        repair.repairs.plane[defect.y * FL_PITCH(pass.shape.width) + defect.x] = fl_defect_repair(
            &repair.repairs, {&window[radius * PITCH + defect.x - left], PITCH, radius});
    __syncwarp();
}

/* Whether it reads nothing but the frame and references. */
constexpr __device__ bool fl_repairs_early(const fl_form &form)
{
    bool does = form.kernel == FL_KERNEL_repair && !form.from_plane && !form.has_frame_marks;
    for (int i = 0; i < form.op_count; i++)
        does &= !fl_needs_previous(form.ops[i].kind);
    return does;
}

/* `range` has the job's first and last: of the defects, or of the rows if the frame made the list.
 */
template <typename Form> FL_INLINE void fl_repair_list(const fl_repair &repair, int2 range)
{
    if (constexpr bool EARLY = fl_repairs_early(Form::FORM); !EARLY)
        fl_await_previous();
    fl_let_next_start();
    const int first = repair.count ? 0 : range.x, last = repair.count ? *repair.count : range.y;
    for (int start = first + blockIdx.x * FL_REPAIR_TEAMS; start < last;
         start += gridDim.x * FL_REPAIR_TEAMS) {
        const int number = start + threadIdx.x / FL_REPAIR_TEAM;
        const fl_defect defect = repair.defects[min(number, last - 1)];
        const bool in_rows = !repair.count || (defect.y >= range.x && defect.y < range.y);
        fl_repair_one<Form>(repair, defect, number < last && in_rows);
    }
}

#endif
