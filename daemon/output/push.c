#include "daemon/output/push.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/log.h"
#include "daemon/shutdown.h"

#define CLOSING_NS FL_NS_PER_S /* ample for libzmq, even on a busy host */

/* Ports that take turns. One without a group is a group of its own. */
struct group {
    int count, turn;
    struct fl_port *ports[FL_MAX_ENDPOINTS];
};

struct fl_push {
    struct fl_sink sink;
    const _Atomic bool *stopping;
    size_t most_loans; /* of all ports, for one reader each */
    int count;
    struct group groups[FL_MAX_ENDPOINTS];
};

struct loan {
    /* Written last and read first, which shows ThreadSanitizer the hand-over inside libzmq. */
    struct fl_port *_Atomic port;
    /* NULL for pixels that the host has compressed, which are the loan's own. */
    struct fl_buffer *buffer;
};

/* What was queued for a reader who has left is freed only by a call on the socket. */
static void idle(struct fl_sink *sink)
{
    struct fl_push *push = (struct fl_push *)sink;
    for (struct group *group = push->groups; group < push->groups + push->count; group++) {
        for (int i = 0; i < group->count; i++) {
            int events;
            size_t size = sizeof events;
            zmq_getsockopt(group->ports[i]->socket.zmq, ZMQ_EVENTS, &events, &size);
            fl_socket_reconnect(&group->ports[i]->socket);
        }
    }
}

/* On libzmq's I/O thread, or inside one of its calls; also after the socket is closed. */
static void end_loan(void *data, void *context)
{
    struct loan *loan = context;
    struct fl_port *port = loan->port;
    if (!loan->buffer)
        free(data);
    fl_buffer_release(loan->buffer);
    port->left++;
    port->unsent--;
    free(loan);
}

static int lend_pixels(struct fl_port *port, const struct fl_result *offered, zmq_msg_t *pixels)
{
    const struct fl_result result = fl_result_fetch(offered, port->socket.endpoint->compression);
    const bool compresses = port->socket.endpoint->compression != result.codec;
    size_t bytes = result.pixel_bytes;
    void *data = fl_result_pixels(&result);
    if (compresses)
        data = fl_port_compress(port, &result.fields, data, &bytes);

    struct loan *loan = malloc(sizeof *loan);
    if (!data || !loan || zmq_msg_init_data(pixels, data, bytes, end_loan, loan) < 0) {
        if (compresses)
            free(data);
        free(loan);
        return -ENOMEM;
    }
    loan->buffer = compresses ? NULL : fl_buffer_hold(result.buffer);
    loan->port = port;
    port->unsent++;
    return 0;
}

/* libzmq tells that a reader has left before it closes that reader's queue. What went there
 * meanwhile would be lost, and on a `req` port its reply would be awaited for ever. */
static bool may_have_dead_queue(struct fl_port *port, int64_t disconnects)
{
    if (disconnects != port->seen_disconnects) {
        port->seen_disconnects = disconnects;
        port->closed_by_ns = fl_now_ns() + CLOSING_NS;
    }
    return port->socket.peers <= 0 && fl_now_ns() < port->closed_by_ns;
}

/* Of a `req` port. A reader who has left owes no reply. */
static bool awaits_reply(struct fl_port *port, int64_t disconnects)
{
    char reply;
    while (zmq_recv(port->socket.zmq, &reply, sizeof reply, ZMQ_DONTWAIT) >= 0)
        port->unanswered_at = 0;
    return port->unanswered_at == disconnects + 1;
}

/* If the reader leaves between the parts, libzmq takes the first back, and both go again. */
static int try_to_send(struct fl_port *port, struct fl_part header, zmq_msg_t *pixels)
{
    void *zmq = port->socket.zmq;
    int rc = port->socket.endpoint->answered
                 ? fl_socket_send(zmq, "", 0, ZMQ_DONTWAIT | ZMQ_SNDMORE)
                 : 0;
    if (rc == 0)
        rc = fl_socket_send(zmq, header.data, header.size,
                            ZMQ_DONTWAIT | (pixels ? ZMQ_SNDMORE : 0));
    if (rc == 0 && pixels)
        rc = fl_socket_send_part(zmq, pixels, ZMQ_DONTWAIT);
    return rc;
}

