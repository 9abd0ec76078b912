#include "daemon/pipeline/egress.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/daemon.h"
#include "daemon/pipeline/consumer.h"
#include "streams/nvtx.h"

struct fl_egress {
    struct fl_daemon *daemon;
    unsigned carried; /* a bit for each picture that some output carries */

    /* With --regulation, frames are finished on a thread ahead of the one that sends them, so that
     * no request waits for the reader of an earlier picture. */
    struct fl_consumer finisher, sender;

    struct fl_regulator regulators[FL_MAX_HISTORIES]; /* of the thread that finishes frames */

    /* The sender's. */
    int64_t seq;
    char headers[FL_MAX_PICTURES][FL_MAX_RESULT_HEADER_BYTES];
};

void fl_egress_put(struct fl_egress *egress, struct fl_message *message)
{
    fl_consumer_put(egress->daemon->regulation ? &egress->finisher : &egress->sender, message);
}

/* In this order, so that a message cannot slip from one to the other unseen. */
bool fl_egress_is_idle(struct fl_egress *egress)
{
    return fl_consumer_is_idle(&egress->finisher) && fl_consumer_is_idle(&egress->sender);
}

static void advise(struct fl_egress *egress, struct fl_message *frame)
{
    const struct fl_task *task = &frame->task;
    struct fl_regulator *regulator = &egress->regulators[task->history];
    if (task->forgets)
        *regulator = (struct fl_regulator){0};
    frame->advice =
        fl_program_advise(task->plan->program, (const struct fl_tally *)task->result->data,
                          frame->freshness, regulator);
}

static void finish(struct fl_egress *egress, struct fl_message *frame)
{
    struct fl_daemon *daemon = egress->daemon;
    struct fl_error fault;
    fl_nvtx_begin("finish", frame->header.frame.value);
    if (fl_pipeline_finish(daemon->pipeline, &frame->task, &fault) < 0)
        fl_ledger_abandon(&daemon->ledger, &fault);
    fl_nvtx_end();
    frame->transit.finished_ns = fl_now_ns();
    frame->freshness.age_ns = frame->transit.finished_ns - frame->received_ns + frame->queued_ns;
    advise(egress, frame);
    if (daemon->regulation)
        fl_regulation_send(daemon->regulation, frame);
    for (int kind = 0; kind < FL_CAPTURE_KINDS; kind++)
        if (frame->captures[kind])
            frame->captures[kind]->finished++;
}

static void finish_message(void *context, struct fl_message *message)
{
    struct fl_egress *egress = context;
    if (!message)
        return;
    if (message->header.kind == FL_MESSAGE_FRAME)
        finish(egress, message);
    fl_consumer_put(&egress->sender, message);
}

/* Those who seldom wait come first. Returns false if the daemon stopped before all had theirs. */
static bool publish(const struct fl_daemon *daemon, const struct fl_result results[FL_MAX_PICTURES])
{
    bool all = fl_viewers_publish(daemon->viewers, results);
    if (daemon->ring)
        all &= fl_ring_publish(daemon->ring, &results[0]);
    return fl_outputs_publish(daemon->outputs, results) && all;
}

static struct fl_frame_record record_of(const struct fl_message *frame, int64_t seq)
{
    struct fl_frame_record record =
        fl_frame_record_make(&frame->task.times, frame->received_ns, fl_now_ns());
    record.input_bytes = fl_header_pixel_bytes(&frame->header);
    record.output_bytes = fl_program_output_bytes(frame->task.plan->program);
    record.transit = frame->transit;
    record.transit.seq = seq;
    record.transit.number = frame->header.frame.value;
    record.transit.numbered = frame->header.frame.present;
    record.transit.input = frame->origin.input;
    return record;
}

