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
    struct fl_plan *plan;
    struct trip trips[FL_MAX_SLOTS];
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

static int submit(struct rig *rig, const struct rig_frame *frame, struct trip *trip)
{
    int rc = 0;
    if (!rig->plan || rig->plan->settings != frame->settings ||
        !fl_shape_equal(rig->plan->program->input_shape, frame->shape) ||
        rig->plan->program->input_type != frame->dtype) {
        fl_plan_release(rig->plan);
        rig->plan = NULL;
        rc = fl_plan_create(&rig->plan, frame->settings, frame->shape, frame->dtype, rig->memory,
                            rig->error);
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
    return fl_pipeline_submit(rig->pipeline, &trip->task, rig->error);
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

int rig_run(struct fl_device *device, struct fl_pipeline_options options,
            const struct rig_frame *frames, struct rig_result *results, int count,
            struct fl_error *error)
{
    struct rig *rig = require_memory(sizeof *rig);
    rig->device = device;
    rig->error = error;
    memset(results, 0, count * sizeof *results);
    const int slots = options.mode == FL_MODE_SERIAL ? 1 : options.slots;

    int rc = fl_memory_create(&rig->memory, device, error);
    if (rc == 0)
        rc = fl_pipeline_create(&rig->pipeline, device, rig->memory, options, error);
    for (int i = 0; rc == 0 && i < count + slots; i++) {
        if (i >= slots)
            rc = finish(rig, &rig->trips[i % slots], &results[i - slots]);
        if (rc == 0 && i < count)
            rc = submit(rig, &frames[i], &rig->trips[i % slots]);
    }

    for (int i = 0; i < slots; i++) {
        fl_plan_release(rig->trips[i].task.plan);
        fl_buffer_unmap(&rig->trips[i].input);
        fl_buffer_unmap(&rig->trips[i].result);
    }
    fl_plan_release(rig->plan);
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
