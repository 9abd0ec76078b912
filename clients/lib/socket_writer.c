/* Sends over ZeroMQ from a pool of buffers, which the bounded queues keep small. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "clients/lib/connection.h"
#include "clients/lib/transport.h"

enum {
    QUEUE = 16,
    PAGE_BYTES = 4096,
    PADDING_BYTES = 1 << 20,
    /* Even an empty queue takes a moment to close, which must not look like a timeout. */
    LEAST_LINGER_MS = 250,
    LINGER_SLACK_MS = 2,
    /* For the I/O thread to notice a peer that has just left. Padding for it would look like a
     * loss. */
    HANG_UP_MS = 10,
    LOOK_MS = 50, /* between looks at whether an awaited daemon has left, or has refused us */
};

enum owner {
    POOL,
    CALLER,
    ZEROMQ,
};

struct buffer {
    struct buffer *next;
    void *pixels;
    size_t bytes;
    _Atomic enum owner owner; /* I/O threads set it to POOL */
};

struct writer_lane {
    struct fl_connection connection;
    bool used;
    bool awaits_reply;    /* of a `rep` input */
    bool left_unanswered; /* the last request, by a daemon that hung up */
    bool fed;             /* it has been dealt a frame since the last end */
    unsigned disconnects_when_fed;
};

struct socket_writer {
    struct fl_transport_writer base;
    struct writer_lane lanes[FL_MAX_LANES];
    int lane_count, turn;
    bool balances; /* among several daemons, as one PUSH socket would */
    struct buffer *buffers;
};

/* Prefers a buffer that is large enough, and else takes one to be replaced. */
static struct buffer *spare_buffer(struct socket_writer *writer, size_t bytes)
{
    struct buffer *spare = NULL, **end = &writer->buffers;
    for (; *end; end = &(*end)->next) {
        if ((*end)->owner != POOL)
            continue;
        spare = *end;
        if (spare->bytes >= bytes)
            break;
    }
    return spare ? spare : (*end = calloc(1, sizeof *spare));
}

static int acquire(struct fl_transport_writer *base, size_t bytes, void **pixels, int64_t deadline)
{
    (void)deadline;
    struct buffer *buffer = spare_buffer((struct socket_writer *)base, bytes);
    if (buffer && buffer->bytes < bytes) {
        free(buffer->pixels);
        buffer->pixels = aligned_alloc(PAGE_BYTES, FL_ROUND_UP(bytes, PAGE_BYTES));
        buffer->bytes = buffer->pixels ? bytes : 0;
    }
    if (!buffer || !buffer->pixels)
        return fl_report(-ENOMEM, "no memory for a frame of %zu bytes", bytes);
    buffer->owner = CALLER;
    *pixels = buffer->pixels;
    return 0;
}

static struct buffer *buffer_at(struct fl_transport_writer *base, const void *pixels)
{
    struct buffer *buffer = ((struct socket_writer *)base)->buffers;
    while (buffer && buffer->pixels != pixels)
        buffer = buffer->next;
    return buffer;
}

static size_t lent_bytes(struct fl_transport_writer *base, const void *pixels)
{
    const struct buffer *buffer = buffer_at(base, pixels);
    return buffer && buffer->owner == CALLER ? buffer->bytes : 0;
}

static void cancel(struct fl_transport_writer *base, void *pixels)
{
    buffer_at(base, pixels)->owner = POOL;
}

/* Runs on an I/O thread, or on the caller's for a message that could not be sent. */
static void on_sent(void *pixels, void *hint)
{
    (void)pixels;
    struct buffer *buffer = hint;
    if (buffer->owner == ZEROMQ)
        buffer->owner = POOL;
}

/* Like PUSH, it leaves what became of the frame to the daemon's status. After -EPIPE no reply is
 * owed, since the daemon has hung up. */
static int take_reply(struct writer_lane *lane, int64_t deadline)
{
    if (!lane->awaits_reply)
        return 0;
    const int rc = fl_connection_await_reply(&lane->connection, deadline);
    lane->awaits_reply = rc < 0 && rc != -EPIPE;
    lane->left_unanswered = rc == -EPIPE;
    if (rc < 0)
        return rc;
    zmq_msg_t reply;
    zmq_msg_init(&reply);
    fl_connection_receive(&lane->connection, &reply);
    zmq_msg_close(&reply);
    return 0;
}

/* Only a message's first part can meet a full queue. */
static int send_message(struct writer_lane *lane, const char *header, size_t length,
                        zmq_msg_t *body, int64_t deadline)
{
    struct fl_connection *connection = &lane->connection;
    int rc = take_reply(lane, deadline);
    if (connection->endpoint->answered && !lane->awaits_reply) {
        fl_connection_begin_request(connection);
        rc = 0;
    }
    /* What is published before the daemon has subscribed would vanish. */
    if (!lane->used && !connection->endpoint->lossless)
        rc = fl_connection_await(connection, deadline);
    if (rc == 0)
        rc = fl_connection_send_copy(connection, header, length, body ? ZMQ_SNDMORE : 0, deadline);
    if (rc == 0 && body)
        rc = fl_connection_send(connection, body, 0, deadline);
    lane->used |= rc == 0;
    lane->left_unanswered &= rc < 0;
    lane->awaits_reply |= rc == 0 && connection->endpoint->answered;
    return rc;
}

