#include "daemon/access/connections.h"

#include <assert.h>
#include <string.h>
#include <sys/socket.h>

#include "daemon/access/owner.h"

/* Returns 0 if `fd` is no socket. */
static uint64_t cookie_of(int fd)
{
    uint64_t cookie = 0;
    getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &(socklen_t){sizeof cookie});
    return cookie;
}

static uint32_t origin_of(int fd)
{
    struct fl_tcp_end peer;
    if (fl_tcp_peer_end(fd, &peer))
        return peer.address.s6_addr32[3];
    struct ucred credentials = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &(socklen_t){sizeof credentials});
    return (uint32_t)credentials.pid;
}

int fl_connections_count(struct fl_connections *connections)
{
    int open = 0;
    for (int i = 0; i < connections->count; i++) {
        const struct fl_accepted connection = connections->each[i];
        if (connection.cookie && connection.cookie == cookie_of(connection.fd))
            connections->each[open++] = connection;
    }
    return connections->count = open;
}

void fl_connections_add(struct fl_connections *connections, int fd)
{
    assert(connections->count < FL_MAX_PEERS);
    connections->each[connections->count++] =
        (struct fl_accepted){fd, cookie_of(fd), origin_of(fd)};
}

/* Boyer and Moore's vote. Without a majority it gives one of the origins. */
static uint32_t commonest_origin(const struct fl_connections *connections)
{
    uint32_t leader = 0;
    for (int i = 0, lead = 0; i < connections->count; i++) {
        if (lead == 0)
            leader = connections->each[i].origin;
        lead += connections->each[i].origin == leader ? 1 : -1;
    }
    return leader;
}

void fl_connections_close_one(struct fl_connections *connections, bool highest)
{
    const uint32_t origin = commonest_origin(connections);
    int index = connections->count / 2;
    while (connections->each[index].origin != origin)
        index = (index + 1) % connections->count;
    for (int i = 0; highest && i < connections->count; i++)
        if (connections->each[i].origin == origin &&
            connections->each[i].fd > connections->each[index].fd)
            index = i;

    struct fl_accepted *connection = &connections->each[index];
    shutdown(connection->fd, SHUT_RDWR);
    memmove(connection, connection + 1, (--connections->count - index) * sizeof *connection);
}
