/* libzmq cannot address one subscriber. Asked not to drop, it refuses a message when any queue has
 * just filled. Allowed to, it passes that viewer over, and goes on doing so in silence until half
 * of its queue is free. So a viewer that is alone is never passed over: results are left out here,
 * and ends wait. Among others it has to be, and an end is then sent again when it has caught up. */
#include "daemon/output/subscribers.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    /* A burst fills the queue of a healthy viewer too, so a full one gets this long. */
    GRACE_MS = 20,
    /* Catching up is seen by samples of the kernel's queues. They miss a short lag, and can be
     * ahead of libzmq. So an end that someone may have missed is sent once more this much later. */
    REPEAT_MS = 500,
    LEAST_QUEUE = 2,
    ADDED_BYTES = 96, /* to a header, at most */
};

static void forget_ends(struct fl_subscribers *subscribers, int count)
{
    for (int i = 0; i < count; i++)
        free(subscribers->owed[i].header);
    subscribers->owed_count -= count;
    memmove(subscribers->owed, subscribers->owed + count,
            subscribers->owed_count * sizeof *subscribers->owed);
}

void fl_subscribers_destroy(struct fl_subscribers *subscribers)
{
    forget_ends(subscribers, subscribers->owed_count);
}

/* libzmq's queue counts only messages, and was sized before any came. */
static bool bytes_fit(const struct fl_subscribers *subscribers, int64_t messages)
{
    return messages < LEAST_QUEUE ||
           (size_t)messages * subscribers->result_bytes < subscribers->queue_bytes;
}

/* libzmq learns of room only in steps of half a queue, so only the other half is sure to be free.
 */
bool fl_subscribers_has_room(const struct fl_subscribers *subscribers)
{
    const int64_t out = fl_receipts_unconfirmed(&subscribers->receipts);
    return out < FL_MAX(subscribers->port->socket.queue / 2, 1) && bytes_fit(subscribers, out);
}

static void count_subscription(struct fl_subscribers *subscribers, bool begins)
{
    struct fl_port *port = subscribers->port;
    port->subscriptions = FL_MAX(port->subscriptions + (begins ? 1 : -1), 0);
    if (port->subscriptions == 0)
        forget_ends(subscribers, subscribers->owed_count);
    for (int i = 0; begins && i < subscribers->owed_count; i++)
        subscribers->owed[i].again = true;
}

static void read_subscriptions(struct fl_subscribers *subscribers)
{
    struct fl_port *port = subscribers->port;
    /* Before the call on the socket, in which libzmq learns of the room too. */
    subscribers->has_passed_over &= port->unsent > 0;
    zmq_msg_t message;
    zmq_msg_init(&message);
    while (fl_socket_receive_part(port->socket.zmq, &message, ZMQ_DONTWAIT) == 0) {
        const unsigned char *first = zmq_msg_data(&message);
        if (!fl_receipts_read(&subscribers->receipts, port, &message, subscribers->ledger) &&
            zmq_msg_size(&message) > 0 && *first <= 1)
            count_subscription(subscribers, *first);
    }
    zmq_msg_close(&message);
}

static bool is_alone(const struct fl_subscribers *subscribers)
{
    return subscribers->port->subscriptions <= 1 && !subscribers->has_passed_over;
}

/* On libzmq's I/O thread, or inside one of its calls, once no queue has the message any more. */
static void free_header(void *data, void *port)
{
    ((struct fl_port *)port)->unsent--; /* first, so that ThreadSanitizer sees the hand-over */
    free(data);
}

struct message {
    struct fl_part header;
    int64_t first_seq;
    bool again;
    zmq_msg_t *pixels; /* NULL for an end */
};

static bool write_header(struct fl_subscribers *subscribers, struct message message,
                         zmq_msg_t *part)
{
    struct fl_port *port = subscribers->port;
    const size_t size = message.header.size + ADDED_BYTES;
    char *data = malloc(size);
    if (!data)
        return false;
    struct fl_text text = fl_text_over(data, size);
    fl_text_add(&text, "%.*s", (int)message.header.size - 1, (const char *)message.header.data);
    if (!port->socket.endpoint->foreign)
        fl_text_add(&text, ",\"first_seq\":%" PRId64, message.first_seq);
    if (subscribers->receipts.count)
        fl_text_add(&text, ",\"ticket\":%" PRId64, subscribers->receipts.ticket + 1);
    fl_text_add(&text, "%s}", message.again ? ",\"again\":true" : "");

    if (zmq_msg_init_data(part, data, text.length, free_header, port) < 0) {
        free(data);
        return false;
    }
    port->unsent++;
    return true;
}

