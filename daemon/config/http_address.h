/* HOST:PORT, as in --http and in a Host header. */
#ifndef FL_DAEMON_CONFIG_HTTP_ADDRESS_H
#define FL_DAEMON_CONFIG_HTTP_ADDRESS_H

#include <stdbool.h>

struct fl_http_address {
    char host[254]; /* without the brackets of IPv6 */
    int port;       /* -1 if it has none */
};

bool fl_http_address_parse(struct fl_http_address *address, const char *text);

#endif
