/* The messages that an input has taken from libzmq and not dealt with yet.
 *
 * libzmq's queue counts messages, whatever their size, and its length cannot be changed safely. So
 * that one is kept short, and the rest of an input's queue is this one, which counts bytes too.
 * The input thread's. */
#ifndef FL_DAEMON_INPUT_BACKLOG_H
#define FL_DAEMON_INPUT_BACKLOG_H

#include "daemon/sockets/socket.h"
#include "proto/dialects/read.h"

struct fl_received {
    zmq_msg_t each[FL_MAX_PARTS + 1]; /* all further parts pass through the last */
    size_t count, bytes;
    struct fl_parts parts; /* those that are still to be read */
};

struct fl_backlog {
    struct fl_socket *socket;
    int most_ahead;    /* messages beside the first; any thread reads it */
    size_t most_bytes; /* with those in libzmq's queue */

    struct fl_received *ring;
    int first, count;
    size_t bytes, last_bytes;
};

/* Returns 0 or -ENOMEM. */
int fl_backlog_init(struct fl_backlog *backlog, struct fl_socket *socket, int most_ahead,
                    size_t most_bytes);
/* It must be empty. */
void fl_backlog_destroy(struct fl_backlog *backlog);

/* Returns the oldest message, which is received with `flags` if there is none yet; or NULL. */
struct fl_received *fl_backlog_first(struct fl_backlog *backlog, int flags);
void fl_backlog_drop_first(struct fl_backlog *backlog);

/* The most memory that it takes with messages of that size. Any thread. */
size_t fl_backlog_most_bytes(const struct fl_backlog *backlog, size_t message_bytes);

/* Takes what has come, as far as there is room. Returns whether there is room for more. */
bool fl_backlog_read_ahead(struct fl_backlog *backlog);
/* The same for a thread that waits for a buffer: returns when to do so again. It may be NULL. */
int64_t fl_backlog_next_look(struct fl_backlog *backlog);

#endif
