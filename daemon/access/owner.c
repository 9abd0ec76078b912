#include "daemon/access/owner.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    LOOPBACK_INTERFACE = 1, /* in every network namespace */
    IPV4_WORD = 3,
};

/* The columns of /proc/net/tcp. */
enum {
    LOCAL = 1,
    REMOTE = 2,
    UID = 7,
    INODE = 9,
    COLUMNS
};

static bool read_end(const struct sockaddr_in6 *name, struct fl_tcp_end *end)
{
    *end = (struct fl_tcp_end){name->sin6_addr, ntohs(name->sin6_port)};
    if (name->sin6_family != AF_INET)
        return name->sin6_family == AF_INET6;
    struct sockaddr_in ipv4;
    memcpy(&ipv4, name, sizeof ipv4);
    end->address = (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), ipv4.sin_addr.s_addr}};
    return true;
}

bool fl_tcp_own_end(int fd, struct fl_tcp_end *end)
{
    struct sockaddr_in6 name = {0};
    return getsockname(fd, (struct sockaddr *)&name, &(socklen_t){sizeof name}) == 0 &&
           read_end(&name, end);
}

bool fl_tcp_peer_end(int fd, struct fl_tcp_end *end)
{
    struct sockaddr_in6 name = {0};
    return getpeername(fd, (struct sockaddr *)&name, &(socklen_t){sizeof name}) == 0 &&
           read_end(&name, end);
}

const char *fl_peer_address(int fd, char text[INET6_ADDRSTRLEN])
{
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    if (getpeername(fd, (struct sockaddr *)&peer, &size) < 0 ||
        getnameinfo((struct sockaddr *)&peer, size, text, INET6_ADDRSTRLEN, NULL, 0,
                    NI_NUMERICHOST) != 0)
        text[0] = '\0';
    return text;
}

bool fl_tcp_is_loopback(int fd)
{
    struct fl_tcp_end own;
    return fl_tcp_own_end(fd, &own) &&
           (IN6_IS_ADDR_LOOPBACK(&own.address) ||
            (IN6_IS_ADDR_V4MAPPED(&own.address) && own.address.s6_addr[12] == IN_LOOPBACKNET));
}

/* A socket that its process has closed lingers without an inode, and may be listed as root's. */
static uid_t owner_if_open(unsigned long uid, unsigned long inode)
{
    return inode ? (uid_t)uid : FL_UNKNOWN_USER;
}

bool fl_tcp_owner_by_diag(struct fl_tcp_end from, struct fl_tcp_end to, uid_t *owner)
{
    const bool ipv4 = IN6_IS_ADDR_V4MAPPED(&from.address);
    struct {
        struct nlmsghdr head;
        struct inet_diag_req_v2 body;
    } request = {
        {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
        {ipv4 ? AF_INET : AF_INET6, IPPROTO_TCP,
         .id = {htons(from.port), htons(to.port), .idiag_if = LOOPBACK_INTERFACE,
                .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
    };
    const size_t skip = ipv4 ? IPV4_WORD * sizeof(uint32_t) : 0;
    memcpy(request.body.id.idiag_src, from.address.s6_addr + skip, sizeof from.address - skip);
    memcpy(request.body.id.idiag_dst, to.address.s6_addr + skip, sizeof to.address - skip);

    struct {
        struct nlmsghdr head;
        struct inet_diag_msg body;
    } reply;
    const int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (fd < 0)
        return false;
    /* The kernel has answered when send() returns. Without the connection, it gives a listener. */
    const bool found = send(fd, &request, sizeof request, 0) == sizeof request &&
                       recv(fd, &reply, sizeof reply, MSG_DONTWAIT) == sizeof reply &&
                       reply.head.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
                       reply.body.idiag_state != TCP_LISTEN;
    close(fd);
    if (found)
        *owner = owner_if_open(reply.body.idiag_uid, reply.body.idiag_inode);
    return found;
}

static bool is_spelt(struct fl_tcp_end end, const char *text)
{
    char spelt[40];
    const uint32_t *words = end.address.s6_addr32;
    snprintf(spelt, sizeof spelt, "%08X%08X%08X%08X:%04X", words[0], words[1], words[2], words[3],
             end.port);
    return strcmp(text, spelt) == 0 ||
           (IN6_IS_ADDR_V4MAPPED(&end.address) && strcmp(text, &spelt[8 * (size_t)IPV4_WORD]) == 0);
}

static bool find_in_table(const char *path, struct fl_tcp_end from, struct fl_tcp_end to,
                          uid_t *owner)
{
    FILE *table = fopen(path, "re");
    if (!table)
        return false;
    bool found = false;
    for (char line[256]; !found && fgets(line, sizeof line, table);) {
        char *cells[COLUMNS], *rest = line;
        for (int i = 0; i < COLUMNS; i++)
            cells[i] = strtok_r(rest, " ", &rest);
        found = cells[INODE] && is_spelt(from, cells[LOCAL]) && is_spelt(to, cells[REMOTE]);
        if (found)
            *owner = owner_if_open(strtoul(cells[UID], NULL, 10), strtoul(cells[INODE], NULL, 10));
    }
    fclose(table);
    return found;
}

/* A peer on IPv4 may have a socket of both families, as Java's do. */
bool fl_tcp_owner_by_proc(struct fl_tcp_end from, struct fl_tcp_end to, uid_t *owner)
{
    return find_in_table("/proc/self/net/tcp", from, to, owner) ||
           find_in_table("/proc/self/net/tcp6", from, to, owner);
}

uid_t fl_peer_owner(int fd)
{
    struct fl_tcp_end own, peer;
    if (!fl_tcp_own_end(fd, &own)) {
        struct ucred credentials = {.uid = FL_UNKNOWN_USER};
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &(socklen_t){sizeof credentials});
        return credentials.uid;
    }
    uid_t owner = FL_UNKNOWN_USER;
    if (fl_tcp_peer_end(fd, &peer) && !fl_tcp_owner_by_diag(peer, own, &owner))
        fl_tcp_owner_by_proc(peer, own, &owner);
    return owner;
}
