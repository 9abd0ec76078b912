#include "daemon/pipeline/egress.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/log.h"
#include "daemon/pipeline/consumer.h"
#include "daemon/pipeline/sums.h"
#include "daemon/shutdown.h"
#include "streams/nvtx.h"

struct fl_egress {
    struct fl_egress_context context;

    /* With `on_finished`, one thread finishes frames and another sends them, so that the
     * generator's request never waits for the reader of an earlier result. */
    struct fl_consumer finisher, sender;

    struct fl_regulator regulators[FL_MAX_HISTORIES]; /* of the thread that finishes frames */

    _Atomic bool ends_sums; /* since no frame will come any more */
    _Atomic bool stores_sums;
    _Atomic int64_t frames_in_sums; /* that are open */

    /* The sender's. */
    struct fl_open_sum sums[FL_MAX_HISTORIES];
    uint64_t summed; /* frames, so far */
    int64_t seq;
    char headers[FL_MAX_PICTURES][FL_MAX_RESULT_HEADER_BYTES];
};

void fl_egress_put(struct fl_egress *egress, struct fl_message *message)
{
    fl_consumer_put(egress->context.on_finished ? &egress->finisher : &egress->sender, message);
}

/* In this order, so that a message cannot slip from one to the other unseen. */
bool fl_egress_is_idle(struct fl_egress *egress)
{
    return fl_consumer_is_idle(&egress->finisher) && fl_consumer_is_idle(&egress->sender);
}

bool fl_egress_end_sums(struct fl_egress *egress)
{
    egress->ends_sums = true;
    return egress->frames_in_sums == 0;
}

void fl_egress_store_sums(struct fl_egress *egress, bool is_wanted)
{
    egress->stores_sums = is_wanted && egress->frames_in_sums > 0;
}

bool fl_egress_has_stored_sums(const struct fl_egress *egress)
{
    return !egress->stores_sums;
}

int64_t fl_egress_frames_in_sums(const struct fl_egress *egress)
{
    return egress->frames_in_sums;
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
    const struct fl_egress_context *context = &egress->context;
    struct fl_error fault;
    fl_nvtx_begin("finish", frame->header.frame.value);
    if (fl_pipeline_finish(context->pipeline, &frame->task, &fault) < 0)
        fl_ledger_abandon(context->ledger, &fault);
    fl_nvtx_end();
    frame->transit.finished_ns = fl_now_ns();
    frame->freshness.age_ns = frame->transit.finished_ns - frame->received_ns + frame->queued_ns;
    advise(egress, frame);
    if (context->on_finished)
        context->on_finished(context->observer, frame);
    const struct fl_tally *tally =
        frame->freshness.overtaken ? NULL : (const struct fl_tally *)frame->task.result->data;
    for (int kind = 0; kind < FL_CAPTURE_KINDS; kind++)
        if (frame->captures[kind])
            fl_capture_finish(frame->captures[kind], &frame->header, tally, frame->task.lost);
}

