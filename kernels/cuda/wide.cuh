/* A pass around a wide op. A block fills a tile in shared memory, apron included, through the point
 * ops before the wide one. Its threads then make the tile's core, and take that through the point
 * ops after it. The first op of a pair makes another tile in between, for the second.
 *
 * A kernel that is compiled for ops with fixed windows has broad tiles, which a warp reads in
 * aligned quads. Any other reads single pixels, from square ones. */
#ifndef FL_KERNELS_CUDA_WIDE_CUH
#define FL_KERNELS_CUDA_WIDE_CUH

#include "kernels/cuda/patch.cuh"

constexpr int FL_SQUARE_SIDE = 32, FL_BROAD_WIDTH = 32 * FL_LANES;

#define FL_TRAITS_IF(function, args_type, ...) \
    if (kind == FL_OP_##function)              \
        return {__VA_ARGS__};

constexpr __host__ __device__ fl_wide_traits fl_traits_of(int kind)
{
    FL_OPS(FL_SKIP, FL_SKIP, FL_TRAITS_IF, FL_SKIP)
    return {};
}

/* The pairing of the op before the pass's last wide op: FL_WIDE_ALONE if that is no wide op. */
constexpr __host__ __device__ fl_wide_pairing fl_pairing_of(const fl_form &form)
{
    return form.wide_op > 0 ? fl_traits_of(form.ops[form.wide_op - 1].kind).pairing : FL_WIDE_ALONE;
}

constexpr __host__ __device__ int fl_first_wide_op(const fl_form &form)
{
    return form.wide_op - (fl_pairing_of(form) != FL_WIDE_ALONE);
}

/* Where a tile lies in shared memory. */
struct fl_wide_place {
    int2 inset, size;
    int pitch, start; /* in floats */

    constexpr __host__ __device__ int end() const
    {
        return start + pitch * size.y;
    }
};

struct fl_wide_layout {
    int2 core;
    fl_wide_pairing pairing;
    int2 first_radius, radius;  /* of a pair's first op, and of the last or only one */
    fl_wide_place filled, read; /* by the last op; the same, without a pair */

    /* `broad_height` is 0 for square tiles. */
    constexpr __host__ __device__ fl_wide_layout(int2 apron, int2 radius, fl_wide_pairing pairing,
                                                 int broad_height)
        : core{broad_height ? FL_BROAD_WIDTH : FL_SQUARE_SIDE,
               broad_height ? broad_height : FL_SQUARE_SIDE},
          pairing(pairing), first_radius{apron.x - radius.x, apron.y - radius.y}, radius(radius),
          /* The outer quads of the second tile look a little beyond the first, for lanes that
           * nothing reads. */
          filled(place(apron, FL_LANES)), read(place(radius, filled.end() + FL_LANES))
    {
        if (pairing != FL_WIDE_LEADS) {
            read.pitch = filled.pitch;
            read.start = filled.start + filled.inset.x - read.inset.x;
        }
    }

    /* In a square tile, a warp reads every fourth column of four rows: an odd pitch spreads that
     * over all banks. */
    constexpr __host__ __device__ fl_wide_place place(int2 apron, int start) const
    {
        const int2 inset = {FL_ROUND_UP(apron.x, FL_LANES), apron.y};
        const int2 size = {core.x + 2 * inset.x, core.y + 2 * inset.y};
        return {inset, size, size.x + (core.x == FL_SQUARE_SIDE), start};
    }
};

/* Only a form whose ops fix their windows knows its apron, and has broad tiles. */
constexpr __host__ __device__ bool fl_is_broad(const fl_form &form)
{
    return form.apron_x || form.apron_y;
}

constexpr __host__ __device__ fl_wide_layout fl_broad_layout(const fl_form &form)
{
    const fl_wide_traits last = fl_traits_of(form.ops[form.wide_op].kind);
    const fl_wide_pairing pairing = fl_pairing_of(form);
    const int2 radius = pairing == FL_WIDE_ALONE
                            ? int2{form.apron_x, form.apron_y}
                            : int2{pairing == FL_WIDE_LEADS ? last.rx : 0, last.ry};
    return {{form.apron_x, form.apron_y}, radius, pairing, form.warps * form.rows};
}

/* How a launch's rows are cut into tiles. */
struct fl_wide_tiling {
    fl_wide_layout layout;
    int first, last; /* the rows to make */
    bool backwards, closes_frame;
    const uint32_t *only_if;
};

template <typename Form> struct fl_wide_block {
    static constexpr bool BROAD = fl_is_broad(Form::FORM);
    static constexpr int WIDTH = BROAD ? FL_BROAD_WIDTH : FL_SQUARE_SIDE, QUADS = WIDTH / FL_LANES;
    static constexpr int HEIGHT = BROAD ? Form::WARPS * Form::ROWS : FL_SQUARE_SIDE;
    static constexpr int THREADS = 32 * Form::WARPS;

    const fl_pass &pass;
    const fl_wide_layout layout; /* constant, if the tiles are broad */
    int2 corner;                 /* of the core, in the frame */
    int last_row;                /* that the launch makes, and 1 */
    float *shared;
    uint32_t (*marks)[QUADS]; /* of the core */

    /* Here and below, x and y count from the core's corner. */
    __device__ __forceinline__ float *pixel(const fl_wide_place &tile, int x, int y) const
    {
        return shared + tile.start + (tile.inset.y + y) * tile.pitch + tile.inset.x + x;
    }

    __device__ __forceinline__ fl_window window(const fl_wide_place &tile, int x, int y,
                                                int2 radius, bool second_of_pair) const
    {
        return {pixel(tile, x, y), tile.pitch, radius.x, radius.y, second_of_pair, BROAD};
    }

    __device__ __forceinline__ void put(const fl_wide_place &tile, int x, int y,
                                        fl_lanes quad) const
    {
        if (BROAD) {
            *reinterpret_cast<float4 *>(pixel(tile, x, y)) = fl_to_float4(quad);
        } else {
            FL_UNROLL
            for (int i = 0; i < FL_LANES; i++)
                pixel(tile, x, y)[i] = quad.lane[i];
        }
    }

    template <int ROWS> __device__ __forceinline__ fl_patch_of<ROWS, Form> patch(int x, int y) const
    {
        return {pass, corner.x + x, corner.y + y, corner.y,
                unsigned(x) < WIDTH ? min(corner.y + HEIGHT, last_row) : corner.y};
    }

    /* One round of loads fills a tile soonest, if a thread has the registers for it. */
    static constexpr __host__ __device__ int fill_rows()
    {
        const int2 size = fl_broad_layout(Form::FORM).filled.size;
        const int all = FL_DIVIDE_UP(size.y, THREADS / (size.x / FL_LANES));
        return all <= 7 && Form::FORM.blocks * Form::WARPS <= 24 ? all : 3;
    }

    __device__ __forceinline__ void fill() const
    {
        constexpr int ROWS = BROAD ? fill_rows() : 2;
        const fl_form form = Form::of(pass);
        const fl_wide_place tile = layout.filled;
        const unsigned across = tile.size.x / FL_LANES;
        for (unsigned i = threadIdx.x; i < across * FL_DIVIDE_UP(tile.size.y, ROWS); i += THREADS) {
            const int x = i % across * FL_LANES - tile.inset.x,
                      y = i / across * ROWS - tile.inset.y;
            auto own = patch<ROWS>(x, y);
            fl_patch_read(pass, own);
            if (!form.from_plane)
                fl_await_previous();
            fl_patch_run_points(pass, 0, form.wide_op - (layout.pairing != FL_WIDE_ALONE), own);
            FL_UNROLL
            for (int r = 0; r < ROWS; r++) {
                if (y + r < HEIGHT + tile.inset.y)
                    put(tile, x, y + r, own.values[r]);
                if (form.marks && unsigned(x) < WIDTH && unsigned(y + r) < HEIGHT)
                    marks[y + r][x / FL_LANES] = own.marks[r];
            }
        }
        __syncthreads();
    }

    /* Gives the pixels outside the frame the values that the op's border calls for. */
    __device__ __forceinline__ void extend(const fl_wide_place &tile, const fl_op &op) const
    {
        /* The frame, as far as it lies in the tile. */
        const int2 start = {max(-corner.x, -tile.inset.x), max(-corner.y, -tile.inset.y)};
        const int2 end = {min(pass.shape.width - corner.x, WIDTH + tile.inset.x),
                          min(pass.shape.height - corner.y, HEIGHT + tile.inset.y)};
        if (end.x - start.x == tile.size.x && end.y - start.y == tile.size.y)
            return;

        FL_ROLLED
        for (int y = int(threadIdx.x / 32) - tile.inset.y; y < HEIGHT + tile.inset.y;
             y += Form::WARPS) {
            const int nearest = min(max(y, start.y), end.y - 1);
            const int inside = y == nearest ? end.x - start.x : 0;
            /* Along the row as if its pixels inside the frame were not there. */
            FL_ROLLED
            for (int i = int(threadIdx.x % 32) - tile.inset.x; i < WIDTH + tile.inset.x - inside;
                 i += 32) {
                const int x = i < start.x ? i : i + inside;
                *pixel(tile, x, y) = op.border == FL_BORDER_ZERO
                                         ? 0
                                         : *pixel(tile, min(max(x, start.x), end.x - 1), nearest);
            }
        }
        __syncthreads();
    }

    /* A separable op works in place, which it can since each row is then the work of one warp. */
    template <typename F>
    __device__ __forceinline__ void run_first(const fl_op &op, F function) const
    {
        const fl_wide_place tile = layout.read;
        const unsigned across = tile.size.x / FL_LANES;
        FL_ROLLED
        for (unsigned i = threadIdx.x; i < across * tile.size.y; i += THREADS) {
            const int x = i % across * FL_LANES - tile.inset.x, y = i / across - tile.inset.y;
            const fl_lanes quad = function(op, patch<1>(x, y).site(pass, 0),
                                           window(layout.filled, x, y, layout.first_radius, false));
            if (layout.pairing == FL_WIDE_SEPARABLE)
                __syncwarp();
            put(tile, x, y, quad);
        }
        __syncthreads();
    }

    /* The corner of a thread's patch. A warp lies along a row; or, if the pass transposes, over 16
     * rows, which then fill whole sectors where they go. */
    template <int ROWS> static __device__ __forceinline__ int2 place_in_core(unsigned number)
    {
        if constexpr (Form::FORM.turn & FL_TURN_TRANSPOSE) {
            constexpr unsigned ACROSS = 2 * ROWS, WARPS = QUADS / ACROSS;
            const unsigned warp = number / 32, thread = threadIdx.x % 32;
            return {int(warp % WARPS * ACROSS + thread % ACROSS) * FL_LANES,
                    int(warp / WARPS * 16 + thread / ACROSS * ROWS)};
        }
        return {int(threadIdx.x % QUADS * FL_LANES), int(number / QUADS * ROWS)};
    }

    template <typename F>
    __device__ __forceinline__ void run_last(const fl_op &op, F function) const
    {
        constexpr int ROWS =
            BROAD ? FL_MAX(fl_traits_of(Form::FORM.ops[Form::FORM.wide_op].kind).rows, 1) : 1;
        const fl_form form = Form::of(pass);
        FL_ROLLED
        for (unsigned i = threadIdx.x; i < QUADS * HEIGHT / ROWS; i += THREADS) {
            const auto [x, y] = place_in_core<ROWS>(i);
            auto own = patch<ROWS>(x, y);
            FL_UNROLL
            for (int r = 0; r < ROWS; r++) {
                own.marks[r] = form.marks ? marks[y + r][x / FL_LANES] : 0;
                own.values[r] = function(op, own.site(pass, r),
                                         window(layout.read, x, y + r, layout.radius, r % 2));
            }
            fl_patch_run_points(pass, form.wide_op + 1, form.op_count, own);
            fl_patch_write(pass, own);
        }
    }
};

/* `last(op, site, window)` runs the pass's last or only wide op, and `first` the first of a pair.
 */
template <typename Form, typename Last, typename First>
FL_INLINE void fl_run_wide(const fl_pass &pass, const fl_wide_tiling &tiling, Last last,
                           First first)
{
    using Block = fl_wide_block<Form>;
    extern __shared__ float4 fl_wide_shared[];
    __shared__ uint32_t marks[Form::KNOWN && !Form::FORM.marks ? 1 : Block::HEIGHT][Block::QUADS];
    constexpr fl_wide_layout BROAD_LAYOUT = fl_broad_layout(Form::FORM);
    const int row = tiling.backwards ? gridDim.y - 1 - blockIdx.y : blockIdx.y;
    const Block block = {pass,
                         Block::BROAD ? BROAD_LAYOUT : tiling.layout,
                         {int(blockIdx.x) * Block::WIDTH, tiling.first + row * Block::HEIGHT},
                         tiling.last,
                         reinterpret_cast<float *>(fl_wide_shared),
                         marks};

    const fl_form form = Form::of(pass);
    fl_await_input(form);
    if (!fl_is_wanted(tiling.only_if))
        return;
    block.fill();
    fl_await_previous();
    if (!tiling.closes_frame)
        fl_let_next_start();

    if (block.layout.pairing != FL_WIDE_ALONE) {
        block.extend(block.layout.filled, pass.ops[form.wide_op - 1]);
        block.run_first(pass.ops[form.wide_op - 1], first);
    }
    block.extend(block.layout.read, pass.ops[form.wide_op]);
    block.run_last(pass.ops[form.wide_op], last);
}

/* fl_known_op<KIND>()(op, site, window) runs a wide op of that kind. */
template <int KIND> struct fl_known_op;

#define FL_DEFINE_WIDE(function, args_type, ...)                                       \
    template <> struct fl_known_op<FL_OP_##function> {                                 \
        template <typename Window>                                                     \
        __device__ __forceinline__ fl_lanes operator()(const fl_op &op, fl_site site,  \
                                                       Window window) const            \
        {                                                                              \
            return fl_##function(fl_args_of<fl_##args_type##_args>(op), site, window); \
        }                                                                              \
    };
FL_OPS(FL_SKIP, FL_SKIP, FL_DEFINE_WIDE, FL_SKIP)

#endif
