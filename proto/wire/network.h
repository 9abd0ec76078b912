/* IP addresses and networks, as people write them. */
#ifndef FL_PROTO_WIRE_NETWORK_H
#define FL_PROTO_WIRE_NETWORK_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* IPv4 is kept as a socket of both families sees it, within ::ffff:0:0/96. */
struct fl_network {
    uint8_t bytes[16];
    int length; /* of the prefix, in bits */
};

/* Reads 10.1.0.0/16, fd00::/8 or a single address. Returns 0 or -EINVAL. */
int fl_network_parse(struct fl_network *network, const char *text, struct fl_error *error);

/* `address` is numeric, and may end in a %zone. Anything else is in no network. */
bool fl_network_has(const struct fl_network *network, const char *address);

/* Whether a host is loopback by its spelling alone. Of names, only "localhost" and "lo" are. */
bool fl_host_is_loopback(const char *host);

#endif
