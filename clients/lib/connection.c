#include "clients/lib/connection.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
    CHECK_MS = 100,      /* how often a send that waits looks for a refusal */
    LATE_REPLY_MS = 100, /* for a reply that the news of the hang-up has overtaken */
    /* A sender that waits for the same daemon tries every 100 ms, and should not come first. */
    LOSSLESS_RETRY_MS = 10,
    CONTROL_RETRY_MS = 20, /* so that a wrong key shows before the wait for the daemon is over */
};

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
    if (type == ZMQ_XSUB) {
        set(socket, ZMQ_SNDHWM, 0); /* a receipt that is dropped might be the last */
        set(socket, ZMQ_RECONNECT_IVL, LOSSLESS_RETRY_MS);
    }
    if (type == ZMQ_XPUB)
        set(socket, ZMQ_XPUB_NODROP, 1);
    if (type == ZMQ_DEALER)
        set(socket, ZMQ_RECONNECT_IVL, CONTROL_RETRY_MS);
    if (type == ZMQ_REQ)
        set(socket, ZMQ_REQ_RELAXED, 1);
    /* Not for REQ, where it discards a reply that is unread when the daemon hangs up. */
    if (type == ZMQ_PUSH && connection->endpoint->share)
        set(socket, ZMQ_IMMEDIATE, 1);
}

/* May be called again, with other events. None is lost in between. */
static bool watch(struct fl_connection *connection, int events)
{
    char address[32];
    snprintf(address, sizeof address, "inproc://monitor-%d", events);
    void *monitor = zmq_socket(connection->context, ZMQ_PAIR);
    if (!monitor)
        return false;
    set(monitor, ZMQ_RCVHWM, 0); /* a full monitor would block the I/O thread */
    events |= FL_HANDSHAKE_EVENTS | ZMQ_EVENT_MONITOR_STOPPED;
    if (zmq_connect(monitor, address) < 0 ||
        zmq_socket_monitor(connection->socket, address, events) < 0) {
        zmq_close(monitor);
        return false;
    }
    if (connection->monitor) {
        fl_connection_check(connection);
        zmq_close(connection->monitor);
    }
    connection->monitor = monitor;
    return true;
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
    if (!connection->socket || !watch(connection, events))
        return refused(connection, "make a socket for");

    FL_TRY(
        fl_handshake_init(&connection->handshake, endpoint, connection->socket, fl_last_error()));
    configure(connection, type, endpoint->queue ? endpoint->queue : queue);
    if (endpoint->connect && listen_on(connection->socket, endpoint->address) < 0)
        return refused(connection, "listen on");
    if (!endpoint->connect && connect_to(connection->socket, endpoint->address) < 0)
        return refused(connection, "connect to");
    return 0;
}

/* Returns the number of items that are ready. */
static int await(zmq_pollitem_t *items, int count, int64_t deadline)
{
    int ready;
    while ((ready = zmq_poll(items, count, fl_deadline_left_ms(deadline))) < 0 && errno == EINTR)
        continue;
    return FL_MAX(ready, 0);
}

static int receive(void *socket, zmq_msg_t *part)
{
    while (zmq_msg_recv(part, socket, ZMQ_DONTWAIT) < 0)
        if (errno != EINTR)
            return -errno;
    return 0;
}

static int await_message(struct fl_connection *connection, bool is_reply, int64_t deadline)
{
    zmq_pollitem_t items[] = {{connection->socket, .events = ZMQ_POLLIN},
                              {connection->monitor, .events = ZMQ_POLLIN}};
    do {
        /* What came before a refusal is still to be read. */
        if (await(items, 1, 0))
            return 0;
        FL_TRY(fl_connection_check(connection));
        if (is_reply && connection->disconnects != connection->disconnects_at_request)
            return await(items, 1, fl_deadline_in(LATE_REPLY_MS)) ? 0 : -EPIPE;
    } while (await(items, FL_COUNT(items), deadline));
    return -ETIMEDOUT;
}

int fl_connection_await(struct fl_connection *connection, int64_t deadline)
{
    return await_message(connection, false, deadline);
}

