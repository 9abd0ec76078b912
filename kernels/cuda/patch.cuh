/* A patch is what one thread holds in registers: four pixels of each of ROWS rows. These are the
 * parts that all pass kernels share: reading one, running point ops on it, and writing it. */
#ifndef FL_KERNELS_CUDA_PATCH_CUH
#define FL_KERNELS_CUDA_PATCH_CUH

#include "kernels/cuda/block.cuh"
#include "kernels/cuda/cuda.h"
#include "kernels/ops/ops.h"
#include "kernels/ops/pixel.h"

FL_INLINE uint32_t fl_pitch_of(const fl_pass &pass)
{
    return FL_PITCH(uint32_t(pass.shape.width));
}

/* Rows and columns outside the frame are moved to the nearest inside, so that every load is safe
 * without a branch. What is computed there is replaced by the border before a window sees it. */
template <int ROWS> struct fl_patch_of {
    fl_lanes values[ROWS];
    uint32_t marks[ROWS] = {};
    int x, y;       /* x is inside the frame already */
    uint32_t owned; /* a bit for each row */

    /* Where this is a constant, the compiler drops the tests for all other marks. */
    uint32_t possible_marks = ~0U;

    /* The rows from `first` to before `last` are the caller's to store. */
    __device__ fl_patch_of(const fl_pass &pass, int x, int y, int first, int last)
        : x(min(max(x, 0), (pass.shape.width - 1) & ~3)), y(y)
    {
        const int from = min(max(first - y, 0), ROWS), to = min(max(last - y, from), ROWS);
        owned = this->x == x ? (1U << to) - (1U << from) : 0;
    }

    __device__ fl_site site(const fl_pass &pass, int row) const
    {
        const int inside_y = min(max(y + row, 0), pass.shape.height - 1);
        return {x, inside_y, inside_y * fl_pitch_of(pass) + x, (owned >> row & 1) != 0,
                marks[row] & possible_marks};
    }
};

template <typename Args> FL_INLINE const Args *fl_args_of(const fl_op &op)
{
    static_assert(sizeof(Args) <= sizeof op.args);
    return reinterpret_cast<const Args *>(op.args);
}

