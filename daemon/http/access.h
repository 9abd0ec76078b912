/* Who may ask what. A browser sends requests for any site that it shows, so being able to reach the
 * port proves little. */
#ifndef FL_DAEMON_HTTP_ACCESS_H
#define FL_DAEMON_HTTP_ACCESS_H

#include "daemon/access/users.h"
#include "daemon/config/config.h"
#include "daemon/http/exchange.h"

enum fl_http_right {
    FL_HTTP_MONITOR, /* for any user and under any name, since scrapers have their own */
    FL_HTTP_LOOK,    /* Host and Origin are checked, and on loopback the user */
    FL_HTTP_CONTROL, /* and the token too */
};

struct fl_http_access {
    const struct fl_config *config;
    struct fl_users *users; /* NULL off loopback, where whoever reaches the port may look */
    char machine[256];
    char token[33]; /* empty without --http-control */
};

int fl_http_access_init(struct fl_http_access *access, const struct fl_config *config,
                        struct fl_error *error);

bool fl_http_access_may_control(const struct fl_http_access *access,
                                const struct fl_exchange *exchange);

/* Returns false if it has refused the exchange. */
bool fl_http_access_admits(const struct fl_http_access *access, struct fl_exchange *exchange,
                           enum fl_http_right right);

#endif
