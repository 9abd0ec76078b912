/* A ZeroMQ socket on an endpoint, set up the one safe way, and what is known of its peers.
 *
 * Never set ZMQ_HEARTBEAT_* on one: with a full receive queue, libzmq 4.3 aborts the process. */
#ifndef FL_DAEMON_SOCKETS_SOCKET_H
#define FL_DAEMON_SOCKETS_SOCKET_H

#include <stdint.h>
#include <zmq.h>

#include "daemon/access/handshakes.h"
#include "daemon/sockets/path_lock.h"

struct fl_socket_options {
    int type;
    /* Messages held for each peer. It stays as it is: changing it on a live connection can leave
     * both ends of libzmq's pipe waiting for each other. */
    int queue;
    int64_t max_part_bytes; /* a peer that sends more is cut off */
    int io_thread;
    struct fl_policy *policy;
};

struct fl_socket {
    const struct fl_endpoint *endpoint;
    void *zmq; /* belongs to one thread at a time */
    int queue;

    /* The control thread's. */
    void *events;
    struct fl_path_lock path_lock;
    struct fl_handshakes handshakes;
    int connections[FL_MAX_PEERS], connection_count; /* libzmq's descriptors */
    int64_t unretried_since_ns; /* of a connecting socket that was cut off; else 0 */
    bool dropped; /* the last event was a peer's going, and libzmq has not tried again */
    int64_t disconnects_by_cause[FL_DISCONNECT_CAUSES]; /* of an input's peers */

    _Atomic int peers; /* changes before the next */
    _Atomic int64_t disconnects;
    _Atomic bool wants_reconnect;
};

/* Binds or connects. After a failure, too, the socket is to be closed. */
int fl_socket_open(struct fl_socket *socket, void *context, const struct fl_endpoint *endpoint,
                   struct fl_socket_options options, struct fl_error *error);
/* What is queued gets `linger_ms` to leave. */
void fl_socket_close(struct fl_socket *socket, int linger_ms);

/* The most memory that the queues take with messages of that size, for at least one peer. */
size_t fl_socket_queue_bytes(const struct fl_socket *socket, size_t message_bytes);

/* Catches up on peers that came and went. Control thread, and often: libzmq's I/O thread stops
 * when two thousand events are unread. Returns how many went. */
int fl_socket_watch(struct fl_socket *socket);

/* Counts the peers for whom the kernel still holds bytes. Over ipc, one whose queue is full loses
 * those when the socket is closed. Control thread. */
int fl_socket_count_unread(struct fl_socket *socket);

/* Connects anew if the connection has ended or failed, which libzmq is not left to do. The owner
 * calls it when it has nothing to read, since what is queued would be lost. */
void fl_socket_reconnect(struct fl_socket *socket);

/* These try again when a signal interrupts, and return 0 or a negative errno. */
int fl_socket_send(void *zmq, const void *data, size_t size, int flags);
int fl_socket_send_part(void *zmq, zmq_msg_t *part, int flags);
int fl_socket_receive_part(void *zmq, zmq_msg_t *part, int flags);

/* For zmq_msg_init_data(), with memory from malloc. */
void fl_socket_free_sent(void *data, void *hint);

#endif
