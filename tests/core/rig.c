#include "tests/core/rig.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "tests/core/samples.h"

struct trip {
    struct fl_task task;
    struct fl_buffer input, result;
};

struct rig {
    struct fl_device *device;
    struct fl_memory *memory;
    struct fl_pipeline *pipeline;
    struct fl_plan *plan, *other; /* of the last frame, and of the last of another history */
    int history;
    struct trip trips[FL_MAX_SLOTS];
    int trip_count, finished;
    struct fl_regulator regulators[FL_MAX_HISTORIES];
    struct fl_error *error;
};

struct figure_writer {
    struct fl_reporter reporter;
    struct fl_text text;
};

static void write_number(struct fl_reporter *reporter, const char *name, double value)
{
    fl_text_add(&((struct figure_writer *)reporter)->text, " %s=%a", name, value);
}

static void write_word(struct fl_reporter *reporter, const char *name, const char *word)
{
    fl_text_add(&((struct figure_writer *)reporter)->text, " %s=%s", name, word);
}

static void write_flag(struct fl_reporter *reporter, const char *name, bool value)
{
    write_number(reporter, name, value);
}

static void write_list(struct fl_reporter *reporter, const char *name, const float *values,
                       int count)
{
    for (int i = 0; values && i < count; i++)
        write_number(reporter, name, values[i]);
}

static int fit(struct rig *rig, struct fl_buffer *buffer, size_t bytes)
{
    if (buffer->size >= bytes)
        return 0;
    fl_buffer_unmap(buffer);
    return fl_buffer_map(buffer, rig->device, bytes, FL_PRIVATE, rig->error);
}

static int prepare(struct rig *rig, const struct rig_frame *frame, struct trip *trip)
{
    int rc = 0;
    if (frame->history != rig->history && rig->plan && rig->plan->settings != frame->settings) {
        struct fl_plan *last = rig->plan;
        rig->plan = rig->other;
        rig->other = last;
    }
    rig->history = frame->history;
    if (!rig->plan || rig->plan->settings != frame->settings ||
        !fl_shape_equal(rig->plan->program->input_shape, frame->shape) ||
        rig->plan->program->input_type != frame->dtype) {
        fl_plan_release(rig->plan);
        rig->plan = NULL;
        rc = fl_plan_create(&rig->plan, frame->settings, frame->shape, frame->dtype, rig->memory,
                            rig->error);
        if (rc == 0)
            rc = fl_plan_await_kernels(rig->plan, rig->error);
    }
    const size_t bytes = fl_shape_pixels(frame->shape) * fl_dtype_size(frame->dtype);
    if (rc == 0)
        rc = fit(rig, &trip->input, bytes);
    if (rc == 0)
        rc = fit(rig, &trip->result, fl_result_bytes(rig->plan));
    if (rc < 0)
        return rc;

    memcpy(trip->input.data, frame->pixels, bytes);
    /* Differs from run to run, so that no two can agree on a pixel that neither wrote. */
    static unsigned char poison;
    memset(trip->result.data, ++poison, trip->result.size);
    trip->task = (struct fl_task){
        fl_plan_hold(rig->plan), trip->input.data, trip->input.view, &trip->result,
        frame->restart,          frame->lost,      frame->beam,      frame->history};
    trip->task.forgets = frame->forgets;
    return 0;
}

static int finish(struct rig *rig, struct trip *trip, struct rig_result *result)
{
    struct fl_task *task = &trip->task;
    const int rc = fl_pipeline_finish(rig->pipeline, task, rig->error);
    if (rc < 0)
        return rc;

    result->dtype = task->plan->program->pictures[0].dtype;
    result->times = task->times;
    result->bytes = fl_result_pixel_bytes(task->plan);
    result->pixels = require_memory(result->bytes);
    memcpy(result->pixels, trip->result.data + FL_RESULT_OFFSET, result->bytes);

    struct figure_writer writer = {{write_number, write_word, write_list, write_flag},
                                   fl_text_over(result->figures, sizeof result->figures)};
    fl_text_add(&writer.text, "clipped=%u non_finite=%u", task->clipped, task->non_finite);
    writer.reporter.advice =
        fl_program_advise(task->plan->program, (const struct fl_tally *)trip->result.data,
                          (struct fl_freshness){0}, &rig->regulators[task->history]);
    fl_program_report(task->plan->program, (const struct fl_tally *)trip->result.data,
                      &writer.reporter);
    fl_plan_release(task->plan);
    task->plan = NULL;
    return 0;
}

