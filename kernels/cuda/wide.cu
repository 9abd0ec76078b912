/* A pass around one wide op. These have kernels of their own, so that their appetite for registers
 * does not slow the fused one.
 *
 * A block fills a shared tile, apron included, through the point ops before the wide one. Each
 * thread then makes four pixels, and takes them through the point ops behind it. */
#include "kernels/cuda/patch.cuh"

namespace
{

constexpr int SIDE = 32, THREADS = SIDE * SIDE / FL_LANES;

struct Layout {
    int first, last; /* the rows that the launch makes */
    int2 inset, size;
    /* A warp reads every fourth column of four rows: an odd pitch spreads that over all banks. */
    int pitch;
    const uint32_t *only_if;
};

/* Two rows at a time, so that for small radii one round of loads does it. */
FL_INLINE void fill_tile(const fl_pass &pass, const Layout &layout, int2 origin, float *tile)
{
    constexpr int ROWS = 2;
    const int across = layout.size.x / FL_LANES, first = origin.y + layout.inset.y;
    for (int number = threadIdx.x; number < across * layout.size.y / ROWS; number += THREADS) {
        const int x = number % across * FL_LANES, y = number / across * ROWS;
        const bool in_core = unsigned(x - layout.inset.x) < SIDE;
        fl_patch_of<ROWS> patch(pass, origin.x + x, origin.y + y, first,
                                in_core ? min(first + SIDE, layout.last) : first);
        fl_patch_read(pass, patch);
        fl_patch_run_points(pass, 0, pass.wide_op, patch);
        FL_UNROLL
        for (int r = 0; r < ROWS; r++) {
            FL_UNROLL
            for (int i = 0; i < FL_LANES; i++)
                tile[(y + r) * layout.pitch + x + i] = patch.values[r].lane[i];
        }
    }
    __syncthreads();
}

FL_INLINE void apply_border(const fl_pass &pass, const Layout &layout, int2 origin, float *tile)
{
    if (origin.x >= 0 && origin.x + layout.size.x <= pass.shape.width && origin.y >= 0 &&
        origin.y + layout.size.y <= pass.shape.height)
        return;

    const bool zero = pass.ops[pass.wide_op].border == FL_BORDER_ZERO;
    for (int pixel = threadIdx.x; pixel < layout.size.x * layout.size.y; pixel += THREADS) {
        const int x = pixel % layout.size.x, y = pixel / layout.size.x;
        const int inside_x = min(max(x, -origin.x), pass.shape.width - 1 - origin.x);
        const int inside_y = min(max(y, -origin.y), pass.shape.height - 1 - origin.y);
        if (x != inside_x || y != inside_y)
            tile[y * layout.pitch + x] = zero ? 0 : tile[inside_y * layout.pitch + inside_x];
    }
    __syncthreads();
}

template <typename F> FL_INLINE void run_wide(const fl_pass &pass, const Layout &layout, F function)
{
    extern __shared__ float tile[];
    if (layout.only_if && !*layout.only_if)
        return;
    const int2 corner = {int(blockIdx.x * SIDE), int(layout.first + blockIdx.y * SIDE)};
    const int2 origin = {corner.x - layout.inset.x, corner.y - layout.inset.y};
    fill_tile(pass, layout, origin, tile);
    apply_border(pass, layout, origin, tile);

    const int x = threadIdx.x * FL_LANES % SIDE, y = threadIdx.x * FL_LANES / SIDE;
    fl_patch_of<1> patch(pass, corner.x + x, corner.y + y, corner.y, layout.last);
    if (pass.marks) {
        /* Read again for the marks alone; as an apron, lest a bad pixel be counted twice. */
        fl_patch_of<1> again(pass, corner.x + x, corner.y + y, 0, 0);
        fl_patch_read(pass, again);
        patch.marks[0] = again.marks[0];
    }

    const fl_op &op = pass.ops[pass.wide_op];
    const float *centre = &tile[(layout.inset.y + y) * layout.pitch + layout.inset.x + x];
    patch.values[0] =
        function(op, patch.site(pass, 0), fl_window{centre, layout.pitch, op.rx, op.ry});
    fl_patch_run_points(pass, pass.wide_op + 1, pass.op_count, patch);
    fl_patch_write(pass, patch);
}

/* Ops that only frames with voids need share a kernel, since each takes long to compile. */
constexpr int SHARED = FL_OP_COUNT;

constexpr __host__ __device__ int kernel_of(int kind)
{
    return kind == FL_OP_median3_sparse || kind == FL_OP_median_sparse ||
                   kind == FL_OP_despeckle_sparse || kind == FL_OP_convolve_sparse
               ? SHARED
               : kind;
}

/* Left to itself, a kernel would take more registers than it needs. */
constexpr int least_blocks(int kernel)
{
    if (kernel == FL_OP_temporal || kernel == FL_OP_bilateral3)
        return fl_tuned_blocks(4);
    const bool is_large = kernel == FL_OP_median7 || kernel == FL_OP_despeckle5 || kernel == SHARED;
    return is_large ? 1 : fl_tuned_blocks(3);
}

#define RUN(function, args_type)                             \
    if constexpr (kernel_of(FL_OP_##function) == KERNEL)     \
        if (KERNEL != SHARED || op.kind == FL_OP_##function) \
            x = fl_##function(fl_args_of<fl_##args_type##_args>(op), site, window);

template <int KERNEL>
__global__ void __launch_bounds__(THREADS, least_blocks(KERNEL))
    wide_pass(const __grid_constant__ fl_pass pass, const __grid_constant__ Layout layout)
{
    run_wide(pass, layout, [](const fl_op &op, fl_site site, fl_window window) {
        fl_lanes x = {};
        FL_OPS(FL_SKIP, FL_SKIP, RUN, FL_SKIP)
        return x;
    });
}

} // namespace

#define LAUNCH(function, args_type)                                    \
    case FL_OP_##function:                                             \
        wide_pass<kernel_of(FL_OP_##function)>                         \
            <<<blocks, THREADS, shared_bytes, stream>>>(pass, layout); \
        break;

cudaError_t fl_cuda_wide_pass(const fl_job *job, cudaStream_t stream)
{
    const fl_pass &pass = job->pass;
    Layout layout = {job->first, job->last, {FL_ROUND_UP(pass.apron_x, FL_LANES), pass.apron_y}};
    layout.size = {SIDE + 2 * layout.inset.x, SIDE + 2 * layout.inset.y};
    layout.pitch = layout.size.x + 1;
    layout.only_if = job->only_if;

    const dim3 blocks(FL_DIVIDE_UP(pass.shape.width, SIDE),
                      FL_DIVIDE_UP(job->last - job->first, SIDE));
    const size_t shared_bytes = sizeof(float) * layout.pitch * layout.size.y;
    switch (pass.ops[pass.wide_op].kind) {
        FL_OPS(FL_SKIP, FL_SKIP, LAUNCH, FL_SKIP)
    }
    return cudaGetLastError();
}