static int unsent(struct writer_lane *lane, int rc)
{
    const char *name = lane->connection.endpoint->text;
    if (rc == -EACCES)
        return rc;
    if (rc != -ETIMEDOUT)
        return fl_report(rc, "cannot send to %s: %s", name, zmq_strerror(-rc));
    return fl_connection_explain(
        &lane->connection,
        fl_report(rc, "%s took nothing in time: the daemon is not there, or waits for a reader",
                  name));
}

/* Until any of these lanes has room. */
static void await_room(struct socket_writer *writer, uint32_t lanes, int timeout_ms)
{
    zmq_pollitem_t items[FL_MAX_LANES];
    int count = 0;
    for (int i = 0; i < writer->lane_count; i++)
        if (lanes >> i & 1)
            items[count++] =
                (zmq_pollitem_t){writer->lanes[i].connection.socket, .events = ZMQ_POLLOUT};
    zmq_poll(items, count, timeout_ms);
}

/* Sends on the lane whose turn it is; if the writer balances, on the next that is there and has
 * room. Returns that lane. */
static int send_in_turn(struct socket_writer *writer, const struct fl_text *header, zmq_msg_t *body,
                        int64_t deadline)
{
    for (int tries = 1;; tries++) {
        const int index = (writer->turn + tries - 1) % writer->lane_count;
        struct writer_lane *lane = &writer->lanes[index];
        if (writer->balances && !lane->fed) {
            FL_TRY(fl_connection_check(&lane->connection));
            lane->disconnects_when_fed = lane->connection.disconnects;
        }
        const int rc =
            send_message(lane, header->data, header->length, body, writer->balances ? 0 : deadline);
        if (rc == 0) {
            writer->turn = (index + 1) % writer->lane_count;
            return index;
        }
        const bool all_are_full = tries % writer->lane_count == 0;
        if (!writer->balances || rc != -ETIMEDOUT || (all_are_full && fl_now_ns() >= deadline))
            return unsent(lane, rc);
        if (all_are_full)
            await_room(writer, UINT32_MAX,
                       fl_deadline_left_ms(FL_MIN(deadline, fl_deadline_in(LOOK_MS))));
    }
}

static int commit(struct fl_transport_writer *base, const struct fl_header *header,
                  const struct fl_text *text, void *pixels, int64_t deadline)
{
    struct socket_writer *writer = (struct socket_writer *)base;
    struct buffer *buffer = buffer_at(base, pixels);

    zmq_msg_t body;
    if (zmq_msg_init_data(&body, pixels, fl_header_pixel_bytes(header), on_sent, buffer) < 0)
        return unsent(&writer->lanes[writer->turn], -ENOMEM);
    buffer->owner = ZEROMQ;
    const int lane = send_in_turn(writer, text, &body, deadline);
    if (lane < 0) {
        buffer->owner = CALLER;
        zmq_msg_close(&body);
        return lane;
    }
    writer->lanes[lane].fed = writer->balances;
    return 0;
}

static bool peer_has_left(struct writer_lane *lane)
{
    while (fl_connection_next_event(&lane->connection, fl_deadline_in(HANG_UP_MS)))
        continue;
    return lane->connection.last_event == ZMQ_EVENT_DISCONNECTED;
}

/* ZeroMQ has then discarded what it had queued, even if the daemon is back. */
static bool broke_since_fed(struct writer_lane *lane)
{
    fl_connection_check(&lane->connection);
    return lane->fed && lane->connection.disconnects != lane->disconnects_when_fed;
}

/* Only the lanes that took frames are waited for, so a lost host delays no more than one end. */
static int announce_to_daemons(struct socket_writer *writer, const struct fl_text *event,
                               int64_t deadline)
{
    const struct writer_lane *broken = NULL;
    for (int i = 0; i < writer->lane_count; i++)
        if (broke_since_fed(&writer->lanes[i]))
            broken = &writer->lanes[i];
    const int first = send_in_turn(writer, event, NULL, deadline);
    if (first < 0)
        return first;
    uint32_t fed = 0;
    for (int i = 0; i < writer->lane_count; i++) {
        fed |= (uint32_t)writer->lanes[i].fed << i;
        writer->lanes[i].fed = false;
    }

    for (uint32_t left = ~(UINT32_C(1) << first);; await_room(writer, left, LOOK_MS)) {
        const struct writer_lane *unreached = broken;
        bool has_hope = false;
        for (int i = 0; i < writer->lane_count; i++) {
            struct writer_lane *lane = &writer->lanes[i];
            if (!(left >> i & 1))
                continue;
            if (send_message(lane, event->data, event->length, NULL, 0) == 0 || !(fed >> i & 1)) {
                left &= ~(UINT32_C(1) << i);
            } else {
                unreached = lane;
                has_hope |= !peer_has_left(lane);
            }
        }
        if (!unreached)
            return 0;
        if (!has_hope || fl_now_ns() >= deadline)
            return fl_report(-EIO, "%s took frames but not the end: they may be lost",
                             unreached->connection.endpoint->text);
    }
}

