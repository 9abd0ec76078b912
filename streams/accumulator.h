/* Sums of raw frames, on the device. A task that names an accumulator adds its frame to it. */
#ifndef FL_STREAMS_ACCUMULATOR_H
#define FL_STREAMS_ACCUMULATOR_H

#include "kernels/ops/sums.h"
#include "streams/plan.h"

struct fl_accumulator {
    struct fl_settings *settings; /* the first frame's, for the level of saturation */
    struct fl_shape shape;
    struct fl_memory *memory;
    struct fl_pixel_sums *sums; /* on the device */
    /* The frames are a JUNGFRAU's, and `sums` holds a struct fl_jungfrau_sums for each pixel. The
     * creator may set it. */
    bool by_gain;
};

/* Returns 0 or an error of the device. Any thread. */
int fl_accumulator_create(struct fl_accumulator **out, struct fl_settings *settings,
                          struct fl_shape shape, struct fl_memory *memory, struct fl_error *error);
/* Its tasks must have finished, here and in the next. */
void fl_accumulator_destroy(struct fl_accumulator *accumulator);

/* Of the sums for each pixel, and the patches that follow them. */
size_t fl_accumulator_bytes(struct fl_shape shape);

/* Fills that many bytes of `sums`. */
int fl_accumulator_read(const struct fl_accumulator *accumulator, struct fl_pixel_sums *sums,
                        struct fl_error *error);

/* `program` is the frame's own, since one frame may have markers that the next has not. */
void fl_accumulator_job(const struct fl_accumulator *accumulator, const struct fl_program *program,
                        const struct fl_frame_io *io, struct fl_job *job);

#endif