static void send_frame(struct fl_egress *egress, struct fl_message *frame)
{
    struct fl_daemon *daemon = egress->daemon;
    const struct fl_task *task = &frame->task;
    const struct fl_program *program = task->plan->program;

    const struct fl_frame_record record = record_of(frame, egress->seq);
    struct fl_outcome outcome = {
        .input_bytes = record.input_bytes,
        .result_bytes = record.output_bytes,
        .non_finite = task->non_finite,
        .uncalibrated = !program->calibrated,
    };

    struct fl_result results[FL_MAX_PICTURES];
    for (int picture = 0; picture < program->picture_count; picture++) {
        if (!(egress->carried >> picture & 1))
            continue;
        results[picture] =
            fl_result_of_frame(egress->headers[picture], frame, picture, egress->seq, &record);
        outcome.pixels += fl_shape_pixels(program->pictures[picture].shape);
        outcome.clipped += task->clipped_in[picture];
        outcome.held = results[picture].held;
    }
    const struct fl_passage passage = {frame, egress->seq++, &record};

    /* Before it is published, so that whoever has a result finds it in the timing. */
    fl_timeline_add(daemon->timeline, &record, &task->times);
    if (task->step_ns)
        fl_passes_add(daemon->passes, task->plan, task->step_ns);
    if (task->preview)
        fl_sampler_fill(&daemon->sampler, frame, passage.seq, &record);
    if (!publish(daemon, results)) {
        fl_ledger_lost(&daemon->ledger, FL_DROPPED_SHUTDOWN, &frame->header, FL_STOPPING);
        return;
    }

    const double deadline_ns = daemon->deadline_ms * FL_NS_PER_MS;
    outcome.missed_deadline =
        deadline_ns > 0 && (double)(fl_now_ns() - frame->received_ns) > deadline_ns;
    /* Behind the outputs, whose latency it must not add to, and still in flight for a drain. */
    fl_recorder_put(daemon->recorder, passage);
    outcome.sent_ns = fl_now_ns();
    fl_timeline_sent(daemon->timeline, outcome.sent_ns);
    fl_ledger_processed(&daemon->ledger, &outcome);
}

static void deliver(struct fl_egress *egress, struct fl_message *frame)
{
    if (!egress->daemon->regulation)
        finish(egress, frame);
    fl_nvtx_begin("send", frame->header.frame.value);
    send_frame(egress, frame);
    fl_nvtx_end();
}

static void send_end(struct fl_egress *egress, const struct fl_message *end)
{
    struct fl_result results[FL_MAX_PICTURES] = {
        fl_result_of_end(egress->headers[0], end, egress->seq)};
    for (int picture = 1; picture < FL_MAX_PICTURES; picture++)
        results[picture] = results[0];
    publish(egress->daemon, results);
    fl_recorder_put(egress->daemon->recorder, (struct fl_passage){end, egress->seq});
    fl_ledger_ended(&egress->daemon->ledger);
}

static void send_message(void *context, struct fl_message *message)
{
    struct fl_egress *egress = context;
    if (!message)
        fl_outputs_tend(egress->daemon->outputs);
    else if (message->header.kind == FL_MESSAGE_FRAME)
        deliver(egress, message);
    else
        send_end(egress, message);
    fl_message_destroy(message);
}

int fl_egress_start(struct fl_egress **out, struct fl_daemon *daemon, struct fl_error *error)
{
    struct fl_egress *egress = *out = calloc(1, sizeof *egress);
    if (!egress)
        return fl_fail(error, -ENOMEM, "no memory for the egress");
    egress->daemon = daemon;
    egress->carried = daemon->ring != NULL;
    for (int i = 0; i < daemon->config->outputs.count; i++)
        egress->carried |= 1U << daemon->ports[i].picture;

    const bool spin = daemon->config->spin;
    int rc = fl_consumer_start(&egress->sender, "fl-egress", send_message, egress, spin, error);
    if (rc == 0 && daemon->regulation)
        rc = fl_consumer_start(&egress->finisher, "fl-regulation", finish_message, egress, spin,
                               error);
    return rc;
}

void fl_egress_stop(struct fl_egress *egress)
{
    if (!egress)
        return;
    fl_consumer_stop(&egress->finisher);
    fl_consumer_stop(&egress->sender);
    free(egress);
}
