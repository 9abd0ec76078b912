#include "daemon/control/server.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/wire/address.h"

enum {
    BATCH = 16, /* requests between two looks at the rest of the loop */
    MAX_ROUTE_PARTS = 4,
    MAX_JSON_BYTES = 256 << 10,
};
/* A flat of the largest shape with its highest values, in float32. */
#define MAX_PART_BYTES ((int64_t)FL_MAX_SIDE * FL_MAX_SIDE * 2 * 4)

struct socket_request {
    struct fl_request request;
    struct fl_server *server;
    int route_parts;
    zmq_msg_t route[MAX_ROUTE_PARTS]; /* the way back */
    zmq_msg_t part;
};

/* Without memory the part is empty, since the message must be completed. */
static int send_attachment(void *zmq, struct fl_reply_part *attachment, int flags)
{
    zmq_msg_t part;
    if (zmq_msg_init_data(&part, attachment->bytes, attachment->count, fl_socket_free_sent, NULL) ==
        0)
        attachment->bytes = NULL;
    else
        zmq_msg_init(&part);
    const int rc = fl_socket_send_part(zmq, &part, flags);
    zmq_msg_close(&part);
    return rc;
}

static void deliver(struct fl_request *request, const char *reply)
{
    struct socket_request *message = (struct socket_request *)request;
    void *zmq = message->server->socket.zmq;
    const int count = request->attachment_count;
    int rc = 0;
    for (int i = 0; rc == 0 && i < message->route_parts; i++)
        rc = fl_socket_send_part(zmq, &message->route[i], ZMQ_SNDMORE | ZMQ_DONTWAIT);
    if (rc == 0)
        rc = fl_socket_send(zmq, reply, strlen(reply), ZMQ_DONTWAIT | (count ? ZMQ_SNDMORE : 0));
    for (int i = 0; rc == 0 && i < count; i++)
        rc = send_attachment(zmq, &request->attachments[i],
                             ZMQ_DONTWAIT | (i + 1 < count ? ZMQ_SNDMORE : 0));

    for (int i = 0; i < message->route_parts; i++)
        zmq_msg_close(&message->route[i]);
    zmq_msg_close(&message->part);
}

/* A REQ peer's message is its identity, an empty part and the body; a DEALER may leave the empty
 * part out. Leaves the JSON in `text`. */
static void read_parts(void *zmq, struct socket_request *message, zmq_msg_t *text)
{
    zmq_msg_t part;
    zmq_msg_init(&part);
    bool has_text = false;
    for (bool more = zmq_msg_more(&message->route[0]); more;) {
        if (fl_socket_receive_part(zmq, &part, 0) < 0)
            break;
        more = zmq_msg_more(&part);
        /* ZMQ_REQ_CORRELATE puts four bytes before the empty part. */
        const size_t size = zmq_msg_size(&part);
        const bool routes = more && (size == 0 || (size == 4 && message->route_parts == 1));
        if (!has_text && routes && message->route_parts < MAX_ROUTE_PARTS) {
            zmq_msg_init(&message->route[message->route_parts]);
            zmq_msg_move(&message->route[message->route_parts++], &part);
        } else if (!has_text) {
            has_text = zmq_msg_move(text, &part) == 0;
        } else if (message->request.part_count++ == 0) {
            zmq_msg_move(&message->part, &part);
        }
    }
    zmq_msg_close(&part);
    message->request.part = zmq_msg_data(&message->part);
    message->request.part_bytes = zmq_msg_size(&message->part);
}

/* A key may have been withdrawn since its connection was admitted. */
static bool is_still_allowed(const struct fl_server *server, zmq_msg_t *text)
{
    struct fl_policy *policy = server->socket.handshakes.policy;
    return !policy->secret || fl_policy_admits(policy, zmq_msg_gets(text, "Peer-Address"),
                                               zmq_msg_gets(text, "User-Id"));
}

