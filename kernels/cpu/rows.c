#include "kernels/cpu/rows.h"

#include <string.h>

#include "kernels/ops/pixel.h"

static const uint8_t no_marks[FL_MAX_SIDE];

static uint32_t lane_sum(fl_ints x)
{
    int32_t sum = 0;
    for (int i = 0; i < FL_LANES; i++)
        sum += x[i];
    return (uint32_t)sum;
}

FL_INLINE fl_ints widen(enum fl_dtype dtype, const void *pixels)
{
    if (fl_pixel_bytes(dtype) == 4) {
        fl_ints bits;
        memcpy(&bits, pixels, sizeof bits);
        return bits;
    }
    return fl_pixel_bytes(dtype) == 2 ? fl_widen_words(pixels) : fl_widen_bytes(pixels);
}

/* Frames have no padding, so lanes past the row's end are not read, and are 0. */
FL_INLINE fl_ints raw_bits(enum fl_dtype dtype, const char *row, int x, int width)
{
    const size_t size = fl_pixel_bytes(dtype);
    if (x + FL_LANES <= width)
        return widen(dtype, row + x * size);
    char tail[sizeof(fl_ints)] = {0};
    memcpy(tail, row + x * size, (width - x) * size);
    return widen(dtype, tail);
}

FL_INLINE const char *raw_row(enum fl_dtype dtype, const struct fl_pass *pass, int y)
{
    return (const char *)pass->raw.pixels + (size_t)y * pass->shape.width * fl_pixel_bytes(dtype);
}

FL_INLINE void read_raw(enum fl_dtype dtype, const struct fl_pass *pass, struct fl_run run,
                        float *values)
{
    const char *row = raw_row(dtype, pass, run.y);
    const int width = pass->shape.width;
    fl_ints non_finite = {0};
    for (int x = run.start; x < run.end; x += FL_LANES) {
        const fl_ints bits = raw_bits(dtype, row, x, width);
        non_finite -= fl_pixel_non_finite(bits);
        *(fl_lanes *)(values + x) = fl_pixel_value(dtype, fl_pixel_tidy(dtype, bits));
    }
    if (dtype == FL_FLOAT32 && run.owned && !pass->repeats)
        fl_count(&pass->tally->non_finite, lane_sum(non_finite));
}

void fl_row_read(const struct fl_pass *pass, struct fl_run run, float *values)
{
    if (pass->from) {
        memcpy(values + run.start,
               pass->from + (size_t)run.y * FL_PITCH(pass->shape.width) + run.start,
               FL_ROUND_UP(run.end - run.start, FL_LANES) * sizeof *values);
        return;
    }
#define READ(dtype) read_raw(dtype, pass, run, values)
    FL_WITH_DTYPE(pass->raw.dtype, READ)
}

FL_INLINE void mark_raw(enum fl_dtype dtype, const struct fl_pass *pass, struct fl_run run,
                        const uint8_t *known, uint8_t *marks)
{
    const char *row = raw_row(dtype, pass, run.y);
    const struct fl_raw raw = pass->raw;
    const int width = pass->shape.width, wanted = pass->raw_marks;
    for (int x = run.start; x < run.end; x += FL_LANES) {
        const fl_ints bits = raw_bits(dtype, row, x, width);
        *(fl_bytes *)(marks + x) = fl_narrow_to_bytes(fl_pixel_marks(dtype, &raw, wanted, bits)) |
                                   *(const fl_bytes *)(known + x);
    }
}

const uint8_t *fl_row_marks(const struct fl_pass *pass, struct fl_run run, uint8_t *buffer)
{
    const size_t start = (size_t)run.y * FL_PITCH(pass->shape.width);
    const uint8_t *known = pass->fixed_marks ? pass->fixed_marks + start : no_marks;
    if (pass->frame_marks) {
        const uint8_t *of_frame = pass->frame_marks + start;
        for (int x = run.start; x < run.end; x += FL_LANES)
            *(fl_bytes *)(buffer + x) =
                *(const fl_bytes *)(known + x) | *(const fl_bytes *)(of_frame + x);
        known = buffer;
    }
    if (!pass->raw_marks)
        return known;
#define MARK(dtype) mark_raw(dtype, pass, run, known, buffer)
    FL_WITH_DTYPE(pass->raw.dtype, MARK)
    return buffer;
}

/* The rows of planes that the pass copies next; `cached` stands in for a frame. A window op has
 * enough arithmetic to hide their way from memory, for which the bare copies would wait. */
struct upcoming {
    const float *from, *to;
};

static struct upcoming upcoming_rows(const struct fl_pass *pass, int y, const float *cached)
{
    const size_t pitch = FL_PITCH(pass->shape.width);
    const int next = FL_MIN(y + pass->apron_y + 1, pass->shape.height - 1);
    return (struct upcoming){pass->from ? pass->from + next * pitch : cached,
                             pass->to ? pass->to + y * pitch : cached};
}

/* Into the second-level cache. */
FL_INLINE void prefetch(struct upcoming upcoming, int x)
{
    __builtin_prefetch(upcoming.from + x, 0, 2);
    __builtin_prefetch(upcoming.to + x, 1, 2);
}

