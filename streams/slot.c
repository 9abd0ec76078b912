#include "streams/slot.h"

#include <errno.h>
#include <stdlib.h>

enum {
    /* Frames up to this size follow each other sooner than a sleeping thread wakes, so the slots
     * would run empty. They are polled for. */
    POLLED_BYTES = 4 << 20,
};

int fl_slot_init(struct fl_slot *slot, struct fl_device *device, struct fl_memory *memory,
                 struct fl_error *error)
{
    slot->memory = memory;
    return fl_stopwatch_init(&slot->watch, device, error);
}

void fl_slot_destroy(struct fl_slot *slot)
{
    fl_stopwatch_destroy(&slot->watch);
    for (int i = 0; slot->memory && i < FL_MAX_BATCH; i++) {
        slot->memory->give_back(slot->memory, slot->frames[i].input);
        slot->memory->give_back(slot->memory, slot->frames[i].output);
        fl_leftovers_give_back(&slot->frames[i].leftovers, slot->memory);
    }
    free(slot->rows_done);
}

static bool uploads(const struct fl_slot *slot, const struct fl_task *task)
{
    return slot->schedule != FL_SCHEDULE_MAPPED && !task->input_on_device;
}

/* What the kernels write to: laid out as the result's buffer, though the tally is the slot's. */
static char *output_of(const struct fl_slot *slot, const struct fl_slot_frame *frame)
{
    if (frame->task->output_on_device)
        return frame->task->result->block;
    return slot->schedule == FL_SCHEDULE_MAPPED ? frame->task->result->view : frame->output;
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

static int make_room_for_steps(struct fl_slot *slot, const struct fl_program *program,
                               struct fl_error *error)
{
    if (program->step_count > slot->rows_done_size) {
        int *larger = realloc(slot->rows_done, program->step_count * sizeof *larger);
        if (!larger)
            return fl_fail(error, -ENOMEM, "no memory for the plan's steps");
        slot->rows_done = larger;
        slot->rows_done_size = program->step_count;
    }
    struct fl_device *device = slot->watch.device;
    for (int i = 0; device->reserve && i < program->step_count; i++)
        FL_TRY(device->reserve(device, &program->steps[i].job, error));
    return 0;
}

int fl_slot_add(struct fl_slot *slot, struct fl_task *task, struct fl_history *history,
                struct fl_error *error)
{
    struct fl_slot_frame *frame = &slot->frames[slot->count];
    if (slot->count == 0 || task->plan != frame[-1].task->plan)
        FL_TRY(make_room_for_steps(slot, task->plan->program, error));

    const bool only_tally = slot->schedule == FL_SCHEDULE_MAPPED || task->output_on_device;
    const size_t output_bytes = only_tally ? FL_TALLY_BYTES : fl_result_bytes(task->plan);
    if (frame->output_size < output_bytes)
        frame->counted = (struct fl_slot_counts){0};
    FL_TRY(grow(slot->memory, &frame->output, &frame->output_size, output_bytes, error));
    FL_TRY(grow(slot->memory, &frame->input, &frame->input_size,
                uploads(slot, task) ? fl_input_bytes(task->plan) : 0, error));

    if (!fl_history_fit(history, task->plan->program, task->forgets, &frame->leftovers)) {
        FL_TRY(fl_memory_fault(slot->memory, error));
        return fl_fail(error, -ENOMEM,
                       "no device memory for what the stages remember of this source");
    }
    frame->task = task;
    frame->history = history;
    task->slot = slot;
    slot->count++;
    return 0;
}

/* One band of a frame, or a whole batch, while it is being queued. */
struct band {
    struct fl_slot *slot;
    struct fl_error *error;
    int number;
    int rows_made, rows_down; /* so far, in the frame */
};

static bool is_last(const struct band *band)
{
    return band->number == band->slot->bands - 1;
}

static enum fl_stream stream_for(const struct fl_slot *slot, enum fl_work work)
{
    static const enum fl_stream own[] = {FL_STREAM_UPLOAD, FL_STREAM_COMPUTE, FL_STREAM_DOWNLOAD};
    const bool one_stream =
        slot->schedule == FL_SCHEDULE_SERIAL || slot->schedule == FL_SCHEDULE_MAPPED;
    return one_stream ? FL_STREAM_COMPUTE : own[work];
}

/* The start is recorded after the wait, so that no measured time includes waiting. */
static int begin(const struct band *band, enum fl_work work)
{
    struct fl_stopwatch *watch = &band->slot->watch;
    const enum fl_stream stream = stream_for(band->slot, work);
    if (work != FL_WORK_UPLOAD && stream != stream_for(band->slot, work - 1))
        FL_TRY(watch->device->wait(watch->device, stream,
                                   fl_stopwatch_end(watch, band->number, work - 1), band->error));
    return fl_stopwatch_start(watch, band->number, work, stream, band->error);
}

static int end(const struct band *band, enum fl_work work)
{
    struct fl_stopwatch *watch = &band->slot->watch;
    return watch->device->record(watch->device, stream_for(band->slot, work),
                                 fl_stopwatch_end(watch, band->number, work), band->error);
}

/* Joins the copy before it, if it goes on where that one ends in the same blocks. */
static void add_copy(struct fl_copies *copies, char *to, const char *from, size_t first, size_t end)
{
    const int last = copies->count - 1;
    if (first == end)
        return;
    if (first && last >= 0 && (char *)copies->to[last] + copies->bytes[last] == to + first &&
        (const char *)copies->from[last] + copies->bytes[last] == from + first) {
        copies->bytes[last] += end - first;
        return;
    }
    copies->to[copies->count] = to + first;
    copies->from[copies->count] = from + first;
    copies->bytes[copies->count++] = end - first;
}

static int queue_copies(const struct band *band, enum fl_work work, const struct fl_copies *copies)
{
    struct fl_device *device = band->slot->watch.device;
    const enum fl_stream stream = stream_for(band->slot, work);
    FL_TRY(begin(band, work));
    if (copies->count > 1 && device->copy_all)
        FL_TRY(device->copy_all(device, stream, copies, band->error));
    else
        for (int i = 0; i < copies->count; i++)
            FL_TRY(device->copy(device, stream, copies->to[i], copies->from[i], copies->bytes[i],
                                band->error));
    return end(band, work);
}

/* The rows of the input that so many bands cover. */
static int rows_in(const struct band *band, const struct fl_program *program, int bands)
{
    return program->input_shape.height * bands / band->slot->bands;
}

static int upload(const struct band *band)
{
    const struct fl_slot *slot = band->slot;
    struct fl_copies copies;
    copies.count = 0;
    for (const struct fl_slot_frame *frame = slot->frames; frame < slot->frames + slot->count;
         frame++) {
        const struct fl_program *program = frame->task->plan->program;
        const size_t row_bytes =
            (size_t)program->input_shape.width * fl_dtype_size(program->input_type);
        if (uploads(slot, frame->task))
            add_copy(&copies, frame->input, frame->task->input,
                     rows_in(band, program, band->number) * row_bytes,
                     rows_in(band, program, band->number + 1) * row_bytes);
    }
    return queue_copies(band, FL_WORK_UPLOAD, &copies);
}

/* Takes each step as far down the frame as its input allows. */
static int launch_steps(struct band *band, const struct fl_task *task, const struct fl_frame_io *io)
{
    struct fl_slot *slot = band->slot;
    struct fl_device *device = slot->watch.device;
    const struct fl_program *program = task->plan->program;
    band->rows_made = rows_in(band, program, band->number + 1);
    for (int i = 0; i < program->step_count; i++) {
        const struct fl_step *step = &program->steps[i];
        const int first = band->number ? slot->rows_done[i] : 0;
        const int last = is_last(band) ? step->rows : FL_MAX(band->rows_made - step->reach, 0);
        struct fl_job job;
        if (fl_program_job(program, i, io, first, last, &job)) {
            FL_TRY(device->launch(device, FL_STREAM_COMPUTE, &job, band->error));
            if (task->step_ns)
                FL_TRY(fl_stopwatch_lap(&slot->watch, band->number, i, band->error));
        }
        slot->rows_done[i] = last;
        if (!step->aside)
            band->rows_made = last;
    }
    return 0;
}

static int compute_frame(struct band *band, const struct fl_slot_frame *frame)
{
    const struct fl_task *task = frame->task;
    const struct fl_program *program = task->plan->program;
    struct fl_device *device = band->slot->watch.device;
    const struct fl_frame_io io = {
        .input = uploads(band->slot, task) ? frame->input : task->input_view,
        .history = frame->history,
        .lost = task->lost,
        .output = output_of(band->slot, frame) + FL_RESULT_OFFSET,
        .tally = (struct fl_tally *)frame->output,
        .on_host_memory = band->slot->schedule == FL_SCHEDULE_MAPPED,
        .beam = task->beam,
    };

    if (task->restart && band->number == 0)
        fl_history_restart(frame->history);
    if (task->begins_sum && band->number == 0)
        fl_history_begin_sum(frame->history, program);
    FL_TRY(launch_steps(band, task, &io));
    if (!is_last(band))
        return 0;

    if (task->accumulator) {
        struct fl_job job;
        fl_accumulator_job(task->accumulator, program, &io, &job);
        FL_TRY(device->launch(device, FL_STREAM_COMPUTE, &job, band->error));
    }
    if (task->level_meter) {
        struct fl_job jobs[FL_LEVEL_METER_JOBS];
        fl_level_meter_jobs(task->level_meter, program, &io, jobs);
        for (int i = 0; i < FL_LEVEL_METER_JOBS; i++)
            FL_TRY(device->launch(device, FL_STREAM_COMPUTE, &jobs[i], band->error));
    }
    if (task->preview)
        FL_TRY(fl_preview_launch(task->preview, device, program, &io, band->error));
    fl_history_advance(frame->history, program);
    return 0;
}

static int compute(struct band *band)
{
    FL_TRY(begin(band, FL_WORK_COMPUTE));
    for (int i = 0; i < band->slot->count; i++)
        FL_TRY(compute_frame(band, &band->slot->frames[i]));
    return end(band, FL_WORK_COMPUTE);
}

/* The tally and the outlets' pictures are complete only with the last band. */
static void add_downloads(struct fl_copies *copies, const struct band *band,
                          const struct fl_slot_frame *frame)
{
    const struct fl_task *task = frame->task;
    const struct fl_program *program = task->plan->program;
    if (is_last(band))
        add_copy(copies, task->result->data, frame->output, 0, FL_TALLY_BYTES);
    if (band->slot->schedule == FL_SCHEDULE_MAPPED && !task->output_on_device)
        return;

    const size_t row_bytes = program->pictures[0].bytes / program->output_shape.height;
    for (int i = 0; i < (is_last(band) ? program->picture_count : 1); i++) {
        const size_t offset = FL_RESULT_OFFSET + program->pictures[i].offset;
        const size_t first = i ? 0 : band->rows_down * row_bytes;
        const size_t end = is_last(band) ? program->pictures[i].bytes : band->rows_made * row_bytes;
        if (!(task->unwanted >> i & 1))
            add_copy(copies, task->result->data, output_of(band->slot, frame), offset + first,
                     offset + end);
    }
}

static int download(struct band *band)
{
    _Static_assert(FL_MAX_BATCH * (1 + FL_MAX_PICTURES) <= FL_MAX_COPIES, "they go in one call");
    struct fl_copies copies;
    copies.count = 0;
    for (int i = 0; i < band->slot->count; i++)
        add_downloads(&copies, band, &band->slot->frames[i]);
    band->rows_down = band->rows_made;
    return queue_copies(band, FL_WORK_DOWNLOAD, &copies);
}

/* All uploads come first, or the link would wait while a band's other work is being queued. */
int fl_slot_queue(struct fl_slot *slot, struct fl_error *error)
{
    struct band band = {slot, error};
    for (; slot->schedule != FL_SCHEDULE_MAPPED && band.number < slot->bands; band.number++)
        FL_TRY(upload(&band));
    for (band.number = 0; band.number < slot->bands; band.number++) {
        FL_TRY(compute(&band));
        FL_TRY(download(&band));
    }

    struct fl_event *computed = fl_stopwatch_end(&slot->watch, slot->bands - 1, FL_WORK_COMPUTE);
    for (int i = 0; i < slot->count; i++) {
        const struct fl_task *task = slot->frames[i].task;
        if (task->then)
            FL_TRY(task->then(task->context, computed, error));
    }
    return 0;
}

/* Waits band by band, so that the earlier ones are timed while the later ones still run. */
static int await_and_time(struct fl_slot *slot, struct fl_anchor *anchor,
                          struct fl_frame_times *times, struct fl_error *error)
{
    const struct fl_task *task = slot->frames[0].task;
    const bool soon = slot->alone || fl_longer_copy_bytes(task->plan) <= POLLED_BYTES ||
                      (task->input_on_device && task->unwanted & 1);
    for (int band = 0; band < slot->bands; band++)
        FL_TRY(fl_stopwatch_await(&slot->watch, band, soon, anchor, times, task->step_ns, error));
    fl_stopwatch_move_anchor(&slot->watch, slot->schedule, anchor);
    return 0;
}

/* The frames of a batch are alike, so each is given an equal part of its times. */
static void share_times(struct fl_frame_times *times, const struct fl_frame_times *batch, int index,
                        int count)
{
    times->schedule = batch->schedule;
    times->span_count = batch->span_count;
    for (int i = 0; i < batch->span_count; i++) {
        const struct fl_span *span = &batch->spans[i];
        const int64_t ns = span->end_ns - span->start_ns;
        times->spans[i] = (struct fl_span){span->start_ns + ns * index / count,
                                           span->start_ns + ns * (index + 1) / count, span->work};
    }
}

static void read_counts(struct fl_slot_frame *frame)
{
    struct fl_task *task = frame->task;
    const struct fl_tally *tally = (const struct fl_tally *)task->result->data;
    struct fl_slot_counts *counted = &frame->counted;
    for (int picture = 0; picture < FL_MAX_PICTURES; picture++) {
        task->clipped_in[picture] = fl_tally_clipped(tally, picture) - counted->clipped[picture];
        counted->clipped[picture] += task->clipped_in[picture];
    }
    task->non_finite = tally->non_finite - counted->non_finite;
    counted->non_finite = tally->non_finite;
}

int fl_slot_finish(struct fl_slot *slot, struct fl_anchor *anchor, struct fl_error *error)
{
    struct fl_frame_times times = {slot->schedule};
    FL_TRY(await_and_time(slot, anchor, &times, error));
    for (int i = 0; i < slot->count; i++) {
        struct fl_slot_frame *frame = &slot->frames[i];
        share_times(&frame->task->times, &times, i, slot->count);
        read_counts(frame);
        fl_leftovers_give_back(&frame->leftovers, slot->memory);
        frame->task->slot = NULL;
    }
    slot->count = 0;
    return 0;
}
