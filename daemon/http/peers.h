/* What each address has taken of the server, so that none can crowd the others out. */
#ifndef FL_DAEMON_HTTP_PEERS_H
#define FL_DAEMON_HTTP_PEERS_H

#include <netinet/in.h>
#include <stdbool.h>

enum {
    FL_HTTP_CONNECTIONS = 192,
    FL_HTTP_PEER_CONNECTIONS = 64,
    FL_HTTP_PEER_REQUESTS_PER_S = 400,
};

struct fl_http_peer {
    struct in6_addr address;
    int connections;
    int requests; /* since `second_ns` */
    int64_t second_ns;
};

struct fl_http_peers {
    struct fl_http_peer each[FL_HTTP_CONNECTIONS];
};

/* Returns NULL if this address may not have one more connection. The caller counts it in. */
struct fl_http_peer *fl_http_peers_admit(struct fl_http_peers *peers,
                                         const struct sockaddr *address);

/* Returns false if the request is one too many. */
bool fl_http_peer_asks(struct fl_http_peer *peer);

#endif
