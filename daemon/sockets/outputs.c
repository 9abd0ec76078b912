#include "daemon/sockets/outputs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/daemon.h"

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
    struct fl_buffer *buffer;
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
        const int rc = fl_daemon_open_port(daemon, i, ZMQ_PUSH, queue_of(endpoint), error);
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
    (void)data;
    struct loan *loan = context;
    fl_buffer_release(loan->buffer);
    loan->port->left++;
    loan->port->unsent--;
    free(loan);
}

static int lend_pixels(struct fl_port *port, const struct fl_result *result, zmq_msg_t *pixels)
{
    struct loan *loan = malloc(sizeof *loan);
    if (!loan || zmq_msg_init_data(pixels, result->buffer->data + result->offset,
                                   result->pixel_bytes, end_loan, loan) < 0) {
        free(loan);
        return -ENOMEM;
    }
    *loan = (struct loan){port, fl_buffer_hold(result->buffer)};
    port->unsent++;
    return 0;
}

/* If the reader leaves between the parts, libzmq takes the first back, and both go again. */
static int try_to_send(struct fl_port *port, const struct fl_result *result, zmq_msg_t *pixels)
{
    void *zmq = port->socket.zmq;
    const int rc = fl_socket_send(zmq, result->header, result->header_length,
                                  ZMQ_DONTWAIT | (result->buffer ? ZMQ_SNDMORE : 0));
    return rc == 0 && result->buffer ? fl_socket_send_part(zmq, pixels, ZMQ_DONTWAIT) : rc;
}

static bool send_on(struct fl_outputs *outputs, struct fl_port *port,
                    const struct fl_result *result)
{
    const struct fl_daemon *daemon = outputs->daemon;
    zmq_pollitem_t writable = {.socket = port->socket.zmq, .events = ZMQ_POLLOUT};
    zmq_msg_t pixels;
    while (result->buffer && lend_pixels(port, result, &pixels) < 0)
        if (daemon->stopping || zmq_poll(NULL, 0, FL_TICK_NS / FL_NS_PER_MS) < 0)
            return false;

    while (try_to_send(port, result, &pixels) < 0) {
        if (daemon->stopping) {
            if (result->buffer)
                zmq_msg_close(&pixels);
            return false;
        }
        if (zmq_poll(&writable, 1, FL_TICK_NS / FL_NS_PER_MS) == 0)
            fl_outputs_tend(outputs);
    }
    port->sent += result->buffer != NULL;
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
        all &= send_on(outputs, group->ports[turn], result);
        group->turn = (turn + 1) % group->count;
    }
    return all;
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
