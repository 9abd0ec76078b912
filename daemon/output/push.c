#include "daemon/output/push.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/daemon.h"
#include "daemon/log.h"

enum {
    /* The buffers on loan are the queue, so it is short unless the user asks. */
    DEFAULT_QUEUE = 3,
    MOST_QUEUED = 48,
};

/* Ports that take turns. One without a group is a group of its own. */
struct group {
    int count, turn;
    struct fl_port *ports[FL_MAX_ENDPOINTS];
};

struct fl_outputs {
    struct fl_daemon *daemon;
    int count;
    struct group groups[FL_MAX_ENDPOINTS];
};

struct loan {
    struct fl_port *port;
    struct fl_buffer *buffer; /* NULL for compressed pixels, which are the loan's own */
};

static int queue_of(const struct fl_endpoint *endpoint)
{
    return endpoint->queue ? FL_MIN(endpoint->queue, MOST_QUEUED) : DEFAULT_QUEUE;
}

int fl_output_loans(const struct fl_endpoint *endpoint)
{
    return queue_of(endpoint) + 1;
}

static struct group *group_for(struct fl_outputs *outputs, const char *name)
{
    for (int i = 0; *name && i < outputs->count; i++)
        if (strcmp(outputs->groups[i].ports[0]->socket.endpoint->group, name) == 0)
            return &outputs->groups[i];
    return &outputs->groups[outputs->count++];
}

int fl_outputs_create(struct fl_outputs **out, struct fl_daemon *daemon, struct fl_error *error)
{
    struct fl_outputs *outputs = *out = calloc(1, sizeof *outputs);
    if (!outputs)
        return fl_fail(error, -ENOMEM, "no memory for the outputs");
    outputs->daemon = daemon;

    for (int i = 0; i < daemon->config->outputs.count; i++) {
        const struct fl_endpoint *endpoint = &daemon->config->outputs.each[i];
        if (!endpoint->lossless)
            continue;
        /* Not REQ, which would wait for ever for the reply of a reader that has died. */
        const int type = endpoint->answered ? ZMQ_DEALER : ZMQ_PUSH;
        const int rc = fl_daemon_open_port(daemon, i, type, queue_of(endpoint), error);
        if (rc < 0)
            return rc;
        struct group *group = group_for(outputs, endpoint->group);
        group->ports[group->count++] = &daemon->ports[i];
        fl_pool_extend(daemon->results, fl_output_loans(endpoint));
    }
    return 0;
}

void fl_outputs_destroy(struct fl_outputs *outputs)
{
    free(outputs);
}

/* On libzmq's I/O thread, or inside one of its calls; also after the socket is closed. */
static void end_loan(void *data, void *context)
{
    struct loan *loan = context;
    if (!loan->buffer)
        free(data);
    fl_buffer_release(loan->buffer);
    loan->port->left++;
    loan->port->unsent--;
    free(loan);
}

static int lend_pixels(struct fl_port *port, const struct fl_result *result, zmq_msg_t *pixels)
{
    const bool compresses = port->socket.endpoint->compression != FL_CODEC_NONE;
    size_t bytes = result->pixel_bytes;
    void *data = result->buffer->data + result->offset;
    if (compresses)
        data = fl_port_compress(port, &result->fields, data, &bytes);

    struct loan *loan = malloc(sizeof *loan);
    if (!data || !loan || zmq_msg_init_data(pixels, data, bytes, end_loan, loan) < 0) {
        if (compresses)
            free(data);
        free(loan);
        return -ENOMEM;
    }
    *loan = (struct loan){port, compresses ? NULL : fl_buffer_hold(result->buffer)};
    port->unsent++;
    return 0;
}

/* Of a `req` port. A reader who has left owes no reply. */
static bool awaits_reply(struct fl_port *port)
{
    char reply;
    while (zmq_recv(port->socket.zmq, &reply, sizeof reply, ZMQ_DONTWAIT) >= 0)
        port->unanswered_at = 0;
    return port->unanswered_at == port->socket.disconnects + 1;
}

/* If the reader leaves between the parts, libzmq takes the first back, and both go again. */
static int try_to_send(struct fl_port *port, struct fl_part header, zmq_msg_t *pixels)
{
    void *zmq = port->socket.zmq;
    const bool answered = port->socket.endpoint->answered;
    const int64_t disconnects = port->socket.disconnects;

    int rc = answered ? fl_socket_send(zmq, "", 0, ZMQ_DONTWAIT | ZMQ_SNDMORE) : 0;
    if (rc == 0)
        rc = fl_socket_send(zmq, header.data, header.size,
                            ZMQ_DONTWAIT | (pixels ? ZMQ_SNDMORE : 0));
    if (rc == 0 && pixels)
        rc = fl_socket_send_part(zmq, pixels, ZMQ_DONTWAIT);
    if (rc == 0 && answered)
        port->unanswered_at = disconnects + 1;
    return rc;
}

static bool send_on(struct fl_outputs *outputs, struct fl_port *port,
                    const struct fl_result *result)
{
    const struct fl_daemon *daemon = outputs->daemon;
    const struct fl_part header = fl_port_header(port, result);
    zmq_msg_t pixels;
    while (result->buffer && lend_pixels(port, result, &pixels) < 0)
        if (daemon->stopping || zmq_poll(NULL, 0, FL_TICK_NS / FL_NS_PER_MS) < 0)
            return false;

    for (;;) {
        const bool waits = port->unanswered_at && awaits_reply(port);
        if (!waits && try_to_send(port, header, result->buffer ? &pixels : NULL) == 0)
            break;
        if (daemon->stopping) {
            if (result->buffer)
                zmq_msg_close(&pixels);
            return false;
        }
        zmq_pollitem_t ready = {port->socket.zmq, .events = waits ? ZMQ_POLLIN : ZMQ_POLLOUT};
        const int64_t since_ns = fl_now_ns();
        if (zmq_poll(&ready, 1, FL_TICK_NS / FL_NS_PER_MS) == 0)
            fl_outputs_tend(outputs);
        port->waited_ns += fl_now_ns() - since_ns;
    }
    if (result->buffer)
        port->sent++;
    else
        port->sent_at_end = port->sent;
    return true;
}

bool fl_outputs_publish(struct fl_outputs *outputs, const struct fl_result results[FL_MAX_PICTURES])
{
    bool all = true;
    for (struct group *group = outputs->groups; group < outputs->groups + outputs->count; group++) {
        const struct fl_result *result = &results[group->ports[0]->picture];
        /* An end goes where the last result went, so that it is behind that for any reader. */
        const int turn =
            result->buffer ? group->turn : (group->turn + group->count - 1) % group->count;
        if (fl_port_takes(group->ports[turn], result))
            all &= send_on(outputs, group->ports[turn], result);
        group->turn = (turn + 1) % group->count;
    }
    return all;
}

/* libzmq discards what it had for such a reader, and does not say how much that was. Behind the end
 * of a series, leaving is what readers do. */
void fl_output_tell_of_leavers(struct fl_port *port)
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

void fl_outputs_tend(struct fl_outputs *outputs)
{
    for (struct group *group = outputs->groups; group < outputs->groups + outputs->count; group++) {
        for (int i = 0; i < group->count; i++) {
            int events;
            size_t size = sizeof events;
            zmq_getsockopt(group->ports[i]->socket.zmq, ZMQ_EVENTS, &events, &size);
            fl_socket_revive(&group->ports[i]->socket);
        }
    }
}
