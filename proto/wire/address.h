/* Where the daemon and its clients look for the control socket when nobody says. */
#ifndef FL_PROTO_WIRE_ADDRESS_H
#define FL_PROTO_WIRE_ADDRESS_H

#include "proto/wire/endpoint.h"

enum {
    FL_MAX_RUNTIME_DIRS = 3,
    FL_MAX_INSTANCE = 40, /* bytes of a name, which leaves room in a socket's path */
};

#define FL_CONTROL_SOCKET_NAME "control"

struct fl_runtime_dir {
    char path[FL_MAX_ENDPOINT_BYTES];
};

/* Returns 0, or -EINVAL unless the name is safe in a path and in the name of a systemd unit. */
int fl_instance_check(const char *name, struct fl_error *error);

/* The name of a daemon's directories: fluorod, or for an instance fluorod@NAME. */
struct fl_dir_name {
    char text[sizeof "fluorod@" + FL_MAX_INSTANCE];
};

/* Here and below, `instance` has been checked, or is NULL. */
struct fl_dir_name fl_dir_name(const char *instance);

/* Lists the runtime directories, best first, and returns their number: $XDG_RUNTIME_DIR/fluorod
 * if that is set, /run/fluorod, and /tmp/fluorod-UID. The daemon takes the first that it can
 * make; a client takes the first in which a daemon listens. */
int fl_runtime_dirs(struct fl_runtime_dir dirs[FL_MAX_RUNTIME_DIRS], const char *instance);

/* Whether `path` is a directory that only this user or root controls. Anyone can make one under
 * /tmp, so neither side uses it without asking this. */
bool fl_runtime_dir_is_private(const char *path);

/* For a client: the same, or one that only root can have made, such as a service's under /run. */
bool fl_runtime_dir_is_trusted(const char *path);

/* Reads a control address, in which a bare path means ipc://PATH. Returns 0 or -EINVAL. */
int fl_control_parse(struct fl_endpoint *endpoint, const char *text, struct fl_error *error);
/* The same, but keeps it as text: with its scheme, and with any options. */
int fl_control_address(char out[FL_MAX_ENDPOINT_BYTES], const char *text, struct fl_error *error);

#endif
