/* A lock on a Unix socket's path. Binding one replaces whatever is there, a running daemon's
 * socket or somebody's file included, and a socket that exists need not have a daemon. So a lock
 * beside it decides. */
#ifndef FL_DAEMON_SOCKETS_PATH_LOCK_H
#define FL_DAEMON_SOCKETS_PATH_LOCK_H

#include <stdbool.h>

#include "proto/wire/endpoint.h"

struct fl_path_lock {
    bool held;
    int lock;
    char path[FL_MAX_ENDPOINT_BYTES];
};

/* Leaves the path free to bind. Returns 0 or a negative errno. */
int fl_path_lock_take(struct fl_path_lock *path_lock, const char *path, struct fl_error *error);
/* Removes the socket and the lock, if it holds them. */
void fl_path_lock_release(struct fl_path_lock *path_lock);

#endif
