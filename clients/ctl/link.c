#include "clients/ctl/link.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <zmq.h>

#include "base/common.h"
#include "base/text.h"

#define MONITOR_ADDRESS "inproc://monitor"

enum {
    GREETING_MS = 1200,
    RETRY_MS = 20,
    /* A reply may still be on its way to us when the hang-up behind it is reported. */
    LAST_WORD_MS = 100,
    MEANWHILE_MS = 100,
};

/* ZeroMQ never tells why it cannot connect, so ask the kernel. Returns NULL if someone listens. */
static const char *why_unreachable(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path)
        return "the path is too long";
    memcpy(address.sun_path, path, strlen(path));

    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return strerror(errno);
    const int cause = connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ? errno : 0;
    close(fd);
    if (cause == 0 || cause == EAGAIN)
        return NULL;
    return cause == ENOENT         ? "no socket"
           : cause == ECONNREFUSED ? "nobody listens"
                                   : strerror(cause);
}

int fl_link_find(struct fl_link *link, const struct fl_runtime_dir *dirs, int count,
                 struct fl_error *error)
{
    char tried[sizeof error->text];
    struct fl_text list = fl_text_over(tried, sizeof tried);

    for (int i = 0; i < count; i++) {
        struct fl_text address = fl_text_over(link->address, sizeof link->address);
        fl_text_add(&address, "ipc://%s/" FL_CONTROL_SOCKET_NAME, dirs[i].path);
        const char *why = fl_runtime_dir_is_trusted(dirs[i].path)
                              ? why_unreachable(link->address + strlen("ipc://"))
                          : access(dirs[i].path, F_OK) == 0 ? "its directory is not private"
                                                            : "no socket";
        if (!why)
            return 0;
        fl_text_add(&list, "%s%s (%s)", i ? ", " : "", link->address, why);
    }
    return fl_fail(error, -ECONNREFUSED,
                   "no daemon answers at %s. Start fluorod, or give its address with --control",
                   tried);
}

static bool set_option(void *socket, int option, int value)
{
    return zmq_setsockopt(socket, option, &value, sizeof value) == 0;
}

static bool make_sockets(struct fl_link *link)
{
    link->context = zmq_ctx_new();
    link->socket = zmq_socket(link->context, ZMQ_REQ);
    link->monitor = zmq_socket(link->context, ZMQ_PAIR);

    /* The monitor keeps a request from waiting for the next daemon. ZMQ_IMMEDIATE would too, but it
     * discards a reply that is still unread when the daemon hangs up. */
    return set_option(link->socket, ZMQ_LINGER, 0) &&
           set_option(link->socket, ZMQ_SNDTIMEO, GREETING_MS) &&
           set_option(link->socket, ZMQ_RCVTIMEO, LAST_WORD_MS) &&
           set_option(link->socket, ZMQ_RECONNECT_IVL, RETRY_MS) &&
           set_option(link->socket, ZMQ_IPV6, strchr(link->endpoint.address, '[') != NULL) &&
           zmq_socket_monitor(link->socket, MONITOR_ADDRESS,
                              FL_ADMISSION_EVENTS | ZMQ_EVENT_DISCONNECTED) == 0 &&
           zmq_connect(link->monitor, MONITOR_ADDRESS) == 0;
}

/* Returns the number of items that are ready, which is 0 once the deadline has passed. */
static int poll_until(zmq_pollitem_t *items, int count, int64_t deadline_ns)
{
    int ready;
    do {
        const int64_t left_ms = (deadline_ns - fl_now_ns()) / FL_NS_PER_MS;
        ready = zmq_poll(items, count, FL_MAX(left_ms, 0));
    } while (ready < 0 && errno == EINTR);
    return FL_MAX(ready, 0);
}

/* Returns 0 if none comes in time. */
static int next_event(struct fl_link *link, int64_t deadline_ns)
{
    char part[8] = {0};
    if (poll_until(&(zmq_pollitem_t){link->monitor, .events = ZMQ_POLLIN}, 1, deadline_ns)) {
        zmq_recv(link->monitor, part, sizeof part, 0);
        zmq_recv(link->monitor, (char[1]){0}, 1, 0); /* the address */
    }
    return fl_admission_note(&link->admission, part);
}

