/* One ZeroMQ socket towards the daemon, with an I/O thread of its own. */
#ifndef FL_CLIENTS_LIB_CONNECTION_H
#define FL_CLIENTS_LIB_CONNECTION_H

#include <zmq.h>

#include "clients/lib/library.h"

struct fl_connection {
    const struct fl_endpoint *endpoint;
    void *context, *socket, *monitor;
};

/* Does the opposite of what `endpoint` says of the daemon. `queue` holds unless the endpoint has
 * its own. `events` are the ZMQ_EVENT_* to watch for. Close the connection after a failure too. */
int fl_connection_open(struct fl_connection *connection, const struct fl_endpoint *endpoint,
                       int type, int queue, int events);

/* Returns the next of the watched events, or 0 if none comes. */
int fl_connection_next_event(struct fl_connection *connection, int64_t deadline);

void fl_connection_stop_watching(struct fl_connection *connection);

/* Takes `part` on success only. Returns 0, or a negative errno that is not worded. */
int fl_connection_send(struct fl_connection *connection, zmq_msg_t *part, int flags,
                       int64_t deadline);
int fl_connection_send_copy(struct fl_connection *connection, const void *data, size_t bytes,
                            int flags, int64_t deadline);

/* Waits for a message, and tells whether one came. */
bool fl_connection_await(struct fl_connection *connection, int64_t deadline);

/* Does not wait. Returns 0, or a negative errno that is not worded. */
int fl_connection_receive(struct fl_connection *connection, zmq_msg_t *part);

/* Returns when the queued messages have left, or have been discarded after `linger_ms`. */
void fl_connection_close(struct fl_connection *connection, int linger_ms);

#endif
