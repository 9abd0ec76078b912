#include "streams/warm_up.h"

#include <errno.h>
#include <string.h>

#include "streams/pipeline.h"

enum {
    SIDE = 64,
    BYTES = SIDE * SIDE,
};

static int run_frame(struct fl_pipeline *pipeline, struct fl_plan *plan, struct fl_buffer *input,
                     struct fl_buffer *result, struct fl_error *error)
{
    for (int i = 0; i < BYTES; i++)
        input->data[i] = (char)(i * 7);
    struct fl_task task = {plan, input->data, input->view, FL_UINT8, result};
    int rc = fl_pipeline_submit(pipeline, &task, error);
    if (rc == 0)
        rc = fl_pipeline_finish(pipeline, &task, error);
    if (rc == 0 && memcmp(result->data + FL_RESULT_OFFSET, input->data, BYTES) != 0)
        return fl_fail(error, -EIO, "a test frame came back from the device changed");
    return rc;
}

int fl_warm_up(struct fl_device *device, struct fl_memory *memory, struct fl_error *error)
{
    const struct fl_recipe recipe = {.output_type = FL_UINT8};
    const struct fl_pipeline_options options = {.slots = 1, .mode = FL_MODE_FRAMES};
    struct fl_settings *settings = NULL;
    struct fl_plan *plan = NULL;
    struct fl_pipeline *pipeline = NULL;
    struct fl_buffer input = {0}, result = {0};

    int rc = fl_settings_create(&settings, &recipe, "regulate k=2", 0, error);
    if (rc == 0)
        rc = fl_plan_create(&plan, settings, (struct fl_shape){SIDE, SIDE}, memory, error);
    if (rc == 0)
        rc = fl_pipeline_create(&pipeline, device, memory, options, error);
    if (rc == 0)
        rc = fl_buffer_map(&input, device, BYTES, FL_PRIVATE, error);
    if (rc == 0)
        rc = fl_buffer_map(&result, device, fl_result_bytes(plan), FL_PRIVATE, error);
    if (rc == 0)
        rc = run_frame(pipeline, plan, &input, &result, error);

    fl_buffer_unmap(&result);
    fl_buffer_unmap(&input);
    fl_pipeline_destroy(pipeline);
    fl_plan_release(plan);
    fl_settings_release(settings);
    return rc;
}
