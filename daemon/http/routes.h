/* What is served at which path. docs/page.md lists it. */
#ifndef FL_DAEMON_HTTP_ROUTES_H
#define FL_DAEMON_HTTP_ROUTES_H

#include "daemon/http/guard.h"

struct fl_route {
    const char *method, *path;
    enum fl_access access;
    /* Answers the exchange, at once or later. */
    void (*serve)(struct fl_exchange *exchange);
};

/* Returns NULL if it has refused the exchange. */
const struct fl_route *fl_route_find(struct fl_exchange *exchange, const char *method);

#endif
