/* The HTTP server: libmicrohttpd, polled from the control loop. Control thread only. */
#ifndef FL_DAEMON_HTTP_HTTP_H
#define FL_DAEMON_HTTP_HTTP_H

#include "daemon/control/dispatch.h"
#include "daemon/monitor/monitoring.h"

struct fl_http;

/* Listens on --http. After a failure, too, it is to be closed. */
int fl_http_open(struct fl_http **out, uv_loop_t *loop, struct fl_dispatcher *dispatcher,
                 struct fl_monitoring *monitoring, struct fl_error *error);
/* Its handles must be closed, and its commands answered. It may be NULL. */
void fl_http_close(struct fl_http *http);

/* Without a path. */
const char *fl_http_url(const struct fl_http *http);
/* NULL without --http-control. */
const char *fl_http_token(const struct fl_http *http);

#endif
