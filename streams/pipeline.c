#include "streams/pipeline.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/thread.h"
#include "streams/slot.h"

enum {
    /* What the link could carry in the time that one more band costs. */
    BAND_COST_BYTES = 450 << 10,
    FORCED_BANDS = 3,

    /* Timing a slot takes the host as long as the copy of a small frame, and idles the link for
     * several microseconds. So while frames up to this size keep coming, a run of them is timed now
     * and then: a run, since overlap is between neighbours. */
    SAMPLED_BYTES = 20 << 20,
    TIMED_RUN = 32,
    TIMED_PERIOD = 512,
};

struct fl_pipeline {
    struct fl_device *device;
    struct fl_pipeline_options options;

    /* The submitter's. */
    struct fl_memory *memory;
    struct fl_history histories[FL_MAX_HISTORIES];
    int next_slot;
    bool is_open;   /* that slot has tasks, whose work is not queued yet */
    unsigned crowd; /* frames that have come with no pause between them */

    struct fl_anchor anchor; /* the finisher's */

    struct fl_monitor monitor;
    int busy;
    struct fl_slot slots[];
};

int fl_pipeline_create(struct fl_pipeline **out, struct fl_device *device, struct fl_memory *memory,
                       struct fl_pipeline_options options, struct fl_error *error)
{
    if (options.schedule == FL_SCHEDULE_SERIAL)
        options.slots = 1;
    struct fl_pipeline *pipeline =
        calloc(1, sizeof *pipeline + options.slots * sizeof(struct fl_slot));
    if (!pipeline)
        return fl_fail(error, -ENOMEM, "no memory for the pipeline");
    pipeline->device = device;
    pipeline->memory = memory;
    pipeline->options = options;
    fl_monitor_init(&pipeline->monitor, options.spin);

    int rc = device->create_event(device, FL_EVENT_TIMED, &pipeline->anchor.event, error);
    for (int i = 0; rc == 0 && i < options.slots; i++)
        rc = fl_slot_init(&pipeline->slots[i], device, memory, error);
    if (rc < 0)
        fl_pipeline_destroy(pipeline);
    else
        *out = pipeline;
    return rc;
}

void fl_pipeline_destroy(struct fl_pipeline *pipeline)
{
    if (!pipeline)
        return;
    for (int i = 0; i < pipeline->options.slots; i++)
        fl_slot_destroy(&pipeline->slots[i]);
    for (int i = 0; i < FL_MAX_HISTORIES; i++)
        fl_history_destroy(&pipeline->histories[i], pipeline->memory);
    if (pipeline->anchor.event)
        pipeline->device->destroy_event(pipeline->device, pipeline->anchor.event);
    fl_monitor_destroy(&pipeline->monitor);
    free(pipeline);
}

const struct fl_history *fl_pipeline_history(const struct fl_pipeline *pipeline, int index)
{
    return &pipeline->histories[index];
}

int fl_pipeline_batch_frames(const struct fl_pipeline *pipeline, const struct fl_plan *plan)
{
    return fl_batch_frames(pipeline->device, fl_longer_copy_bytes(plan));
}

bool fl_pipeline_wait(struct fl_pipeline *pipeline, bool all, int64_t deadline_ns)
{
    const int most = all ? 0 : pipeline->options.slots - 1;
    fl_monitor_enter(&pipeline->monitor);
    while (pipeline->busy > most && fl_monitor_wait(&pipeline->monitor, deadline_ns))
        continue;
    const bool ready = pipeline->busy <= most;
    fl_monitor_leave(&pipeline->monitor);
    return ready;
}

/* Whole frames give the most throughput. But a frame that comes alone has nothing to overlap with
 * except itself. */
static enum fl_schedule choose_schedule(const struct fl_pipeline *pipeline,
                                        const struct fl_task *task, bool alone)
{
    if (pipeline->options.schedule != FL_SCHEDULE_AUTO)
        return pipeline->options.schedule;
    if (pipeline->device->shares_memory)
        return FL_SCHEDULE_MAPPED;
    if (task->input_on_device)
        return FL_SCHEDULE_FRAMES;
    if (alone && task->plan->program->pointwise && !task->output_on_device)
        return FL_SCHEDULE_MAPPED;
    const bool is_large = fl_input_bytes(task->plan) >= 4 * BAND_COST_BYTES;
    return alone && is_large ? FL_SCHEDULE_BANDS : FL_SCHEDULE_FRAMES;
}

static int choose_bands(const struct fl_pipeline *pipeline, const struct fl_task *task)
{
    /* With n bands, one n-th of the copies is left without overlap, and there are n times the fixed
     * costs. The sum is least at the square root. */
    int bands = (int)sqrt((double)fl_input_bytes(task->plan) / BAND_COST_BYTES);
    if (pipeline->options.bands || bands < 2)
        bands = pipeline->options.bands ? pipeline->options.bands : FORCED_BANDS;
    bands = FL_MIN(bands, FL_MAX_BANDS);
    return FL_MIN(bands, task->plan->program->input_shape.height);
}

