#include "daemon/http/peers.h"

#include <string.h>

#include "base/common.h"

static struct in6_addr without_port(const struct sockaddr *address)
{
    struct in6_addr bits = {0};
    if (address->sa_family == AF_INET6)
        bits = ((const struct sockaddr_in6 *)address)->sin6_addr;
    else
        memcpy(&bits, &((const struct sockaddr_in *)address)->sin_addr, sizeof(struct in_addr));
    return bits;
}

struct fl_http_peer *fl_http_peers_admit(struct fl_http_peers *peers,
                                         const struct sockaddr *address)
{
    const struct in6_addr bits = without_port(address);
    struct fl_http_peer *known = NULL, *stalest = NULL;
    int connections = 0;
    for (struct fl_http_peer *peer = peers->each; peer < peers->each + FL_COUNT(peers->each);
         peer++) {
        connections += peer->connections;
        if (!known && IN6_ARE_ADDR_EQUAL(&peer->address, &bits))
            known = peer;
        if (!peer->connections && (!stalest || peer->second_ns < stalest->second_ns))
            stalest = peer;
    }
    if (connections >= FL_HTTP_CONNECTIONS)
        return NULL;
    if (known)
        return known->connections < FL_HTTP_PEER_CONNECTIONS ? known : NULL;
    if (stalest)
        *stalest = (struct fl_http_peer){bits};
    return stalest;
}

bool fl_http_peer_asks(struct fl_http_peer *peer)
{
    const int64_t now_ns = fl_now_ns();
    if (now_ns - peer->second_ns >= FL_NS_PER_S) {
        peer->second_ns = now_ns;
        peer->requests = 0;
    }
    return ++peer->requests <= FL_HTTP_PEER_REQUESTS_PER_S;
}
