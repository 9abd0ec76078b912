#include "daemon/sockets/socket.h"

#include <errno.h>
#include <linux/sockios.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/common.h"
#include "daemon/access/accept.h"

#define RETRY_NS (100 * FL_NS_PER_MS)

enum {
    HANDSHAKE_MS = 10000 /* after which a silent connection gives up its place */
};

#define UNINTERRUPTED(call) \
    while ((call) < 0)      \
        if (errno != EINTR) \
            return -errno;  \
    return 0

int fl_socket_send(void *zmq, const void *data, size_t size, int flags)
{
    UNINTERRUPTED(zmq_send(zmq, data, size, flags));
}

int fl_socket_send_part(void *zmq, zmq_msg_t *part, int flags)
{
    UNINTERRUPTED(zmq_msg_send(part, zmq, flags));
}

int fl_socket_receive_part(void *zmq, zmq_msg_t *part, int flags)
{
    UNINTERRUPTED(zmq_msg_recv(part, zmq, flags));
}

void fl_socket_free_sent(void *data, void *hint)
{
    (void)hint;
    free(data);
}

static bool set_int(void *zmq, int option, int value)
{
    return zmq_setsockopt(zmq, option, &value, sizeof value) == 0;
}

static bool configure(void *zmq, const struct fl_endpoint *endpoint,
                      struct fl_socket_options options)
{
    const uint64_t affinity = UINT64_C(1) << options.io_thread;
    const bool viewer = options.type == ZMQ_XPUB;
    return set_int(zmq, ZMQ_LINGER, 0) && set_int(zmq, ZMQ_RCVHWM, viewer ? 1000 : options.queue) &&
           set_int(zmq, ZMQ_SNDHWM, options.queue) &&
           zmq_setsockopt(zmq, ZMQ_MAXMSGSIZE, &options.max_part_bytes, sizeof(int64_t)) == 0 &&
           zmq_setsockopt(zmq, ZMQ_AFFINITY, &affinity, sizeof affinity) == 0 &&
           set_int(zmq, ZMQ_IPV6, strchr(endpoint->address, '[') != NULL) &&
           /* These notice a host that has vanished, within half a minute. */
           set_int(zmq, ZMQ_TCP_KEEPALIVE, 1) && set_int(zmq, ZMQ_TCP_KEEPALIVE_IDLE, 15) &&
           set_int(zmq, ZMQ_TCP_KEEPALIVE_INTVL, 5) && set_int(zmq, ZMQ_TCP_KEEPALIVE_CNT, 3) &&
           /* A viewer that takes nothing for a minute is cut off, and its queue freed. */
           (!viewer ||
            (set_int(zmq, ZMQ_TCP_MAXRT, 60000) && set_int(zmq, ZMQ_XPUB_VERBOSER, 1))) &&
           /* Nothing is queued for a reader that is not there, where it would pass for sent,
            * and its subscriptions go with it. */
           ((options.type != ZMQ_PUSH && options.type != ZMQ_DEALER && !viewer) ||
            set_int(zmq, ZMQ_IMMEDIATE, 1)) &&
           (options.type != ZMQ_SUB || zmq_setsockopt(zmq, ZMQ_SUBSCRIBE, "", 0) == 0);
}

/* With a ZAP domain, libzmq refuses the protocols before ZMTP 3. The first of them has no greeting,
 * so that any stream of bytes would pass for it, HTTP too.
 *
 * The daemon is CURVE's server whichever side connects, so that one list of keys decides. */
static bool guard(void *zmq, const struct fl_policy *policy)
{
    const struct fl_curve_key *secret = policy->secret;
    return zmq_setsockopt(zmq, ZMQ_ZAP_DOMAIN, policy->domain, strlen(policy->domain)) == 0 &&
           set_int(zmq, ZMQ_HANDSHAKE_IVL, HANDSHAKE_MS) &&
           /* So that a newcomer gets its turn among peers that are refused again and again. */
           set_int(zmq, ZMQ_BACKLOG, SOMAXCONN) &&
           /* When libzmq connects again by itself, it keeps a verdict that came too late for the
            * last peer and applies it to the next. So that is put off, and left to us. */
           set_int(zmq, ZMQ_RECONNECT_IVL, INT32_MAX / 2) &&
           (!secret || (set_int(zmq, ZMQ_CURVE_SERVER, 1) &&
                        zmq_setsockopt(zmq, ZMQ_CURVE_SECRETKEY, secret, sizeof *secret) == 0));
}

static bool start_watching(struct fl_socket *socket, void *context)
{
    char address[64];
    snprintf(address, sizeof address, "inproc://events-%p", (void *)socket);
    const int events = ZMQ_EVENT_LISTENING | ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_CONNECTED |
                       ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_CONNECT_RETRIED | FL_HANDSHAKE_EVENTS;
    return zmq_socket_monitor(socket->zmq, address, events) == 0 &&
           (socket->events = zmq_socket(context, ZMQ_PAIR)) &&
           zmq_connect(socket->events, address) == 0;
}

/* Returns the next event's number, or 0. */
static uint16_t next_event(void *events, int32_t *value)
{
    uint16_t event;
    char body[sizeof event + sizeof *value], address;
    if (zmq_recv(events, body, sizeof body, ZMQ_DONTWAIT) < 0)
        return 0;
    memcpy(&event, body, sizeof event);
    memcpy(value, body + sizeof event, sizeof *value);
    while (zmq_recv(events, &address, sizeof address, 0) < 0 && errno == EINTR)
        continue;
    return event;
}