int fl_link_open(struct fl_link *link, struct fl_error *error)
{
    const int64_t deadline_ns = fl_now_ns() + GREETING_MS * FL_NS_PER_MS;
    FL_TRY(fl_control_parse(&link->endpoint, link->address, error));
    const char *address = link->endpoint.address;
    const bool made = make_sockets(link);
    if (made)
        FL_TRY(fl_admission_init(&link->admission, &link->endpoint, link->socket, error));
    if (!made || zmq_connect(link->socket, address) < 0)
        return fl_fail(error, -EIO, "cannot connect to %s: %s", address, zmq_strerror(errno));

    bool hung_up = false;
    for (int event; fl_now_ns() < deadline_ns && (event = next_event(link, deadline_ns));) {
        if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED)
            return 0;
        FL_TRY(fl_admission_check(&link->admission, error));
        hung_up = true;
    }
    const bool ipc = strncmp(address, "ipc://", 6) == 0 && address[6] != '@';
    const char *why =
        hung_up ? "what listens there is no control socket, or needs key=FILE,daemon-key=FILE"
        : ipc   ? why_unreachable(address + 6)
                : NULL;
    return fl_fail(error, -ECONNREFUSED, "no daemon answers at %s (%s)", address,
                   why ? why : "timed out");
}

static void drop_parts(struct fl_link *link)
{
    while (link->part_count)
        zmq_msg_close(&link->parts[--link->part_count]);
}

void fl_link_close(struct fl_link *link)
{
    drop_parts(link);
    zmq_socket_monitor(link->socket, NULL, 0);
    zmq_close(link->socket);
    zmq_close(link->monitor);
    while (zmq_ctx_term(link->context) < 0 && errno == EINTR)
        ;
    link->context = link->socket = link->monitor = NULL;
}

static bool send_part(struct fl_link *link, const void *bytes, size_t count, int flags)
{
    int rc;
    do
        rc = zmq_send(link->socket, bytes, count, flags);
    while (rc < 0 && errno == EINTR);
    return rc >= 0;
}

static int send_request(struct fl_link *link, const struct fl_request *request,
                        struct fl_error *error)
{
    char *header = json_dumps(request->header, JSON_COMPACT);
    if (!header)
        return fl_fail(error, -ENOMEM, "no memory for the request");

    /* After a hang-up, ZeroMQ would pass the request to whichever daemon came next. */
    const bool sent = next_event(link, 0) == 0 &&
                      send_part(link, header, strlen(header), request->part ? ZMQ_SNDMORE : 0) &&
                      (!request->part || send_part(link, request->part, request->part_bytes, 0));
    free(header);
    if (!sent)
        return fl_fail(error, -ECONNRESET, "the daemon at %s went away before the request was sent",
                       link->endpoint.address);
    return 0;
}

static int receive_part(struct fl_link *link, zmq_msg_t *part)
{
    int rc;
    do
        rc = zmq_msg_recv(part, link->socket, 0);
    while (rc < 0 && errno == EINTR);
    return rc;
}

static int receive_reply(struct fl_link *link, json_t **reply, struct fl_error *error)
{
    zmq_msg_t part;
    zmq_msg_init(&part);
    const int rc = receive_part(link, &part);

    json_t *object = json_loadb(zmq_msg_data(&part), zmq_msg_size(&part), JSON_ALLOW_NUL, NULL);
    drop_parts(link);
    for (bool more = zmq_msg_more(&part); more && receive_part(link, &part) >= 0;) {
        more = zmq_msg_more(&part);
        if (link->part_count < FL_MAX_REPLY_PARTS) {
            zmq_msg_init(&link->parts[link->part_count]);
            zmq_msg_move(&link->parts[link->part_count++], &part);
        }
    }
    zmq_msg_close(&part);

    if (json_is_boolean(json_object_get(object, "ok"))) {
        *reply = object;
        return 0;
    }
    json_decref(object);
    if (rc < 0)
        return fl_fail(error, -ECONNRESET, "the daemon at %s went away before it replied",
                       link->endpoint.address);
    return fl_fail(error, -EPROTO, "the reply from %s is not fluorod's: expected JSON with \"ok\"",
                   link->endpoint.address);
}

int fl_link_ask(struct fl_link *link, const struct fl_request *request, json_t **reply,
                struct fl_error *error)
{
    const int rc = send_request(link, request, error);
    if (rc < 0)
        return rc;

    zmq_pollitem_t items[] = {{link->socket, .events = ZMQ_POLLIN},
                              {link->monitor, .events = ZMQ_POLLIN}};
    const int64_t deadline_ns = fl_now_ns() + request->timeout_ms * FL_NS_PER_MS;
    while (!poll_until(items, FL_COUNT(items), fl_now_ns() + MEANWHILE_MS * FL_NS_PER_MS)) {
        if (fl_now_ns() >= deadline_ns)
            return fl_fail(
                error, -ETIMEDOUT,
                "the daemon at %s did not reply within %g s; it may still do what was asked",
                link->endpoint.address, (double)request->timeout_ms / 1000);
        if (request->meanwhile)
            request->meanwhile(request->context);
    }
    return receive_reply(link, reply, error);
}