FL_INLINE void fl_prefetch(const void *address)
{
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

FL_INLINE uint32_t fl_count_lanes(fl_mask mask)
{
    return mask.lane[0] + mask.lane[1] + mask.lane[2] + mask.lane[3];
}

FL_INLINE uint32_t fl_pack_bytes(fl_ints x)
{
    return __byte_perm(__byte_perm(x.lane[0], x.lane[1], 0x0040),
                       __byte_perm(x.lane[2], x.lane[3], 0x0040), 0x5410);
}

/* Four pixels, from as many of the words as they fill. */
FL_INLINE fl_ints fl_unpack_quad(fl_dtype dtype, uint4 words)
{
    if (fl_pixel_bytes(dtype) == 4)
        return {{int32_t(words.x), int32_t(words.y), int32_t(words.z), int32_t(words.w)}};
    if (fl_pixel_bytes(dtype) == 2)
        return FL_LANEWISE(int32_t((i < 2 ? words.x : words.y) >> 16 * (i % 2) & 0xffff));
    return FL_LANEWISE(int32_t(words.x >> 8 * i & 0xff));
}

/* For frames whose rows all start at a multiple of four pixels. */
FL_INLINE fl_ints fl_read_quad(fl_dtype dtype, const void *pixels, uint32_t index)
{
    if (fl_pixel_bytes(dtype) == 4)
        return fl_unpack_quad(dtype, __ldg(static_cast<const uint4 *>(pixels) + index / 4));
    if (fl_pixel_bytes(dtype) == 1)
        return fl_unpack_quad(dtype, {__ldg(static_cast<const uint32_t *>(pixels) + index / 4)});
    const uint2 words = __ldg(static_cast<const uint2 *>(pixels) + index / 4);
    return fl_unpack_quad(dtype, {words.x, words.y});
}

FL_INLINE int32_t fl_read_pixel(fl_dtype dtype, const void *pixels, uint32_t index)
{
    if (fl_pixel_bytes(dtype) == 4)
        return __ldg(static_cast<const int32_t *>(pixels) + index);
    if (fl_pixel_bytes(dtype) == 2)
        return __ldg(static_cast<const uint16_t *>(pixels) + index);
    return __ldg(static_cast<const uint8_t *>(pixels) + index);
}

/* Makes values and marks of raw pixels. */
template <fl_dtype DTYPE, int ROWS>
FL_INLINE void fl_decode_raw(const fl_pass &pass, fl_ints (&bits)[ROWS], fl_patch_of<ROWS> &patch)
{
    uint32_t non_finite = 0;
    FL_UNROLL
    for (int r = 0; r < ROWS; r++) {
        if (DTYPE == FL_FLOAT32 && patch.site(pass, r).owned && !pass.from && !pass.repeats)
            non_finite += fl_count_lanes(fl_pixel_non_finite(bits[r]));
        patch.values[r] = fl_pixel_value(DTYPE, fl_pixel_tidy(DTYPE, bits[r]));
    }
    if (pass.raw_marks) {
        FL_UNROLL
        for (int r = 0; r < ROWS; r++)
            patch.marks[r] |=
                fl_pack_bytes(fl_pixel_marks(DTYPE, &pass.raw, pass.raw_marks, bits[r]));
    }
    if (DTYPE == FL_FLOAT32)
        fl_count(&pass.tally->non_finite, non_finite);
}

template <fl_dtype DTYPE, int ROWS>
FL_INLINE void fl_read_raw(const fl_pass &pass, fl_patch_of<ROWS> &patch)
{
    const int width = pass.shape.width;
    fl_ints bits[ROWS];
    if (width % 4 == 0) {
        FL_UNROLL
        for (int r = 0; r < ROWS; r++)
            bits[r] = fl_read_quad(DTYPE, pass.raw.pixels,
                                   patch.site(pass, r).y * width + patch.site(pass, r).x);
    } else {
        FL_UNROLL
        for (int r = 0; r < ROWS; r++) {
            const fl_site site = patch.site(pass, r);
            bits[r] = FL_LANEWISE(site.x + i < width ? fl_read_pixel(DTYPE, pass.raw.pixels,
                                                                     site.y * width + site.x + i)
                                                     : 0);
        }
    }
    fl_decode_raw<DTYPE>(pass, bits, patch);
}

template <int ROWS>
FL_INLINE void fl_add_marks(const fl_pass &pass, const uint8_t *plane, fl_patch_of<ROWS> &patch)
{
    FL_UNROLL
    for (int r = 0; r < ROWS; r++)
        if (plane)
            patch.marks[r] |=
                __ldg(reinterpret_cast<const uint32_t *>(plane + patch.site(pass, r).index));
}

/* Fills in the values and marks of a patch. */
template <int ROWS> FL_INLINE void fl_patch_read(const fl_pass &pass, fl_patch_of<ROWS> &patch)
{
    fl_add_marks(pass, pass.fixed_marks, patch);
    fl_add_marks(pass, pass.frame_marks, patch);
    if (!pass.from || pass.raw_marks) {
#define FL_READ(dtype) fl_read_raw<dtype>(pass, patch)
        FL_WITH_DTYPE(pass.raw.dtype, FL_READ)
    }
    if (pass.from) {
        FL_UNROLL
        for (int r = 0; r < ROWS; r++)
            patch.values[r] = fl_load(pass.from, patch.site(pass, r));
    }
}

/* For a switch on op.kind, where `pass`, `op` and `patch` are in scope. */
#define FL_POINT_CASE(function, args_type)                                         \
    case FL_OP_##function:                                                         \
        FL_UNROLL                                                                  \
        for (int r = 0; r < int(FL_COUNT(patch.values)); r++)                      \
            patch.values[r] = fl_##function(fl_args_of<fl_##args_type##_args>(op), \
                                            patch.site(pass, r), patch.values[r]); \
        break;

template <int ROWS>
FL_INLINE void fl_patch_run_points(const fl_pass &pass, int first, int last,
                                   fl_patch_of<ROWS> &patch)
{
    for (int i = first; i < last; i++) {
        const fl_op &op = pass.ops[i];
        switch (op.kind) {
            FL_OPS(FL_POINT_CASE, FL_SKIP, FL_SKIP, FL_SKIP)
        }
    }
}

