/* The server's socket. */
#ifndef FL_DAEMON_HTTP_LISTENER_H
#define FL_DAEMON_HTTP_LISTENER_H

#include "base/error.h"
#include "daemon/config/http_address.h"

/* Returns a listening socket, or a negative errno. A port of 0 is replaced by the one chosen. */
int fl_http_listen(struct fl_http_address *address, struct fl_error *error);

#endif
