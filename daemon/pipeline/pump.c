#include "daemon/pipeline/pump.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "daemon/pipeline/plan_cache.h"
#include "daemon/pipeline/sums.h"
#include "daemon/shutdown.h"
#include "streams/nvtx.h"
#include "streams/warm_up.h"

/* How long the reading of an image waits for frames that are under way. */
#define PATIENCE_NS (10 * FL_NS_PER_S)

struct image_order {
    struct fl_held_image *image;
    struct fl_error *error;
    int rc;
    bool is_done;
};

struct fl_pump {
    struct fl_pump_context context;
    struct fl_thread thread;
    _Atomic bool forgets;

    /* The thread's. */
    struct fl_modes *modes;
    struct fl_plan_cache cache;
    uint64_t noted; /* the serial of the last frame's program */
    struct fl_histories histories;
    struct fl_sum_count sums[FL_MAX_HISTORIES];
    struct fl_message *batch[FL_MAX_BATCH]; /* added to the pipeline, and not yet flushed */
    int batch_count;
    int64_t seq; /* that egress will give the next frame */

    struct fl_monitor monitor;
    struct fl_modes *offered;
    struct fl_plan *newest_plan; /* for status; or NULL */
    struct fl_capture *captures[FL_CAPTURE_KINDS];
    struct fl_recent_frames recent;
    struct image_order *_Atomic order; /* until the pump has taken it */
};

/* Inside the monitor. One that the pump has made stays as long as its settings do. */
static struct fl_plan *newest_plan_in(const struct fl_pump *pump, const struct fl_modes *modes)
{
    const char *name = pump->recent.each[0].mode;
    const struct fl_mode *mode = fl_modes_find(modes, *name ? name : NULL, NULL);
    struct fl_plan *plan = pump->newest_plan;
    if (!mode || !plan || fl_settings_given(plan->settings) != mode->settings)
        plan = mode ? mode->plan : NULL;
    return plan ? fl_plan_hold(plan) : NULL;
}

void fl_pump_offer(struct fl_pump *pump, struct fl_modes *modes)
{
    fl_monitor_enter(&pump->monitor);
    struct fl_modes *unused = pump->offered;
    struct fl_plan *older_plan = pump->newest_plan;
    pump->offered = fl_modes_hold(modes);
    pump->newest_plan = newest_plan_in(pump, modes);
    fl_monitor_leave(&pump->monitor);
    fl_plan_release(older_plan);
    fl_modes_release(unused);
}

void fl_pump_capture(struct fl_pump *pump, enum fl_capture_kind kind, struct fl_capture *capture)
{
    fl_monitor_enter(&pump->monitor);
    struct fl_capture *last = pump->captures[kind];
    pump->captures[kind] = capture ? fl_capture_hold(capture) : NULL;
    if (capture)
        capture->since_ns = fl_now_ns();
    fl_monitor_leave(&pump->monitor);
    fl_capture_release(last);
}

void fl_pump_forget(struct fl_pump *pump)
{
    pump->forgets = true;
}

static void forget_if_told(struct fl_pump *pump)
{
    if (atomic_exchange(&pump->forgets, false))
        pump->histories = (struct fl_histories){0};
}

static void join_captures(struct fl_pump *pump, struct fl_message *frame)
{
    fl_monitor_enter(&pump->monitor);
    for (int kind = 0; kind < FL_CAPTURE_KINDS; kind++)
        if (pump->captures[kind] &&
            fl_capture_wants(pump->captures[kind], &frame->header, frame->received_ns))
            frame->captures[kind] = fl_capture_hold(pump->captures[kind]);
    fl_monitor_leave(&pump->monitor);
}

struct fl_recent_frames fl_pump_recent(struct fl_pump *pump)
{
    fl_monitor_enter(&pump->monitor);
    const struct fl_recent_frames recent = pump->recent;
    fl_monitor_leave(&pump->monitor);
    return recent;
}

static int recent_index(const struct fl_recent_frames *recent, const char *mode)
{
    int index = 0;
    while (index < recent->count && strcmp(recent->each[index].mode, mode) != 0)
        index++;
    return index;
}

const struct fl_frame_spec *fl_recent_spec(const struct fl_recent_frames *recent, const char *mode)
{
    const int index = recent_index(recent, mode);
    return index < recent->count ? &recent->each[index].spec : NULL;
}

struct fl_plan *fl_pump_plan(struct fl_pump *pump)
{
    fl_monitor_enter(&pump->monitor);
    struct fl_plan *plan = pump->newest_plan ? fl_plan_hold(pump->newest_plan) : NULL;
    fl_monitor_leave(&pump->monitor);
    return plan;
}