static int finish_oldest(struct rig *rig, struct rig_result *results)
{
    const int oldest = rig->finished++;
    FL_TRY(fl_pipeline_flush(rig->pipeline, rig->error));
    return finish(rig, &rig->trips[oldest % rig->trip_count], &results[oldest]);
}

static int run_frames(struct rig *rig, const struct rig_frame *frames, struct rig_result *results,
                      int count)
{
    for (int i = 0; i < count; i++) {
        struct trip *trip = &rig->trips[i % rig->trip_count];
        if (i - rig->finished == rig->trip_count)
            FL_TRY(finish_oldest(rig, results));
        FL_TRY(prepare(rig, &frames[i], trip));
        trip->task.more_waiting = i + 1 < count && frames[i + 1].waiting;
        if (!fl_pipeline_may_join(rig->pipeline, &trip->task)) {
            FL_TRY(fl_pipeline_flush(rig->pipeline, rig->error));
            while (!fl_pipeline_wait(rig->pipeline, false, 0))
                FL_TRY(finish_oldest(rig, results));
        }
        FL_TRY(fl_pipeline_add(rig->pipeline, &trip->task, rig->error));
        if (!trip->task.more_waiting)
            FL_TRY(fl_pipeline_flush(rig->pipeline, rig->error));
    }
    while (rig->finished < count)
        FL_TRY(finish_oldest(rig, results));
    return 0;
}

int rig_run(struct fl_device *device, struct fl_pipeline_options options,
            const struct rig_frame *frames, struct rig_result *results, int count,
            struct fl_error *error)
{
    struct rig *rig = require_memory(sizeof *rig);
    rig->device = device;
    rig->error = error;
    memset(results, 0, count * sizeof *results);
    rig->trip_count = options.schedule == FL_SCHEDULE_SERIAL ? 1 : options.slots;
    for (int i = 0; i < count; i++)
        if (frames[i].waiting)
            rig->trip_count = FL_MAX_SLOTS;

    int rc = fl_memory_create(&rig->memory, device, error);
    if (rc == 0)
        rc = fl_pipeline_create(&rig->pipeline, device, rig->memory, options, error);
    if (rc == 0)
        rc = run_frames(rig, frames, results, count);

    for (int i = 0; i < rig->trip_count; i++) {
        fl_plan_release(rig->trips[i].task.plan);
        fl_buffer_unmap(&rig->trips[i].input);
        fl_buffer_unmap(&rig->trips[i].result);
    }
    fl_plan_release(rig->plan);
    fl_plan_release(rig->other);
    fl_pipeline_destroy(rig->pipeline);
    fl_memory_destroy(rig->memory);
    free(rig);
    return rc;
}

void rig_free_results(struct rig_result *results, int count)
{
    for (int i = 0; i < count; i++)
        free(results[i].pixels);
}

bool rig_results_agree(const struct rig_result *expected, const struct rig_result *got, int count,
                       struct fl_error *difference)
{
    for (int i = 0; i < count; i++) {
        size_t same = 0;
        while (same < FL_MIN(expected[i].bytes, got[i].bytes) &&
               expected[i].pixels[same] == got[i].pixels[same])
            same++;
        if (same < FL_MAX(expected[i].bytes, got[i].bytes))
            return fl_fail(difference, false, "result %d differs from byte %zu of %zu", i, same,
                           got[i].bytes);
        if (strcmp(expected[i].figures, got[i].figures) != 0)
            return fl_fail(difference, false, "result %d has %.230s, expected %.230s", i,
                           got[i].figures, expected[i].figures);
    }
    return true;
}