static int announce(struct fl_transport_writer *base, const struct fl_text *event, int64_t deadline)
{
    struct socket_writer *writer = (struct socket_writer *)base;
    if (writer->balances)
        return announce_to_daemons(writer, event, deadline);
    for (int i = 0; i < writer->lane_count; i++) {
        const int rc = send_message(&writer->lanes[i], event->data, event->length, NULL, deadline);
        if (rc < 0)
            return unsent(&writer->lanes[i], rc);
    }
    return 0;
}

static void pad(struct writer_lane *lane, int64_t deadline)
{
    static const char header[] = "{\"event\":\"padding\"}";
    static char zeros[PADDING_BYTES];

    zmq_msg_t body;
    zmq_msg_init_data(&body, zeros, sizeof zeros, NULL, NULL);
    send_message(lane, header, strlen(header), &body, deadline);
    zmq_msg_close(&body);
}

static int close_lane(struct writer_lane *lane, int64_t deadline)
{
    if (!lane->used) {
        fl_connection_close(&lane->connection, 0);
        return 0;
    }
    const int64_t least = fl_deadline_in(LEAST_LINGER_MS);
    deadline = FL_MAX(deadline, least);
    const struct fl_endpoint *endpoint = lane->connection.endpoint;
    take_reply(lane, deadline);
    bool in_doubt = broke_since_fed(lane) || lane->left_unanswered;
    const bool has_peer = !endpoint->answered && !peer_has_left(lane);
    const unsigned disconnects = lane->connection.disconnects;
    if (has_peer && strncmp(endpoint->address, "ipc:", 4) == 0)
        pad(lane, deadline);

    /* Messages are discarded for a refusal, when the linger runs out, and with their connection
     * if the socket keeps no queue for a daemon that is away. */
    if (fl_connection_close(&lane->connection, fl_deadline_left_ms(deadline)) < 0)
        return -EIO;
    in_doubt |= has_peer && (endpoint->share || endpoint->connect) &&
                lane->connection.disconnects != disconnects;
    if (!in_doubt && fl_deadline_in(LINGER_SLACK_MS) < deadline)
        return 0;
    return fl_connection_explain(
        &lane->connection,
        fl_report(-EIO,
                  "%s had not taken everything when the sender was closed: the last frames "
                  "may be lost",
                  endpoint->text));
}

static int close_writer(struct fl_transport_writer *base, int64_t deadline)
{
    struct socket_writer *writer = (struct socket_writer *)base;
    int rc = 0;
    for (int i = 0; i < writer->lane_count; i++)
        if (close_lane(&writer->lanes[i], deadline) < 0)
            rc = -EIO;

    while (writer->buffers) {
        struct buffer *buffer = writer->buffers;
        writer->buffers = buffer->next;
        free(buffer->pixels);
        free(buffer);
    }
    free(writer);
    return rc;
}

static int check(struct fl_transport_writer *base)
{
    struct socket_writer *writer = (struct socket_writer *)base;
    for (int i = 0; i < writer->lane_count; i++)
        FL_TRY(fl_connection_check(&writer->lanes[i].connection));
    return 0;
}

int fl_socket_writer_open(struct fl_transport_writer **out, const struct fl_lanes *lanes)
{
    struct socket_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return fl_report(-ENOMEM, "no memory for a sender");
    writer->base = (struct fl_transport_writer){acquire,  lent_bytes,   commit, cancel,
                                                announce, close_writer, check};
    writer->lane_count = lanes->count;
    writer->balances = true;

    for (int i = 0; i < lanes->count; i++) {
        const struct fl_endpoint *endpoint = &lanes->endpoints[i];
        writer->balances &= endpoint->share && endpoint->lossless && !endpoint->answered;
        const int rc = fl_connection_open(&writer->lanes[i].connection, endpoint,
                                          endpoint->answered   ? ZMQ_REQ
                                          : endpoint->lossless ? ZMQ_PUSH
                                                               : ZMQ_XPUB,
                                          QUEUE, ZMQ_EVENT_DISCONNECTED);
        if (rc < 0) {
            close_writer(&writer->base, 0);
            return rc;
        }
    }
    *out = &writer->base;
    return 0;
}
