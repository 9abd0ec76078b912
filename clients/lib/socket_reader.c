/* Receives over ZeroMQ. Results stay in the memory that ZeroMQ read them into. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "clients/lib/connection.h"
#include "clients/lib/transport.h"
#include "proto/wire/receipt.h"

enum {
    QUEUE = 64,
    HANDSHAKE_MS = 1000,
    /* A subscription follows the handshake, and nothing tells when it has arrived. */
    SUBSCRIPTION_MS = 50,
    ALIGNMENT = 8,
};

struct socket_reader {
    struct fl_reader base;
    struct fl_connection lanes[FL_MAX_LANES];
    int lane_count;
    bool holds;
    uint64_t name; /* by which `pub` outputs then know it */
};

/* A small part lies wherever it fell in ZeroMQ's read buffer. */
static int align(zmq_msg_t *part)
{
    const size_t bytes = zmq_msg_size(part);
    zmq_msg_t copy;
    if ((uintptr_t)zmq_msg_data(part) % ALIGNMENT == 0)
        return 0;
    if (zmq_msg_init_size(&copy, bytes) < 0)
        return fl_report(-ENOMEM, "no memory for a result");
    memcpy(zmq_msg_data(&copy), zmq_msg_data(part), bytes);
    return zmq_msg_move(part, &copy);
}

/* Leaves the last part in `message->part`, and returns the number of parts. */
static int take_parts(struct fl_connection *connection, struct fl_client_message *message)
{
    zmq_msg_t *part = &message->part;
    int parts = 0;
    do {
        const int rc = fl_connection_receive(connection, part);
        if (rc == -EAGAIN)
            return fl_connection_check(connection) < 0 ? -EACCES : rc;
        if (rc < 0)
            return fl_report(-EIO, "cannot read %s: %s", connection->endpoint->text,
                             zmq_strerror(-rc));
        if (parts++ == 0) {
            message->length = FL_MIN(zmq_msg_size(part), sizeof message->text - 1);
            memcpy(message->text, zmq_msg_data(part), message->length);
        }
    } while (zmq_msg_more(part));
    if (connection->endpoint->answered)
        zmq_send(connection->socket, "OK", 2, ZMQ_DONTWAIT);
    if (parts > 2)
        return fl_report(-EBADMSG, "a result has %d parts, expected a header and pixels", parts);
    return parts;
}

static int take(struct fl_reader *base, int lane, struct fl_client_message *message)
{
    zmq_msg_t *part = &message->part;
    zmq_msg_init(part);
    const int parts = take_parts(&((struct socket_reader *)base)->lanes[lane], message);
    const bool has_pixels = parts == 2 && zmq_msg_size(part);
    const int rc = has_pixels ? align(part) : FL_MIN(parts, 0);
    message->in_part = rc == 0 && has_pixels;
    if (!message->in_part) {
        zmq_msg_close(part);
        return rc;
    }
    message->result.pixels = zmq_msg_data(part);
    message->result.bytes = zmq_msg_size(part);
    return 0;
}

static void wait_for(struct fl_reader *base, uint32_t lanes, int64_t deadline)
{
    const struct socket_reader *reader = (struct socket_reader *)base;
    zmq_pollitem_t items[2 * FL_MAX_LANES];
    int count = 0;
    for (int lane = 0; lane < reader->lane_count; lane++) {
        if (!(lanes >> lane & 1))
            continue;
        items[count++] = (zmq_pollitem_t){reader->lanes[lane].socket, .events = ZMQ_POLLIN};
        items[count++] = (zmq_pollitem_t){reader->lanes[lane].monitor, .events = ZMQ_POLLIN};
    }
    zmq_poll(items, count, fl_deadline_left_ms(deadline));
}

static void release(struct fl_reader *base, struct fl_client_message *message)
{
    (void)base;
    zmq_msg_close(&message->part);
}

