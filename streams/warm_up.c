#include "streams/warm_up.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "streams/pipeline.h"

enum {
    SIDE = 64,
    BYTES = SIDE * SIDE,
};

struct fl_warm_up {
    struct fl_settings *settings;
    struct fl_plan *plan;
    struct fl_pipeline *pipeline;
    struct fl_buffer input, result;
};

int fl_warm_up_run(struct fl_warm_up *warm_up, struct fl_error *error)
{
    const struct fl_buffer *input = &warm_up->input;
    struct fl_task task = {warm_up->plan, input->data, input->view, &warm_up->result};
    input->data[0]++; /* or the last run's result would pass for this one's */
    FL_TRY(fl_pipeline_submit(warm_up->pipeline, &task, error));
    FL_TRY(fl_pipeline_finish(warm_up->pipeline, &task, error));
    if (memcmp(warm_up->result.data + FL_RESULT_OFFSET, input->data, BYTES) != 0)
        return fl_fail(error, -EIO, "a test frame came back from the device changed");
    return 0;
}

int fl_warm_up_create(struct fl_warm_up **out, struct fl_device *device, struct fl_memory *memory,
                      struct fl_error *error)
{
    struct fl_warm_up *own = *out = calloc(1, sizeof *own);
    if (!own)
        return fl_fail(error, -ENOMEM, "no memory for a test frame");

    const struct fl_recipe recipe = {.output_type = FL_UINT8, .interpreted = true};
    const struct fl_pipeline_options options = {.slots = 1, .schedule = FL_SCHEDULE_FRAMES};
    FL_TRY(fl_settings_create(&own->settings, &recipe, "regulate", 0, error));
    FL_TRY(fl_plan_create(&own->plan, own->settings, (struct fl_shape){SIDE, SIDE}, FL_UINT8,
                          memory, error));
    FL_TRY(fl_pipeline_create(&own->pipeline, device, memory, options, error));
    FL_TRY(fl_buffer_map(&own->input, device, BYTES, FL_PRIVATE, error));
    FL_TRY(fl_buffer_map(&own->result, device, fl_result_bytes(own->plan), FL_PRIVATE, error));
    for (int i = 0; i < BYTES; i++)
        own->input.data[i] = (char)(i * 7);
    return fl_warm_up_run(own, error);
}

void fl_warm_up_destroy(struct fl_warm_up *warm_up)
{
    if (!warm_up)
        return;
    fl_buffer_unmap(&warm_up->result);
    fl_buffer_unmap(&warm_up->input);
    fl_pipeline_destroy(warm_up->pipeline);
    fl_plan_release(warm_up->plan);
    fl_settings_release(warm_up->settings);
    free(warm_up);
}
