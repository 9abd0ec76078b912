/* libzmq cannot address one subscriber. Asked not to drop, it refuses a message when any queue has
 * just filled. Allowed to, it passes that viewer over, and goes on doing so in silence until half
 * of its queue is free. So a viewer that is alone is never passed over: results are left out here,
 * and ends wait. Among others it has to be, and an end is then sent again when it has caught up. */
#include "daemon/output/audience.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    /* A burst fills the queue of a healthy viewer too, so a full one gets this long. */
    GRACE_MS = 20,
    LEAST_QUEUE = 2,
    ADDED_BYTES = 96, /* to a header, at most */
};

static void forget_ends(struct fl_audience *audience, int count)
{
    for (int i = 0; i < count; i++)
        free(audience->owed[i].header);
    audience->owed_count -= count;
    memmove(audience->owed, audience->owed + count, audience->owed_count * sizeof *audience->owed);
}

void fl_audience_destroy(struct fl_audience *audience)
{
    forget_ends(audience, audience->owed_count);
}

/* libzmq's queue counts only messages, and was sized before any came. */
static bool bytes_fit(const struct fl_audience *audience, int64_t messages)
{
    return messages < LEAST_QUEUE ||
           (size_t)messages * audience->result_bytes < audience->queue_bytes;
}

/* libzmq learns of room only in steps of half a queue, so only the other half is sure to be free.
 */
bool fl_audience_has_room(const struct fl_audience *audience)
{
    const int64_t out = fl_holders_unconfirmed(&audience->holders);
    return out < FL_MAX(audience->port->socket.queue / 2, 1) && bytes_fit(audience, out);
}

static void count_subscription(struct fl_audience *audience, bool begins)
{
    struct fl_port *port = audience->port;
    port->subscriptions = FL_MAX(port->subscriptions + (begins ? 1 : -1), 0);
    if (port->subscriptions == 0)
        forget_ends(audience, audience->owed_count);
    for (int i = 0; begins && i < audience->owed_count; i++)
        audience->owed[i].again = true;
}

static void hear(struct fl_audience *audience)
{
    struct fl_port *port = audience->port;
    /* Before the call on the socket, in which libzmq learns of the room too. */
    audience->has_passed_over &= port->unsent > 0;
    zmq_msg_t message;
    zmq_msg_init(&message);
    while (fl_socket_receive_part(port->socket.zmq, &message, ZMQ_DONTWAIT) == 0) {
        const unsigned char *first = zmq_msg_data(&message);
        if (!fl_holders_hear(&audience->holders, port, &message, audience->ledger) &&
            zmq_msg_size(&message) > 0 && *first <= 1)
            count_subscription(audience, *first);
    }
    zmq_msg_close(&message);
}

static bool is_alone(const struct fl_audience *audience)
{
    return audience->port->subscriptions <= 1 && !audience->has_passed_over;
}

/* On libzmq's I/O thread, or inside one of its calls, once no queue has the message any more. */
static void free_header(void *data, void *port)
{
    free(data);
    ((struct fl_port *)port)->unsent--;
}

struct message {
    struct fl_part header;
    int64_t first_seq;
    bool again;
    zmq_msg_t *pixels; /* NULL for an end */
};

static bool write_header(struct fl_audience *audience, struct message message, zmq_msg_t *part)
{
    struct fl_port *port = audience->port;
    const size_t size = message.header.size + ADDED_BYTES;
    char *data = malloc(size);
    if (!data)
        return false;
    struct fl_text text = fl_text_over(data, size);
    fl_text_add(&text, "%.*s", (int)message.header.size - 1, (const char *)message.header.data);
    if (port->socket.endpoint->format <= FL_FORMAT_NATIVE)
        fl_text_add(&text, ",\"first_seq\":%" PRId64, message.first_seq);
    if (audience->holders.count)
        fl_text_add(&text, ",\"ticket\":%" PRId64, audience->holders.ticket + 1);
    fl_text_add(&text, "%s}", message.again ? ",\"again\":true" : "");

    if (zmq_msg_init_data(part, data, text.length, free_header, port) < 0) {
        free(data);
        return false;
    }
    port->unsent++;
    return true;
}