static void take_offer(struct fl_pump *pump)
{
    fl_monitor_enter(&pump->monitor);
    struct fl_modes *modes = pump->offered;
    pump->offered = NULL;
    fl_monitor_leave(&pump->monitor);
    if (!modes)
        return;
    fl_plan_cache_prune(&pump->cache, modes);
    fl_modes_release(pump->modes);
    pump->modes = modes;
    pump->noted = 0;
}

static void lose(struct fl_pump *pump, struct fl_message *frame, int rc,
                 const struct fl_error *error)
{
    if (rc == -EIO)
        fl_ledger_abandon(pump->context.ledger, error);
    for (int kind = 0; kind < FL_CAPTURE_KINDS; kind++)
        if (frame->captures[kind])
            fl_capture_fail(frame->captures[kind], rc, error);

    const enum fl_loss loss = rc == -ECANCELED               ? FL_DROPPED_SHUTDOWN
                              : rc == -EUSERS                ? FL_REJECTED_HEADER
                              : rc == -EINVAL || rc == -EDOM ? FL_REJECTED_CALIBRATION
                                                             : FL_DROPPED_MEMORY;
    fl_intake_lose_taken(pump->context.intake, frame, loss,
                         rc == -ECANCELED ? FL_STOPPING : error->text);
}

/* Queues the batch's work, and hands its frames on. The pump never waits with a batch open. */
static void flush(struct fl_pump *pump)
{
    const int count = pump->batch_count;
    if (count == 0)
        return;
    pump->batch_count = 0;

    struct fl_error error;
    fl_nvtx_begin("submit", pump->batch[0]->header.frame.value);
    const int64_t submitted_ns = fl_now_ns();
    const int rc = fl_pipeline_flush(pump->context.pipeline, &error);
    const int64_t each_ns = (fl_now_ns() - submitted_ns) / count;
    fl_nvtx_end();

    for (int i = 0; i < count; i++) {
        struct fl_message *frame = pump->batch[i];
        frame->transit.submitted_ns = submitted_ns;
        frame->transit.launched_ns = submitted_ns + each_ns;
        if (rc == 0)
            fl_egress_put(pump->context.egress, frame);
        else
            lose(pump, frame, rc, &error);
    }
}

/* Returns 0, or -ECANCELED when the daemon stops. */
static int await_slots(struct fl_pump *pump, bool all)
{
    const struct fl_pump_context *context = &pump->context;
    flush(pump);
    while (!*context->stopping)
        if (fl_pipeline_wait(context->pipeline, all, fl_now_ns() + FL_TICK_NS))
            return 0;
    return -ECANCELED;
}

static void note_plan(struct fl_pump *pump, struct fl_plan *plan, const char *mode,
                      struct fl_frame_spec spec)
{
    struct fl_recent_frame frame = {.spec = spec};
    snprintf(frame.mode, sizeof frame.mode, "%.*s", FL_MAX_SET_NAME, mode);
    pump->noted = plan->program->serial;

    fl_monitor_enter(&pump->monitor);
    struct fl_recent_frames *recent = &pump->recent;
    const int index = FL_MIN(recent_index(recent, frame.mode), FL_MAX_HISTORIES - 1);
    recent->count = FL_MAX(recent->count, index + 1);
    memmove(recent->each + 1, recent->each, index * sizeof frame);
    recent->each[0] = frame;
    struct fl_plan *older = pump->newest_plan;
    pump->newest_plan = pump->offered ? newest_plan_in(pump, pump->offered) : fl_plan_hold(plan);
    fl_monitor_leave(&pump->monitor);
    fl_plan_release(older);
}

static int make_plan(struct fl_pump *pump, const struct fl_mode *mode, bool is_bare,
                     struct fl_frame_spec spec, struct fl_plan **out, struct fl_error *error)
{
    const struct fl_pump_context *context = &pump->context;
    /* Or frames of ever new shapes would each keep a plan's memory. */
    FL_TRY(await_slots(pump, true));
    struct fl_settings *settings = NULL;
    FL_TRY(is_bare ? fl_mode_strip(&settings, mode, error)
                   : fl_mode_load(&settings, mode, context->store, error));
    const int rc = fl_plan_for_spec(out, settings, spec, context->memory, error);
    fl_settings_release(settings);
    const size_t used = FL_MIN(fl_modes_bytes(pump->modes), context->set_memory);
    if (rc == 0)
        fl_plan_cache_add(&pump->cache, mode->settings, is_bare, *out, context->set_memory - used);
    return rc;
}