void fl_connection_begin_request(struct fl_connection *connection)
{
    fl_connection_check(connection);
    connection->disconnects_at_request = connection->disconnects;
}

int fl_connection_await_reply(struct fl_connection *connection, int64_t deadline)
{
    return await_message(connection, true, deadline);
}

int fl_connection_receive(struct fl_connection *connection, zmq_msg_t *part)
{
    return receive(connection->socket, part);
}

int fl_connection_next_event(struct fl_connection *connection, int64_t deadline)
{
    int event = 0;
    zmq_msg_t part;
    zmq_msg_init(&part);
    if (await(&(zmq_pollitem_t){connection->monitor, .events = ZMQ_POLLIN}, 1, deadline) &&
        receive(connection->monitor, &part) == 0) {
        event = fl_handshake_note(&connection->handshake, zmq_msg_data(&part));
        connection->last_event = event;
        connection->disconnects += event == ZMQ_EVENT_DISCONNECTED;
        receive(connection->monitor, &part); /* the address */
    }
    zmq_msg_close(&part);
    return event;
}

int fl_connection_check(struct fl_connection *connection)
{
    while (fl_connection_next_event(connection, 0))
        continue;
    return fl_handshake_check(&connection->handshake, fl_last_error());
}

int fl_connection_explain(struct fl_connection *connection, int code)
{
    fl_handshake_explain(&connection->handshake, fl_last_error());
    return code;
}

int fl_connection_await_handshake(struct fl_connection *connection, int64_t deadline)
{
    const int event = fl_connection_next_event(connection, deadline);
    /* Retries would pile up unread for as long as the daemon is away. */
    if (!watch(connection, ZMQ_EVENT_DISCONNECTED))
        return refused(connection, "watch");
    FL_TRY(fl_connection_check(connection));
    return event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED;
}

int fl_connection_send(struct fl_connection *connection, zmq_msg_t *part, int flags,
                       int64_t deadline)
{
    if (connection->last_event != ZMQ_EVENT_HANDSHAKE_SUCCEEDED)
        FL_TRY(fl_connection_check(connection));
    for (;;) {
        const int64_t next_check = fl_deadline_in(CHECK_MS);
        set(connection->socket, ZMQ_SNDTIMEO, fl_deadline_left_ms(FL_MIN(deadline, next_check)));
        if (zmq_msg_send(part, connection->socket, flags) >= 0)
            return 0;
        if (errno != EINTR && errno != EAGAIN)
            return -errno;
        FL_TRY(fl_connection_check(connection));
        if (fl_now_ns() >= deadline)
            return -ETIMEDOUT;
    }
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

static void close_socket(struct fl_connection *connection, int linger_ms)
{
    set(connection->socket, ZMQ_LINGER, linger_ms);
    zmq_close(connection->socket);
    connection->socket = NULL;
}

/* A refusal empties the queue just as sending does, and may come while the socket lingers. Its
 * monitor lasts as long as that, and must be read to the end: an event without a reader blocks. */
static int linger(struct fl_connection *connection, int64_t deadline)
{
    /* With a wrong key for the daemon libzmq keeps trying, and a linger cannot be cut short. */
    do
        FL_TRY(fl_connection_check(connection));
    while (*connection->endpoint->key && !connection->handshake.ever_succeeded &&
           fl_connection_next_event(connection, deadline));

    close_socket(connection, fl_deadline_left_ms(deadline));
    for (int event = -1; event && event != ZMQ_EVENT_MONITOR_STOPPED;)
        event = fl_connection_next_event(connection, FL_NEVER);
    return fl_connection_check(connection);
}

int fl_connection_close(struct fl_connection *connection, int linger_ms)
{
    const int rc = linger_ms ? linger(connection, fl_deadline_in(linger_ms)) : 0;
    if (connection->socket) {
        zmq_socket_monitor(connection->socket, NULL, 0);
        close_socket(connection, 0);
    }
    if (connection->monitor)
        zmq_close(connection->monitor);
    while (connection->context && zmq_ctx_term(connection->context) < 0 && errno == EINTR)
        continue;
    connection->context = connection->monitor = NULL;
    return rc;
}
