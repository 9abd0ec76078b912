#include "daemon/sockets/input.h"

#include <errno.h>
#include <sched.h>
#include <string.h>

#include "daemon/daemon.h"
#include "daemon/sockets/unpack.h"
#include "streams/marks.h"

enum {
    /* libzmq cuts small parts out of a buffer that they share, at any alignment. */
    LEAST_BORROWED_BYTES = 64 << 10,
    REPLY_LINGER_MS = 100,
};

struct message {
    zmq_msg_t each[FL_MAX_PARTS + 1]; /* all further parts pass through the last */
    size_t count;
    struct fl_parts parts;   /* those that are still to be read */
    int64_t queued_since_ns; /* at the earliest; 0 if it came while it was awaited */
};

/* Reads every part, so that a bad message cannot shift the next. Returns false if none has come. */
static bool receive(void *zmq, struct message *message, int flags)
{
    size_t *count = &message->count;
    for (bool more = true; more; ++*count) {
        zmq_msg_t *part = &message->each[FL_MIN(*count, (size_t)FL_MAX_PARTS)];
        if (fl_socket_receive_part(zmq, part, *count ? 0 : flags) < 0)
            break;
        if (*count < FL_MAX_PARTS)
            message->parts.each[*count] = (struct fl_part){zmq_msg_data(part), zmq_msg_size(part)};
        more = zmq_msg_more(part);
    }
    message->parts.count = *count;
    return *count > 0;
}

/* A REP socket has to answer before it can receive again. `trouble` is NULL for none. */
static void finish(struct fl_input *input, struct message *message, const char *trouble)
{
    for (size_t i = 0; i < message->count && i <= FL_MAX_PARTS; i++) {
        zmq_msg_close(&message->each[i]);
        zmq_msg_init(&message->each[i]);
    }
    message->count = 0;
    if (!input->socket.endpoint->answered)
        return;
    struct fl_error reply;
    fl_error_set(&reply, "%s%s", trouble ? "not taken: " : "OK", trouble ? trouble : "");
    fl_socket_send(input->socket.zmq, reply.text, strlen(reply.text), ZMQ_DONTWAIT);
}

/* Returns the part that is the pixels and nothing else, or NULL. */
static zmq_msg_t *part_holding(struct message *message, const struct fl_packed *pixels)
{
    for (size_t i = 0; i < message->count && i < FL_MAX_PARTS; i++)
        if (zmq_msg_data(&message->each[i]) == pixels->data)
            return &message->each[i];
    return NULL;
}

/* libzmq cannot receive into our memory, so a GPU costs one copy, or the decoding in its place. The
 * CPU reads plain pixels where they are. */
static int take_pixels(struct fl_input *input, struct fl_item *frame, struct message *message,
                       const struct fl_reading *reading, const struct fl_mask *mask,
                       struct fl_error *error)
{
    const struct fl_daemon *daemon = input->daemon;
    const size_t bytes = fl_header_pixel_bytes(&frame->header);
    const bool may_borrow = daemon->device->shares_memory && bytes >= LEAST_BORROWED_BYTES &&
                            fl_pixels_are_ready(reading, mask);
    zmq_msg_t *borrowed = may_borrow ? part_holding(message, &reading->pixels) : NULL;

    struct fl_blocks blocks;
    int rc = fl_blocks_open(&blocks, &reading->pixels, error);
    if (rc < 0)
        return rc;

    struct fl_buffer *buffer;
    rc = -EAGAIN;
    while (rc == -EAGAIN && !daemon->stopping)
        rc = fl_pool_take(input->pool, borrowed ? 0 : bytes, fl_now_ns() + FL_TICK_NS, &buffer,
                          error);
    if (rc < 0)
        return rc == -EAGAIN ? fl_fail(error, rc, FL_STOPPING) : rc;

    if (borrowed)
        zmq_msg_move(&frame->message, borrowed);
    fl_item_set_pixels(frame, buffer);
    return borrowed ? 0 : fl_unpack(buffer, reading, blocks, mask, &input->crew, error);
}

/* Returns false, and says why, if the message is lost. */
static bool take(struct fl_input *input, struct message *message, struct fl_reading *reading,
                 struct fl_error *why)
{
    struct fl_daemon *daemon = input->daemon;
    const struct fl_endpoint *endpoint = input->socket.endpoint;
    const struct fl_origin origin = {input->index, zmq_msg_get(&message->each[0], ZMQ_SRCFD),
                                     endpoint->share, endpoint->address};

    const int fault = fl_dialect_read(&input->reader, &message->parts, reading, why);
    if (fault < 0)
        reading->header.kind = FL_MESSAGE_FRAME;
    else if (input->format != reading->format)
        input->format = reading->format;
    if (fl_intake_begins(daemon->intake, &reading->header, origin))
        fl_series_begin(&input->series, reading, input->reader.max_frame_bytes);
    if (reading->header.kind == FL_MESSAGE_END)
        fl_intake_end(daemon->intake, &reading->header, origin);
    if (reading->header.kind != FL_MESSAGE_FRAME)
        return true;