/* Gives the frame its plan and all that tells of it. */
static int plan_for(struct fl_pump *pump, struct fl_message *frame, struct fl_error *error)
{
    const struct fl_header *header = &frame->header;
    const struct fl_frame_spec spec = {header->shape, header->dtype, header->levels,
                                       header->origin};
    take_offer(pump);
    const struct fl_mode *mode =
        fl_modes_find(pump->modes, header->mode.present ? header->mode.value : NULL, error);
    const bool misfits = !mode || fl_mode_check(mode, spec, error) < 0;
    /* A mode's set is made from its frames, so a calibration takes those that have none yet. */
    if (misfits && !(header->mode.present && frame->captures[FL_CAPTURE_SUMS]))
        return -EINVAL;
    if (!mode && fl_set_check_name(header->mode.value, error) < 0)
        return fl_fail_in(error, -EDOM, "the mode can have no set");
    mode = mode ? mode : &pump->modes->in_force;

    struct fl_plan *plan = mode->plan;
    if (misfits || !plan || !fl_plan_fits_spec(plan, spec))
        plan = fl_plan_cache_find(&pump->cache, mode->settings, misfits, spec);
    if (!plan)
        FL_TRY(make_plan(pump, mode, misfits, spec, &plan, error));
    if (plan->program->serial != pump->noted)
        note_plan(pump, plan, header->mode.value, spec);

    frame->task.plan = fl_plan_hold(plan);
    frame->generation = pump->modes->generation;
    if (!misfits)
        frame->label = mode->label;
    return 0;
}

static int await_result_buffer(struct fl_pump *pump, struct fl_task *task, struct fl_error *error)
{
    const struct fl_pump_context *context = &pump->context;
    const size_t bytes = fl_downloader_room(context->downloader, task->plan);
    fl_pool_scale(context->results, fl_pipeline_batch_frames(context->pipeline, task->plan));
    int rc = fl_pool_take(context->results, bytes, 0, &task->result, error);
    while (rc == -EAGAIN && !*context->stopping) {
        flush(pump);
        rc = fl_pool_take(context->results, bytes, fl_now_ns() + FL_TICK_NS, &task->result, error);
    }
    return rc == -EAGAIN ? -ECANCELED : rc;
}

static int add_to_batch(struct fl_pump *pump, struct fl_message *frame, struct fl_error *error)
{
    const struct fl_pump_context *context = &pump->context;
    if (!fl_pipeline_may_join(context->pipeline, &frame->task))
        FL_TRY(await_slots(pump, false));
    frame->task.preview =
        frame->part_of_sum == FL_ADDS_TO_SUM ? NULL : fl_sampler_take(context->sampler);
    const int rc = fl_pipeline_add(context->pipeline, &frame->task, error);
    if (rc == 0)
        pump->batch[pump->batch_count++] = frame;
    else if (frame->task.preview)
        fl_sampler_give_back(context->sampler);
    return rc;
}

/* A sum that is not whole stays on the device, unless it proves to be the rest of its series. */
static struct fl_demand demand_for(const struct fl_pump *pump, const struct fl_message *frame)
{
    struct fl_demand demand = fl_sinks_demand(pump->context.sinks, pump->seq);
    for (int codec = 0; frame->part_of_sum == FL_ADDS_TO_SUM && codec < FL_WRITTEN_CODECS; codec++)
        demand.images[codec] &= 1U << FL_IMAGE_RAW;
    return demand;
}

/* Counts the result of a sum that is over before it is whole. */
static void cut_sum_short(struct fl_pump *pump, int history)
{
    pump->seq += pump->sums[history].frames > 0;
    pump->sums[history].frames = 0;
}

/* Leaves the frame in the batch, or with a failure to the caller. */
static int submit(struct fl_pump *pump, struct fl_message *frame, struct fl_error *error)
{
    struct fl_task *task = &frame->task;
    join_captures(pump, frame);
    int rc = pump->batch_count ? 0 : await_slots(pump, false);
    if (rc == 0)
        rc = plan_for(pump, frame, error);
    if (rc < 0)
        return rc;

    forget_if_told(pump);
    FL_TRY(fl_histories_relate(&pump->histories, frame, error));
    fl_sum_count_place(&pump->sums[task->history], frame);
    for (int kind = 0; kind < FL_CAPTURE_KINDS; kind++)
        if (frame->captures[kind])
            fl_capture_take(frame->captures[kind], &frame->header, frame->generation, task,
                            pump->context.memory);
    task->step_ns = fl_passes_new_times(pump->context.passes, task->plan);
    rc = await_result_buffer(pump, task, error);
    if (rc == 0)
        rc = fl_download_arrange(pump->context.downloader, frame, demand_for(pump, frame), error);
    if (rc == 0)
        rc = add_to_batch(pump, frame, error);
    if (rc < 0)
        return rc;

    if (task->begins_sum || !frame->part_of_sum)
        cut_sum_short(pump, task->history);
    fl_sum_count_note(&pump->sums[task->history], frame);
    pump->seq += frame->part_of_sum != FL_ADDS_TO_SUM;
    fl_coverage_note(pump->context.coverage, task->plan->program, task->lost);
    fl_histories_note(&pump->histories, frame);
    return 0;
}

