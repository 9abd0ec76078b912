/* PerkinElmer's, Varex's and Elekta's .his: two headers, then the frames, all little-endian. */
#include <errno.h>

#include "proto/files/formats.h"

/* Offsets of the 16-bit fields in the file header. The corners are inclusive. */
enum {
    IMAGE_HEADER_BYTES = 10,
    LEFT = 12,
    TOP = 14,
    RIGHT = 16,
    BOTTOM = 18,
    FRAMES = 20,
    NUMBER_TYPE = 32,
    FILE_HEADER_BYTES = 68,
};

enum {
    TYPE_DOUBLE = 2,
    TYPE_SHORT = 4,
    TYPE_SIGNED = 8,
    TYPE_LONG = 32,
};

static unsigned field(const uint8_t *header, size_t offset)
{
    return (unsigned)fl_little_endian(header + offset, 2);
}

static int read_type(unsigned code, struct fl_sample_type *type, struct fl_error *error)
{
    const unsigned size = code & ~(unsigned)TYPE_SIGNED;
    if (size == TYPE_DOUBLE)
        *type = (struct fl_sample_type){'f', 8};
    else if (size == TYPE_SHORT || size == TYPE_LONG)
        *type = (struct fl_sample_type){code & TYPE_SIGNED ? 'i' : 'u', size == TYPE_LONG ? 4 : 2};
    else
        return fl_fail(error, -EINVAL,
                       "the .his number type is %u, expected 4 (16 bits), 32 (32 bits) or 2 "
                       "(double), plus 8 if signed",
                       code);
    return 0;
}

int fl_his_read(struct fl_stack *stack, const struct fl_file *file, struct fl_error *error)
{
    uint8_t header[FILE_HEADER_BYTES];
    int rc = fl_file_read(file, 0, header, sizeof header, error);
    if (rc < 0)
        return rc;
    if (field(header, RIGHT) < field(header, LEFT) || field(header, BOTTOM) < field(header, TOP))
        return fl_fail(error, -EINVAL, "the .his header is damaged: its corners are out of order");

    struct fl_frames frames = {.count = field(header, FRAMES),
                               .height = field(header, BOTTOM) - field(header, TOP) + 1,
                               .width = field(header, RIGHT) - field(header, LEFT) + 1};
    struct fl_cursor cursor = fl_cursor_at(file, sizeof header + field(header, IMAGE_HEADER_BYTES));
    rc = read_type(field(header, NUMBER_TYPE), &frames.type, error);
    return rc < 0 ? rc : fl_stack_read(stack, frames, &cursor, error);
}