static void close_reader(struct fl_reader *base)
{
    struct socket_reader *reader = (struct socket_reader *)base;
    for (int lane = 0; lane < reader->lane_count; lane++)
        fl_connection_close(&reader->lanes[lane], 0);
    free(reader);
}

static void explain(struct fl_reader *base)
{
    struct socket_reader *reader = (struct socket_reader *)base;
    for (int lane = 0; lane < reader->lane_count; lane++)
        fl_handshake_explain(&reader->lanes[lane].handshake, fl_last_error());
}

static int64_t count_disconnects(struct fl_reader *base)
{
    struct socket_reader *reader = (struct socket_reader *)base;
    int64_t count = 0;
    for (struct fl_connection *lane = reader->lanes; lane < reader->lanes + reader->lane_count;
         lane++) {
        while (fl_connection_next_event(lane, 0))
            continue;
        count += lane->disconnects;
    }
    return count;
}

/* The socket's queue has no limit, so only a signal can be in the way. */
static void say(struct fl_connection *connection, const char *text)
{
    while (zmq_send(connection->socket, text, strlen(text), 0) < 0 && errno == EINTR)
        continue;
}

static void hold(struct socket_reader *reader, int lane)
{
    char text[FL_MAX_READER_NAME_BYTES];
    snprintf(text, sizeof text, "\1" FL_LOSSLESS_TOPIC "%" PRIx64, reader->name);
    say(&reader->lanes[lane], "\1");
    say(&reader->lanes[lane], text);
}

static void confirm(struct fl_reader *base, int lane, int64_t ticket)
{
    struct socket_reader *reader = (struct socket_reader *)base;
    if (!reader->holds || reader->lanes[lane].endpoint->lossless)
        return;
    char text[FL_MAX_READER_NAME_BYTES];
    snprintf(text, sizeof text, FL_RECEIPT_PREFIX "%" PRId64 " %" PRIx64, ticket, reader->name);
    say(&reader->lanes[lane], text);
}

static int await_handshake(struct fl_connection *connection, int64_t deadline)
{
    const int greeted = fl_connection_await_handshake(connection, deadline);
    if (greeted > 0 && !connection->endpoint->lossless) {
        fl_connection_await(connection, 0); /* a socket that binds subscribes only within a call */
        fl_sleep_ms(SUBSCRIPTION_MS);
    }
    return FL_MIN(greeted, 0);
}

int fl_socket_reader_open(struct fl_reader **out, const struct fl_lanes *lanes)
{
    struct socket_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return fl_report(-ENOMEM, "no memory for a receiver");
    reader->base = (struct fl_reader){take,    wait_for, release,          close_reader,
                                      explain, confirm,  count_disconnects};
    reader->lane_count = lanes->count;
    reader->holds = lanes->lossless;
    if (reader->holds && getrandom(&reader->name, sizeof reader->name, 0) < 0) {
        free(reader);
        return fl_report(-EIO, "the system gives no random bytes to name a receiver by");
    }

    const int64_t deadline = fl_deadline_in(HANDSHAKE_MS);
    for (int lane = 0; lane < lanes->count; lane++) {
        const struct fl_endpoint *endpoint = &lanes->endpoints[lane];
        const int type = endpoint->answered   ? ZMQ_REP
                         : endpoint->lossless ? ZMQ_PULL
                         : reader->holds      ? ZMQ_XSUB
                                              : ZMQ_SUB;
        int rc = fl_connection_open(&reader->lanes[lane], endpoint, type, QUEUE,
                                    ZMQ_EVENT_CONNECT_RETRIED);
        if (rc == 0 && type == ZMQ_XSUB)
            hold(reader, lane);
        if (rc == 0)
            rc = await_handshake(&reader->lanes[lane], deadline);
        if (rc < 0) {
            close_reader(&reader->base);
            return rc;
        }
    }
    *out = &reader->base;
    return 0;
}
