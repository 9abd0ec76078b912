#include "proto/files/stack.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/patches.h"
#include "proto/files/rects.h"

/** reference: files Limits
 *
 * | Quantity | Maximum |
 * |---|---|
 * | Width and height | 16384 |
 * | Frames in one array, raw file, or TIFF stack with a single directory | 1,000,000 |
 * | Axes of an array | 8 |
 * | Size of a text, JSON or XML file | 64 MiB |
 * | Length of a line in a text list, except in a matrix | 8191 bytes |
 * | Entries of a list | 4,194,304 |
 *
 * Sizes are checked before any memory is allocated, and uncompressed sizes are also checked against
 * the length of the file. Averaging needs about 16 bytes for each pixel of one frame, however long
 * the stack is. A flat needs 8 more, and HDF5 needs 4 more plus the chunk cache.
 *
 * `fluorod-client send` holds a few frames in memory at a time, or those of one HDF5 chunk. It
 * reads a DICOM file whole if that is deflated or has no preamble. Pipes and devices cannot be
 * read.
 */

enum {
    MAX_FRAMES = 1000000
};

int fl_check_sides(uint64_t width, uint64_t height, struct fl_error *error)
{
    if (FL_MIN(width, height) >= 1 && FL_MAX(width, height) <= FL_MAX_SIDE)
        return 0;
    return fl_fail(error, -EINVAL,
                   "the image is %" PRIu64 " x %" PRIu64 " (width x height), expected 1 to %d each",
                   width, height, FL_MAX_SIDE);
}

struct fl_frames fl_frames_of(const struct fl_layout *layout, struct fl_sample_type type)
{
    return (struct fl_frames){layout->frames, layout->sizes[layout->y], layout->sizes[layout->x],
                              type, .may_be_pairs = layout->rank == 2};
}

static bool are_pairs(const struct fl_stack *stack, const struct fl_frames *frames)
{
    return stack->role == FL_ROLE_MAP && frames->may_be_pairs &&
           (frames->width == 2 || frames->height == 2) &&
           FL_MAX(frames->width, frames->height) <= FL_MAX_ENTRIES;
}

static int check_frames(const struct fl_stack *stack, const struct fl_frames *frames,
                        struct fl_error *error)
{
    if (frames->count < 1 || frames->count > MAX_FRAMES)
        return fl_fail(error, -EINVAL, "there are %" PRIu64 " frames, expected 1 to %d",
                       frames->count, MAX_FRAMES);
    return are_pairs(stack, frames) ? 0 : fl_check_sides(frames->width, frames->height, error);
}

static bool allocate(struct fl_stack *stack, const struct fl_frames *frames)
{
    const size_t pixels = FL_MAX(fl_shape_pixels(stack->shape), 1);
    if (stack->role == FL_ROLE_MAP && !are_pairs(stack, frames)) {
        stack->marks = calloc(pixels, sizeof *stack->marks);
        return stack->marks;
    }
    stack->sums = calloc(pixels, sizeof *stack->sums);
    stack->absences = calloc(pixels, sizeof *stack->absences);
    if (stack->role == FL_ROLE_FLAT && !(stack->highest = malloc(pixels * sizeof *stack->highest)))
        return false;
    for (size_t i = 0; stack->highest && i < pixels; i++)
        stack->highest[i] = NAN;
    const size_t samples = FL_PATCH_FRAMES * FL_PATCHES_PIXELS(stack->shape);
    if (fl_role_is_exposure(stack->role) && !(stack->patches = malloc(samples * sizeof(float))))
        return false;
    for (size_t i = 0; stack->patches && i < samples; i++)
        stack->patches[i] = NAN;
    return stack->sums && stack->absences;
}

static bool add_levels(struct fl_stack *stack, size_t count)
{
    struct fl_level *levels =
        reallocarray(stack->levels, (size_t)stack->frames + count, sizeof *levels);
    if (!levels)
        return false;
    memset(levels + stack->frames, 0, count * sizeof *levels);
    stack->levels = levels;
    return true;
}

