/* A patch is what one thread holds in registers: four pixels of each of ROWS rows. These are the
 * parts that all pass kernels share: reading one, running point ops on it, and writing it. */
#ifndef FL_KERNELS_CUDA_PATCH_CUH
#define FL_KERNELS_CUDA_PATCH_CUH

#include "kernels/cuda/block.cuh"
#include "kernels/cuda/early.cuh"
#include "kernels/cuda/evaluate.cuh"
#include "kernels/cuda/form.cuh"
#include "kernels/ops/ops.h"

constexpr uint32_t FL_EACH_BYTE = 0x01010101;

/* The floats from 2^23 on are the integers in order, so the lower bits of one are its distance from
 * this. That converts on the adders, which are up to eight times as many as the converters. */
constexpr float FL_INTEGERS = 0x1p23F;
constexpr int32_t FL_INTEGERS_BITS = 0x4b000000;

template <fl_dtype DTYPE>
constexpr bool FL_IS_UNSIGNED = DTYPE == FL_UINT8 || DTYPE == FL_UINT16 || DTYPE == FL_UINT32;

FL_INLINE uint32_t fl_pitch_of(const fl_pass &pass)
{
    return FL_PITCH(uint32_t(pass.shape.width));
}

/* A pass that is started early must wait before any op but those that read references alone. */
constexpr __host__ __device__ bool fl_needs_previous(int kind)
{
    return kind != FL_OP_offset && kind != FL_OP_gain;
}

/* The frame is there even while the kernels before still run. A plane or a scan's marks are not. */
FL_INLINE void fl_await_input(const fl_form &form)
{
    if (form.from_plane || form.has_frame_marks)
        fl_await_previous();
}

/* Waits for that word, if there is one: see fl_job.only_if. */
FL_INLINE bool fl_is_wanted(const uint32_t *only_if)
{
    if (!only_if)
        return true;
    fl_await_previous();
    return *only_if;
}

/* Rows and columns outside the frame are moved to the nearest inside, so that every load is safe
 * without a branch. What is computed there is replaced by the border before a window sees it. */
template <int ROWS, typename Form = fl_any_form> struct fl_patch_of {
    fl_lanes values[ROWS];
    uint32_t marks[ROWS] = {};
    int x, y;       /* x is inside the frame already */
    uint32_t owned; /* a bit for each row */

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
        /* A constant, so that the compiler drops the tests for all other marks. */
        constexpr uint32_t POSSIBLE = Form::KNOWN ? Form::FORM.marks * FL_EACH_BYTE : ~0U;
        return {x, inside_y, inside_y * fl_pitch_of(pass) + x, (owned >> row & 1) != 0,
                marks[row] & POSSIBLE};
    }
};

