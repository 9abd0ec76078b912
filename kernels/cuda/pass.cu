/* The fused kernels: one launch takes each pixel through a list of point and near ops. */
#include "kernels/cuda/tile.cuh"

namespace
{

/* Over the link, a few blocks read and write at once. Many would all read, then all write. */
constexpr int BLOCKS_OVER_LINK = 48;

/* A run of ops that is known when compiling, on a flat panel's usual frame. With no branch between
 * them, the loads of its first ops are under way together with those of the frame. */
template <int... KINDS> struct Routine {
    static constexpr int OPS = sizeof...(KINDS);
    static constexpr uint32_t MARKS = FL_MARK_DEFECT | FL_MARK_SATURATED;

    static bool starts(const fl_pass &pass)
    {
        int i = 0;
        return !pass.from && pass.raw.dtype == FL_UINT16 && pass.shape.width % FL_LANES == 0 &&
               !(pass.marks & ~MARKS) && pass.op_count >= OPS &&
               ((pass.ops[i++].kind == KINDS) && ...);
    }

    static bool is(const fl_pass &pass)
    {
        return pass.op_count == OPS && !pass.output.has_marker && starts(pass);
    }

    static __device__ __forceinline__ void read_and_run(const fl_pass &pass, int2 origin,
                                                        Tile &tile, Patch &patch)
    {
        fl_add_marks(pass, pass.fixed_marks, patch);
        FL_UNROLL
        for (int r = 0; r < ROWS; r++) {
            const fl_ints bits = fl_read_quad(FL_UINT16, pass.raw.pixels,
                                              patch.site(pass, r).y * pass.shape.width + patch.x);
            patch.values[r] = fl_pixel_value(FL_UINT16, bits);
            patch.marks[r] |=
                fl_pack_bytes(fl_pixel_marks(FL_UINT16, &pass.raw, pass.raw_marks & MARKS, bits));
        }
        patch.possible_marks = MARKS * 0x01010101;
        int i = 0;
        (run_op(pass, pass.ops[i++], KINDS, origin, tile, patch), ...);
        patch.possible_marks = ~0U;
    }
};

using Correction = Routine<FL_OP_offset, FL_OP_gain>;
using Reference = Routine<FL_OP_offset, FL_OP_gain, FL_OP_patch, FL_OP_median3, FL_OP_recursive,
                          FL_OP_smooth_x2, FL_OP_smooth_y2>;

using Regulated = Routine<FL_OP_offset, FL_OP_gain, FL_OP_patch, FL_OP_sample, FL_OP_median3,
                          FL_OP_recursive, FL_OP_smooth_x2, FL_OP_smooth_y2>;

/* Walks any list at run time. */
__global__ void __launch_bounds__(THREADS, 3)
    tiled_pass(const __grid_constant__ fl_pass pass, const __grid_constant__ Tiling tiling,
               bool corrects, const uint32_t *only_if)
{
    __shared__ Tile tile;
    if (only_if && !*only_if)
        return;
    const int2 origin = tiling.origin(blockIdx.x);
    Patch patch = tiling.patch(pass, origin);
    if (corrects)
        Correction::read_and_run(pass, origin, tile, patch);
    else
        fl_patch_read(pass, patch);
    for (int i = corrects ? Correction::OPS : 0; i < pass.op_count; i++) {
        forget_sites(patch);
        run_op(pass, pass.ops[i], pass.ops[i].kind, origin, tile, patch);
    }
    fl_patch_write(pass, patch);
}

/* A pass that is one routine needs fewer registers, so more blocks hide each other's loads. */
template <typename WHOLE>
__global__ void __launch_bounds__(THREADS, fl_tuned_blocks(4))
    routine_pass(const __grid_constant__ fl_pass pass, const __grid_constant__ Tiling tiling)
{
    __shared__ Tile tile;
    const int2 origin = tiling.origin(blockIdx.x);
    Patch patch = tiling.patch(pass, origin);
    WHOLE::read_and_run(pass, origin, tile, patch);
    fl_patch_write<false>(pass, patch);
}

/* For point ops on host memory: each block takes many tiles. */
__global__ void __launch_bounds__(THREADS, 1)
    mapped_pass(const __grid_constant__ fl_pass pass, const __grid_constant__ Tiling tiling)
{
    for (int number = blockIdx.x; number < tiling.count; number += gridDim.x) {
        Patch patch = tiling.patch(pass, tiling.origin(number));
        fl_patch_read(pass, patch);
        fl_patch_run_points(pass, 0, pass.op_count, patch);
        fl_patch_write(pass, patch);
    }
}

} // namespace

cudaError_t fl_cuda_pass(const fl_job *job, cudaStream_t stream)
{
    const fl_pass &pass = job->pass;
    if (pass.wide_op >= 0)
        return fl_cuda_wide_pass(job, stream);

    /* Each launch starts where the last one ended, on what that has left in the cache. */
    static thread_local bool backwards;
    backwards = !backwards;
    const Tiling tiling(*job, backwards);
    cudaLaunchConfig_t config = {dim3(tiling.count), dim3(32, WARPS), 0, stream};

    if (job->on_host_memory && !pass.apron_x && !pass.apron_y) {
        config.gridDim.x = FL_MIN(tiling.count, BLOCKS_OVER_LINK);
        return fl_launch<mapped_pass>(false, config, pass, tiling);
    }
    if (Reference::is(pass))
        return fl_launch<routine_pass<Reference>>(job->follows_repair, config, pass, tiling);
    if (Regulated::is(pass))
        return fl_launch<routine_pass<Regulated>>(job->follows_repair, config, pass, tiling);
    return fl_launch<tiled_pass>(job->follows_repair && !job->only_if, config, pass, tiling,
                                 Correction::starts(pass), job->only_if);
}

bool fl_cuda_has_code(int device)
{
    /* Any other failure is the caller's to meet, and to word. */
    cudaFuncAttributes attributes;
    return cudaSetDevice(device) != cudaSuccess ||
           cudaFuncGetAttributes(&attributes, tiled_pass) == cudaSuccess;
}
