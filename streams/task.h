#ifndef FL_STREAMS_TASK_H
#define FL_STREAMS_TASK_H

#include "kernels/compiler/history.h"
#include "streams/accumulator.h"
#include "streams/buffer.h"
#include "streams/level_meter.h"
#include "streams/preview.h"
#include "streams/timeline.h"

enum {
    FL_RESULT_OFFSET = FL_TALLY_BYTES, /* of the pixels in a result's buffer */
};

/* One frame's trip. The caller owns it, and what it points to, and keeps them until it is finished.
 */
struct fl_task {
    struct fl_plan *plan;
    const char *input, *input_view; /* pinned: the address for the host, and for kernels */
    struct fl_buffer *result;       /* of fl_result_bytes() */
    bool restart;                   /* it begins a series */
    uint32_t lost;                  /* frames that never came between the last one and this */
    enum fl_beam_hint beam;
    int history;       /* that the stages have their memory in: one for each source and mode */
    bool forgets;      /* all of that, since it was another source's */
    bool begins_sum;   /* in a plan that sums frames */
    bool more_waiting; /* so that throughput counts for more than this frame's latency */
    struct fl_accumulator *accumulator; /* of the same shape, to add the raw frame to; or NULL */
    struct fl_level_meter *level_meter; /* likewise, to measure it with */
    struct fl_preview *preview;         /* to make of the frame and its result; or NULL */
    int64_t *step_ns; /* zeros, to add the time of each step to, at an event a launch; or NULL */

    bool input_on_device;  /* `input_view` is device memory that holds the frame already */
    bool output_on_device; /* the pictures are made in the result's `block`, and stay there too */
    unsigned unwanted;     /* then a bit for each that is not downloaded */
    /* Optional. Queues more work on the submitter's thread, given an event that follows the frame's
     * kernels. The frame is finished without waiting for that work. */
    int (*then)(void *context, struct fl_event *computed, struct fl_error *error);
    void *context;

    /* Set from its submission until it is finished. */
    struct fl_slot *slot;
    /* Set by finish. */
    struct fl_frame_times times;
    union {
        uint32_t clipped; /* of the result */
        uint32_t clipped_in[FL_MAX_PICTURES];
    };
    uint32_t non_finite;
};

static inline size_t fl_input_bytes(const struct fl_plan *plan)
{
    return fl_shape_pixels(plan->program->input_shape) * fl_dtype_size(plan->program->input_type);
}

static inline size_t fl_result_pixel_bytes(const struct fl_plan *plan)
{
    return plan->program->pictures[0].bytes;
}

/* All its pictures, with the tally before them. */
static inline size_t fl_result_bytes(const struct fl_plan *plan)
{
    return FL_RESULT_OFFSET + fl_program_output_bytes(plan->program);
}

static inline size_t fl_longer_copy_bytes(const struct fl_plan *plan)
{
    return FL_MAX(fl_input_bytes(plan), fl_result_bytes(plan));
}

#endif