/* No detector counts as far as 32 bits reach, so those are a marker whatever was said. */
static double all_ones_of(const struct fl_stack *stack, const struct fl_frames *frames)
{
    const double ones = frames->scale ? -1 : fl_sample_all_ones(frames->type);
    const bool marks = stack->invalid.all_ones || frames->marks_all_ones || ones == UINT32_MAX;
    return marks && fl_role_is_exposure(stack->role) ? ones : NAN;
}

int fl_stack_begin(struct fl_stack *stack, const struct fl_frames *frames, struct fl_error *error)
{
    FL_TRY(check_frames(stack, frames, error));

    const struct fl_shape shape = {(int32_t)frames->width, (int32_t)frames->height};
    if (stack->frames == 0) {
        stack->shape = shape;
        stack->is_uint16 = true;
        if (!allocate(stack, frames))
            return fl_fail(error, -ENOMEM, "no memory for " FL_SHAPE_FORMAT, FL_SHAPE_ARGS(shape));
    } else if (!fl_shape_equal(shape, stack->shape)) {
        return fl_fail(error, -EINVAL,
                       "a frame is " FL_SHAPE_FORMAT ", but those before it are %d x %d",
                       FL_SHAPE_ARGS(shape), FL_SHAPE_ARGS(stack->shape));
    }
    if (!add_levels(stack, frames->count))
        return fl_fail(error, -ENOMEM, "no memory for the frames' levels");

    stack->first_frame = stack->frames;
    stack->frames += (int64_t)frames->count;
    stack->is_uint16 &= frames->type.kind == 'u' && frames->type.bytes == 2 && !frames->scale;
    stack->all_ones = all_ones_of(stack, frames);
    stack->scale = frames->scale ? frames->scale : 1;
    stack->offset = frames->scale ? frames->offset : 0;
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

static bool has_data(const struct fl_stack *stack, double value)
{
    for (size_t i = 0; i < stack->invalid.count; i++)
        if ((float)value == (float)stack->invalid.values[i])
            return false;
    return isfinite(value) && value != stack->all_ones;
}

static void keep_patch(struct fl_stack *stack, size_t frame, int32_t pixel, float value)
{
    const struct fl_shape shape = stack->shape;
    const int row = FL_FRAME_TO_PATCHES(pixel / shape.width, shape.height);
    const int column = row < 0 ? -1 : FL_FRAME_TO_PATCHES(pixel % shape.width, shape.width);
    if (column >= 0)
        stack->patches[frame * FL_PATCHES_PIXELS(shape) +
                       (size_t)row * FL_PATCHES_LENGTH(shape.width) + column] = value;
}

void fl_stack_add(struct fl_stack *stack, struct fl_pixel_run run, struct fl_sample_type type,
                  const void *samples, size_t count)
{
    double squares = 0;
    for (size_t i = 0; i < count; i++) {
        const size_t pixel = run.pixel + i * run.pixel_step;
        const double stored = fl_sample_value(type, (const uint8_t *)samples + i * type.bytes);
        const double value = stack->offset + stack->scale * stored;
        if (stack->marks) {
            stack->marks[pixel] |= is_marked(stack, value);
        } else if (has_data(stack, value)) {
            const size_t frame = (size_t)stack->first_frame + run.frame + i * run.frame_step;
            if (stack->patches && frame < FL_PATCH_FRAMES)
                keep_patch(stack, frame, (int32_t)pixel, (float)value);
            struct fl_level *level = &stack->levels[frame];
            level->sum += value;
            level->count++;
            stack->sums[pixel] += value;
            if (stack->highest && !(stack->highest[pixel] >= value))
                stack->highest[pixel] = (float)value;
            squares += value * value;
        } else {
            stack->absences[pixel]++;
        }
    }
    stack->squares += squares;
}

/* A place in an array. The axes are in the order of storage, the fastest first. */
struct walk {
    int rank;
    struct {
        uint64_t size, at;
        size_t pixel_step, frame_step;
        bool is_channel;
    } axes[FL_MAX_RANK];
    uint64_t channel;
};

static struct walk start_walk(const struct fl_layout *layout, bool fortran_order)
{
    struct walk walk = {layout->rank, .channel = layout->channel};
    size_t frame_step = 1;
    for (int i = layout->rank; i-- > 0;) {
        const int place = fortran_order ? i : layout->rank - 1 - i;
        walk.axes[place].size = layout->sizes[i];
        if (i == layout->c) {
            walk.axes[place].is_channel = true;
        } else if (i == layout->x || i == layout->y) {
            walk.axes[place].pixel_step = i == layout->x ? 1 : layout->sizes[layout->x];
        } else {
            walk.axes[place].frame_step = frame_step;
            frame_step *= layout->sizes[i];
        }
    }
    return walk;
}

/* Adds samples as far as the fastest axis goes. Returns how many of them that was. */
static size_t add_run(struct fl_stack *stack, struct walk *walk, struct fl_sample_type type,
                      const uint8_t *samples, size_t count)
{
    struct fl_pixel_run run = {0, 0, walk->axes[0].pixel_step, walk->axes[0].frame_step};
    bool wanted = true;
    for (int i = 0; i < walk->rank; i++) {
        run.frame += walk->axes[i].at * walk->axes[i].frame_step;
        run.pixel += walk->axes[i].at * walk->axes[i].pixel_step;
        wanted &= !walk->axes[i].is_channel || walk->axes[i].at == walk->channel;
    }
    count = walk->axes[0].is_channel ? 1 : FL_MIN(count, walk->axes[0].size - walk->axes[0].at);
    if (wanted)
        fl_stack_add(stack, run, type, samples, count);

    walk->axes[0].at += count;
    for (int i = 0; i + 1 < walk->rank && walk->axes[i].at == walk->axes[i].size; i++) {
        walk->axes[i].at = 0;
        walk->axes[i + 1].at++;
    }
    return count;
}

int fl_stack_read_array(struct fl_stack *stack, const struct fl_frames *frames,
                        const struct fl_layout *layout, bool fortran_order,
                        struct fl_cursor *cursor, struct fl_error *error)
{
    FL_TRY(check_frames(stack, frames, error));
    const struct fl_sample_type type = frames->type;
    const uint64_t channels = layout->c < 0 ? 1 : layout->sizes[layout->c];
    uint64_t left = frames->count * frames->width * frames->height;
    if (left * type.bytes > cursor->left / channels)
        return fl_fail(error, -EINVAL,
                       "the file is truncated: %" PRIu64 " frame(s) of " FL_SHAPE_FORMAT
                       " take %" PRIu64 " bytes, and it has %" PRIu64 " for them",
                       frames->count, (int)frames->width, (int)frames->height, left * type.bytes,
                       cursor->left / channels);
    FL_TRY(fl_stack_begin(stack, frames, error));

    struct walk walk = start_walk(layout, fortran_order);
    uint8_t buffer[32768];
    for (left *= channels; left > 0;) {
        const size_t count = FL_MIN(left, sizeof buffer / type.bytes);
        FL_TRY(fl_cursor_read(cursor, buffer, count * type.bytes, error));
        for (size_t i = 0; i < count;)
            i += add_run(stack, &walk, type, buffer + i * type.bytes, count - i);
        left -= count;
    }
    return 0;
}

int fl_stack_read(struct fl_stack *stack, struct fl_frames frames, struct fl_cursor *cursor,
                  struct fl_error *error)
{
    const struct fl_axes axes = {3, {frames.count, frames.height, frames.width}, "tyx"};
    struct fl_layout layout;
    FL_TRY(fl_layout_make(&layout, &axes, &cursor->file->spec, error));
    frames.count = layout.frames;
    frames.height = layout.sizes[layout.y];
    frames.width = layout.sizes[layout.x];
    return fl_stack_read_array(stack, &frames, &layout, false, cursor, error);
}

void fl_stack_free(struct fl_stack *stack)
{
    free(stack->marks);
    free(stack->sums);
    free(stack->absences);
    free(stack->highest);
    free(stack->patches);
    free(stack->levels);
    *stack = (struct fl_stack){0};
}
