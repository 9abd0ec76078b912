/* One ZeroMQ socket towards the daemon, with an I/O thread of its own. */
#ifndef FL_CLIENTS_LIB_CONNECTION_H
#define FL_CLIENTS_LIB_CONNECTION_H

#include <zmq.h>

#include "clients/lib/handshake.h"
#include "clients/lib/library.h"

struct fl_connection {
    const struct fl_endpoint *endpoint;
    void *context, *socket, *monitor;
    struct fl_handshake handshake;
    int last_event; /* that the monitor has told; 0 if none */
    unsigned disconnects, disconnects_at_request;
};

/* Does the opposite of what `endpoint` says of the daemon. `queue` holds unless the endpoint has
 * its own. `events` are the ZMQ_EVENT_* to watch for, besides those of the handshake. Close the
 * connection after a failure too. */
int fl_connection_open(struct fl_connection *connection, const struct fl_endpoint *endpoint,
                       int type, int queue, int events);

/* Returns the next of the watched events, or 0 if none comes. */
int fl_connection_next_event(struct fl_connection *connection, int64_t deadline);

/* For one that watches for ZMQ_EVENT_CONNECT_RETRIED, and from then on for disconnects. Waits for
 * the first handshake, but not if the daemon is absent. Returns 1 if that succeeded, 0, or -EACCES.
 */
int fl_connection_await_handshake(struct fl_connection *connection, int64_t deadline);

/* Returns -EACCES, worded, if the daemon has refused the connection; else 0. */
int fl_connection_check(struct fl_connection *connection);

/* Adds to the error that was just worded what failed handshakes suggest, and returns `code`. */
int fl_connection_explain(struct fl_connection *connection, int code);

/* Takes `part` on success only. Returns 0, or a negative errno that is not worded, but for -EACCES.
 */
int fl_connection_send(struct fl_connection *connection, zmq_msg_t *part, int flags,
                       int64_t deadline);
int fl_connection_send_copy(struct fl_connection *connection, const void *data, size_t bytes,
                            int flags, int64_t deadline);

/* Waits for a message. Returns 0, -ETIMEDOUT, or -EACCES, which alone is worded. */
int fl_connection_await(struct fl_connection *connection, int64_t deadline);

/* For a socket of requests that watches for ZMQ_EVENT_DISCONNECTED: the first is called before a
 * request is sent. The second is fl_connection_await(), but returns -EPIPE if the daemon has hung
 * up since without a reply. The next request may then be sent. */
void fl_connection_begin_request(struct fl_connection *connection);
int fl_connection_await_reply(struct fl_connection *connection, int64_t deadline);

/* Does not wait. Returns 0, or a negative errno that is not worded. */
int fl_connection_receive(struct fl_connection *connection, zmq_msg_t *part);

/* Returns when the queued messages have left, or have been discarded after `linger_ms`. With any
 * linger, returns -EACCES if they were discarded for a refusal; else 0. */
int fl_connection_close(struct fl_connection *connection, int linger_ms);

#endif