    input->received++;
    const struct fl_mask *mask = fl_series_apply(&input->series, &reading->header);
    struct fl_item *frame = fl_intake_admit(daemon->intake, &reading->header, origin, fault, why);
    if (!frame)
        return false;
    if (message->queued_since_ns)
        frame->queued_ns = frame->received_ns - message->queued_since_ns;

    fl_mark_begin("receive", frame->header.frame.value);
    const int rc = take_pixels(input, frame, message, reading, mask, why);
    fl_mark_end();
    if (rc == 0)
        fl_intake_put(daemon->intake, frame);
    else if (rc == -EIO)
        fl_ledger_abandon(&daemon->ledger, why);
    else
        fl_intake_lose(daemon->intake, frame,
                       rc == -EINVAL   ? FL_REJECTED_COMPRESSION
                       : rc == -EAGAIN ? FL_DROPPED_SHUTDOWN
                                       : FL_DROPPED_MEMORY,
                       why->text);
    return rc == 0;
}

static void handle(struct fl_input *input, struct message *message)
{
    struct fl_reading reading;
    struct fl_error why, trouble;
    bool taken = true;
    do {
        if (!take(input, message, &reading, &why)) {
            trouble = why;
            taken = false;
        }
    } while (fl_parts_advance(&message->parts, &reading));
    finish(input, message, taken ? NULL : trouble.text);
}

/* Returns false if nothing came within a tick. */
static bool await_message(struct fl_input *input, struct message *message)
{
    const int64_t asked_ns = fl_now_ns();
    message->queued_since_ns = input->caught_up_ns;
    if (receive(input->socket.zmq, message, ZMQ_DONTWAIT))
        return true;
    input->empty_ns = asked_ns;
    message->queued_since_ns = 0;
    fl_socket_revive(&input->socket);
    const bool spins = input->daemon->config->spin;
    const bool came = !spins && receive(input->socket.zmq, message, 0);
    input->caught_up_ns = fl_now_ns();
    if (spins)
        sched_yield();
    return came;
}

static void *run(void *context)
{
    struct fl_input *input = context;
    struct message message = {0};
    for (size_t i = 0; i < FL_COUNT(message.each); i++)
        zmq_msg_init(&message.each[i]);

    while (!input->daemon->refusing) {
        if (!await_message(input, &message))
            continue;
        handle(input, &message);
        input->messages++;
    }

    /* Their senders take them for delivered, so the log has to say that they were not. */
    const int64_t until_ns = fl_now_ns() + FL_TICK_NS;
    while (fl_now_ns() < until_ns && receive(input->socket.zmq, &message, ZMQ_DONTWAIT)) {
        finish(input, &message, FL_STOPPING);
        input->abandoned++;
    }

    for (size_t i = 0; i < FL_COUNT(message.each); i++)
        zmq_msg_close(&message.each[i]);
    input->stopped = true;
    return NULL;
}

int fl_input_buffers(const struct fl_daemon *daemon)
{
    return daemon->config->slots + 1 + daemon->config->reorder;
}

int fl_input_start(struct fl_input *input, struct fl_daemon *daemon, int index,
                   struct fl_error *error)
{
    const struct fl_config *config = daemon->config;
    const struct fl_endpoint *endpoint = &config->inputs.each[index];
    input->daemon = daemon;
    input->index = index;
    input->caught_up_ns = fl_now_ns();
    input->reader = (struct fl_dialect_reader){endpoint->format, endpoint->channel,
                                               (size_t)config->max_frame_bytes, input->meta};
    input->series = (struct fl_series){&daemon->ledger, endpoint};
    fl_coders_init(&input->crew, endpoint->threads);

    const struct fl_socket_options options = {
        .type = endpoint->answered   ? ZMQ_REP
                : endpoint->lossless ? ZMQ_PULL
                                     : ZMQ_SUB,
        .queue = fl_budget_queue(daemon, endpoint),
        /* Well above the limit, so that an ordinary mistake is rejected with its reason. */
        .max_part_bytes = FL_MAX(2 * config->max_frame_bytes, 64 << 20),
        .io_thread = 1 + index,
        .door = fl_gate_door(&daemon->gate, endpoint),
    };
    int rc = fl_socket_open(&input->socket, daemon->zmq, endpoint, options, error);
    if (rc == 0)
        rc = fl_pool_create(&input->pool, daemon->device, config->slots + 1,
                            fl_input_buffers(daemon), FL_PRIVATE, error);
    if (rc < 0)
        return rc;

    const int tick_ms = FL_TICK_NS / FL_NS_PER_MS;
    zmq_setsockopt(input->socket.zmq, ZMQ_RCVTIMEO, &tick_ms, sizeof tick_ms);
    return fl_thread_start(&input->thread, "fl-input", run, input, error);
}

void fl_input_stop(struct fl_input *input)
{
    fl_thread_join(&input->thread);
    /* A sender that misses its last reply waits for ever. */
    const bool answers = input->socket.zmq && input->socket.endpoint->answered;
    fl_socket_close(&input->socket, answers ? REPLY_LINGER_MS : 0);
}

void fl_input_destroy(struct fl_input *input)
{
    fl_crew_destroy(&input->crew);
    fl_series_destroy(&input->series);
    fl_pool_destroy(input->pool);
}
