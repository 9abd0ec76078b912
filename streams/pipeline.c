#include "streams/pipeline.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/thread.h"
#include "streams/stopwatch.h"

enum {
    /* What the link could carry in the time that one more band costs. */
    BAND_COST_BYTES = 450 << 10,
    FORCED_BANDS = 3,

    /* Timing a frame takes about as long as copying a small one. So while those keep coming,
     * a run of them is timed now and then: a run, since overlap is between neighbours. */
    SMALL_BYTES = 1 << 20,
    TIMED_RUN = 32,
    TIMED_PERIOD = 512,

    /* Frames up to this size follow each other sooner than a sleeping thread wakes, so the slots
     * would run empty. They are polled for. */
    POLLED_BYTES = 4 << 20,
};

/* The device memory and events of one frame in flight. */
struct fl_slot {
    char *input, *output; /* the output starts with the tally */
    size_t input_size, output_size;
    struct counts {
        uint32_t clipped[FL_MAX_PICTURES], non_finite;
    } counted; /* as the tally last stood */

    enum fl_mode mode;
    int bands;
    bool alone; /* nothing else was under way: someone is waiting for just this frame */
    struct fl_stopwatch watch;
    struct fl_leftovers leftovers; /* of the frames before, which are done when this one is */
};

struct fl_pipeline {
    struct fl_device *device;
    struct fl_memory *memory;
    struct fl_pipeline_options options;

    /* The submitter's. */
    struct fl_history histories[FL_MAX_HISTORIES];
    int *rows_done; /* for each step of the frame being queued */
    int rows_done_size;
    int next_slot;
    unsigned crowd; /* small frames that have come with no pause between them */

    struct fl_anchor anchor; /* the finisher's */

    struct fl_monitor monitor;
    int busy;
    struct fl_slot slots[];
};

int fl_pipeline_create(struct fl_pipeline **out, struct fl_device *device, struct fl_memory *memory,
                       struct fl_pipeline_options options, struct fl_error *error)
{
    if (options.mode == FL_MODE_SERIAL)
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
        rc = fl_stopwatch_init(&pipeline->slots[i].watch, device, error);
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
    struct fl_device *device = pipeline->device;
    for (struct fl_slot *slot = pipeline->slots; slot < pipeline->slots + pipeline->options.slots;
         slot++) {
        fl_stopwatch_destroy(&slot->watch);
        pipeline->memory->give_back(pipeline->memory, slot->input);
        pipeline->memory->give_back(pipeline->memory, slot->output);
        fl_leftovers_give_back(&slot->leftovers, pipeline->memory);
    }
    for (int i = 0; i < FL_MAX_HISTORIES; i++)
        fl_history_destroy(&pipeline->histories[i], pipeline->memory);
    if (pipeline->anchor.event)
        device->destroy_event(device, pipeline->anchor.event);
    fl_monitor_destroy(&pipeline->monitor);
    free(pipeline->rows_done);
    free(pipeline);
}

size_t fl_result_pixel_bytes(const struct fl_plan *plan)
{
    return plan->program->pictures[0].bytes;
}

size_t fl_result_bytes(const struct fl_plan *plan)
{
    return FL_RESULT_OFFSET + fl_program_output_bytes(plan->program);
}