static void finish_message(void *self, struct fl_message *message)
{
    struct fl_egress *egress = self;
    if (!message)
        return;
    if (message->header.kind == FL_MESSAGE_FRAME)
        finish(egress, message);
    fl_consumer_put(&egress->sender, message);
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

/* Before the frame is published, so that whoever has a result finds it in the timing. */
static struct fl_outcome note_frame(struct fl_egress *egress, struct fl_message *frame,
                                    const struct fl_frame_record *record)
{
    const struct fl_egress_context *context = &egress->context;
    const struct fl_task *task = &frame->task;
    fl_timeline_add(context->timeline, record, &task->times);
    if (task->step_ns)
        fl_passes_add(context->passes, task->plan, frame->generation, task->step_ns);
    if (task->preview)
        fl_sampler_fill(context->sampler, frame, egress->seq, record);
    fl_ledger_count(context->ledger, FL_PIXELS_NON_FINITE, task->non_finite);
    return (struct fl_outcome){
        .input_bytes = record->input_bytes,
        .result_bytes = record->output_bytes,
        .uncalibrated = !task->plan->program->calibrated,
    };
}

/* Hands a result to the sinks, and adds it to `outcome`. Returns false if the daemon stops first.
 */
static bool publish(struct fl_egress *egress, const struct fl_message *frame,
                    const struct fl_frame_record *record, struct fl_outcome *outcome)
{
    const struct fl_egress_context *context = &egress->context;
    const struct fl_program *program = frame->task.plan->program;

    /* Without an initializer, which would clear the results that no sink reads. */
    struct fl_delivery delivery;
    delivery.message = frame;
    delivery.seq = egress->seq++;
    delivery.record = record;
    delivery.is_interim = false;
    struct fl_result *results = delivery.results;
    for (int picture = 0; picture < program->picture_count; picture++) {
        if (!(context->sinks->pictures >> picture & 1))
            continue;
        results[picture] =
            fl_result_of_frame(egress->headers[picture], frame, picture, delivery.seq, record);
        outcome->pixels += fl_shape_pixels(program->pictures[picture].shape);
        outcome->clipped += frame->task.clipped_in[picture];
        outcome->held = results[picture].held;
    }
    if (!fl_sinks_put(context->sinks, &delivery, false))
        return false;

    const double deadline_ns = *context->deadline_ms * FL_NS_PER_MS;
    if (deadline_ns > 0 && frame->part_of_sum != FL_ADDS_TO_SUM &&
        (double)(fl_now_ns() - frame->received_ns) > deadline_ns)
        fl_ledger_count(context->ledger, FL_DEADLINES_MISSED, 1);

    /* The frame is still in flight meanwhile, so that a drain waits for it. */
    fl_sinks_put(context->sinks, &delivery, true);
    return true;
}

static void count_processed(struct fl_egress *egress, struct fl_outcome *outcome)
{
    outcome->sent_ns = fl_now_ns();
    fl_timeline_sent(egress->context.timeline, outcome->sent_ns);
    fl_ledger_processed(egress->context.ledger, outcome);
}

static void send_frame(struct fl_egress *egress, struct fl_message *frame)
{
    const struct fl_frame_record record = record_of(frame, egress->seq);
    struct fl_outcome outcome = note_frame(egress, frame, &record);
    if (publish(egress, frame, &record, &outcome)) {
        count_processed(egress, &outcome);
    } else {
        fl_ledger_lost(egress->context.ledger, FL_DROPPED_SHUTDOWN, &frame->header, FL_STOPPING);
        fl_verdict_set(frame->verdict, FL_DROPPED_SHUTDOWN, FL_STOPPING);
    }
    fl_download_finish(frame);
    fl_message_destroy(frame);
}

static void close_sum(struct fl_egress *egress, struct fl_open_sum *sum, bool is_sent)
{
    if (!is_sent)
        fl_log(FL_LOG_WARNING, "the sum of %d processed frames was not sent: " FL_STOPPING,
               sum->contents.frames);
    fl_ledger_count(egress->context.ledger, FL_SUMS, is_sent);
    const int frames = sum->contents.frames;
    fl_open_sum_clear(sum);
    fl_pool_extend(egress->context.results, -1);
    egress->frames_in_sums -= frames;
}

/* Of the sums that are open in these histories, each of which has a bit: the one whose last frame
 * came next after that `order`, or NULL. Which history a source has depends on the daemon's past.
 */
static struct fl_open_sum *next_sum(struct fl_egress *egress, uint32_t histories, uint64_t order)
{
    struct fl_open_sum *next = NULL;
    for (int i = 0; egress->frames_in_sums && i < FL_MAX_HISTORIES; i++) {
        struct fl_open_sum *sum = &egress->sums[i];
        if (histories >> i & 1 && sum->order > order && (!next || sum->order < next->order))
            next = sum;
    }
    return next;
}

static void send_rests(struct fl_egress *egress, uint32_t histories)
{
    for (struct fl_open_sum *sum; (sum = next_sum(egress, histories, 0));) {
        struct fl_outcome outcome = {.sent_ns = fl_now_ns()};
        const bool is_sent = publish(egress, fl_open_sum_complete(sum), &sum->record, &outcome);
        fl_ledger_sent(egress->context.ledger, &outcome);
        close_sum(egress, sum, is_sent);
    }
}

static void store_sums(struct fl_egress *egress)
{
    for (struct fl_open_sum *sum = next_sum(egress, UINT32_MAX, 0); sum;
         sum = next_sum(egress, UINT32_MAX, sum->order)) {
        const struct fl_delivery delivery = {fl_open_sum_complete(sum), egress->seq, &sum->record,
                                             .is_interim = true};
        fl_sinks_put(egress->context.sinks, &delivery, true);
    }
    egress->stores_sums = false;
}

static void add_to_sum(struct fl_egress *egress, struct fl_message *frame)
{
    const struct fl_egress_context *context = &egress->context;
    struct fl_open_sum *sum = &egress->sums[frame->task.history];
    const struct fl_frame_record record = record_of(frame, egress->seq);
    struct fl_outcome outcome = note_frame(egress, frame, &record);
    fl_sinks_put(context->sinks, &(struct fl_delivery){frame, egress->seq, &record}, true);

    /* The result buffer that it keeps must not be one that the pump waits for. */
    if (!sum->last)
        fl_pool_extend(context->results, 1);
    fl_open_sum_add(sum, frame, &record);
    sum->order = ++egress->summed;
    fl_ledger_count(context->ledger, FL_FRAMES_SUMMED, 1);
    const bool completes = frame->part_of_sum == FL_COMPLETES_SUM;
    const bool is_sent = completes && publish(egress, fl_open_sum_complete(sum), &record, &outcome);
    fl_download_finish(frame);
    fl_message_shed(frame);
    egress->frames_in_sums++;
    if (completes)
        close_sum(egress, sum, is_sent);
    count_processed(egress, &outcome);
}

/* Takes over the frame. */
static void deliver(struct fl_egress *egress, struct fl_message *frame)
{
    if (frame->task.begins_sum || !frame->part_of_sum)
        send_rests(egress, UINT32_C(1) << frame->task.history);
    if (!egress->context.on_finished)
        finish(egress, frame);
    fl_nvtx_begin("send", frame->header.frame.value);
    if (frame->part_of_sum)
        add_to_sum(egress, frame);
    else
        send_frame(egress, frame);
    fl_nvtx_end();
}

static void send_end(struct fl_egress *egress, struct fl_message *end)
{
    send_rests(egress, end->ended_histories);
    struct fl_delivery delivery = {
        end, egress->seq, .results = {fl_result_of_end(egress->headers[0], end, egress->seq)}};
    for (int picture = 1; picture < FL_MAX_PICTURES; picture++)
        delivery.results[picture] = delivery.results[0];
    fl_sinks_put(egress->context.sinks, &delivery, false);
    fl_sinks_put(egress->context.sinks, &delivery, true);
    fl_ledger_ended(egress->context.ledger);
    fl_message_destroy(end);
}

static void send_message(void *self, struct fl_message *message)
{
    struct fl_egress *egress = self;
    if (!message) {
        send_rests(egress, egress->ends_sums ? UINT32_MAX : 0);
        fl_sinks_idle(egress->context.sinks);
    } else if (message->header.kind == FL_MESSAGE_FRAME) {
        deliver(egress, message);
    } else {
        send_end(egress, message);
    }
    if (egress->stores_sums)
        store_sums(egress);
}

int fl_egress_start(struct fl_egress **out, const struct fl_egress_context *context,
                    struct fl_error *error)
{
    struct fl_egress *egress = *out = calloc(1, sizeof *egress);
    if (!egress)
        return fl_fail(error, -ENOMEM, "no memory for the egress");
    egress->context = *context;

    const bool spin = context->spin;
    int rc = fl_consumer_start(&egress->sender, "fl-egress", send_message, egress, spin, error);
    if (rc == 0 && context->on_finished)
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
    for (int i = 0; i < FL_MAX_HISTORIES; i++)
        if (egress->sums[i].last)
            close_sum(egress, &egress->sums[i], false);
    free(egress);
}
