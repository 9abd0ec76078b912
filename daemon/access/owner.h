/* Which user has the other end of a connection within this host. Any thread. */
#ifndef FL_DAEMON_ACCESS_OWNER_H
#define FL_DAEMON_ACCESS_OWNER_H

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/types.h>

/* Nobody has it: the kernel keeps this number for "no user". */
#define FL_UNKNOWN_USER ((uid_t)-1)

/* One end of a TCP connection. IPv4 is within ::ffff:0:0/96. */
struct fl_tcp_end {
    struct in6_addr address;
    uint16_t port;
};

/* `fd` is a TCP or Unix socket. The user is unknown if the peer has closed its end. */
uid_t fl_peer_owner(int fd);

/* The two sources of that for TCP: sock_diag, which takes microseconds but is optional in a kernel,
 * and /proc/net, which lists every connection of the host. They return false if they do not find
 * the socket that goes `from` one end `to` the other. */
bool fl_tcp_owner_by_diag(struct fl_tcp_end from, struct fl_tcp_end to, uid_t *owner);
bool fl_tcp_owner_by_proc(struct fl_tcp_end from, struct fl_tcp_end to, uid_t *owner);

/* These return false unless it is a TCP socket that has such an end. */
bool fl_tcp_own_end(int fd, struct fl_tcp_end *end);
bool fl_tcp_peer_end(int fd, struct fl_tcp_end *end);

/* In numbers; empty if it is not known. Returns `text`. */
const char *fl_peer_address(int fd, char text[INET6_ADDRSTRLEN]);

/* Whether the socket has a loopback address. */
bool fl_tcp_is_loopback(int fd);

#endif