static void dispatch(struct fl_server *server, struct fl_request *request, zmq_msg_t *text)
{
    json_error_t where;
    if (!is_still_allowed(server, text))
        fl_request_fail(request, -EACCES, "this key is no longer in allow-keys");
    else if (zmq_msg_size(text) > MAX_JSON_BYTES)
        fl_request_fail(request, -EINVAL, "the request has %zu bytes of JSON, expected at most %d",
                        zmq_msg_size(text), MAX_JSON_BYTES);
    else if (!(request->json = json_loadb(zmq_msg_data(text), zmq_msg_size(text), 0, &where)))
        fl_request_fail(request, -EINVAL, "the request is not valid JSON: %s", where.text);
    else
        fl_dispatch(server->dispatcher, request);
}

static bool serve_one(struct fl_server *server)
{
    struct socket_request *message = malloc(sizeof *message);
    if (!message)
        return false;
    *message = (struct socket_request){{.deliver = deliver}, server, .route_parts = 1};
    zmq_msg_init(&message->route[0]);
    if (fl_socket_receive_part(server->socket.zmq, &message->route[0], ZMQ_DONTWAIT) < 0) {
        free(message);
        return false;
    }
    zmq_msg_t text;
    zmq_msg_init(&text);
    zmq_msg_init(&message->part);
    read_parts(server->socket.zmq, message, &text);
    dispatch(server, &message->request, &text);
    zmq_msg_close(&text);
    return true;
}

static void stay_awake(uv_idle_t *handle)
{
    (void)handle;
}

/* ZMQ_FD signals an edge, which any call on the socket can swallow. So the socket is served before
 * each time that the loop sleeps, and the descriptor only wakes the loop. */
static void serve(uv_prepare_t *handle)
{
    struct fl_server *server = handle->data;
    int served = 0;
    while (served < BATCH && serve_one(server))
        served++;
    if (served == BATCH)
        uv_idle_start(&server->idle, stay_awake);
    else
        uv_idle_stop(&server->idle);
}

static void wake(uv_poll_t *handle, int status, int events)
{
    (void)handle, (void)status, (void)events;
}

static int take_default_address(struct fl_endpoint *endpoint, const char *instance,
                                struct fl_error *error)
{
    struct fl_runtime_dir dirs[FL_MAX_RUNTIME_DIRS];
    const int count = fl_runtime_dirs(dirs, instance);
    for (int i = 0; i < count; i++) {
        const char *dir = dirs[i].path;
        if ((mkdir(dir, 0700) == 0 || errno == EEXIST) && fl_runtime_dir_is_private(dir) &&
            access(dir, W_OK) == 0) {
            snprintf(endpoint->address, sizeof endpoint->address,
                     "ipc://%.300s/" FL_CONTROL_SOCKET_NAME, dir);
            memcpy(endpoint->text, endpoint->address, sizeof endpoint->text);
            return 0;
        }
    }
    return fl_fail(error, -EACCES,
                   "there is no private place for the control socket, not even %s; "
                   "name one with --control",
                   dirs[count - 1].path);
}

int fl_server_open(struct fl_server *server, uv_loop_t *loop, void *zmq, struct fl_auth *auth,
                   const char *instance, struct fl_dispatcher *dispatcher, struct fl_error *error)
{
    *server = (struct fl_server){dispatcher};
    struct fl_endpoint *endpoint = &auth->control;
    const struct fl_socket_options options = {ZMQ_ROUTER, FL_MAX_UNANSWERED, MAX_PART_BYTES,
                                              .policy = fl_auth_policy(auth, endpoint)};

    int rc = *endpoint->address ? 0 : take_default_address(endpoint, instance, error);
    if (rc == 0)
        rc = fl_socket_open(&server->socket, zmq, endpoint, options, error);
    if (rc < 0)
        return fl_fail_in(error, rc, "control");

    int fd = -1;
    size_t size = sizeof fd;
    zmq_getsockopt(server->socket.zmq, ZMQ_FD, &fd, &size);
    rc = uv_poll_init(loop, &server->poll, fd);
    if (rc == 0)
        rc = uv_poll_start(&server->poll, UV_READABLE, wake);
    if (rc < 0)
        return fl_fail(error, rc, "cannot watch the control socket: %s", uv_strerror(rc));
    uv_idle_init(loop, &server->idle);
    uv_prepare_init(loop, &server->prepare);
    server->prepare.data = server;
    return uv_prepare_start(&server->prepare, serve);
}

void fl_server_close(struct fl_server *server)
{
    fl_socket_close(&server->socket, 100);
}
