#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "clients/lib/ends.h"
#include "clients/lib/frame_merge.h"
#include "clients/lib/transport.h"

struct fluorod_receiver {
    struct fl_lanes lanes;
    struct fl_reader *reader;
    struct fl_merge merge;
    struct fl_frame_merge *by_frame; /* NULL if the order is that of `seq` */
    bool order_is_fixed;
    bool is_viewer;
    struct fl_ends ends[FL_MAX_LANES];
    struct fl_client_message *deferred; /* a viewer's, after an end that it had missed */
    struct fl_client_message *made;     /* every message, held or not */

    pthread_mutex_t spare_lock; /* since any thread may release */
    struct fl_client_message *spare;
};

static bool goes_by_frame(const struct fl_lanes *lanes, unsigned order)
{
    bool of_one_daemon = lanes->count == 1;
    for (int lane = 0; lane < lanes->count; lane++)
        of_one_daemon |= lanes->endpoints[lane].group[0] != '\0';
    return order ? order == FLUOROD_BY_FRAME : !of_one_daemon;
}

int fluorod_receiver_open(struct fluorod_receiver **out, const char *const *endpoints, size_t count,
                          unsigned flags)
{
    *out = NULL;
    const unsigned order = flags & (FLUOROD_BY_SEQ | FLUOROD_BY_FRAME);
    if (order == (FLUOROD_BY_SEQ | FLUOROD_BY_FRAME))
        return fl_report(-EINVAL, "FLUOROD_BY_SEQ and FLUOROD_BY_FRAME exclude each other");
    struct fluorod_receiver *receiver = calloc(1, sizeof *receiver);
    if (!receiver)
        return fl_report(-ENOMEM, "no memory for a receiver");

    struct fl_lanes *lanes = &receiver->lanes;
    int rc = fl_lanes_parse(lanes, endpoints, count, flags & ~order, FL_OUTPUT);
    receiver->merge = fl_merge_of(lanes->count);
    receiver->order_is_fixed = order;
    receiver->is_viewer = !lanes->lossless && !lanes->endpoints->lossless;
    if (rc == 0 && goes_by_frame(lanes, order) &&
        !(receiver->by_frame = fl_frame_merge_create(&receiver->merge)))
        rc = fl_report(-ENOMEM, "no memory for a receiver");
    if (rc == 0)
        rc = lanes->endpoints->ring ? fl_ring_reader_open(&receiver->reader, lanes)
                                    : fl_socket_reader_open(&receiver->reader, lanes);
    if (rc < 0) {
        free(receiver->by_frame);
        free(receiver);
        return rc;
    }
    pthread_mutex_init(&receiver->spare_lock, NULL);
    *out = receiver;
    return 0;
}

void fluorod_receiver_set_gap_timeout(struct fluorod_receiver *receiver, int timeout_ms)
{
    receiver->merge.gap_timeout_ms = timeout_ms;
}

int fluorod_receiver_gpu(const struct fluorod_receiver *receiver)
{
    return fl_gpu_number(receiver->reader->gpu);
}

static struct fl_client_message *spare_message(struct fluorod_receiver *receiver)
{
    pthread_mutex_lock(&receiver->spare_lock);
    struct fl_client_message *message = receiver->spare;
    if (message)
        receiver->spare = message->next_spare;
    pthread_mutex_unlock(&receiver->spare_lock);

    if (!message && (message = calloc(1, sizeof *message))) {
        message->next_made = receiver->made;
        receiver->made = message;
    }
    return message;
}

void fluorod_receiver_release(struct fluorod_receiver *receiver,
                              const struct fluorod_result *result)
{
    struct fl_client_message *message = (struct fl_client_message *)result;
    if (!message)
        return;
    if (result->pixels)
        receiver->reader->release(receiver->reader, message);
    message->result = (struct fluorod_result){0};

    pthread_mutex_lock(&receiver->spare_lock);
    message->next_spare = receiver->spare;
    receiver->spare = message;
    pthread_mutex_unlock(&receiver->spare_lock);
}

/* An order that was only inferred gives way to `seq` if the first frame has no number. */
static void put(struct fluorod_receiver *receiver, int lane,
                const struct fl_client_message *message)
{
    const struct fluorod_result *result = &message->result;
    fl_ends_note(&receiver->ends[lane], message);
    if (!receiver->order_is_fixed && result->pixels && result->header->frame == FLUOROD_ABSENT) {
        free(receiver->by_frame);
        receiver->by_frame = NULL;
    }
    receiver->order_is_fixed = true;
    if (receiver->by_frame) {
        fl_frame_merge_put(receiver->by_frame, lane, result);
        return;
    }
    if (receiver->is_viewer && message->first_seq >= 0)
        fl_merge_start_at(&receiver->merge, message->first_seq);
    fl_merge_put(&receiver->merge, lane, result);
}