FL_INLINE void fl_write_quad(fl_dtype dtype, void *pixels, uint32_t index, fl_ints x)
{
    if (fl_pixel_bytes(dtype) == 4)
        static_cast<int4 *>(pixels)[index / 4] = {x.lane[0], x.lane[1], x.lane[2], x.lane[3]};
    else if (fl_pixel_bytes(dtype) == 2)
        static_cast<uint2 *>(pixels)[index / 4] = {__byte_perm(x.lane[0], x.lane[1], 0x5410),
                                                   __byte_perm(x.lane[2], x.lane[3], 0x5410)};
    else
        static_cast<uint32_t *>(pixels)[index / 4] = fl_pack_bytes(x);
}

FL_INLINE void fl_write_pixel(fl_dtype dtype, void *pixels, uint32_t index, int32_t x)
{
    if (fl_pixel_bytes(dtype) == 4)
        static_cast<int32_t *>(pixels)[index] = x;
    else if (fl_pixel_bytes(dtype) == 2)
        static_cast<uint16_t *>(pixels)[index] = x;
    else
        static_cast<uint8_t *>(pixels)[index] = x;
}

template <fl_dtype DTYPE, bool MAY_MARK, int ROWS>
FL_INLINE uint32_t fl_write_output(const fl_pass &pass, const fl_patch_of<ROWS> &patch)
{
    const int width = pass.shape.width;
    /* Rows that are owned are inside the frame. */
    const uint32_t first = patch.y * width + patch.x;
    fl_ints bits[ROWS];
    fl_mask clipped;
    bool any_clipped = false;
    FL_UNROLL
    for (int r = 0; r < ROWS; r++) {
        bits[r] = fl_pixel_round(DTYPE, &pass.output, patch.values[r], &clipped);
        any_clipped |= fl_any(clipped);
    }
    if (MAY_MARK && pass.output.has_marker) {
        FL_UNROLL
        for (int r = 0; r < ROWS; r++) {
            bits[r] = fl_pixel_mark(DTYPE, &pass.output, patch.values[r], bits[r], &clipped);
            any_clipped |= fl_any(clipped);
        }
    }

    if (width % 4 == 0) {
        FL_UNROLL
        for (int r = 0; r < ROWS; r++)
            if (patch.owned >> r & 1)
                fl_write_quad(DTYPE, pass.output.pixels, first + r * width, bits[r]);
    } else {
        FL_UNROLL
        for (int r = 0; r < ROWS; r++) {
            FL_UNROLL
            for (int i = 0; i < FL_LANES; i++)
                if (patch.owned >> r & 1 && patch.x + i < width)
                    fl_write_pixel(DTYPE, pass.output.pixels, first + r * width + i,
                                   bits[r].lane[i]);
        }
    }

    uint32_t count = 0;
    if (any_clipped) {
        FL_UNROLL
        for (int r = 0; r < ROWS; r++) {
            if (MAY_MARK)
                fl_pixel_encode(DTYPE, &pass.output, patch.values[r], &clipped);
            else
                fl_pixel_round(DTYPE, &pass.output, patch.values[r], &clipped);
            if (patch.owned >> r & 1)
                count += fl_count_lanes(clipped & (fl_lane_numbers() < width - patch.x));
        }
    }
    return count;
}

/* To be called by all threads of a warp together. Without MAY_MARK the output has no marker. */
template <bool MAY_MARK = true, int ROWS>
FL_INLINE void fl_patch_write(const fl_pass &pass, const fl_patch_of<ROWS> &patch)
{
    if (pass.to) {
        FL_UNROLL
        for (int r = 0; r < ROWS; r++)
            fl_store(pass.to, patch.site(pass, r), patch.values[r]);
        return;
    }

    uint32_t clipped;
#define FL_WRITE(dtype) clipped = fl_write_output<dtype, MAY_MARK>(pass, patch)
    FL_WITH_DTYPE(pass.output.dtype, FL_WRITE)

    /* A dark frame clips half of its pixels, which would be millions of atomics on one word. */
    if (__any_sync(FL_WHOLE_WARP, clipped)) {
        for (int distance = 16; distance; distance /= 2)
            clipped += __shfl_xor_sync(FL_WHOLE_WARP, clipped, distance);
        if (threadIdx.x % 32 == 0)
            fl_count(&pass.tally->clipped, clipped);
    }
}

#endif