template <typename Args> FL_INLINE const Args *fl_args_of(const fl_op &op)
{
    static_assert(sizeof(Args) <= sizeof op.args);
    return reinterpret_cast<const Args *>(op.args);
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
        return fl_unpack_quad(
            dtype, fl_read_words<FL_EVICT_FRAMES>(static_cast<const uint4 *>(pixels) + index / 4));
    if (fl_pixel_bytes(dtype) == 1)
        return fl_unpack_quad(dtype, {__ldg(static_cast<const uint32_t *>(pixels) + index / 4)});
    const uint2 words =
        fl_read_words<FL_EVICT_FRAMES>(static_cast<const uint2 *>(pixels) + index / 4);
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

/* fl_pixel_value() of bits that need not be tidy. */
template <fl_dtype DTYPE> FL_INLINE fl_lanes fl_raw_values(fl_ints bits)
{
    constexpr int32_t SIGN = DTYPE == FL_INT16 ? 0x8000 : 0;
    if (fl_pixel_bytes(DTYPE) < 4)
        return fl_from_bits(bits ^ (FL_INTEGERS_BITS | SIGN)) - (FL_INTEGERS + SIGN);
    return fl_pixel_value(DTYPE, fl_pixel_tidy(DTYPE, bits));
}

/* No unsigned pixel below this is invalid. */
FL_INLINE uint32_t fl_least_invalid(const fl_raw &raw)
{
    uint32_t least = !raw.void_gains ? ~0U : raw.void_gains & 1 ? 0 : FL_EMPTY_G1;
    FL_UNROLL
    for (int i = 0; i < int(FL_COUNT(raw.markers)); i++)
        least = min(least, i < raw.marker_count ? uint32_t(raw.markers[i]) : ~0U);
    return least;
}

FL_INLINE uint32_t fl_greatest_unsigned(fl_ints x)
{
    const uint4 words = fl_to_words(x);
    return max(max(words.x, words.y), max(words.z, words.w));
}

/* Makes values and marks of raw pixels. */
template <fl_dtype DTYPE, int ROWS, typename Form>
FL_INLINE void fl_decode_raw(const fl_pass &pass, fl_ints (&bits)[ROWS],
                             fl_patch_of<ROWS, Form> &patch)
{
    const fl_form form = Form::of(pass);
    constexpr bool SCREENS = Form::FORM.raw_marks & FL_MARK_INVALID && FL_IS_UNSIGNED<DTYPE>;
    uint32_t non_finite = 0;
    FL_UNROLL
    for (int r = 0; r < ROWS; r++) {
        if (DTYPE == FL_FLOAT32 && patch.site(pass, r).owned && !form.from_plane && !pass.repeats)
            non_finite += fl_count_lanes(fl_pixel_non_finite(bits[r]));
        patch.values[r] = fl_raw_values<DTYPE>(bits[r]);
    }
    if (form.raw_marks) {
        FL_UNROLL
        for (int r = 0; r < ROWS; r++) {
            /* Few rows have an invalid pixel, and the search for one is long. */
            const bool is_valid =
                SCREENS && fl_greatest_unsigned(bits[r]) < fl_least_invalid(pass.raw);
            patch.marks[r] |=
                is_valid ? fl_pack_bytes(fl_pixel_marks(DTYPE, &pass.raw,
                                                        form.raw_marks & ~FL_MARK_INVALID, bits[r]))
                         : fl_pack_bytes(fl_pixel_marks(DTYPE, &pass.raw, form.raw_marks, bits[r]));
        }
    }
    if (DTYPE == FL_FLOAT32)
        fl_count(&pass.tally->non_finite, non_finite);
}

template <fl_dtype DTYPE, int ROWS, typename Form>
FL_INLINE void fl_read_raw(const fl_pass &pass, fl_patch_of<ROWS, Form> &patch)
{
    const int width = pass.shape.width;
    fl_ints bits[ROWS];
    if (Form::of(pass).whole_quads) {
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

FL_INLINE uint32_t fl_read_marks(const uint8_t *plane, fl_site site)
{
    return __ldg(reinterpret_cast<const uint32_t *>(plane + site.index));
}

/* fl_point(fl_constant<KIND>(), op, site, x) for each kind of point op. */
#define FL_DEFINE_POINT(function, args_type)                                               \
    template <typename Site>                                                               \
    FL_INLINE fl_lanes fl_point(fl_constant<FL_OP_##function>, const fl_op &op, Site site, \
                                fl_lanes x)                                                \
    {                                                                                      \
        return fl_##function(fl_args_of<fl_##args_type##_args>(op), site, x);              \
    }
FL_OPS(FL_DEFINE_POINT, FL_SKIP, FL_SKIP, FL_SKIP)

/* Row by row, with each load where the op has it. */
template <int KIND, int ROWS, typename Form>
FL_INLINE void fl_run_point(const fl_pass &pass, const fl_op &op, fl_patch_of<ROWS, Form> &patch)
{
    if constexpr (KIND != FL_OP_evaluate || FL_INTERPRETS<Form>) {
        FL_UNROLL
        for (int r = 0; r < ROWS; r++)
            patch.values[r] =
                fl_point(fl_constant<KIND>(), op, patch.site(pass, r), patch.values[r]);
    }
}

/* The point op of this index in a known form. */
template <int INDEX, int ROWS, typename Form>
FL_INLINE void fl_run_known_point(const fl_pass &pass, fl_patch_of<ROWS, Form> &patch)
{
    constexpr fl_op_form OWN = Form::FORM.ops[INDEX];
    const fl_op &op = pass.ops[INDEX];
    if constexpr (OWN.kind == FL_OP_renormalize || OWN.kind == FL_OP_rejoin)
        if (!fl_branch_has_run(*fl_args_of<fl_branch_result>(op)))
            return;
    /* Read in one go, its streams wait for memory only once, whatever branches the op has. */
    fl_lanes streams[ROWS][FL_MAX(OWN.streams, 1)];
    FL_UNROLL
    for (int r = 0; r < ROWS; r++) {
        FL_UNROLL
        for (int i = 0; i < OWN.streams; i++)
            streams[r][i] = fl_load(fl_op_stream(&op, i), patch.site(pass, r));
    }
    FL_UNROLL
    for (int r = 0; r < ROWS; r++) {
        fl_site site = patch.site(pass, r);
        site.stream_count = OWN.streams;
        site.streams = streams[r];
        if constexpr (FL_HAS_CODE<Form, INDEX>)
            patch.values[r] = fl_run_code<Form, INDEX>(op, site, nullptr, patch.values[r]);
        else
            patch.values[r] = fl_point(fl_constant<OWN.kind>(), op, site, patch.values[r]);
    }
}

/* A quad of struct fl_packed_planes: see kernels/ops/correction.h. */
struct fl_packed_quad {
    fl_quad<uint32_t> words;
    uint2 halves;

    __device__ __forceinline__ void read(const fl_packed_planes &packed, fl_site site)
    {
        const uint4 all = fl_read_words<FL_EVICT_PACKED>(
            reinterpret_cast<const uint4 *>(packed.words + site.index));
        words = {{all.x, all.y, all.z, all.w}};
        halves = fl_read_words<FL_EVICT_PACKED>(
            reinterpret_cast<const uint2 *>(packed.halves + site.index));
    }

    __device__ __forceinline__ int32_t dark_code(int lane) const
    {
        /* The 8 in the selector's first digit spreads that byte's sign. */
        int32_t code;
        asm("prmt.b32 %0, %1, %2, %3;"
            : "=r"(code)
            : "r"(words.lane[lane]), "r"(lane < 2 ? halves.x : halves.y),
              "r"(lane % 2 ? 0xf760 : 0xd540));
        return code;
    }

    __device__ __forceinline__ uint32_t least_word() const
    {
        return min(min(words.lane[0], words.lane[1]), min(words.lane[2], words.lane[3]));
    }

    /* A byte a lane. Holding each word at the first code that is no mark leaves 0 in their bits. */
    __device__ __forceinline__ uint32_t marks() const
    {
        const fl_quad<uint32_t> held =
            FL_LANEWISE(min(words.lane[i], uint32_t(FL_PACKED_FIRST_CODE << 8)));
        return __byte_perm(__byte_perm(held.lane[0], held.lane[1], 0x0051),
                           __byte_perm(held.lane[2], held.lane[3], 0x0051), 0x5410) &
               FL_MARKS_FIXED * FL_EACH_BYTE;
    }

    __device__ __forceinline__ fl_lanes dark(const fl_packed_planes &packed) const
    {
        return fl_from_bits(
            FL_LANEWISE(int32_t(packed.dark_base + dark_code(i) * packed.dark_step)));
    }

    __device__ __forceinline__ fl_lanes gain(const fl_packed_planes &packed) const
    {
        return fl_from_bits(FL_LANEWISE(int32_t(packed.gain_base + (words.lane[i] >> 8))));
    }
};

/* Takes raw values through the ops up to the gain, and adds the fixed marks. */
template <int ROWS, typename Form>
FL_INLINE void fl_correct(const fl_pass &pass, const fl_packed_quad (&quads)[ROWS],
                          fl_patch_of<ROWS, Form> &patch)
{
    constexpr int GAIN = Form::FORM.packed;
    constexpr bool BOUNDED = Form::FORM.input != FL_FLOAT32;
    uint32_t least_word = ~0U, halves = ~0U;
    FL_UNROLL
    for (const fl_packed_quad &quad : quads) {
        least_word = min(least_word, quad.least_word());
        halves &= quad.halves.x & quad.halves.y;
    }
    /* The planes are right for any pixel, so the second test changes no result. Without it the
     * assembler loads the halves only after the branch, and the warp waits for memory twice. */
    const bool looks_up = least_word >> 8 == 0 || halves == 0x7fff7fff;

    if (looks_up) {
        FL_UNROLL
        for (int r = 0; r < ROWS; r++)
            if (Form::FORM.has_fixed_marks)
                patch.marks[r] |= fl_read_marks(pass.fixed_marks, patch.site(pass, r));
        fl_run_point<FL_OP_offset>(pass, pass.ops[0], patch);
        if (GAIN == 1)
            fl_run_point<FL_OP_gain>(pass, pass.ops[GAIN], patch);
    } else {
        if (Form::FORM.has_fixed_marks && least_word >> 8 < FL_PACKED_FIRST_CODE) {
            FL_UNROLL
            for (int r = 0; r < ROWS; r++)
                patch.marks[r] |= quads[r].marks();
        }
        FL_UNROLL
        for (int r = 0; r < ROWS; r++) {
            fl_lanes x = patch.values[r] - quads[r].dark(pass.packed);
            if (GAIN == 1)
                x = (BOUNDED ? x : fl_finite(x)) * quads[r].gain(pass.packed);
            patch.values[r] = BOUNDED ? x : fl_finite(x);
        }
    }
    if (GAIN == 1)
        return;

    fl_await_previous();
    fl_for_each_op<Form, 1>([&](auto index) {
        if constexpr (index.VALUE < GAIN)
            fl_run_known_point<index.VALUE>(pass, patch);
    });
    if (looks_up) {
        fl_run_point<FL_OP_gain>(pass, pass.ops[GAIN], patch);
    } else {
        FL_UNROLL
        for (int r = 0; r < ROWS; r++)
            patch.values[r] = fl_finite(patch.values[r] * quads[r].gain(pass.packed));
    }
}

/* Fills in the values and marks of a patch. In a packed form, that does the ops up to the gain
 * too. */
template <int ROWS, typename Form>
FL_INLINE void fl_patch_read(const fl_pass &pass, fl_patch_of<ROWS, Form> &patch)
{
    const fl_form form = Form::of(pass);
    fl_packed_quad quads[ROWS];
    FL_UNROLL
    for (int r = 0; r < ROWS; r++) {
        if (form.packed)
            quads[r].read(pass.packed, patch.site(pass, r));
        else if (form.has_fixed_marks)
            patch.marks[r] |= fl_read_marks(pass.fixed_marks, patch.site(pass, r));
        if (form.has_frame_marks)
            patch.marks[r] |= fl_read_marks(pass.frame_marks, patch.site(pass, r));
    }
    if (!form.from_plane || form.raw_marks)
        fl_with_dtype<Form, Form::FORM.input>(
            form.input, [&](auto type) { fl_read_raw<fl_dtype(type.VALUE)>(pass, patch); });
    if (form.from_plane) {
        FL_UNROLL
        for (int r = 0; r < ROWS; r++)
            patch.values[r] = fl_load<FL_EVICT_NORMAL>(pass.from, patch.site(pass, r));
    }
    if constexpr (Form::FORM.packed > 0)
        fl_correct(pass, quads, patch);
}

#define FL_IS_KIND(id, ...) || kind == FL_OP_##id

constexpr __host__ __device__ bool fl_is_point(int kind)
{
    return false FL_OPS(FL_IS_KIND, FL_SKIP, FL_SKIP, FL_SKIP);
}

inline __host__ __device__ bool fl_is_plain(const fl_pass &pass)
{
    for (int i = 0; i < pass.op_count; i++)
        if (pass.ops[i].kind == FL_OP_evaluate)
            return false;
    return true;
}

/* The first op that fl_patch_read() has not done. */
template <typename Form> constexpr int FL_FIRST_OP = Form::FORM.packed ? Form::FORM.packed + 1 : 0;

/* For a switch on op.kind, where `pass`, `op` and `patch` are in scope. */
#define FL_POINT_CASE(function, args_type)               \
    case FL_OP_##function:                               \
        fl_run_point<FL_OP_##function>(pass, op, patch); \
        break;

/* In a known form, `first` and `last` should be constants. */
template <int ROWS, typename Form>
FL_INLINE void fl_patch_run_points(const fl_pass &pass, int first, int last,
                                   fl_patch_of<ROWS, Form> &patch)
{
    if constexpr (Form::KNOWN) {
        fl_for_each_op<Form, FL_FIRST_OP<Form>>([&](auto index) {
            constexpr int I = index.VALUE, KIND = Form::FORM.ops[I].kind;
            if constexpr (fl_is_point(KIND))
                if (I >= first && I < last)
                    fl_run_known_point<I>(pass, patch);
        });
    } else {
        for (int i = first; i < last; i++) {
            const fl_op &op = pass.ops[i];
            switch (op.kind) {
                FL_OPS(FL_POINT_CASE, FL_SKIP, FL_SKIP, FL_SKIP)
            }
        }
    }
}

/* `index` may be that of any of the four. */
template <fl_eviction EVICTION>
FL_INLINE void fl_write_quad(bool wanted, fl_dtype dtype, void *pixels, uint32_t index, fl_ints x)
{
    if (fl_pixel_bytes(dtype) == 4)
        fl_write_words<EVICTION>(wanted, static_cast<uint4 *>(pixels) + index / 4, fl_to_words(x));
    else if (fl_pixel_bytes(dtype) == 2)
        fl_write_words<EVICTION>(
            wanted, static_cast<uint2 *>(pixels) + index / 4,
            {__byte_perm(x.lane[0], x.lane[1], 0x5410), __byte_perm(x.lane[2], x.lane[3], 0x5410)});
    else if (wanted)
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

/* For four pixels at any index, in as few writes as their place allows: it is the number of writes
 * that limits the cache. */
template <fl_dtype DTYPE> FL_INLINE void fl_write_unaligned(void *pixels, uint32_t index, fl_ints x)
{
    const auto write_pair = [&](int i) {
        const uint32_t low = x.lane[i], high = x.lane[i + 1], pair = (index + i) / 2;
        if (fl_pixel_bytes(DTYPE) == 4)
            static_cast<uint2 *>(pixels)[pair] = {low, high};
        else if (fl_pixel_bytes(DTYPE) == 2)
            static_cast<uint32_t *>(pixels)[pair] = __byte_perm(low, high, 0x5410);
        else
            static_cast<uint16_t *>(pixels)[pair] = __byte_perm(low, high, 0x0040);
    };
    if (index % 4 == 0) {
        fl_write_quad<FL_EVICT_NORMAL>(true, DTYPE, pixels, index, x);
    } else if (index % 2 == 0) {
        write_pair(0);
        write_pair(2);
    } else {
        fl_write_pixel(DTYPE, pixels, index, x.lane[0]);
        write_pair(1);
        fl_write_pixel(DTYPE, pixels, index + 3, x.lane[3]);
    }
}

/* fl_pixel_round() for a small integer type, in a third of the instructions. Only the type's own
 * bits of the results count. Returns false if a pixel may be out of the type's range or, with
 * MARKED, at its top. */
template <fl_dtype DTYPE, bool MARKED, int ROWS>
FL_INLINE bool fl_round_in_range(const fl_output &output, const fl_lanes (&values)[ROWS],
                                 fl_ints (&bits)[ROWS])
{
    constexpr int32_t SIGN = DTYPE == FL_INT16 ? 0x8000 : 0;
    const float shift = output.pedestal + (FL_INTEGERS + SIGN);
    uint32_t strays = 0;
    FL_UNROLL
    for (int r = 0; r < ROWS; r++) {
        const fl_ints sums =
            fl_bits(FL_LANEWISE(__fadd_rd(__fadd_rd(values[r].lane[i], 0.5F), shift)));
        FL_UNROLL
        for (const int32_t sum : sums.lane)
            strays |= (sum ^ FL_INTEGERS_BITS) | ((uint32_t(sum) + MARKED) ^ FL_INTEGERS_BITS);
        bits[r] = sums ^ SIGN;
    }
    /* With a larger pedestal, `shift` is not exact. */
    return strays >> (DTYPE == FL_UINT8 ? 8 : 16) == 0 && output.pedestal < FL_INTEGERS / 2;
}

/* For a transposed patch, whose columns become aligned runs of ROWS pixels. */
template <typename Pixel, int ROWS, typename Form>
FL_INLINE void fl_store_columns(const fl_pass &pass, Pixel *corner, int pitch,
                                const fl_patch_of<ROWS, Form> &patch, const fl_ints (&bits)[ROWS])
{
    constexpr bool MIRRORS = Form::FORM.turn & FL_TURN_MIRROR_Y;
    struct alignas(ROWS * sizeof(Pixel)) Run {
        Pixel pixels[ROWS];
    };
    FL_UNROLL
    for (int i = 0; i < FL_LANES; i++) {
        Run run;
        FL_UNROLL
        for (int r = 0; r < ROWS; r++)
            run.pixels[MIRRORS ? ROWS - 1 - r : r] = Pixel(bits[r].lane[i]);
        if (patch.owned && (Form::FORM.whole_quads || patch.x + i < pass.shape.width))
            *reinterpret_cast<Run *>(corner + i * pitch - MIRRORS * (ROWS - 1)) = run;
    }
}

template <fl_dtype DTYPE, int ROWS, typename Form>
FL_INLINE void fl_store_pixels(const fl_pass &pass, void *pixels,
                               const fl_patch_of<ROWS, Form> &patch, const fl_ints (&bits)[ROWS])
{
    const fl_form form = Form::of(pass);
    const fl_destination to = fl_destination_of(pass.shape, form.turn, form.to_plane);
    /* Rows that are owned are inside the frame. */
    const uint32_t first = to.origin + patch.x * to.along + patch.y * to.down;
    constexpr bool MIRRORS = Form::FORM.turn & FL_TURN_MIRROR_X;
    if constexpr (Form::FORM.turn & FL_TURN_TRANSPOSE && ROWS > 1) {
        /* Such a patch is a wide op's, and starts at a multiple of ROWS. */
        if (pass.shape.height % ROWS == 0) {
            if (fl_pixel_bytes(DTYPE) == 4)
                fl_store_columns(pass, static_cast<uint32_t *>(pixels) + first, to.along, patch,
                                 bits);
            else if (fl_pixel_bytes(DTYPE) == 2)
                fl_store_columns(pass, static_cast<uint16_t *>(pixels) + first, to.along, patch,
                                 bits);
            else
                fl_store_columns(pass, static_cast<uint8_t *>(pixels) + first, to.along, patch,
                                 bits);
            return;
        }
    }
    if (form.whole_quads && (form.turn & ~FL_TURN_MIRROR_Y) == MIRRORS * FL_TURN_MIRROR_X) {
        FL_UNROLL
        for (int r = 0; r < ROWS; r++)
            fl_write_quad<Form::FORM.to_plane ? FL_EVICT_NORMAL : FL_EVICT_FRAMES>(
                patch.owned >> r & 1, DTYPE, pixels, first + r * to.down,
                FL_LANEWISE(bits[r].lane[MIRRORS ? FL_LANES - 1 - i : i]));
    } else if (Form::KNOWN && !(form.turn & FL_TURN_TRANSPOSE) &&
               patch.x + FL_LANES <= pass.shape.width) {
        FL_UNROLL
        for (int r = 0; r < ROWS; r++)
            if (patch.owned >> r & 1)
                fl_write_unaligned<DTYPE>(
                    pixels, first + r * to.down - MIRRORS * (FL_LANES - 1),
                    FL_LANEWISE(bits[r].lane[MIRRORS ? FL_LANES - 1 - i : i]));
    } else {
        FL_UNROLL
        for (int r = 0; r < ROWS; r++) {
            FL_UNROLL
            for (int i = 0; i < FL_LANES; i++)
                if (patch.owned >> r & 1 &&
                    (Form::FORM.whole_quads || patch.x + i < pass.shape.width))
                    fl_write_pixel(DTYPE, pixels, first + r * to.down + i * to.along,
                                   bits[r].lane[i]);
        }
    }
}

/* Returns the number of pixels that were clipped. */
template <fl_dtype DTYPE, int ROWS, typename Form>
FL_INLINE uint32_t fl_write_output(const fl_pass &pass, const fl_patch_of<ROWS, Form> &patch)
{
    const fl_form form = Form::of(pass);
    const int width = pass.shape.width;
    fl_ints bits[ROWS];
    uint32_t count = 0;
    if (!Form::KNOWN || fl_pixel_bytes(DTYPE) == 4 || (form.has_marker && !FL_IS_UNSIGNED<DTYPE>) ||
        !fl_round_in_range<DTYPE, Form::FORM.has_marker != 0>(pass.output, patch.values, bits)) {
        FL_UNROLL
        for (int r = 0; r < ROWS; r++) {
            fl_mask clipped;
            bits[r] = fl_pixel_round(DTYPE, &pass.output, patch.values[r], &clipped);
            if (form.has_marker)
                bits[r] = fl_pixel_mark(DTYPE, &pass.output, patch.values[r], bits[r], &clipped);
            if (!form.whole_quads)
                clipped = clipped & (fl_lane_numbers() < width - patch.x);
            if (patch.owned >> r & 1)
                count += fl_count_lanes(clipped);
        }
    }

    fl_store_pixels<DTYPE>(pass, pass.output.pixels, patch, bits);
    return count;
}

/* The patch starts at an even row. */
template <int ROWS, typename Form>
FL_INLINE void fl_write_bins(const fl_pass &pass, const fl_patch_of<ROWS, Form> &patch)
{
    const uint32_t pitch = FL_PITCH(uint32_t(pass.shape.width) / 2);
    FL_UNROLL
    for (int r = 0; r + 1 < ROWS; r += 2) {
        const float *upper = patch.values[r].lane, *lower = patch.values[r + 1].lane;
        const float2 pair = {fl_pixel_bin(upper, lower, pass.bin_factor),
                             fl_pixel_bin(upper + 2, lower + 2, pass.bin_factor)};
        if (patch.owned >> (r + 1) & 1 && patch.x + 1 < pass.shape.width)
            *reinterpret_cast<float2 *>(pass.to + (patch.y + r) / 2 * pitch + patch.x / 2) = pair;
    }
}

/* To be called by all threads of a warp together. */
template <int ROWS, typename Form>
FL_INLINE void fl_patch_write(const fl_pass &pass, const fl_patch_of<ROWS, Form> &patch)
{
    const fl_form form = Form::of(pass);
    if (form.bins) {
        fl_write_bins(pass, patch);
        return;
    }
    if (form.to_plane && form.turn) {
        fl_ints bits[ROWS];
        FL_UNROLL
        for (int r = 0; r < ROWS; r++)
            bits[r] = fl_bits(patch.values[r]);
        fl_store_pixels<FL_FLOAT32>(pass, pass.to, patch, bits);
        return;
    }
    if (form.to_plane) {
        FL_UNROLL
        for (int r = 0; r < ROWS; r++)
            fl_store<FL_EVICT_NORMAL>(pass.to, patch.site(pass, r), patch.values[r]);
        return;
    }

    uint32_t clipped;
    fl_with_dtype<Form, Form::FORM.output>(form.output, [&](auto type) {
        clipped = fl_write_output<fl_dtype(type.VALUE)>(pass, patch);
    });

    /* A dark frame clips half of its pixels, which would be millions of atomics on one word. */
    if (__any_sync(FL_WHOLE_WARP, clipped)) {
        for (int distance = 16; distance; distance /= 2)
            clipped += __shfl_xor_sync(FL_WHOLE_WARP, clipped, distance);
        if (threadIdx.x % 32 == 0)
            fl_count(&pass.tally->clipped, clipped);
    }
}

#endif
