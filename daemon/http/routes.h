/* What is served at which path. Control thread only. */
#ifndef FL_DAEMON_HTTP_ROUTES_H
#define FL_DAEMON_HTTP_ROUTES_H

#include "daemon/http/access.h"
#include "daemon/http/api.h"
#include "daemon/http/previews.h"
#include "daemon/monitor/monitoring.h"

/* What the routes serve from. */
struct fl_http_site {
    struct fl_monitoring *monitoring;
    struct fl_http_access access;
    struct fl_api api;
    struct fl_previews previews;
};

struct fl_route {
    const char *method, *path;
    enum fl_http_right right;
    /* Answers the exchange, at once or later. */
    void (*serve)(struct fl_http_site *site, struct fl_exchange *exchange);
    const char *help;
};

/* Returns NULL if it has refused the exchange. */
const struct fl_route *fl_route_find(const struct fl_http_site *site, struct fl_exchange *exchange,
                                     const char *method);

json_t *fl_routes_describe(const struct fl_command *const *commands);

#endif
