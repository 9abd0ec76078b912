/* Samples and nothing else: the spec says what they are. */
#include <errno.h>
#include <inttypes.h>

#include "proto/files/formats.h"

int fl_raw_read(struct fl_stack *stack, const struct fl_file *file, struct fl_error *error)
{
    const struct fl_spec *spec = &file->spec;
    struct fl_cursor cursor = fl_cursor_at(file, (uint64_t)spec->skip_bytes);
    const uint64_t frame_bytes = fl_shape_pixels(spec->size) * spec->type.bytes;

    if (cursor.left == 0 || cursor.left % frame_bytes)
        return fl_fail(error, -EINVAL,
                       "a frame of " FL_SHAPE_FORMAT " takes %" PRIu64 " bytes, but the file has "
                       "%" PRIu64 " after skip=%" PRId64 ": it is truncated, or size, type or skip "
                       "is wrong",
                       FL_SHAPE_ARGS(spec->size), frame_bytes, cursor.left, spec->skip_bytes);

    const struct fl_frames frames = {.count = cursor.left / frame_bytes,
                                     .height = (uint64_t)spec->size.height,
                                     .width = (uint64_t)spec->size.width,
                                     .type = spec->type};
    return fl_stack_read(stack, frames, &cursor, error);
}
