#include "daemon/pipeline/capture.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct fl_capture *fl_capture_create(enum fl_capture_kind kind, int64_t frames)
{
    struct fl_capture *capture = malloc(sizeof *capture);
    if (capture)
        *capture = (struct fl_capture){.refs = 1, .kind = kind, .wanted = frames};
    return capture;
}

struct fl_capture *fl_capture_hold(struct fl_capture *capture)
{
    capture->refs++;
    return capture;
}

void fl_capture_release(struct fl_capture *capture)
{
    if (!capture || atomic_fetch_sub(&capture->refs, 1) > 1)
        return;
    fl_accumulator_destroy(capture->accumulator);
    fl_level_meter_destroy(capture->level_meter);
    free(capture->decay);
    fl_plan_release(capture->plan);
    free(capture);
}

int fl_capture_plan(struct fl_capture *capture, const struct fl_plan *like,
                    struct fl_memory *memory, struct fl_error *error)
{
    const struct fl_program *program = like->program;
    if (capture->plan && capture->plan_like == program->serial)
        return 0;
    fl_plan_release(capture->plan);
    capture->plan = NULL;
    capture->plan_like = program->serial;

    struct fl_recipe recipe = like->settings->recipe;
    recipe.keeps_stages = true;
    struct fl_settings *keeping = NULL;
    int rc = fl_settings_derive(&keeping, like->settings, &recipe, error);
    if (rc == 0)
        rc = fl_plan_create(&capture->plan, keeping, program->input_shape, program->input_type,
                            memory, error);
    fl_settings_release(keeping);
    return rc;
}

static bool has_other_beam(const struct fl_capture *capture, const struct fl_header *header)
{
    return capture->beam.present && header->beam.present &&
           header->beam.value != capture->beam.value;
}

bool fl_capture_wants(struct fl_capture *capture, const struct fl_header *header,
                      int64_t received_ns)
{
    const int64_t counted = capture->decay ? capture->finished : capture->taken;
    if (capture->failure || counted == capture->wanted || received_ns < capture->since_ns)
        return false;
    if (capture->mode.present && strcmp(capture->mode.value, header->mode.value) != 0)
        return false;
    const bool is_between_pulses = capture->beam.value && has_other_beam(capture, header);
    capture->passed_over += is_between_pulses;
    return !is_between_pulses;
}

static int keep_stages(struct fl_capture *capture, struct fl_task *task, struct fl_memory *memory,
                       struct fl_error *error)
{
    const int rc = fl_capture_plan(capture, task->plan, memory, error);
    if (rc == 0) {
        fl_plan_release(task->plan);
        task->plan = fl_plan_hold(capture->plan);
    }
    return rc;
}

static int add_to_log(struct fl_capture *capture, struct fl_task *task, struct fl_memory *memory,
                      struct fl_error *error)
{
    const struct fl_program *program = task->plan->program;
    if (!capture->level_meter) {
        fl_decay_log_start(capture->decay, program->recipe->calibration.references[FL_DARK]);
        FL_TRY(fl_level_meter_create(&capture->level_meter, program, memory, error));
    }
    task->level_meter = capture->level_meter;
    return 0;
}

static int add_to_sums(struct fl_capture *capture, const struct fl_header *header,
                       struct fl_task *task, struct fl_memory *memory, struct fl_error *error)
{
    const struct fl_header *first = &capture->first;
    if (strcmp(header->mode.value, first->mode.value) != 0)
        return fl_fail(error, -EDOM,
                       "the frames are of several modes, '%s' and '%s'; --mode picks one",
                       first->mode.value, header->mode.value);
    if (header->origin.x || header->origin.y)
        return fl_fail(error, -EDOM, "a frame is only a part of the sensor, from x %d, y %d",
                       header->origin.x, header->origin.y);
    if (!fl_shape_equal(header->shape, first->shape) || header->dtype != first->dtype)
        return fl_fail(error, -EDOM,
                       "the frames changed from " FL_SHAPE_FORMAT " of %s to %d x %d of %s",
                       FL_SHAPE_ARGS(first->shape), fl_dtype_names[first->dtype],
                       FL_SHAPE_ARGS(header->shape), fl_dtype_names[header->dtype]);
    if (strcmp(header->source.value, first->source.value) != 0)
        return fl_fail(error, -EDOM, "the frames came from several sources, '%s' and '%s'",
                       first->source.value, header->source.value);
    if (has_other_beam(capture, header))
        return fl_fail(error, -EDOM, "a frame says that the beam is on; --force overrides this");
    if (capture->decay)
        return add_to_log(capture, task, memory, error);

    if (capture->by_gain && header->dtype != FL_UINT16)
        return fl_fail(error, -EDOM, "the frames are %s, expected a JUNGFRAU's raw uint16",
                       fl_dtype_names[header->dtype]);
    if (!capture->accumulator) {
        FL_TRY(fl_accumulator_create(&capture->accumulator, task->plan->settings, first->shape,
                                     memory, error));
        capture->accumulator->by_gain = capture->by_gain;
    }
    task->accumulator = capture->accumulator;
    return 0;
}

void fl_capture_take(struct fl_capture *capture, const struct fl_header *header, int64_t generation,
                     struct fl_task *task, struct fl_memory *memory)
{
    capture->ended_at = 0;
    if (capture->taken++ == 0) {
        capture->generation = generation;
        capture->first = *header;
        capture->first.meta = NULL;
    }
    struct fl_error error;
    const int rc = capture->kind == FL_CAPTURE_SUMS
                       ? add_to_sums(capture, header, task, memory, &error)
                       : keep_stages(capture, task, memory, &error);
    if (rc < 0)
        fl_capture_fail(capture, rc, &error);
}

void fl_capture_fail(struct fl_capture *capture, int code, const struct fl_error *why)
{
    if (capture->failure)
        return;
    const bool misfits = capture->kind == FL_CAPTURE_SUMS && code == -EINVAL;
    fl_error_set(&capture->error, "%s%s", why->text,
                 misfits ? "; to calibrate for another shape, unload all first" : "");
    capture->failure = code;
}

void fl_capture_finish(struct fl_capture *capture, const struct fl_header *header,
                       const struct fl_tally *tally, uint32_t lost)
{
    if (!capture->decay)
        capture->finished++;
    else if (tally && !capture->failure && capture->finished < capture->wanted)
        capture->finished =
            fl_decay_log_add(capture->decay, tally, header->beam, lost, (int)capture->wanted);
    capture->arrived++;
}
