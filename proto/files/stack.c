#include "proto/files/stack.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/common.h"

enum {
    MAX_FRAMES = 1000000
};

int fl_frames_from_axes(struct fl_frames *frames, const uint64_t *axes, int rank,
                        struct fl_error *error)
{
    if (rank < 2)
        return fl_fail(error, -EINVAL, "the array has %s, expected an image or a stack of them",
                       rank ? "one axis" : "no axes");

    /* A short last axis behind two long ones holds channels. */
    if (rank >= 3 && axes[rank - 3] > 4 && axes[rank - 2] > 4) {
        if (axes[rank - 1] == 3 || axes[rank - 1] == 4)
            return fl_fail(error, -EINVAL, "this is a colour image (%d channels), expected grey",
                           (int)axes[rank - 1]);
        rank -= axes[rank - 1] == 1;
    }
    frames->width = axes[rank - 1];
    frames->height = axes[rank - 2];
    frames->count = 1;
    for (int i = 0; i < rank - 2; i++)
        if (__builtin_mul_overflow(frames->count, axes[i], &frames->count))
            return fl_fail(error, -EFBIG, "the array has more than %d frames", MAX_FRAMES);
    return 0;
}

int fl_check_sides(uint64_t width, uint64_t height, struct fl_error *error)
{
    if (FL_MIN(width, height) >= 1 && FL_MAX(width, height) <= FL_MAX_SIDE)
        return 0;
    return fl_fail(error, -EINVAL,
                   "the image is %" PRIu64 " x %" PRIu64 " (width x height), expected 1 to %d each",
                   width, height, FL_MAX_SIDE);
}

static int check_frames(const struct fl_frames *frames, struct fl_error *error)
{
    if (frames->count < 1 || frames->count > MAX_FRAMES)
        return fl_fail(error, -EINVAL, "there are %" PRIu64 " frames, expected 1 to %d",
                       frames->count, MAX_FRAMES);
    return fl_check_sides(frames->width, frames->height, error);
}

int fl_stack_begin(struct fl_stack *stack, const struct fl_frames *frames, struct fl_error *error)
{
    const int rc = check_frames(frames, error);
    if (rc < 0)
        return rc;

    const struct fl_shape shape = {(int32_t)frames->width, (int32_t)frames->height};
    if (stack->frames == 0) {
        if (stack->role == FL_ROLE_MAP)
            stack->marks = calloc(fl_shape_pixels(shape), sizeof *stack->marks);
        else
            stack->sums = calloc(fl_shape_pixels(shape), sizeof *stack->sums);
        if (!stack->marks && !stack->sums)
            return fl_fail(error, -ENOMEM, "no memory for " FL_SHAPE_FORMAT, FL_SHAPE_ARGS(shape));
        stack->shape = shape;
        stack->is_uint16 = true;
    } else if (!fl_shape_equal(shape, stack->shape)) {
        return fl_fail(error, -EINVAL,
                       "a frame is " FL_SHAPE_FORMAT ", but those before it are %d x %d",
                       FL_SHAPE_ARGS(shape), FL_SHAPE_ARGS(stack->shape));
    }
    stack->frames += (int64_t)frames->count;
    stack->is_uint16 &= frames->type.kind == 'u' && frames->type.bytes == 2;
    return 0;
}

static bool is_marked(const struct fl_stack *stack, double value)
{
    if (isnan(value))
        return true;
    const bool set =
        stack->bits && fabs(value) < 0x1p63 ? (int64_t)value & stack->bits : value != 0;
    return set != stack->invert;
}

void fl_stack_add(struct fl_stack *stack, size_t first, size_t step, struct fl_sample_type type,
                  const void *samples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const double value = fl_sample_value(type, (const uint8_t *)samples + i * type.bytes);
        if (stack->marks)
            stack->marks[first + i * step] |= is_marked(stack, value);
        else
            stack->sums[first + i * step] += value;
    }
}

/* Column after column, with all frames of a pixel side by side. */
static int read_fortran(struct fl_stack *stack, const struct fl_frames *frames,
                        struct fl_cursor *cursor, struct fl_error *error)
{
    const size_t run_bytes = frames->count * frames->type.bytes;
    const size_t rows_at_once = FL_CLAMP((1 << 20) / run_bytes, 1, frames->height);
    uint8_t *buffer = malloc(rows_at_once * run_bytes);
    int rc = buffer ? 0 : fl_fail(error, -ENOMEM, "no memory for a column");

    for (size_t x = 0; rc == 0 && x < frames->width; x++)
        for (size_t y = 0; rc == 0 && y < frames->height; y += rows_at_once) {
            const size_t rows = FL_MIN(rows_at_once, frames->height - y);
            rc = fl_cursor_read(cursor, buffer, rows * run_bytes, error);
            for (size_t i = 0; rc == 0 && i < rows; i++)
                fl_stack_add(stack, (y + i) * frames->width + x, 0, frames->type,
                             buffer + i * run_bytes, frames->count);
        }
    free(buffer);
    return rc;
}

static int read_frame(struct fl_stack *stack, struct fl_sample_type type, struct fl_cursor *cursor,
                      struct fl_error *error)
{
    uint8_t buffer[32768];
    const size_t pixels = fl_shape_pixels(stack->shape), at_once = sizeof buffer / type.bytes;
    for (size_t first = 0; first < pixels; first += at_once) {
        const size_t count = FL_MIN(pixels - first, at_once);
        const int rc = fl_cursor_read(cursor, buffer, count * type.bytes, error);
        if (rc < 0)
            return rc;
        fl_stack_add(stack, first, 1, type, buffer, count);
    }
    return 0;
}

int fl_stack_read(struct fl_stack *stack, const struct fl_frames *frames, struct fl_cursor *cursor,
                  struct fl_error *error)
{
    int rc = check_frames(frames, error);
    if (rc < 0)
        return rc;

    const uint64_t bytes = frames->count * frames->width * frames->height * frames->type.bytes;
    if (bytes > cursor->left)
        return fl_fail(error, -EINVAL,
                       "the file is truncated: %" PRIu64 " frame(s) of " FL_SHAPE_FORMAT
                       " take %" PRIu64 " bytes, and it has %" PRIu64 " for them",
                       frames->count, (int)frames->width, (int)frames->height, bytes, cursor->left);

    rc = fl_stack_begin(stack, frames, error);
    if (rc == 0 && frames->fortran_order)
        return read_fortran(stack, frames, cursor, error);
    for (uint64_t i = 0; rc == 0 && i < frames->count; i++)
        rc = read_frame(stack, frames->type, cursor, error);
    return rc;
}

void fl_stack_free(struct fl_stack *stack)
{
    free(stack->sums);
    free(stack->marks);
    *stack = (struct fl_stack){0};
}
