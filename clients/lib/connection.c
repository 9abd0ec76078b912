#include "clients/lib/connection.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static const char monitor_address[] = "inproc://monitor";

static void set(void *socket, int option, int value)
{
    zmq_setsockopt(socket, option, &value, sizeof value);
}

/* What listens on every address is reached on loopback. */
static int connect_to(void *socket, const char *address)
{
    static const struct {
        const char *wildcard, *loopback;
    } hosts[] = {
        {"tcp://*:", "tcp://127.0.0.1:"},
        {"tcp://0.0.0.0:", "tcp://127.0.0.1:"},
        {"tcp://[::]:", "tcp://[::1]:"},
    };
    for (size_t i = 0; i < FL_COUNT(hosts); i++) {
        const size_t length = strlen(hosts[i].wildcard);
        if (strncmp(address, hosts[i].wildcard, length) == 0) {
            char local[2 * FL_MAX_ENDPOINT_BYTES];
            snprintf(local, sizeof local, "%s%s", hosts[i].loopback, address + length);
            return zmq_connect(socket, local);
        }
    }
    return zmq_connect(socket, address);
}

/* libzmq would remove whatever is at the path of an ipc address. */
static int listen_on(void *socket, const char *address)
{
    struct stat file;
    if (strncmp(address, "ipc://", 6) == 0 && lstat(address + 6, &file) == 0 &&
        !S_ISSOCK(file.st_mode)) {
        errno = EEXIST;
        return -1;
    }
    return zmq_bind(socket, address);
}

static void configure(struct fl_connection *connection, int type, int queue)
{
    void *socket = connection->socket;
    set(socket, ZMQ_SNDHWM, queue);
    set(socket, ZMQ_RCVHWM, queue);
    set(socket, ZMQ_IPV6, strstr(connection->endpoint->address, "://[") != NULL);
    /* A reader sends nothing, so only probes tell it that the daemon gave the connection up while
     * the network was cut. The system's own first probe comes after two hours. */
    set(socket, ZMQ_TCP_KEEPALIVE, 1);
    set(socket, ZMQ_TCP_KEEPALIVE_IDLE, 5);
    set(socket, ZMQ_TCP_KEEPALIVE_INTVL, 5);
    set(socket, ZMQ_TCP_KEEPALIVE_CNT, 5);
    if (type == ZMQ_SUB)
        zmq_setsockopt(socket, ZMQ_SUBSCRIBE, "", 0);
    if (type == ZMQ_XPUB)
        set(socket, ZMQ_XPUB_NODROP, 1);
    if (type == ZMQ_REQ || (type == ZMQ_PUSH && connection->endpoint->share))
        set(socket, ZMQ_IMMEDIATE, 1);
}

static bool watch(struct fl_connection *connection, int events)
{
    if (zmq_socket_monitor(connection->socket, monitor_address, events) < 0)
        return false;
    connection->monitor = zmq_socket(connection->context, ZMQ_PAIR);
    if (!connection->monitor)
        return false;
    set(connection->monitor, ZMQ_RCVHWM, 0); /* a full monitor would block the I/O thread */
    return zmq_connect(connection->monitor, monitor_address) == 0;
}

static int refused(const struct fl_connection *connection, const char *action)
{
    const int cause = errno;
    return fl_report(cause > 0 && cause < ZMQ_HAUSNUMERO ? -cause : -EINVAL, "cannot %s %s: %s",
                     action, connection->endpoint->address, zmq_strerror(cause));
}

int fl_connection_open(struct fl_connection *connection, const struct fl_endpoint *endpoint,
                       int type, int queue, int events)
{
    *connection = (struct fl_connection){.endpoint = endpoint, .context = zmq_ctx_new()};
    if (connection->context && zmq_ctx_set(connection->context, ZMQ_BLOCKY, false) == 0)
        connection->socket = zmq_socket(connection->context, type);
    if (!connection->socket || (events && !watch(connection, events)))
        return refused(connection, "make a socket for");

    configure(connection, type, endpoint->queue ? endpoint->queue : queue);
    if (endpoint->connect && listen_on(connection->socket, endpoint->address) < 0)
        return refused(connection, "listen on");
    if (!endpoint->connect && connect_to(connection->socket, endpoint->address) < 0)
        return refused(connection, "connect to");
    return 0;
}

static bool await(void *socket, int64_t deadline)
{
    zmq_pollitem_t item = {.socket = socket, .events = ZMQ_POLLIN};
    int ready;
    while ((ready = zmq_poll(&item, 1, fl_deadline_left_ms(deadline))) < 0 && errno == EINTR)
        continue;
    return ready > 0;
}

static int receive(void *socket, zmq_msg_t *part)
{
    while (zmq_msg_recv(part, socket, ZMQ_DONTWAIT) < 0)
        if (errno != EINTR)
            return -errno;
    return 0;
}

bool fl_connection_await(struct fl_connection *connection, int64_t deadline)
{
    return await(connection->socket, deadline);
}

int fl_connection_receive(struct fl_connection *connection, zmq_msg_t *part)
{
    return receive(connection->socket, part);
}

int fl_connection_next_event(struct fl_connection *connection, int64_t deadline)
{
    uint16_t event = 0;
    zmq_msg_t part;
    zmq_msg_init(&part);
    if (await(connection->monitor, deadline) && receive(connection->monitor, &part) == 0) {
        memcpy(&event, zmq_msg_data(&part), sizeof event);
        receive(connection->monitor, &part); /* the address */
    }
    zmq_msg_close(&part);
    return event;
}

void fl_connection_stop_watching(struct fl_connection *connection)
{
    if (!connection->monitor)
        return;
    zmq_socket_monitor(connection->socket, NULL, 0);
    zmq_close(connection->monitor);
    connection->monitor = NULL;
}

int fl_connection_send(struct fl_connection *connection, zmq_msg_t *part, int flags,
                       int64_t deadline)
{
    do {
        set(connection->socket, ZMQ_SNDTIMEO, fl_deadline_left_ms(deadline));
        if (zmq_msg_send(part, connection->socket, flags) >= 0)
            return 0;
    } while (errno == EINTR);
    return errno == EAGAIN ? -ETIMEDOUT : -errno;
}

int fl_connection_send_copy(struct fl_connection *connection, const void *data, size_t bytes,
                            int flags, int64_t deadline)
{
    zmq_msg_t part;
    if (zmq_msg_init_size(&part, bytes) < 0)
        return -ENOMEM;
    memcpy(zmq_msg_data(&part), data, bytes);
    const int rc = fl_connection_send(connection, &part, flags, deadline);
    zmq_msg_close(&part);
    return rc;
}

void fl_connection_close(struct fl_connection *connection, int linger_ms)
{
    fl_connection_stop_watching(connection);
    if (connection->socket) {
        set(connection->socket, ZMQ_LINGER, linger_ms);
        zmq_close(connection->socket);
    }
    while (connection->context && zmq_ctx_term(connection->context) < 0 && errno == EINTR)
        continue;
    connection->context = connection->socket = NULL;
}
