/* Keeps every socket's count of peers up to date, from libzmq's events. Control thread only. */
#ifndef FL_DAEMON_CONTROL_SOCKET_EVENTS_H
#define FL_DAEMON_CONTROL_SOCKET_EVENTS_H

#include <uv.h>

#include "daemon/control/frame_path.h"
#include "daemon/sockets/socket.h"

struct fl_socket_events {
    const struct fl_frame_path *path;
    struct fl_socket *control;
    uv_poll_t polls[FL_MAX_SOCKETS];
};

/* From now on an event is read as it comes. The sockets must be open. */
void fl_socket_events_start(struct fl_socket_events *events, uv_loop_t *loop,
                            const struct fl_frame_path *path, struct fl_socket *control);
/* Reads those that wait. To be called many times a second too, since it keeps the sockets' timers.
 */
void fl_socket_events_read(struct fl_socket_events *events);

#endif
