/** reference: commands snapshot
 * `fluorod-ctl snapshot DIR` saves the next frame as `00-raw.tif`, and the same frame after each
 * stage as `01-offset.tif` and so on, in float32. It replaces files of those names. With
 * `--format png` each picture has 8 bits, from its 0.5th to its 99.5th percentile.
 *
 * A snapshot changes no bit of the frame's result, or of what temporal stages remember. It takes 4
 * bytes for each pixel and stage on the device.
 *
 * The reply has `frame`, `generation` and `stages`, each with `name`, `dtype` and `shape`. A binary
 * part with the pixels follows for each.
 */
#include <errno.h>

#include "daemon/commands/context.h"
#include "daemon/pipeline/planner.h"

struct members {
    double timeout_ms;
    const char *mode;

    uv_work_t work;
    struct fl_capture *capture;
    struct fl_plan *like; /* that the next frame is expected to get; or NULL */
};

static int edit(struct fl_request *request, struct fl_draft *draft, struct fl_error *error)
{
    const struct members *members = request->members;
    const struct fl_capture *capture = members->capture;
    const struct fl_plan *plan = capture->plan;
    const struct fl_chain *chain = &plan->settings->recipe.chain;
    const struct fl_optional_integer frame = capture->first.frame;
    json_t *stages = json_array();
    json_object_update_new(
        draft->reply,
        json_pack("{so sI so}", "frame", frame.present ? json_integer(frame.value) : json_null(),
                  "generation", capture->generation, "stages", json_incref(stages)));
    draft->keeps_settings = true;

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

/* So that no frame waits for the plan. If this fails, the pump tries again and reports the cause.
 */
static void prepare(uv_work_t *work)
{
    const struct fl_request *request = work->data;
    const struct members *members = request->members;
    const struct fl_frame_path *path = request->context->path;
    struct fl_error error;
    if (members->like &&
        fl_capture_plan(members->capture, members->like, path->memory, &error) == -EIO)
        fl_ledger_abandon(path->ledger, &error);
}

static void prepared(uv_work_t *work, int status)
{
    (void)status;
    const struct fl_request *request = work->data;
    const struct members *members = request->members;
    fl_plan_release(members->like);
    fl_capture_requests_await(request->context->captures, FL_CAPTURE_STAGES, edit);
}

static void ended(struct fl_request *request)
{
    fl_capture_requests_release(request->context->captures, FL_CAPTURE_STAGES);
}

static void run(struct fl_request *request)
{
    struct members *members = request->members;
    const struct fl_context *context = request->context;
    const struct fl_capture_request *waiting = fl_capture_requests_claim(
        context->captures, FL_CAPTURE_STAGES, request, 1, members->timeout_ms, members->mode);
    if (!waiting)
        return;
    request->ended = ended;
    members->capture = waiting->capture;
    const struct fl_mode *mode =
        members->mode ? fl_modes_find(context->current->modes, members->mode, NULL) : NULL;
    members->like = mode && mode->plan ? fl_plan_hold(mode->plan)
                                       : fl_planner_last_plan(context->path->planner);
    members->work.data = request;
    uv_queue_work(context->loop, &members->work, prepare, prepared);
}

static const struct fl_member members[] = {
    {FL_MEMBER(struct members, timeout_ms), "give up when no frame comes for this long",
     FL_TIMEOUT(30000, 1)},
    {FL_MEMBER(struct members, mode), "take the next frame of this mode", .usage = "--mode NAME"},
    {0},
};

const struct fl_command fl_command_snapshot = {
    .name = "snapshot",
    .summary = "Save the next frame as it came, and after every stage",
    .members = members,
    .members_size = sizeof(struct members),
    .waits = true,
    .run = run,
};