static void end_series(struct fl_pump *pump, struct fl_message *end)
{
    flush(pump);
    fl_ledger_series(pump->context.ledger, &end->header, end->tally);
    end->ended_histories = fl_histories_end(&pump->histories, end);
    for (int history = 0; history < FL_MAX_HISTORIES; history++)
        if (end->ended_histories >> history & 1)
            cut_sum_short(pump, history);
    fl_monitor_enter(&pump->monitor);
    struct fl_capture *capture = pump->captures[FL_CAPTURE_SUMS];
    if (capture)
        capture->ended_at = capture->taken;
    fl_monitor_leave(&pump->monitor);
    fl_egress_put(pump->context.egress, end);
}

static int held_up(struct fl_error *error)
{
    return fl_fail(error, -EBUSY, "frames are held up on their way out; drain tells by what");
}

int fl_pump_read_image(struct fl_pump *pump, struct fl_held_image *image, struct fl_error *error)
{
    struct image_order order = {image, error};
    pump->order = &order;
    fl_intake_wake(pump->context.intake);

    const int64_t deadline_ns = fl_now_ns() + PATIENCE_NS;
    fl_monitor_enter(&pump->monitor);
    while (!order.is_done && fl_monitor_wait(&pump->monitor, deadline_ns))
        continue;
    const bool is_withdrawn = atomic_exchange(&pump->order, NULL);
    while (!is_withdrawn && !order.is_done)
        fl_monitor_wait(&pump->monitor, FL_FOREVER);
    fl_monitor_leave(&pump->monitor);
    return is_withdrawn ? held_up(error) : order.rc;
}

static void serve_order(struct fl_pump *pump)
{
    const struct fl_pump_context *context = &pump->context;
    struct image_order *order = pump->order ? atomic_exchange(&pump->order, NULL) : NULL;
    if (!order)
        return;
    flush(pump);
    take_offer(pump);
    forget_if_told(pump);
    order->rc = fl_pipeline_wait(context->pipeline, true, fl_now_ns() + PATIENCE_NS)
                    ? fl_held_image_read(order->image, &pump->histories, pump->modes,
                                         context->pipeline, context->memory, order->error)
                    : held_up(order->error);
    fl_monitor_enter(&pump->monitor);
    order->is_done = true;
    fl_monitor_leave_changed(&pump->monitor);
}

static void while_idle(void *self)
{
    struct fl_pump *pump = self;
    const struct fl_pump_context *context = &pump->context;
    serve_order(pump);
    struct fl_error fault;
    const bool idle = fl_pipeline_wait(context->pipeline, true, 0);
    if (idle && fl_warm_up_run(context->warm_up, &fault) == -EIO)
        fl_ledger_abandon(context->ledger, &fault);
}

/* A batch takes only what is there already. */
static struct fl_message *next_message(struct fl_pump *pump)
{
    const struct fl_pump_context *context = &pump->context;
    serve_order(pump);
    struct fl_message *message =
        fl_pipeline_has_room(context->pipeline) ? fl_intake_take(context->intake) : NULL;
    if (message)
        return message;
    flush(pump);
    return fl_intake_next(context->intake, while_idle, pump);
}

static void *run(void *self)
{
    struct fl_pump *pump = self;
    struct fl_error error = {FL_STOPPING};
    struct fl_message *message;

    while ((message = next_message(pump))) {
        int rc = 0;
        if (message->header.kind == FL_MESSAGE_END)
            end_series(pump, message);
        else
            rc = submit(pump, message, &error);
        if (rc < 0)
            lose(pump, message, rc, &error);
    }
    return NULL;
}

int fl_pump_start(struct fl_pump **out, const struct fl_pump_context *context,
                  struct fl_modes *modes, struct fl_error *error)
{
    struct fl_pump *pump = *out = calloc(1, sizeof *pump);
    if (!pump)
        return fl_fail(error, -ENOMEM, "no memory for the pump");
    pump->context = *context;
    pump->recent.each[0].spec.dtype = FL_USUAL_DTYPE;
    pump->modes = fl_modes_hold(modes);
    pump->newest_plan = newest_plan_in(pump, modes);
    fl_monitor_init(&pump->monitor, false);
    return fl_thread_start(&pump->thread, "fl-pump", run, pump, error);
}

void fl_pump_stop(struct fl_pump *pump)
{
    if (!pump)
        return;
    fl_thread_join(&pump->thread);
    take_offer(pump);
    fl_plan_release(pump->newest_plan);
    fl_plan_cache_prune(&pump->cache, NULL);
    fl_modes_release(pump->modes);
    fl_monitor_destroy(&pump->monitor);
    free(pump);
}
