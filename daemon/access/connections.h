/* The connections that one listening socket has, oldest first. They are libzmq's, so this is for
 * the I/O thread of that socket, which alone closes them. */
#ifndef FL_DAEMON_ACCESS_CONNECTIONS_H
#define FL_DAEMON_ACCESS_CONNECTIONS_H

#include <stdbool.h>
#include <stdint.h>

enum {
    FL_MAX_PEERS = 256
};

struct fl_connections {
    int count; /* some may have been closed since */
    struct fl_accepted {
        int fd;
        uint64_t cookie; /* tells it from a later socket with that descriptor */
        uint32_t origin; /* the peer's process, or over TCP the end of its address */
    } each[FL_MAX_PEERS];
};

/* Forgets those that have been closed, and returns how many are left. */
int fl_connections_count(struct fl_connections *connections);
/* There must be room. */
void fl_connections_add(struct fl_connections *connections, int fd);
/* Right after a count, hangs up on one of the origin that has the majority, so that a flood cuts
 * off no other program. It is one of middle age, which spares both a long request and a new one; or
 * the one with the `highest` descriptor, which keeps the last descriptors free. */
void fl_connections_close_one(struct fl_connections *connections, bool highest);

#endif