/* Leaves `*out` NULL if the lane has nothing, or only what readers pass over. */
static int take(struct fluorod_receiver *receiver, int lane, struct fl_client_message **out)
{
    struct fl_reader *reader = receiver->reader;
    struct fl_client_message *message = spare_message(receiver);
    if (!message)
        return fl_report(-ENOMEM, "no memory for a result");

    int rc = reader->take(reader, lane, message);
    if (rc == 0) {
        rc = fl_message_decode(message);
        if (reader->confirm && message->ticket >= 0)
            reader->confirm(reader, lane, message->ticket);
    }
    if (rc == 0 && message->header.kind != FL_MESSAGE_PADDING &&
        !fl_ends_is_repeated(&receiver->ends[lane], message))
        *out = message;
    else
        fluorod_receiver_release(receiver, &message->result);
    return rc == -EAGAIN ? 0 : rc;
}

/* Gives the merge the lane's next result, if one is there. */
static int fill_lane(struct fluorod_receiver *receiver, int lane)
{
    struct fl_client_message *message = receiver->deferred;
    receiver->deferred = NULL;
    if (!message)
        FL_TRY(take(receiver, lane, &message));
    if (message && receiver->is_viewer && fl_ends_has_missed(&receiver->ends[lane], message)) {
        receiver->deferred = message;
        if (!(message = spare_message(receiver)))
            return fl_report(-ENOMEM, "no memory for an end of series");
        FL_TRY(fl_ends_synthesize(&receiver->ends[lane], receiver->deferred, message));
    }
    if (message)
        put(receiver, lane, message);
    return 0;
}

static const struct fluorod_result *pop(struct fluorod_receiver *receiver)
{
    if (!receiver->by_frame)
        return fl_merge_pop(&receiver->merge);
    const struct fluorod_result *spent, *result = fl_frame_merge_pop(receiver->by_frame, &spent);
    fluorod_receiver_release(receiver, spent);
    return result;
}

static int time_out(struct fluorod_receiver *receiver, int timeout_ms)
{
    fl_error_set(fl_last_error(), "no result came from %s%s in %d ms",
                 receiver->lanes.endpoints->text, receiver->lanes.count > 1 ? " or the others" : "",
                 timeout_ms);
    if (receiver->reader->explain)
        receiver->reader->explain(receiver->reader);
    return -ETIMEDOUT;
}

int fluorod_receiver_receive(struct fluorod_receiver *receiver,
                             const struct fluorod_result **result, int timeout_ms)
{
    const int64_t deadline = fl_deadline_in(timeout_ms);
    struct fl_merge *merge = &receiver->merge;
    *result = NULL;

    for (;;) {
        for (int lane = 0; lane < merge->lanes; lane++) {
            const int rc = merge->heads[lane] ? 0 : fill_lane(receiver, lane);
            if (rc < 0)
                return rc;
        }
        const uint32_t empty = fl_merge_empty_lanes(merge);
        if ((*result = pop(receiver)))
            return 0;
        if (fl_merge_empty_lanes(merge) != empty)
            continue;
        if (fl_now_ns() >= deadline)
            return time_out(receiver, timeout_ms);
        receiver->reader->wait(receiver->reader, empty, FL_MIN(deadline, merge->give_up));
    }
}

int64_t fluorod_receiver_missed(const struct fluorod_receiver *receiver)
{
    return receiver->merge.missed;
}

int64_t fluorod_receiver_late(const struct fluorod_receiver *receiver)
{
    return receiver->merge.late;
}

const struct fluorod_gap *fluorod_receiver_lost(struct fluorod_receiver *receiver, size_t index)
{
    return receiver->by_frame ? fl_frame_merge_gap(receiver->by_frame, index) : NULL;
}

int64_t fluorod_receiver_restarts(const struct fluorod_receiver *receiver)
{
    return receiver->merge.restarts;
}

int64_t fluorod_receiver_disconnects(struct fluorod_receiver *receiver)
{
    struct fl_reader *reader = receiver->reader;
    return reader->count_disconnects ? reader->count_disconnects(reader) : 0;
}

void fluorod_receiver_close(struct fluorod_receiver *receiver)
{
    if (!receiver)
        return;
    while (receiver->made) {
        struct fl_client_message *message = receiver->made;
        receiver->made = message->next_made;
        if (message->result.pixels)
            receiver->reader->release(receiver->reader, message);
        free(message);
    }
    receiver->reader->close(receiver->reader);
    pthread_mutex_destroy(&receiver->spare_lock);
    free(receiver->by_frame);
    free(receiver);
}
