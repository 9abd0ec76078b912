#include "daemon/frames/egress.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/daemon.h"

enum {
    MAX_QUEUED = 2 * FL_MAX_SLOTS
};

struct fl_egress {
    struct fl_daemon *daemon;
    struct fl_thread thread;

    /* The thread's. */
    int64_t seq;
    struct fl_rhythm rhythm;
    char header[FL_MAX_RESULT_HEADER_BYTES];

    struct fl_monitor monitor;
    struct fl_item *first, **tail;
    int count; /* with the one in hand */
    bool closed;
};

void fl_egress_put(struct fl_egress *egress, struct fl_item *item)
{
    fl_monitor_enter(&egress->monitor);
    while (egress->count == MAX_QUEUED)
        fl_monitor_wait(&egress->monitor, FL_FOREVER);
    *egress->tail = item;
    egress->tail = &item->next;
    egress->count++;
    fl_monitor_leave_changed(&egress->monitor);
}

bool fl_egress_is_idle(struct fl_egress *egress)
{
    fl_monitor_enter(&egress->monitor);
    const bool idle = egress->count == 0;
    fl_monitor_leave(&egress->monitor);
    return idle;
}

/* Those who never wait come first. Returns false if the daemon stopped before all had it. */
static bool publish(const struct fl_daemon *daemon, const struct fl_result *result)
{
    fl_viewers_publish(daemon->viewers, result);
    if (daemon->ring)
        fl_ring_publish(daemon->ring, result);
    return fl_outputs_publish(daemon->outputs, result);
}

static void send_frame(struct fl_egress *egress, struct fl_item *frame)
{
    struct fl_daemon *daemon = egress->daemon;
    struct fl_task *task = &frame->task;
    struct fl_error fault;
    if (fl_pipeline_finish(daemon->pipeline, task, &fault) < 0)
        fl_ledger_abandon(&daemon->ledger, &fault);
    for (int kind = 0; kind < FL_CAPTURE_KINDS; kind++)
        if (frame->captures[kind])
            frame->captures[kind]->finished++;

    struct fl_frame_record record =
        fl_frame_record_make(&task->times, frame->received_ns, fl_now_ns());
    record.input_bytes = fl_header_pixel_bytes(&frame->header);
    record.output_bytes = fl_result_pixel_bytes(task->plan);
    const struct fl_result result = fl_result_make(egress->header, frame, egress->seq++, &record);

    /* Before it is published, so that whoever has a result finds it in the timing. */
    fl_timeline_add(daemon->timeline, &record, &task->times);
    if (!publish(daemon, &result)) {
        fl_ledger_lost(&daemon->ledger, FL_DROPPED_SHUTDOWN, &frame->header, FL_STOPPING);
        return;
    }

    const double deadline_ns = daemon->config->deadline_ms * FL_NS_PER_MS;
    const struct fl_outcome outcome = {
        .pixels = fl_shape_pixels(task->plan->program->output_shape),
        .input_bytes = record.input_bytes,
        .result_bytes = record.output_bytes,
        .clipped = task->clipped,
        .non_finite = task->non_finite,
        .missed_deadline =
            deadline_ns > 0 && (double)(fl_now_ns() - frame->received_ns) > deadline_ns,
    };
    fl_ledger_processed(&daemon->ledger, &outcome);
}

static void send_item(struct fl_egress *egress, struct fl_item *item)
{
    if (item->header.kind == FL_MESSAGE_FRAME) {
        fl_rhythm_beat(&egress->rhythm, item->received_ns);
        send_frame(egress, item);
    } else {
        const struct fl_result end = fl_result_make(egress->header, item, egress->seq, NULL);
        publish(egress->daemon, &end);
    }
    fl_item_destroy(item);
}

static void *run(void *context)
{
    struct fl_egress *egress = context;
    fl_monitor_enter(&egress->monitor);
    while (egress->first || !egress->closed) {
        if (!egress->first)
            fl_monitor_await(&egress->monitor, &egress->rhythm, fl_now_ns() + FL_TICK_NS);
        struct fl_item *item = egress->first;
        if (item && !(egress->first = item->next))
            egress->tail = &egress->first;
        fl_monitor_leave(&egress->monitor);

        if (item)
            send_item(egress, item);
        else
            fl_outputs_tend(egress->daemon->outputs);

        fl_monitor_enter(&egress->monitor);
        if (item && egress->count-- == MAX_QUEUED) {
            fl_monitor_leave_changed(&egress->monitor);
            fl_monitor_enter(&egress->monitor);
        }
    }
    fl_monitor_leave(&egress->monitor);
    return NULL;
}

int fl_egress_start(struct fl_egress **out, struct fl_daemon *daemon, struct fl_error *error)
{
    struct fl_egress *egress = *out = calloc(1, sizeof *egress);
    if (!egress)
        return fl_fail(error, -ENOMEM, "no memory for the egress");
    egress->daemon = daemon;
    egress->tail = &egress->first;
    fl_monitor_init(&egress->monitor, daemon->config->spin);
    return fl_thread_start(&egress->thread, "fl-egress", run, egress, error);
}

void fl_egress_stop(struct fl_egress *egress)
{
    if (!egress)
        return;
    fl_monitor_enter(&egress->monitor);
    egress->closed = true;
    fl_monitor_leave_changed(&egress->monitor);
    fl_thread_join(&egress->thread);
    fl_monitor_destroy(&egress->monitor);
    free(egress);
}
