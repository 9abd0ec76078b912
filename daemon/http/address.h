/* HOST:PORT, as in --http and in a Host header. */
#ifndef FL_DAEMON_HTTP_ADDRESS_H
#define FL_DAEMON_HTTP_ADDRESS_H

#include <stdbool.h>

#include "base/error.h"

struct fl_http_address {
    char host[254]; /* without the brackets of IPv6 */
    int port;       /* -1 if it has none */
};

bool fl_http_address_parse(struct fl_http_address *address, const char *text);

/* Returns a listening socket, or a negative errno. A port of 0 is replaced by the one chosen. */
int fl_http_listen(struct fl_http_address *address, struct fl_error *error);

#endif
