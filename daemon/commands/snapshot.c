/* One and the same frame, as it came and after every stage. */
#include <errno.h>
#include <stdlib.h>

#include "daemon/control/commands.h"
#include "daemon/control/control.h"

struct preparation {
    uv_work_t work;
    struct fl_daemon *daemon;
    struct fl_capture *capture;
    struct fl_settings *settings;
};

static int edit_snapshot(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    const struct fl_capture *capture = fl_captures_of(request, FL_CAPTURE_STAGES);
    const struct fl_plan *plan = capture->plan;
    const struct fl_chain *chain = &plan->settings->recipe.chain;
    const struct fl_optional_integer frame = capture->first.frame;
    json_t *stages = json_array();
    json_object_update_new(
        draft->reply,
        json_pack("{so sI so}", "frame", frame.present ? json_integer(frame.value) : json_null(),
                  "generation", plan->settings->generation, "stages", json_incref(stages)));
    draft->only_looks = true;

    int rc = 0;
    for (int i = 0; rc == 0 && i <= chain->count; i++) {
        const struct fl_shape shape = plan->program->kept[i].shape;
        float *pixels = NULL;
        rc = fl_plan_read_kept(plan, i, &pixels, error);
        if (rc == 0)
            fl_request_attach(request, pixels, fl_shape_pixels(shape) * sizeof *pixels);
        json_array_append_new(stages, json_pack("{ss ss s[ii]}", "name",
                                                i ? chain->links[i - 1].name : "raw", "dtype",
                                                "float32", "shape", shape.height, shape.width));
    }
    json_decref(stages);
    return rc;
}

/* So that no frame waits for the plan. If this fails, the pump tries again and words the cause. */
static void prepare(uv_work_t *work)
{
    struct preparation *preparation = (struct preparation *)work;
    const struct fl_frame_spec form = fl_pump_spec(preparation->daemon->pump);
    struct fl_error error;
    if (form.shape.width && fl_capture_plan(preparation->capture, preparation->settings, form,
                                            preparation->daemon->memory, &error) == -EIO)
        fl_ledger_abandon(&preparation->daemon->ledger, &error);
}

static void prepared(uv_work_t *work, int status)
{
    (void)status;
    struct preparation *preparation = (struct preparation *)work;
    fl_captures_await(work->loop->data, FL_CAPTURE_STAGES, edit_snapshot);
    fl_settings_release(preparation->settings);
    free(preparation);
}

void fl_command_snapshot(struct fl_request *request)
{
    struct fl_control *control = request->control;
    struct fl_capture *capture = fl_captures_claim(request, FL_CAPTURE_STAGES, 1);
    if (!capture)
        return;
    struct preparation *preparation = malloc(sizeof *preparation);
    if (!preparation) {
        fl_request_fail(request, -ENOMEM, "no memory for the snapshot");
        return;
    }
    *preparation = (struct preparation){.daemon = control->daemon,
                                        .capture = capture,
                                        .settings = fl_settings_hold(control->daemon->settings)};
    uv_queue_work(&control->loop, &preparation->work, prepare, prepared);
}
