/* Tells the connections of an input apart. A descriptor alone does not: while the messages of a
 * sender that has left are still queued, the next sender gets its descriptor, and the socket reads
 * the two queues in turn. The input thread's. */
#ifndef FL_DAEMON_INPUT_CONNECTIONS_H
#define FL_DAEMON_INPUT_CONNECTIONS_H

#include <stdint.h>
#include <zmq.h>

enum {
    FL_SHARED_FDS = 512, /* a higher descriptor stands for one connection */
    FL_FD_USERS = 6,     /* connections that may have had one of those, and still have messages */
};

/* Starts zeroed. */
struct fl_input_connections {
    uint64_t messages;
    struct fl_fd_user {
        uintptr_t identity;
        uint64_t last_message;
    } of_fd[FL_SHARED_FDS][FL_FD_USERS];
};

/* Returns the `connection` of the message's origin. */
int fl_input_connection_of(struct fl_input_connections *connections, const zmq_msg_t *message);

#endif
