/* The scheduler: takes frames up, through their plan and down again, on three streams chained by
 * events, so that frame n+1 goes up while n is computed and n-1 comes down.
 *
 * One thread submits, and one finishes tasks, in the same order. They may be the same thread. */
#ifndef FL_STREAMS_PIPELINE_H
#define FL_STREAMS_PIPELINE_H

#include "streams/batch.h"
#include "streams/task.h"

enum {
    FL_MAX_SLOTS = 64,
    FL_MAX_HISTORIES = 32,
};

struct fl_pipeline_options {
    int slots;
    enum fl_schedule schedule;
    int bands; /* 0 chooses by the frame's size */
    bool spin;
};

struct fl_pipeline;

int fl_pipeline_create(struct fl_pipeline **out, struct fl_device *device, struct fl_memory *memory,
                       struct fl_pipeline_options options, struct fl_error *error);
/* No task may be unfinished, unless the device is lost. */
void fl_pipeline_destroy(struct fl_pipeline *pipeline);

/* The submitter's. Its states on the device are complete once no task is unfinished. */
const struct fl_history *fl_pipeline_history(const struct fl_pipeline *pipeline, int index);

/* How many frames of this plan can share a slot. */
int fl_pipeline_batch_frames(const struct fl_pipeline *pipeline, const struct fl_plan *plan);

/* Waits until a slot is free, or with `all` until every one is. Returns false at the deadline. */
bool fl_pipeline_wait(struct fl_pipeline *pipeline, bool all, int64_t deadline_ns);

/* Puts the task into the open batch, which it must be able to join; or else opens one in a slot,
 * which must be free. Returns 0; -ENOMEM, which leaves the task out and the pipeline sound; or
 * -EIO, which is the end. */
int fl_pipeline_add(struct fl_pipeline *pipeline, struct fl_task *task, struct fl_error *error);
/* Whether a batch is open that can take another task; and whether it can take this one. */
bool fl_pipeline_has_room(const struct fl_pipeline *pipeline);
bool fl_pipeline_may_join(const struct fl_pipeline *pipeline, const struct fl_task *task);
/* Queues the work of the open batch, if there is one; does not wait for the device. Only then may
 * its tasks be finished. Returns 0 or -EIO. */
int fl_pipeline_flush(struct fl_pipeline *pipeline, struct fl_error *error);
/* Adds and flushes. */
int fl_pipeline_submit(struct fl_pipeline *pipeline, struct fl_task *task, struct fl_error *error);

/* Waits until the result is in its buffer, and frees the slot. The other tasks of its batch get
 * their results and figures with it. Returns 0 or -EIO. */
int fl_pipeline_finish(struct fl_pipeline *pipeline, struct fl_task *task, struct fl_error *error);

#endif
