/* One `--output`, of either kind. */
#ifndef FL_DAEMON_OUTPUT_PORT_H
#define FL_DAEMON_OUTPUT_PORT_H

#include "daemon/pipeline/sink.h"
#include "daemon/sockets/codec_threads.h"
#include "daemon/sockets/socket.h"
#include "proto/dialects/read.h"
#include "proto/dialects/write.h"

struct fl_port {
    struct fl_socket socket;
    int picture; /* that it carries, of each frame's */
    /* Written by the thread that sends, and read by any. */
    _Atomic int64_t sent, skipped;
    _Atomic int subscriptions;    /* of a viewers' port */
    _Atomic int lossless_readers; /* of a viewers' port, */
    _Atomic int untaken;          /* and the results that the slowest has not confirmed */
    _Atomic int unsent;           /* messages in hand or still in libzmq's queue */
    _Atomic int64_t left;         /* of a lossless port: results that libzmq has let go of */
    _Atomic int64_t waited_ns;    /* for its reader, in all */
    _Atomic int64_t sent_at_end;  /* `sent`, when it last sent an end of series */

    /* The control thread's: `sent` and the socket's disconnects, when a reader last left. */
    int64_t told_sent, told_disconnects;
    int lagging;               /* viewers for whom the kernel holds bytes */
    _Atomic int64_t catch_ups; /* how often they have become fewer */

    /* The egress thread's. */
    _Atomic int64_t due_ns; /* of the next result, with `rate` */

    /* The sending thread's. */
    int64_t unanswered_at; /* of a `req` port that awaits a reply: its disconnects, plus 1 */
    int64_t seen_disconnects;
    int64_t closed_by_ns; /* the queue of the last reader to leave */
    struct fl_thread_pool threads;
    char header[FL_MAX_OUTPUT_HEADER_BYTES];
};

/* Fills in the type and the limit of `options`, and for a lossless port the queue. After a failure,
 * too, the port is to be closed. */
int fl_port_open(struct fl_port *port, void *zmq, const struct fl_endpoint *endpoint,
                 struct fl_socket_options options, struct fl_error *error);
/* What is queued gets a moment to leave. The port must last until libzmq's context has ended. */
void fl_port_close(struct fl_port *port);

void fl_port_add_demand(const struct fl_port *port, int64_t seq, struct fl_demand *demand);

/* Whether the result is among those that the port wants. Egress thread, once a result. */
bool fl_port_takes(struct fl_port *port, const struct fl_result *result);

/* In the port's format. It lasts until the next call, if the result does. */
struct fl_part fl_port_header(struct fl_port *port, const struct fl_result *result);
/* With the port's compression. Returns memory from malloc, or NULL. */
void *fl_port_compress(struct fl_port *port, const struct fl_header *header, const void *pixels,
                       size_t *bytes);

#endif
