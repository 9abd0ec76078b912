/* Where the image formats put their frames: a running sum, or for a map the union of marks. */
#ifndef FL_PROTO_FILES_STACK_H
#define FL_PROTO_FILES_STACK_H

#include "proto/files/file.h"
#include "proto/files/layout.h"
#include "proto/files/reference.h"

/* Of a frame's pixels that have data. */
struct fl_level {
    double sum, count;
};

struct fl_stack {
    enum fl_image_role role;
    struct fl_invalid invalid; /* what is left out of the sums, as NaN and infinities are */
    bool invert;               /* of a map: zero marks a pixel */
    uint32_t bits;             /* of a map: those that count, or 0 for all */

    struct fl_shape shape; /* set by the first frame */
    int64_t frames;
    bool is_uint16;

    /* Of the frames that were begun last. */
    int64_t first_frame;
    double all_ones; /* NaN unless that is a marker */
    double scale, offset;

    /* Either `marks`, for a map, or the others. A map that is an array of coordinates has sums. */
    uint8_t *marks;
    double *sums;
    uint32_t *absences; /* in how many frames a pixel had no data */
    float *highest;     /* of a flat: each pixel's highest value, or NaN */
    float *patches;     /* of a dark or flat: see base/patches.h. NaN where there is no data */
    struct fl_level *levels;
    long double squares; /* of all samples */
};

/* Frames of one shape and type. The sides are as the file states them, and not yet checked. */
struct fl_frames {
    uint64_t count, height, width;
    struct fl_sample_type type;
    double scale, offset; /* a sample means offset + scale x its value, unless scale is 0 */
    bool marks_all_ones;  /* by the file's own word */
    bool may_be_pairs;    /* it is an array of two axes, where a map may be coordinates */
};

/* Where samples go: the first, and the steps to each next one. */
struct fl_pixel_run {
    size_t frame; /* among those that were begun last */
    size_t pixel, pixel_step, frame_step;
};

int fl_check_sides(uint64_t width, uint64_t height, struct fl_error *error);

struct fl_frames fl_frames_of(const struct fl_layout *layout, struct fl_sample_type type);

/* Checks and counts frames. Their samples must follow through fl_stack_add(). */
int fl_stack_begin(struct fl_stack *stack, const struct fl_frames *frames, struct fl_error *error);
void fl_stack_add(struct fl_stack *stack, struct fl_pixel_run run, struct fl_sample_type type,
                  const void *samples, size_t count);

/* Does both for an array, once it is sure that all of it is there. */
int fl_stack_read_array(struct fl_stack *stack, const struct fl_frames *frames,
                        const struct fl_layout *layout, bool fortran_order,
                        struct fl_cursor *cursor, struct fl_error *error);
/* The same for frames that lie back to back, of which the spec may choose a channel. */
int fl_stack_read(struct fl_stack *stack, struct fl_frames frames, struct fl_cursor *cursor,
                  struct fl_error *error);

/* Refuses frames that cannot be of one thing, such as darks with a lit one among them, with -EDOM.
 */
int fl_stack_check(const struct fl_stack *stack, struct fl_error *error);

void fl_stack_free(struct fl_stack *stack);

#endif