/* The args are copied, so that the compiler knows that no store changes them. */
#define ALONG_THE_RUN(args_type, meanwhile, result)                                  \
    struct fl_##args_type##_args args;                                               \
    memcpy(&args, op->args, sizeof args);                                            \
    const size_t row_start = (size_t)run.y * FL_PITCH(pass->shape.width);            \
    for (int x = run.start; x < run.end; x += FL_LANES) {                            \
        const struct fl_site site = {x, run.y, row_start + x, run.owned, run.marks}; \
        meanwhile;                                                                   \
        *(fl_lanes *)(values + x) = result;                                          \
    }

#define DEFINE_POINT(function, args_type)                                          \
    static void function##_row(const struct fl_pass *pass, const struct fl_op *op, \
                               struct fl_run run, float *values)                   \
    {                                                                              \
        ALONG_THE_RUN(args_type, (void)0,                                          \
                      fl_##function(&args, site, *(const fl_lanes *)(values + x))) \
    }

#define DEFINE_NEAR(id, function, args_type, across, down)                                      \
    static void id##_row(const struct fl_pass *pass, const struct fl_op *op, struct fl_run run, \
                         const float *const *rows, float *values)                               \
    {                                                                                           \
        const int rx = (across), ry = (down);                                                   \
        const struct upcoming upcoming = upcoming_rows(pass, run.y, values);                    \
        ALONG_THE_RUN(args_type, prefetch(upcoming, x),                                         \
                      fl_##function(&args, site, (struct fl_window){rows, x, rx, ry}))          \
    }

#define DEFINE_WIDE(function, args_type, ...) \
    DEFINE_NEAR(function, function, args_type, op->rx, op->ry)

FL_OPS(DEFINE_POINT, DEFINE_NEAR, DEFINE_WIDE, FL_SKIP)

#define ENTRY(id, ...) [FL_OP_##id] = id##_row,

void fl_row_point(const struct fl_pass *pass, const struct fl_op *op, struct fl_run run,
                  float *values)
{
    static void (*const loops[FL_OP_COUNT])(const struct fl_pass *, const struct fl_op *,
                                            struct fl_run,
                                            float *) = {FL_OPS(ENTRY, FL_SKIP, FL_SKIP, FL_SKIP)};
    loops[op->kind](pass, op, run, values);
}

void fl_row_window(const struct fl_pass *pass, const struct fl_op *op, struct fl_run run,
                   const float *const *rows, float *values)
{
    static void (*const loops[FL_OP_COUNT])(const struct fl_pass *, const struct fl_op *,
                                            struct fl_run, const float *const *,
                                            float *) = {FL_OPS(FL_SKIP, ENTRY, ENTRY, FL_SKIP)};
    loops[op->kind](pass, op, run, rows, values);
}

FL_INLINE void narrow(enum fl_dtype dtype, void *pixels, fl_ints bits)
{
    if (fl_pixel_bytes(dtype) == 4)
        memcpy(pixels, &bits, sizeof bits);
    else if (fl_pixel_bytes(dtype) == 2)
        *(fl_words *)pixels = fl_narrow_to_words(bits);
    else
        *(fl_bytes *)pixels = fl_narrow_to_bytes(bits);
}

FL_INLINE void encode_row(enum fl_dtype dtype, const struct fl_pass *pass, const float *values,
                          char *row)
{
    const struct fl_output output = pass->output;
    const size_t size = fl_pixel_bytes(dtype);
    const int width = pass->shape.width;

    fl_ints count = {0};
    fl_mask clipped;
    int x = 0;
    for (; x + FL_LANES <= width; x += FL_LANES) {
        narrow(dtype, row + x * size,
               fl_pixel_encode(dtype, &output, *(const fl_lanes *)(values + x), &clipped));
        count -= clipped;
    }
    if (x < width) {
        const fl_mask inside = fl_lane_numbers() < width - x;
        const fl_lanes last = fl_select(inside, *(const fl_lanes *)(values + x), fl_splat(0));
        fl_ints tail;
        narrow(dtype, &tail, fl_pixel_encode(dtype, &output, last, &clipped));
        memcpy(row + x * size, &tail, (width - x) * size);
        count -= clipped & inside;
    }
    fl_count(&pass->tally->clipped, lane_sum(count));
}

FL_INLINE void store_turned(const struct fl_pass *pass, int y, const void *row, void *pixels,
                            size_t size)
{
    const struct fl_destination to = fl_destination_of(pass->shape, pass->turn, pass->to);
    const int width = pass->shape.width;
    for (int x = 0; x < width; x++)
        memcpy((char *)pixels + (to.origin + x * to.along + y * to.down) * size,
               (const char *)row + x * size, size);
}

FL_INLINE void write_output(enum fl_dtype dtype, const struct fl_pass *pass, int y,
                            const float *values)
{
    char unturned[FL_MAX_SIDE * sizeof(int32_t)];
    const size_t size = fl_pixel_bytes(dtype);
    char *row = (char *)pass->output.pixels + (size_t)y * pass->shape.width * size;
    encode_row(dtype, pass, values, pass->turn ? unturned : row);
    if (pass->turn)
        store_turned(pass, y, unturned, pass->output.pixels, size);
}

void fl_row_write(const struct fl_pass *pass, int y, const float *values)
{
    if (pass->to && pass->turn) {
        store_turned(pass, y, values, pass->to, sizeof *values);
        return;
    }
    if (pass->to) {
        memcpy(pass->to + (size_t)y * FL_PITCH(pass->shape.width), values,
               pass->shape.width * sizeof *values);
        return;
    }
#define WRITE(dtype) write_output(dtype, pass, y, values)
    FL_WITH_DTYPE(pass->output.dtype, WRITE)
}
