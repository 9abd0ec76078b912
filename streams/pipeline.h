/* The scheduler: takes frames up, through their plan and down again, on three streams chained by
 * events, so that frame n+1 goes up while n is computed and n-1 comes down.
 *
 * One thread submits, and one finishes tasks, in the same order. They may be the same thread. */
#ifndef FL_STREAMS_PIPELINE_H
#define FL_STREAMS_PIPELINE_H

#include "kernels/compiler/history.h"
#include "streams/accumulator.h"
#include "streams/buffer.h"
#include "streams/preview.h"
#include "streams/timeline.h"

enum {
    FL_MAX_SLOTS = 64,
    FL_MAX_HISTORIES = 32,
    FL_RESULT_OFFSET = FL_TALLY_BYTES, /* of the pixels in a result's buffer */
};

struct fl_pipeline_options {
    int slots;
    enum fl_mode mode;
    int bands; /* 0 chooses by the frame's size */
    bool spin;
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
    int history;       /* that the stages have their memory in: one for each source */
    bool forgets;      /* all of that, since it was another source's */
    bool more_waiting; /* so that throughput counts for more than this frame's latency */
    struct fl_accumulator *accumulator; /* of the same shape, to add the raw frame to; or NULL */
    struct fl_preview *preview;         /* to make of the frame and its result; or NULL */
    int64_t *step_ns; /* zeros, to add the time of each step to, at an event a launch; or NULL */

    bool input_on_device;  /* `input_view` is device memory that holds the frame already */
    bool output_on_device; /* the pictures are made in the result's `block`, and stay there too */
    unsigned unwanted;     /* then a bit for each that is not downloaded */
    /* Optional. Queues more work on the submitter's thread, given an event that follows the frame's
     * kernels. The frame is finished without waiting for that work. */
    int (*then)(void *context, struct fl_event *computed, struct fl_error *error);
    void *context;

    /* Set by submit. */
    struct fl_slot *slot;
    /* Set by finish. */
    struct fl_frame_times times;
    union {
        uint32_t clipped; /* of the result */
        uint32_t clipped_in[FL_MAX_PICTURES];
    };
    uint32_t non_finite;
};

struct fl_pipeline;

int fl_pipeline_create(struct fl_pipeline **out, struct fl_device *device, struct fl_memory *memory,
                       struct fl_pipeline_options options, struct fl_error *error);
/* No task may be unfinished, unless the device is lost. */
void fl_pipeline_destroy(struct fl_pipeline *pipeline);

/* The pixels of a plan's result; and all its pictures, with the tally before them. */
size_t fl_result_pixel_bytes(const struct fl_plan *plan);
size_t fl_result_bytes(const struct fl_plan *plan);

/* Waits until a slot is free, or with `all` until every one is. Returns false at the deadline. */
bool fl_pipeline_wait(struct fl_pipeline *pipeline, bool all, int64_t deadline_ns);

/* Queues the task's work in a slot, which must be free; does not wait for the device. Returns 0;
 * -ENOMEM, which leaves the task unsubmitted and the pipeline sound; or -EIO, which is the end. */
int fl_pipeline_submit(struct fl_pipeline *pipeline, struct fl_task *task, struct fl_error *error);

/* Waits until the result is in its buffer, and frees the slot. Returns 0 or -EIO. */
int fl_pipeline_finish(struct fl_pipeline *pipeline, struct fl_task *task, struct fl_error *error);

#endif
