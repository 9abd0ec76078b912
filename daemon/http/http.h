/* The HTTP server: libmicrohttpd, polled from the control loop. docs/page.md states its limits.
 * Control thread only. */
#ifndef FL_DAEMON_HTTP_HTTP_H
#define FL_DAEMON_HTTP_HTTP_H

#include <uv.h>

#include "base/common.h"
#include "daemon/http/api.h"
#include "daemon/http/guard.h"
#include "daemon/http/peers.h"
#include "daemon/http/previews.h"

/* For a peer to send a whole request, and to take a whole reply. */
#define FL_HTTP_REQUEST_NS (5 * FL_NS_PER_S)
#define FL_HTTP_REPLY_NS (20 * FL_NS_PER_S)

struct fl_http {
    struct fl_control *control;
    char url[300]; /* without a path */
    struct MHD_Daemon *mhd;
    uv_poll_t poll;
    uv_timer_t turn, sweep;
    int64_t rested_ns; /* when the server will have left the loop to others for long enough */

    struct fl_http_link *links[FL_HTTP_CONNECTIONS];
    struct fl_http_peers peers;
    struct fl_guard guard;
    struct fl_api api;
    struct fl_previews previews;
};

/* Does nothing without --http. After a failure, too, it is to be closed. */
int fl_http_open(struct fl_control *control, struct fl_error *error);
/* Its handles must be closed, and its commands answered. */
void fl_http_close(struct fl_control *control);

/* Gives the server a turn soon. */
void fl_http_wake(struct fl_http *http);

#endif