/* The first event has the listener's descriptor, and is there when zmq_bind() returns. */
static int bind_with_policy(struct fl_socket *socket, const char *address)
{
    int32_t listener = -1;
    fl_accept_pause();
    const int rc = zmq_bind(socket->zmq, address);
    if (rc == 0)
        next_event(socket->events, &listener);
    fl_accept_resume(listener, socket->handshakes.policy);
    return rc;
}

int fl_socket_open(struct fl_socket *socket, void *context, const struct fl_endpoint *endpoint,
                   struct fl_socket_options options, struct fl_error *error)
{
    const char *address = endpoint->address;
    *socket = (struct fl_socket){
        .endpoint = endpoint, .queue = options.queue, .handshakes = {options.policy}};

    if (!endpoint->connect && strncmp(address, "ipc://", 6) == 0 && address[6] != '@') {
        const int rc = fl_path_lock_take(&socket->path_lock, address + 6, error);
        if (rc < 0)
            return rc;
    }

    /* libzmq binds to an interface or a number, and looks a name up only to connect. The
     * interface lo may have been given further addresses. */
    char numeric[FL_MAX_ENDPOINT_BYTES];
    if (!endpoint->connect &&
        (strncmp(address, "tcp://localhost:", 16) == 0 || strncmp(address, "tcp://lo:", 9) == 0)) {
        snprintf(numeric, sizeof numeric, "tcp://127.0.0.1%s", strrchr(address, ':'));
        address = numeric;
    }

    socket->zmq = zmq_socket(context, options.type);
    if (socket->zmq && configure(socket->zmq, endpoint, options) &&
        guard(socket->zmq, options.policy) && start_watching(socket, context) &&
        (endpoint->connect ? zmq_connect(socket->zmq, address)
                           : bind_with_policy(socket, address)) == 0)
        return 0;
    return fl_fail(error, -EIO, "cannot %s %s: %s", endpoint->connect ? "connect to" : "bind",
                   endpoint->address, zmq_strerror(errno));
}

void fl_socket_close(struct fl_socket *socket, int linger_ms)
{
    if (socket->zmq) {
        zmq_socket_monitor(socket->zmq, NULL, 0);
        set_int(socket->zmq, ZMQ_LINGER, linger_ms);
        zmq_close(socket->zmq);
    }
    if (socket->events)
        zmq_close(socket->events);
    socket->zmq = socket->events = NULL;
    fl_path_lock_release(&socket->path_lock);
}

/* Beside its queue, each connection has a message that is being read or written. */
size_t fl_socket_queue_bytes(const struct fl_socket *socket, size_t message_bytes)
{
    return (size_t)(socket->queue + 2) * FL_MAX(socket->peers, 1) * (message_bytes + 1024);
}

static void note_connection(struct fl_socket *socket, int descriptor, bool open)
{
    for (int i = 0; i < socket->connection_count; i++)
        if (socket->connections[i] == descriptor)
            socket->connections[i] = socket->connections[--socket->connection_count];
    if (open && socket->connection_count < (int)FL_COUNT(socket->connections))
        socket->connections[socket->connection_count++] = descriptor;
}

/* Returns whether one went. */
static bool count_peers(struct fl_socket *socket, int event, int value)
{
    const bool came = event & (ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_CONNECTED);
    const bool went = event == ZMQ_EVENT_DISCONNECTED;
    if (came || went)
        note_connection(socket, value, came);

    struct fl_handshakes *handshakes = &socket->handshakes;
    const int64_t left = handshakes->left;
    const bool failed_handshake = handshakes->hung_up || handshakes->fault;
    fl_handshakes_note(handshakes, event, value);
    if (went) {
        const enum fl_disconnect_cause cause =
            fl_duplicates_close(&handshakes->policy->duplicates, value);
        socket->disconnects_by_cause[cause] += handshakes->left > left && !failed_handshake;
    }
    socket->peers = (int)(handshakes->admitted - handshakes->left);
    return handshakes->left > left;
}

int fl_socket_watch(struct fl_socket *socket)
{
    int went = 0;
    int32_t value;
    for (uint16_t event; socket->events && (event = next_event(socket->events, &value));) {
        socket->dropped = count_peers(socket, event, value);
        went += socket->dropped;
        const bool unretried =
            event == ZMQ_EVENT_DISCONNECTED || event == ZMQ_EVENT_CONNECT_RETRIED;
        socket->unretried_since_ns = unretried && socket->endpoint->connect ? fl_now_ns() : 0;
    }
    fl_handshakes_settle(&socket->handshakes);
    socket->disconnects += went;

    if (socket->unretried_since_ns && fl_now_ns() - socket->unretried_since_ns > RETRY_NS) {
        socket->unretried_since_ns = 0;
        socket->wants_reconnect = true;
        /* libzmq means to try again after any end of a connection but one of its own making. */
        socket->disconnects_by_cause[FL_PEER_CUT_OFF] += socket->dropped;
    }
    return went;
}

int fl_socket_count_unread(struct fl_socket *socket)
{
    int peers = 0;
    fl_socket_watch(socket);
    for (int i = 0; i < socket->connection_count; i++) {
        int bytes;
        peers += ioctl(socket->connections[i], SIOCOUTQ, &bytes) == 0 && bytes > 0;
    }
    return peers;
}

void fl_socket_reconnect(struct fl_socket *socket)
{
    if (!socket->wants_reconnect)
        return;
    zmq_disconnect(socket->zmq, socket->endpoint->address);
    socket->wants_reconnect = zmq_connect(socket->zmq, socket->endpoint->address) < 0;
}
