/* Where the image formats put their frames: a running sum, or for a map the union of marks. */
#ifndef FL_PROTO_FILES_STACK_H
#define FL_PROTO_FILES_STACK_H

#include "proto/files/file.h"
#include "proto/files/reference.h"

enum {
    FL_MAX_RANK = 8
};

struct fl_stack {
    enum fl_image_role role;
    bool invert;   /* of a map: zero marks a pixel */
    uint32_t bits; /* of a map: those that count, or 0 for all */

    struct fl_shape shape; /* set by the first frame */
    int64_t frames;
    bool is_uint16;
    double *sums;   /* NULL for a map */
    uint8_t *marks; /* only for a map */
};

/* Frames of one shape and type. The sides are as the file states them, and not yet checked. */
struct fl_frames {
    uint64_t count, height, width;
    struct fl_sample_type type;
    bool fortran_order;
};

/* Takes the last two axes of an array as the image, and the others as its frames. */
int fl_frames_from_axes(struct fl_frames *frames, const uint64_t *axes, int rank,
                        struct fl_error *error);

int fl_check_sides(uint64_t width, uint64_t height, struct fl_error *error);

/* Checks and counts frames. Their samples must follow through fl_stack_add(). */
int fl_stack_begin(struct fl_stack *stack, const struct fl_frames *frames, struct fl_error *error);

/* Adds `count` samples to the pixels `first`, `first + step`, ... */
void fl_stack_add(struct fl_stack *stack, size_t first, size_t step, struct fl_sample_type type,
                  const void *samples, size_t count);

/* Does both for frames that lie back to back, once it is sure that they are all there. */
int fl_stack_read(struct fl_stack *stack, const struct fl_frames *frames, struct fl_cursor *cursor,
                  struct fl_error *error);

void fl_stack_free(struct fl_stack *stack);

#endif