static bool send_on(struct fl_push *push, struct fl_port *port, const struct fl_result *result)
{
    const bool answered = port->socket.endpoint->answered;
    const struct fl_part header = fl_port_header(port, result);
    zmq_msg_t pixels;
    while (result->buffer && lend_pixels(port, result, &pixels) < 0)
        if (*push->stopping || zmq_poll(NULL, 0, FL_TICK_NS / FL_NS_PER_MS) < 0)
            return false;

    for (;;) {
        const int64_t disconnects = port->socket.disconnects;
        const bool waits =
            may_have_dead_queue(port, disconnects) || (answered && awaits_reply(port, disconnects));
        if (!waits && try_to_send(port, header, result->buffer ? &pixels : NULL) == 0) {
            port->unanswered_at = disconnects + 1;
            break;
        }
        if (*push->stopping) {
            if (result->buffer)
                zmq_msg_close(&pixels);
            return false;
        }
        zmq_pollitem_t ready = {port->socket.zmq, .events = waits ? ZMQ_POLLIN : ZMQ_POLLOUT};
        const int64_t since_ns = fl_now_ns();
        if (zmq_poll(&ready, 1, FL_TICK_NS / FL_NS_PER_MS) == 0)
            idle(&push->sink);
        port->waited_ns += fl_now_ns() - since_ns;
    }
    if (result->buffer)
        port->sent++;
    else
        port->sent_at_end = port->sent;
    return true;
}

static bool put(struct fl_sink *sink, const struct fl_delivery *delivery)
{
    struct fl_push *push = (struct fl_push *)sink;
    bool all = true;
    for (struct group *group = push->groups; group < push->groups + push->count; group++) {
        const struct fl_result *result = &delivery->results[group->ports[0]->picture];
        /* An end goes where the last result went, so that any reader gets it after that. */
        const int turn =
            result->buffer ? group->turn : (group->turn + group->count - 1) % group->count;
        if (fl_port_takes(group->ports[turn], result))
            all &= send_on(push, group->ports[turn], result);
        group->turn = (turn + 1) % group->count;
    }
    return all;
}

/* libzmq discards what it had for such a reader, and does not say how much that was. After the end
 * of a series, leaving is what readers do. */
void fl_push_log_disconnects(struct fl_port *port)
{
    if (port->socket.disconnects == port->told_disconnects)
        return;
    const int64_t sent = port->sent, sent_at_end = port->sent_at_end;
    if (sent > FL_MAX(sent_at_end, port->told_sent))
        fl_log(FL_LOG_WARNING,
               "a reader of the output %s left in the middle of a series: the last of the %" PRId64
               " results sent there may be lost",
               port->socket.endpoint->text, sent);
    port->told_sent = sent;
    port->told_disconnects = port->socket.disconnects;
}

static void add_demand(struct fl_sink *sink, int64_t seq, struct fl_demand *demand)
{
    const struct fl_push *push = (struct fl_push *)sink;
    for (const struct group *group = push->groups; group < push->groups + push->count; group++)
        for (int i = 0; i < group->count; i++)
            fl_port_add_demand(group->ports[i], seq, demand);
}

static void add_footprint(struct fl_sink *sink, struct fl_footprint *footprint)
{
    footprint->result_buffers += ((struct fl_push *)sink)->most_loans;
}

static struct group *group_for(struct fl_push *push, const char *name)
{
    for (int i = 0; *name && i < push->count; i++)
        if (strcmp(push->groups[i].ports[0]->socket.endpoint->group, name) == 0)
            return &push->groups[i];
    return &push->groups[push->count++];
}

int fl_push_create(struct fl_push **out, const struct fl_sink_context *context,
                   struct fl_port *ports, struct fl_sinks *sinks, struct fl_error *error)
{
    struct fl_push *push = *out = calloc(1, sizeof *push);
    if (!push)
        return fl_fail(error, -ENOMEM, "no memory for the outputs");
    push->sink = (struct fl_sink){put, idle, add_demand, add_footprint};
    push->stopping = context->stopping;

    for (struct fl_port *port = ports; port < ports + context->config->outputs.count; port++) {
        if (!port->socket.endpoint->lossless)
            continue;
        struct group *group = group_for(push, port->socket.endpoint->group);
        group->ports[group->count++] = port;
        push->sink.pictures |= 1U << port->picture;
        fl_port_add_demand(port, 0, &push->sink.most);
        push->most_loans += port->socket.queue + 1;
    }
    fl_pool_extend(context->results, (int)push->most_loans);
    fl_sinks_add(sinks, &push->sink);
    return 0;
}

void fl_push_destroy(struct fl_push *push)
{
    free(push);
}
