#include "daemon/control/socket_events.h"

#include "daemon/input/input.h"
#include "daemon/output/port.h"
#include "daemon/output/push.h"
#include "daemon/output/regulation.h"
#include "daemon/output/viewers.h"

void fl_socket_events_read(struct fl_socket_events *events)
{
    const struct fl_frame_path *path = events->path;
    fl_socket_watch(events->control);
    if (path->regulation) {
        fl_socket_watch(&path->regulation->socket);
        fl_regulation_reconnect(path->regulation);
    }
    for (int i = 0; i < path->config->outputs.count; i++) {
        fl_socket_watch(&path->ports[i].socket);
        if (path->config->outputs.each[i].lossless)
            fl_push_log_disconnects(&path->ports[i]);
        else
            fl_viewers_watch(&path->ports[i]);
    }
    for (int i = 0; i < path->config->inputs.count; i++)
        fl_input_watch(&path->inputs[i]);
}

static void on_event(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    fl_socket_events_read(poll->data);
}

/* The address of a peer that is refused can be read only while it is still connected. Should this
 * fail, the periodic reading still counts it. */
static void poll_socket(struct fl_socket_events *events, uv_loop_t *loop, uv_poll_t *poll,
                        struct fl_socket *socket)
{
    int fd;
    poll->data = events;
    if (zmq_getsockopt(socket->events, ZMQ_FD, &fd, &(size_t){sizeof fd}) == 0 &&
        uv_poll_init(loop, poll, fd) == 0)
        uv_poll_start(poll, UV_READABLE, on_event);
}

void fl_socket_events_start(struct fl_socket_events *events, uv_loop_t *loop,
                            const struct fl_frame_path *path, struct fl_socket *control)
{
    *events = (struct fl_socket_events){path, control};
    uv_poll_t *poll = events->polls;
    poll_socket(events, loop, poll++, control);
    for (int i = 0; i < path->config->inputs.count; i++)
        poll_socket(events, loop, poll++, &path->inputs[i].socket);
    for (int i = 0; i < path->config->outputs.count; i++)
        poll_socket(events, loop, poll++, &path->ports[i].socket);
    if (path->regulation)
        poll_socket(events, loop, poll, &path->regulation->socket);
}