static size_t input_bytes(const struct fl_task *task)
{
    const struct fl_program *program = task->plan->program;
    return fl_shape_pixels(program->input_shape) * fl_dtype_size(program->input_type);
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
static enum fl_mode choose_mode(const struct fl_pipeline *pipeline, const struct fl_task *task,
                                bool alone)
{
    if (pipeline->options.mode != FL_MODE_AUTO)
        return pipeline->options.mode;
    if (pipeline->device->shares_memory)
        return FL_MODE_MAPPED;
    if (task->input_on_device)
        return FL_MODE_FRAMES;
    if (alone && task->plan->program->pointwise && !task->output_on_device)
        return FL_MODE_MAPPED;
    return alone && input_bytes(task) >= 4 * BAND_COST_BYTES ? FL_MODE_BANDS : FL_MODE_FRAMES;
}

static int choose_bands(const struct fl_pipeline *pipeline, const struct fl_task *task)
{
    /* With n bands, one n-th of the copies is left without overlap, and there are n times the fixed
     * costs. The sum is least at the square root. */
    int bands = (int)sqrt((double)input_bytes(task) / BAND_COST_BYTES);
    if (pipeline->options.bands || bands < 2)
        bands = pipeline->options.bands ? pipeline->options.bands : FORCED_BANDS;
    bands = FL_MIN(bands, FL_MAX_BANDS);
    return FL_MIN(bands, task->plan->program->input_shape.height);
}

static size_t longer_copy_bytes(const struct fl_task *task)
{
    return FL_MAX(input_bytes(task), fl_result_pixel_bytes(task->plan));
}

static bool choose_timed(struct fl_pipeline *pipeline, const struct fl_slot *slot,
                         const struct fl_task *task)
{
    const bool crowded = slot->mode == FL_MODE_FRAMES && !slot->alone && !task->step_ns &&
                         longer_copy_bytes(task) <= SMALL_BYTES && !pipeline->device->shares_memory;
    pipeline->crowd = crowded ? pipeline->crowd + 1 : 0;
    return pipeline->crowd < TIMED_PERIOD || pipeline->crowd % TIMED_PERIOD < TIMED_RUN;
}

static int grow(struct fl_memory *memory, char **block, size_t *size, size_t needed,
                struct fl_error *error)
{
    if (*size >= needed)
        return 0;
    memory->give_back(memory, *block);
    *block = memory->take(memory, NULL, needed);
    *size = *block ? needed : 0;
    if (*block)
        return 0;
    FL_TRY(fl_memory_fault(memory, error));
    return fl_fail(error, -ENOMEM, "no device memory for a frame of %zu bytes", needed);
}

static bool uploads(const struct fl_slot *slot, const struct fl_task *task)
{
    return slot->mode != FL_MODE_MAPPED && !task->input_on_device;
}

/* What the kernels write to: laid out as the result's buffer, though the tally is the slot's. */
static char *output_of(const struct fl_slot *slot, const struct fl_task *task)
{
    if (task->output_on_device)
        return task->result->block;
    return slot->mode == FL_MODE_MAPPED ? task->result->view : slot->output;
}

/* Everything that can fail without harm, before any work is queued. */
static int make_room(struct fl_pipeline *pipeline, struct fl_slot *slot, const struct fl_task *task,
                     struct fl_error *error)
{
    const int steps = task->plan->program->step_count;
    if (steps > pipeline->rows_done_size) {
        int *larger = realloc(pipeline->rows_done, steps * sizeof *larger);
        if (!larger)
            return fl_fail(error, -ENOMEM, "no memory for the plan's steps");
        pipeline->rows_done = larger;
        pipeline->rows_done_size = steps;
    }
    struct fl_device *device = pipeline->device;
    for (int i = 0; device->reserve && i < steps; i++)
        FL_TRY(device->reserve(device, &task->plan->program->steps[i].job, error));
    FL_TRY(fl_stopwatch_reset(&slot->watch, choose_timed(pipeline, slot, task),
                              task->step_ns ? steps * slot->bands : 0, error));

    const bool only_tally = slot->mode == FL_MODE_MAPPED || task->output_on_device;
    const size_t output_bytes = only_tally ? FL_TALLY_BYTES : fl_result_bytes(task->plan);
    if (slot->output_size < output_bytes)
        slot->counted = (struct counts){0};
    FL_TRY(grow(pipeline->memory, &slot->output, &slot->output_size, output_bytes, error));
    FL_TRY(grow(pipeline->memory, &slot->input, &slot->input_size,
                uploads(slot, task) ? input_bytes(task) : 0, error));

    if (fl_history_fit(&pipeline->histories[task->history], task->plan->program, task->forgets,
                       &slot->leftovers))
        return 0;
    FL_TRY(fl_memory_fault(pipeline->memory, error));
    return fl_fail(error, -ENOMEM, "no device memory for what the stages remember of this source");
}

/* One band of a frame, while it is being queued. */
struct band {
    struct fl_pipeline *pipeline;
    const struct fl_task *task;
    struct fl_slot *slot;
    int number;
    int rows_made, rows_down; /* so far, in the frame */
    struct fl_error *error;
};

static bool is_last(const struct band *band)
{
    return band->number == band->slot->bands - 1;
}

static enum fl_stream stream_for(const struct fl_slot *slot, enum fl_work work)
{
    static const enum fl_stream own[] = {FL_STREAM_UPLOAD, FL_STREAM_COMPUTE, FL_STREAM_DOWNLOAD};
    const bool one_stream = slot->mode == FL_MODE_SERIAL || slot->mode == FL_MODE_MAPPED;
    return one_stream ? FL_STREAM_COMPUTE : own[work];
}

/* The start is recorded behind the wait, so that no measured time includes waiting. */
static int begin(const struct band *band, enum fl_work work)
{
    struct fl_device *device = band->pipeline->device;
    struct fl_stopwatch *watch = &band->slot->watch;
    const enum fl_stream stream = stream_for(band->slot, work);
    if (work != FL_WORK_UPLOAD && stream != stream_for(band->slot, work - 1))
        FL_TRY(device->wait(device, stream, fl_stopwatch_end(watch, band->number, work - 1),
                            band->error));
    return fl_stopwatch_start(watch, band->number, work, stream, band->error);
}

static int end(const struct band *band, enum fl_work work)
{
    struct fl_device *device = band->pipeline->device;
    return device->record(device, stream_for(band->slot, work),
                          fl_stopwatch_end(&band->slot->watch, band->number, work), band->error);
}

static int copy(const struct band *band, enum fl_work work, char *to, const char *from,
                size_t first, size_t last)
{
    struct fl_device *device = band->pipeline->device;
    if (first == last)
        return 0;
    return device->copy(device, stream_for(band->slot, work), to + first, from + first,
                        last - first, band->error);
}

/* The rows of the input that so many bands cover. */
static int rows_in(const struct band *band, int bands)
{
    return band->task->plan->program->input_shape.height * bands / band->slot->bands;
}

static int upload(const struct band *band)
{
    const size_t row_bytes = input_bytes(band->task) / rows_in(band, band->slot->bands);

    FL_TRY(begin(band, FL_WORK_UPLOAD));
    if (uploads(band->slot, band->task))
        FL_TRY(copy(band, FL_WORK_UPLOAD, band->slot->input, band->task->input,
                    rows_in(band, band->number) * row_bytes,
                    rows_in(band, band->number + 1) * row_bytes));
    return end(band, FL_WORK_UPLOAD);
}

static int launch(const struct band *band, int step, const struct fl_job *job)
{
    struct fl_device *device = band->pipeline->device;
    FL_TRY(device->launch(device, FL_STREAM_COMPUTE, job, band->error));
    if (!band->task->step_ns)
        return 0;
    return fl_stopwatch_lap(&band->slot->watch, band->number, step, band->error);
}

/* Takes each step as far down the frame as its input allows. */
static int compute(struct band *band)
{
    const struct fl_task *task = band->task;
    const struct fl_program *program = task->plan->program;
    struct fl_device *device = band->pipeline->device;
    const bool mapped = band->slot->mode == FL_MODE_MAPPED;
    const struct fl_frame_io io = {
        .input = uploads(band->slot, task) ? band->slot->input : task->input_view,
        .history = &band->pipeline->histories[task->history],
        .lost = task->lost,
        .output = output_of(band->slot, task) + FL_RESULT_OFFSET,
        .tally = (struct fl_tally *)band->slot->output,
        .on_host_memory = mapped,
        .beam = task->beam,
    };

    FL_TRY(begin(band, FL_WORK_COMPUTE));
    band->rows_made = rows_in(band, band->number + 1);
    for (int i = 0; i < program->step_count; i++) {
        const struct fl_step *step = &program->steps[i];
        const int first = band->number ? band->pipeline->rows_done[i] : 0;
        const int last = is_last(band) ? step->rows : FL_MAX(band->rows_made - step->reach, 0);
        struct fl_job job;
        if (fl_program_job(program, i, &io, first, last, &job))
            FL_TRY(launch(band, i, &job));
        band->pipeline->rows_done[i] = last;
        if (!step->aside)
            band->rows_made = last;
    }
    if (task->accumulator && is_last(band)) {
        struct fl_job job;
        fl_accumulator_job(task->accumulator, program, &io, &job);
        FL_TRY(device->launch(device, FL_STREAM_COMPUTE, &job, band->error));
    }
    if (task->preview && is_last(band))
        FL_TRY(fl_preview_launch(task->preview, device, program, &io, band->error));
    return end(band, FL_WORK_COMPUTE);
}

static int download_wanted(struct band *band)
{
    const struct fl_task *task = band->task;
    const struct fl_program *program = task->plan->program;
    char *to = task->result->data + FL_RESULT_OFFSET;
    const char *from = task->result->block + FL_RESULT_OFFSET;
    const size_t row_bytes = program->pictures[0].bytes / program->output_shape.height;

    FL_TRY(begin(band, FL_WORK_DOWNLOAD));
    if (!(task->unwanted & 1))
        FL_TRY(copy(band, FL_WORK_DOWNLOAD, to, from, band->rows_down * row_bytes,
                    is_last(band) ? program->pictures[0].bytes : band->rows_made * row_bytes));
    band->rows_down = band->rows_made;
    for (int i = 1; is_last(band) && i < program->picture_count; i++) {
        const struct fl_picture *picture = &program->pictures[i];
        if (!(task->unwanted >> i & 1))
            FL_TRY(copy(band, FL_WORK_DOWNLOAD, to, from, picture->offset,
                        picture->offset + picture->bytes));
    }
    if (is_last(band))
        FL_TRY(copy(band, FL_WORK_DOWNLOAD, task->result->data, band->slot->output, 0,
                    FL_TALLY_BYTES));
    return end(band, FL_WORK_DOWNLOAD);
}

static int download(struct band *band)
{
    const struct fl_plan *plan = band->task->plan;
    const size_t row_bytes = fl_result_pixel_bytes(plan) / plan->program->output_shape.height;
    const bool mapped = band->slot->mode == FL_MODE_MAPPED;
    const int rows = mapped ? 0 : band->rows_made;
    /* The outlets' pictures lie behind the result, and are made in the last band. */
    const size_t last =
        is_last(band) && !mapped ? fl_result_bytes(plan) : FL_RESULT_OFFSET + rows * row_bytes;
    size_t first = FL_RESULT_OFFSET + band->rows_down * row_bytes;
    band->rows_down = rows;

    FL_TRY(begin(band, FL_WORK_DOWNLOAD));
    /* The tally is complete with the last band, and rides along if that starts at the top. */
    if (is_last(band) && first == FL_RESULT_OFFSET)
        first = 0;
    else if (is_last(band))
        FL_TRY(copy(band, FL_WORK_DOWNLOAD, band->task->result->data, band->slot->output, 0,
                    FL_TALLY_BYTES));
    FL_TRY(copy(band, FL_WORK_DOWNLOAD, band->task->result->data, band->slot->output, first, last));
    return end(band, FL_WORK_DOWNLOAD);
}

/* All uploads come first, or the link would wait while a band's other work is being queued. */
static int queue_bands(struct band *band)
{
    const struct fl_task *task = band->task;
    const int bands = band->slot->bands;
    for (; band->slot->mode != FL_MODE_MAPPED && band->number < bands; band->number++)
        FL_TRY(upload(band));
    for (band->number = 0; band->number < bands; band->number++) {
        FL_TRY(compute(band));
        FL_TRY(task->output_on_device ? download_wanted(band) : download(band));
    }
    if (!task->then)
        return 0;
    return task->then(task->context,
                      fl_stopwatch_end(&band->slot->watch, bands - 1, FL_WORK_COMPUTE),
                      band->error);
}

int fl_pipeline_submit(struct fl_pipeline *pipeline, struct fl_task *task, struct fl_error *error)
{
    struct fl_slot *slot = &pipeline->slots[pipeline->next_slot];
    slot->alone = !task->more_waiting && fl_pipeline_wait(pipeline, true, 0);
    pipeline->device->crowded = !slot->alone;
    slot->mode = choose_mode(pipeline, task, slot->alone);
    slot->bands = slot->mode == FL_MODE_BANDS ? choose_bands(pipeline, task) : 1;
    FL_TRY(make_room(pipeline, slot, task, error));

    struct fl_history *history = &pipeline->histories[task->history];
    if (task->restart)
        fl_history_restart(history);
    /* Half a frame's work cannot be taken back, whatever the cause. */
    if (queue_bands(&(struct band){pipeline, task, slot, .error = error}) < 0)
        return -EIO;
    fl_history_advance(history, task->plan->program);

    task->slot = slot;
    pipeline->next_slot = (pipeline->next_slot + 1) % pipeline->options.slots;
    fl_monitor_enter(&pipeline->monitor);
    pipeline->busy++;
    fl_monitor_leave(&pipeline->monitor);
    return 0;
}

/* Waits band by band, so that the earlier ones are timed while the later ones still run. */
static int await_and_time(struct fl_pipeline *pipeline, struct fl_task *task,
                          struct fl_error *error)
{
    struct fl_slot *slot = task->slot;
    struct fl_device *device = pipeline->device;
    const bool soon = slot->alone || longer_copy_bytes(task) <= POLLED_BYTES ||
                      (task->input_on_device && task->unwanted & 1);
    task->times.mode = slot->mode;
    task->times.span_count = 0;
    for (int band = 0; band < slot->bands; band++) {
        FL_TRY(device->synchronize(device, fl_stopwatch_end(&slot->watch, band, FL_WORK_DOWNLOAD),
                                   soon, error));
        FL_TRY(fl_stopwatch_read(&slot->watch, band, &pipeline->anchor, &task->times, task->step_ns,
                                 error));
    }
    fl_stopwatch_move_anchor(&slot->watch, slot->mode, &pipeline->anchor);
    return 0;
}

int fl_pipeline_finish(struct fl_pipeline *pipeline, struct fl_task *task, struct fl_error *error)
{
    if (await_and_time(pipeline, task, error) < 0)
        return -EIO;

    const struct fl_tally *tally = (const struct fl_tally *)task->result->data;
    struct counts *counted = &task->slot->counted;
    for (int picture = 0; picture < FL_MAX_PICTURES; picture++) {
        task->clipped_in[picture] = fl_tally_clipped(tally, picture) - counted->clipped[picture];
        counted->clipped[picture] += task->clipped_in[picture];
    }
    task->non_finite = tally->non_finite - counted->non_finite;
    counted->non_finite = tally->non_finite;
    fl_leftovers_give_back(&task->slot->leftovers, pipeline->memory);

    fl_monitor_enter(&pipeline->monitor);
    pipeline->busy--;
    fl_monitor_leave_changed(&pipeline->monitor);
    return 0;
}
