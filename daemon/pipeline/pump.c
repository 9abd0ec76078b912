#include "daemon/pipeline/pump.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "daemon/pipeline/sums.h"
#include "daemon/shutdown.h"
#include "streams/nvtx.h"
#include "streams/warm_up.h"

struct fl_pump {
    struct fl_pump_context context;
    struct fl_thread thread;
    _Atomic bool forgets;
    struct fl_image_orders orders;

    /* The thread's. */
    struct fl_histories histories;
    struct fl_sum_counts sums;
    struct fl_message *batch[FL_MAX_BATCH]; /* added to the pipeline, and not yet flushed */
    int batch_count;

    struct fl_monitor monitor;
    struct fl_capture *captures[FL_CAPTURE_KINDS];
};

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

static int assign_plan(struct fl_pump *pump, struct fl_message *frame, struct fl_error *error)
{
    const int rc = fl_planner_assign(pump->context.planner, frame, false, error);
    if (rc != -EAGAIN)
        return rc;
    /* Or frames of ever new shapes would each keep a plan's memory. */
    FL_TRY(await_slots(pump, true));
    return fl_planner_assign(pump->context.planner, frame, true, error);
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
    struct fl_demand demand = fl_sinks_demand(pump->context.sinks, pump->sums.seq);
    for (int codec = 0; frame->part_of_sum == FL_ADDS_TO_SUM && codec < FL_WRITTEN_CODECS; codec++)
        demand.images[codec] &= 1U << FL_IMAGE_RAW;
    return demand;
}

/* Leaves the frame in the batch, or with a failure to the caller. */
static int submit(struct fl_pump *pump, struct fl_message *frame, struct fl_error *error)
{
    struct fl_task *task = &frame->task;
    join_captures(pump, frame);
    int rc = pump->batch_count ? 0 : await_slots(pump, false);
    if (rc == 0)
        rc = assign_plan(pump, frame, error);
    if (rc < 0)
        return rc;

    forget_if_told(pump);
    FL_TRY(fl_histories_relate(&pump->histories, frame, error));
    fl_sum_counts_place(&pump->sums, frame);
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

    fl_sum_counts_note(&pump->sums, frame);
    fl_coverage_note(pump->context.coverage, task->plan->program, task->lost);
    fl_histories_note(&pump->histories, frame);
    return 0;
}

static void end_series(struct fl_pump *pump, struct fl_message *end)
{
    flush(pump);
    fl_ledger_series(pump->context.ledger, &end->header, end->tally);
    end->ended_histories = fl_histories_end(&pump->histories, end);
    fl_sum_counts_end(&pump->sums, end);
    fl_monitor_enter(&pump->monitor);
    struct fl_capture *capture = pump->captures[FL_CAPTURE_SUMS];
    if (capture)
        capture->ended_at = capture->taken;
    fl_monitor_leave(&pump->monitor);
    fl_egress_put(pump->context.egress, end);
}

int fl_pump_read_image(struct fl_pump *pump, struct fl_held_image *image, struct fl_error *error)
{
    return fl_image_orders_ask(&pump->orders, image, error);
}

static void serve_order(struct fl_pump *pump)
{
    if (!pump->orders.waiting)
        return;
    flush(pump);
    forget_if_told(pump);
    fl_image_orders_serve(&pump->orders, &pump->histories);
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
                  struct fl_error *error)
{
    struct fl_pump *pump = *out = calloc(1, sizeof *pump);
    if (!pump)
        return fl_fail(error, -ENOMEM, "no memory for the pump");
    pump->context = *context;
    pump->orders = (struct fl_image_orders){context->intake, context->planner, context->pipeline,
                                            context->memory};
    fl_monitor_init(&pump->orders.monitor, false);
    fl_monitor_init(&pump->monitor, false);
    return fl_thread_start(&pump->thread, "fl-pump", run, pump, error);
}

void fl_pump_stop(struct fl_pump *pump)
{
    if (!pump)
        return;
    fl_thread_join(&pump->thread);
    fl_monitor_destroy(&pump->orders.monitor);
    fl_monitor_destroy(&pump->monitor);
    free(pump);
}