static int try_to_send(struct fl_audience *audience, struct message message, int to_all_or_none)
{
    void *zmq = audience->port->socket.zmq;
    const bool is_sole_viewer = is_alone(audience) && !audience->holders.count;
    if (message.pixels && is_sole_viewer && !bytes_fit(audience, audience->port->unsent))
        return -EAGAIN;
    zmq_msg_t header;
    if (!write_header(audience, message, &header))
        return -ENOMEM;
    zmq_setsockopt(zmq, ZMQ_XPUB_NODROP, &to_all_or_none, sizeof to_all_or_none);
    int rc = fl_socket_send_part(zmq, &header, ZMQ_DONTWAIT | (message.pixels ? ZMQ_SNDMORE : 0));
    zmq_msg_close(&header);
    if (rc == 0 && message.pixels)
        rc = fl_socket_send_part(zmq, message.pixels, ZMQ_DONTWAIT);
    if (rc == 0)
        fl_holders_note_sent(&audience->holders, audience->port, message.pixels);
    return rc;
}

/* Returns whether it went to anyone. `is_full` then tells whether someone had no room for it. */
static bool send_message(struct fl_audience *audience, struct message message, bool grace)
{
    int rc = try_to_send(audience, message, true);
    const int patience_ms = grace && !audience->is_full ? GRACE_MS : 0;
    for (int waited_ms = 0; rc == -EAGAIN && waited_ms < patience_ms; waited_ms++) {
        usleep(1000);
        hear(audience);
        rc = try_to_send(audience, message, true);
    }
    audience->is_full = rc == -EAGAIN;
    if (audience->is_full && !is_alone(audience)) {
        audience->has_passed_over = true;
        rc = try_to_send(audience, message, false);
    }
    return rc == 0;
}

static bool send_owed(struct fl_audience *audience, int index)
{
    struct fl_owed_end *end = &audience->owed[index];
    const struct message message = {{end->header, strlen(end->header)}, end->first_seq, end->again};
    if (!fl_audience_has_room(audience) || !send_message(audience, message, false))
        return false;
    end->again = true;
    return true;
}

void fl_audience_tend(struct fl_audience *audience)
{
    hear(audience);
    const int64_t catch_ups = audience->port->catch_ups;
    const bool is_news = catch_ups != audience->seen_catch_ups;
    audience->seen_catch_ups = catch_ups;
    if (audience->has_passed_over && !is_news)
        return;

    int settled = 0;
    for (int i = 0; i < audience->owed_count && send_owed(audience, i); i++)
        settled += !audience->has_passed_over;
    forget_ends(audience, settled);
}

void fl_audience_send_frame(struct fl_audience *audience, struct fl_part header, int64_t first_seq,
                            zmq_msg_t *pixels, bool grace)
{
    /* Behind this result, an end would cut the next series short for the others. `first_seq` tells
     * of it from now on. */
    if (!is_alone(audience))
        forget_ends(audience, audience->owed_count);
    audience->result_bytes = zmq_msg_size(pixels);
    const struct message message = {header, first_seq, .pixels = pixels};
    const bool sent = !audience->owed_count && send_message(audience, message, grace);
    audience->port->sent += sent;
    audience->port->skipped += !sent || audience->is_full;
}

void fl_audience_send_end(struct fl_audience *audience, struct fl_part header, int64_t first_seq,
                          bool grace)
{
    const bool waits = audience->owed_count && is_alone(audience);
    const bool sent = !waits && send_message(audience, (struct message){header, first_seq}, grace);
    if (sent && !audience->has_passed_over)
        return;

    forget_ends(audience, audience->owed_count == FL_MAX_OWED_ENDS);
    char *copy = strndup(header.data, header.size);
    if (copy)
        audience->owed[audience->owed_count++] = (struct fl_owed_end){copy, first_seq, sent};
    else
        fl_ledger_error(audience->ledger, "a viewer may miss an end of series for want of memory");
}
