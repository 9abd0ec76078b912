#include "daemon/http/listener.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int listen_on(const struct addrinfo *place, int *port)
{
    const int fd = socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;

    struct sockaddr_in6 bound = {0}; /* IPv4 has its port at the same place */
    socklen_t size = sizeof bound;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, place->ai_addr, place->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&bound, &size) < 0) {
        const int failure = errno;
        close(fd);
        return -failure;
    }
    *port = ntohs(bound.sin6_port);
    return fd;
}

int fl_http_listen(struct fl_http_address *address, struct fl_error *error)
{
    char port[12];
    snprintf(port, sizeof port, "%d", address->port);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *places;
    const int failure = getaddrinfo(address->host, port, &hints, &places);
    if (failure)
        return fl_fail(error, -EADDRNOTAVAIL, "cannot find %s: %s", address->host,
                       gai_strerror(failure));

    int fd = -EADDRNOTAVAIL;
    for (const struct addrinfo *place = places; place && fd < 0 && fd != -EADDRINUSE;
         place = place->ai_next)
        fd = listen_on(place, &address->port);
    freeaddrinfo(places);
    if (fd < 0)
        return fl_fail(error, -EIO, "cannot listen on port %s of %s: %s", port, address->host,
                       strerror(-fd));
    return fd;
}
