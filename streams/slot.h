/* The device memory and events of one frame in flight, or of a batch of them, and the queueing of
 * their work. A slot is the submitter's until it is queued, and then the finisher's. */
#ifndef FL_STREAMS_SLOT_H
#define FL_STREAMS_SLOT_H

#include "streams/batch.h"
#include "streams/stopwatch.h"
#include "streams/task.h"

/* What a slot has for each of its frames. */
struct fl_slot_frame {
    struct fl_task *task;
    struct fl_history *history;
    char *input, *output; /* the output starts with the tally */
    size_t input_size, output_size;
    struct fl_slot_counts {
        uint32_t clipped[FL_MAX_PICTURES], non_finite;
    } counted;                     /* as the tally last stood */
    struct fl_leftovers leftovers; /* of the frames before, which are done when this one is */
};

struct fl_slot {
    struct fl_memory *memory;
    struct fl_stopwatch watch;
    enum fl_schedule schedule;
    int bands;  /* a batch has one */
    bool alone; /* nothing else was under way: someone is waiting for just this frame */
    int *rows_done, rows_done_size; /* for each step, while a frame is being queued */
    int count;
    struct fl_slot_frame frames[FL_MAX_BATCH];
};

/* Takes a zeroed slot, which is to be destroyed even after a failure. */
int fl_slot_init(struct fl_slot *slot, struct fl_device *device, struct fl_memory *memory,
                 struct fl_error *error);
void fl_slot_destroy(struct fl_slot *slot);

/* Does all that can fail without harm. The slot's schedule is set, and its tasks are of one size.
 */
int fl_slot_add(struct fl_slot *slot, struct fl_task *task, struct fl_history *history,
                struct fl_error *error);
int fl_slot_queue(struct fl_slot *slot, struct fl_error *error);
/* Waits for the results of all its tasks, sets their figures, and empties the slot. */
int fl_slot_finish(struct fl_slot *slot, struct fl_anchor *anchor, struct fl_error *error);

#endif
