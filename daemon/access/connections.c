#include "daemon/access/connections.h"

#include <assert.h>
#include <string.h>
#include <sys/socket.h>

/* Returns 0 if `fd` is no socket. */
static uint64_t cookie_of(int fd)
{
    uint64_t cookie = 0;
    getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &(socklen_t){sizeof cookie});
    return cookie;
}

int fl_connections_count(struct fl_connections *connections)
{
    int open = 0;
    for (int i = 0; i < connections->count; i++) {
        const struct fl_connection connection = connections->each[i];
        if (connection.cookie && connection.cookie == cookie_of(connection.fd))
            connections->each[open++] = connection;
    }
    return connections->count = open;
}

void fl_connections_add(struct fl_connections *connections, int fd)
{
    assert(connections->count < FL_MAX_PEERS);
    connections->each[connections->count++] = (struct fl_connection){fd, cookie_of(fd)};
}

void fl_connections_hang_up(struct fl_connections *connections, int index)
{
    struct fl_connection *connection = &connections->each[index];
    shutdown(connection->fd, SHUT_RDWR);
    memmove(connection, connection + 1, (--connections->count - index) * sizeof *connection);
}