/* How many tasks may share the slot with this, its first. */
static int batch_limit(const struct fl_pipeline *pipeline, const struct fl_slot *slot,
                       const struct fl_task *first)
{
    if (slot->schedule != FL_SCHEDULE_FRAMES || slot->alone || first->step_ns)
        return 1;
    return fl_pipeline_batch_frames(pipeline, first->plan);
}

static int open_slot(struct fl_pipeline *pipeline, struct fl_slot *slot, const struct fl_task *task,
                     struct fl_error *error)
{
    slot->alone = !task->more_waiting && fl_pipeline_wait(pipeline, true, 0);
    pipeline->device->crowded = !slot->alone;
    slot->schedule = choose_schedule(pipeline, task, slot->alone);
    slot->bands = slot->schedule == FL_SCHEDULE_BANDS ? choose_bands(pipeline, task) : 1;

    const bool is_sampled = slot->schedule == FL_SCHEDULE_FRAMES && !slot->alone &&
                            !task->step_ns && !pipeline->device->shares_memory &&
                            fl_longer_copy_bytes(task->plan) <= SAMPLED_BYTES;
    pipeline->crowd = is_sampled ? pipeline->crowd + 1 : 0;
    const bool timed = pipeline->crowd < TIMED_PERIOD || pipeline->crowd % TIMED_PERIOD < TIMED_RUN;
    const int laps = task->step_ns ? task->plan->program->step_count * slot->bands : 0;
    return fl_stopwatch_reset(&slot->watch, timed, slot->bands, laps, error);
}

bool fl_pipeline_has_room(const struct fl_pipeline *pipeline)
{
    const struct fl_slot *slot = &pipeline->slots[pipeline->next_slot];
    return pipeline->is_open && slot->count < batch_limit(pipeline, slot, slot->frames[0].task);
}

static bool are_of_one_size(const struct fl_plan *a, const struct fl_plan *b)
{
    return fl_input_bytes(a) == fl_input_bytes(b) && fl_result_bytes(a) == fl_result_bytes(b);
}

bool fl_pipeline_may_join(const struct fl_pipeline *pipeline, const struct fl_task *task)
{
    const struct fl_slot *slot = &pipeline->slots[pipeline->next_slot];
    if (!fl_pipeline_has_room(pipeline) || task->forgets || task->step_ns ||
        !are_of_one_size(task->plan, slot->frames[0].task->plan))
        return false;
    /* Fitting a history to another plan or source would change it under the tasks before. */
    for (int i = 0; i < slot->count; i++)
        if (slot->frames[i].task->history == task->history &&
            slot->frames[i].task->plan != task->plan)
            return false;
    return true;
}

int fl_pipeline_add(struct fl_pipeline *pipeline, struct fl_task *task, struct fl_error *error)
{
    struct fl_slot *slot = &pipeline->slots[pipeline->next_slot];
    if (pipeline->is_open)
        pipeline->crowd++;
    else
        FL_TRY(open_slot(pipeline, slot, task, error));
    FL_TRY(fl_slot_add(slot, task, &pipeline->histories[task->history], error));
    pipeline->is_open = true;
    return 0;
}

int fl_pipeline_flush(struct fl_pipeline *pipeline, struct fl_error *error)
{
    if (!pipeline->is_open)
        return 0;
    pipeline->is_open = false;
    /* Half a frame's work cannot be taken back, whatever the cause. */
    struct fl_slot *slot = &pipeline->slots[pipeline->next_slot];
    if (fl_slot_queue(slot, error) < 0) {
        slot->count = 0;
        return -EIO;
    }

    pipeline->next_slot = (pipeline->next_slot + 1) % pipeline->options.slots;
    fl_monitor_enter(&pipeline->monitor);
    pipeline->busy++;
    fl_monitor_leave(&pipeline->monitor);
    return 0;
}

int fl_pipeline_submit(struct fl_pipeline *pipeline, struct fl_task *task, struct fl_error *error)
{
    FL_TRY(fl_pipeline_add(pipeline, task, error));
    return fl_pipeline_flush(pipeline, error);
}

int fl_pipeline_finish(struct fl_pipeline *pipeline, struct fl_task *task, struct fl_error *error)
{
    if (!task->slot)
        return 0; /* it was finished with the first of its batch */
    if (fl_slot_finish(task->slot, &pipeline->anchor, error) < 0)
        return -EIO;
    fl_monitor_enter(&pipeline->monitor);
    pipeline->busy--;
    fl_monitor_leave_changed(&pipeline->monitor);
    return 0;
}

/** reference: flags Batches
 *
 * On a GPU, small frames that have queued up share a slot: up to 8 of 1 MiB, 4 of 2 MiB or 2 of
 * 4 MiB, going by the larger of frame and result. One call then copies them all, and one set of
 * events serves them all. No frame waits for a batch to fill: the daemon takes what is there when a
 * slot is free, so a frame that comes alone goes alone. Frames of several modes share a batch if
 * they and their results are of one size.
 *
 * A batch counts as one frame wherever `--slots` sizes a pool of results, and so it does in the
 * usual number of a [ring](ring.md)'s cells. The frames of a batch are each given an equal part of
 * its `upload_us`, `compute_us` and `download_us`. While `timing` is taken by pass, there are no
 * batches.
 */