static int try_to_send(struct fl_subscribers *subscribers, struct message message,
                       int to_all_or_none)
{
    void *zmq = subscribers->port->socket.zmq;
    const bool is_sole_viewer = is_alone(subscribers) && !subscribers->receipts.count;
    if (message.pixels && is_sole_viewer && !bytes_fit(subscribers, subscribers->port->unsent))
        return -EAGAIN;
    zmq_msg_t header;
    if (!write_header(subscribers, message, &header))
        return -ENOMEM;
    zmq_setsockopt(zmq, ZMQ_XPUB_NODROP, &to_all_or_none, sizeof to_all_or_none);
    int rc = fl_socket_send_part(zmq, &header, ZMQ_DONTWAIT | (message.pixels ? ZMQ_SNDMORE : 0));
    zmq_msg_close(&header);
    if (rc == 0 && message.pixels)
        rc = fl_socket_send_part(zmq, message.pixels, ZMQ_DONTWAIT);
    if (rc == 0)
        fl_receipts_note_sent(&subscribers->receipts, subscribers->port, message.pixels);
    return rc;
}

/* Returns whether it went to anyone. `is_full` then tells whether someone had no room for it. */
static bool send_message(struct fl_subscribers *subscribers, struct message message, bool grace)
{
    int rc = try_to_send(subscribers, message, true);
    const int timeout_ms = grace && !subscribers->is_full ? GRACE_MS : 0;
    for (int waited_ms = 0; rc == -EAGAIN && waited_ms < timeout_ms; waited_ms++) {
        usleep(1000);
        read_subscriptions(subscribers);
        rc = try_to_send(subscribers, message, true);
    }
    subscribers->is_full = rc == -EAGAIN;
    if (subscribers->is_full && !is_alone(subscribers)) {
        subscribers->has_passed_over = true;
        rc = try_to_send(subscribers, message, false);
    }
    return rc == 0;
}

static bool send_owed(struct fl_subscribers *subscribers, int index)
{
    struct fl_owed_end *end = &subscribers->owed[index];
    const struct message message = {{end->header, strlen(end->header)}, end->first_seq, end->again};
    if (!fl_subscribers_has_room(subscribers) || !send_message(subscribers, message, false))
        return false;
    end->again = true;
    return true;
}

static void plan_repeat(struct fl_subscribers *subscribers)
{
    subscribers->repeat_ns = fl_now_ns() + REPEAT_MS * FL_NS_PER_MS;
}

void fl_subscribers_poll(struct fl_subscribers *subscribers)
{
    read_subscriptions(subscribers);
    const int64_t catch_ups = subscribers->port->catch_ups;
    if (catch_ups != subscribers->seen_catch_ups)
        plan_repeat(subscribers);
    else if (fl_now_ns() >= subscribers->repeat_ns)
        subscribers->repeat_ns = FL_FOREVER;
    else if (subscribers->has_passed_over)
        return;
    subscribers->seen_catch_ups = catch_ups;

    int settled = 0;
    for (int i = 0; i < subscribers->owed_count && send_owed(subscribers, i); i++)
        settled += !subscribers->has_passed_over;
    forget_ends(subscribers, settled);
}

void fl_subscribers_send_frame(struct fl_subscribers *subscribers, struct fl_part header,
                               int64_t first_seq, zmq_msg_t *pixels, bool grace)
{
    /* After this result, an end would cut the next series short for the others. `first_seq` tells
     * of it from now on. */
    if (!is_alone(subscribers))
        forget_ends(subscribers, subscribers->owed_count);
    subscribers->result_bytes = zmq_msg_size(pixels);
    const struct message message = {header, first_seq, .pixels = pixels};
    const bool sent = !subscribers->owed_count && send_message(subscribers, message, grace);
    subscribers->port->sent += sent;
    subscribers->port->skipped += !sent || subscribers->is_full;
}

void fl_subscribers_send_end(struct fl_subscribers *subscribers, struct fl_part header,
                             int64_t first_seq, bool grace)
{
    const bool waits = subscribers->owed_count && is_alone(subscribers);
    const bool sent =
        !waits && send_message(subscribers, (struct message){header, first_seq}, grace);
    if (sent && !subscribers->has_passed_over)
        return;

    plan_repeat(subscribers);
    forget_ends(subscribers, subscribers->owed_count == FL_MAX_OWED_ENDS);
    char *copy = strndup(header.data, header.size);
    if (copy)
        subscribers->owed[subscribers->owed_count++] = (struct fl_owed_end){copy, first_seq, sent};
    else
        fl_ledger_error(subscribers->ledger,
                        "a viewer may miss an end of series for want of memory");
}

/** reference: protocol Viewers
 *
 * A viewer is a SUB socket on a `pub` output. The daemon does not wait for it: while its queue is
 * full, it misses results. Over TCP it is disconnected once it has taken nothing for a minute. A
 * `pub` output adds these keys to a header:
 *
 * | Key | Meaning |
 * |---|---|
 * | `first_seq` | the `seq` of the first result since the last end of a series. It tells a viewer how many results it missed before its first, and that it has missed an end |
 * | `again` | true on an end that some viewers have had already |
 *
 * If a viewer is the output's only subscriber, it gets each end once and in its place, as soon as
 * it has room. Up to 64 ends wait for it. ZeroMQ cannot address one subscriber among several. So an
 * end that one of them may have missed is sent to all, with `again`: whenever a viewer has caught
 * up, and once half a second after its last sending. That stops when the next result comes. From
 * then on `first_seq` tells of it. Our clients use both keys to hand out each end once.
 */
