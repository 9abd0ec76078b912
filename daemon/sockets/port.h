/* One `--output`, of either kind. */
#ifndef FL_DAEMON_SOCKETS_PORT_H
#define FL_DAEMON_SOCKETS_PORT_H

#include "daemon/sockets/socket.h"

struct fl_port {
    struct fl_socket socket;
    int picture; /* that it carries, of each frame's */
    /* Written by the thread that sends, and read by any. */
    _Atomic int64_t sent, skipped;
    _Atomic int subscriptions; /* of a viewers' port */
    _Atomic int unsent;        /* of a lossless one: results in hand or still in libzmq's queue */
    _Atomic int64_t left;      /* and those that it has let go of */
};

#endif
