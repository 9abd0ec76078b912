#include "daemon/control/server.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/control/commands.h"
#include "daemon/control/control.h"
#include "proto/wire/address.h"

enum {
    BATCH = 16, /* requests between two looks at the rest of the loop */
    MAX_UNANSWERED = 64,
    MAX_JSON_BYTES = 256 << 10,
};
#define NO_MEMORY "{\"ok\":false,\"error\":\"no memory for the reply\"}"
/* A reference of the largest shape, in float32. */
#define MAX_PART_BYTES ((int64_t)FL_MAX_SIDE * FL_MAX_SIDE * 4)

static void end_request(struct fl_request *request)
{
    if (request->ended)
        request->ended(request);
    request->control->server.unanswered--;
    for (int i = 0; i < request->attachment_count; i++)
        free(request->attachments[i].bytes);
    for (int i = 0; i < request->route_parts; i++)
        zmq_msg_close(&request->route[i]);
    zmq_msg_close(&request->data);
    json_decref(request->json);
    free(request);
}

void fl_request_attach(struct fl_request *request, void *bytes, size_t count)
{
    request->attachments[request->attachment_count].bytes = bytes;
    request->attachments[request->attachment_count++].count = count;
}

/* Without memory the part is empty, since the message must be completed. */
static int send_attachment(struct fl_request *request, int index, int flags)
{
    zmq_msg_t part;
    if (zmq_msg_init_data(&part, request->attachments[index].bytes,
                          request->attachments[index].count, fl_socket_free_sent, NULL) == 0)
        request->attachments[index].bytes = NULL;
    else
        zmq_msg_init(&part);
    const int rc = fl_socket_send_part(request->control->server.socket.zmq, &part, flags);
    zmq_msg_close(&part);
    return rc;
}

static void send_reply(struct fl_request *request, const char *text, int attachments)
{
    if (request->listener) {
        request->listener(request->listener_context, text);
        end_request(request);
        return;
    }
    void *zmq = request->control->server.socket.zmq;
    int rc = 0;
    for (int i = 0; rc == 0 && i < request->route_parts; i++)
        rc = fl_socket_send_part(zmq, &request->route[i], ZMQ_SNDMORE | ZMQ_DONTWAIT);
    if (rc == 0)
        rc =
            fl_socket_send(zmq, text, strlen(text), ZMQ_DONTWAIT | (attachments ? ZMQ_SNDMORE : 0));
    for (int i = 0; rc == 0 && i < attachments; i++)
        rc = send_attachment(request, i, ZMQ_DONTWAIT | (i + 1 < attachments ? ZMQ_SNDMORE : 0));
    end_request(request);
}

/* Takes `reply`. */
static void send_json(struct fl_request *request, json_t *reply)
{
    char *text = reply ? json_dumps(reply, JSON_COMPACT | JSON_REAL_PRECISION(15)) : NULL;
    const bool succeeded = text && json_is_true(json_object_get(reply, "ok"));
    send_reply(request, text ? text : NO_MEMORY, succeeded ? request->attachment_count : 0);
    free(text);
    json_decref(reply);
}

void fl_request_answer(struct fl_request *request, json_t *reply)
{
    json_t *whole = json_pack("{sb}", "ok", true);
    if (json_object_update_new(whole, reply) < 0) {
        json_decref(whole);
        whole = NULL;
    }
    send_json(request, whole);
}

void fl_request_fail(struct fl_request *request, int code, const char *format, ...)
{
    char raw[sizeof(struct fl_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);

    struct fl_error error;
    fl_error_set(&error, "%s", raw);
    send_json(request, json_pack("{sb ss so*}", "ok", false, "error", error.text, "usage",
                                 code == -EINVAL ? json_true() : NULL));
}

/* A REQ peer's message is its identity, an empty part and the body; a DEALER may leave the empty
 * part out. Leaves the JSON in `text`. */
static void read_parts(void *zmq, struct fl_request *request, zmq_msg_t *text)
{
    zmq_msg_t part;
    zmq_msg_init(&part);
    bool has_text = false;
    for (bool more = zmq_msg_more(&request->route[0]); more;) {
        if (fl_socket_receive_part(zmq, &part, 0) < 0)
            break;
        more = zmq_msg_more(&part);
        /* ZMQ_REQ_CORRELATE puts four bytes before the empty part. */
        const size_t size = zmq_msg_size(&part);
        const bool routes = more && (size == 0 || (size == 4 && request->route_parts == 1));
        if (!has_text && routes && request->route_parts < FL_MAX_ROUTE_PARTS) {
            zmq_msg_init(&request->route[request->route_parts]);
            zmq_msg_move(&request->route[request->route_parts++], &part);
        } else if (!has_text) {
            has_text = zmq_msg_move(text, &part) == 0;
        } else if (request->data_parts++ == 0) {
            zmq_msg_move(&request->data, &part);
        }
    }
    zmq_msg_close(&part);
}

/* A key may have been withdrawn since its connection was admitted. */
static bool is_still_allowed(const struct fl_server *server, zmq_msg_t *text)
{
    struct fl_policy *policy = server->socket.handshakes.policy;
    return !policy->secret || fl_policy_admits(policy, zmq_msg_gets(text, "Peer-Address"),
                                               zmq_msg_gets(text, "User-Id"));
}

static void dispatch(struct fl_request *request, zmq_msg_t *text)
{
    json_error_t where;
    if (!is_still_allowed(&request->control->server, text))
        fl_request_fail(request, -EACCES, "this key is no longer in allow-keys");
    else if (zmq_msg_size(text) > MAX_JSON_BYTES)
        fl_request_fail(request, -EINVAL, "the request has %zu bytes of JSON, expected at most %d",
                        zmq_msg_size(text), MAX_JSON_BYTES);
    else if (!(request->json = json_loadb(zmq_msg_data(text), zmq_msg_size(text), 0, &where)))
        fl_request_fail(request, -EINVAL, "the request is not valid JSON: %s", where.text);
    else
        fl_command_run(request, request->control->server.unanswered <= MAX_UNANSWERED);
}

void fl_server_call(struct fl_control *control, json_t *json, fl_listener *listener, void *context)
{
    struct fl_request *request = json ? malloc(sizeof *request) : NULL;
    if (!request) {
        json_decref(json);
        listener(context, NO_MEMORY);
        return;
    }
    *request = (struct fl_request){control, .listener = listener, .listener_context = context,
                                   .json = json};
    zmq_msg_init(&request->data);
    /* The rest of the places are kept for the socket's requests. */
    fl_command_run(request, ++control->server.unanswered <= MAX_UNANSWERED / 2);
}

static bool serve_one(struct fl_control *control)
{
    struct fl_request *request = malloc(sizeof *request);
    if (!request)
        return false;
    *request = (struct fl_request){control, .route_parts = 1};
    control->server.unanswered++;
    zmq_msg_init(&request->route[0]);
    zmq_msg_init(&request->data);

    void *zmq = control->server.socket.zmq;
    if (fl_socket_receive_part(zmq, &request->route[0], ZMQ_DONTWAIT) < 0) {
        end_request(request);
        return false;
    }
    zmq_msg_t text;
    zmq_msg_init(&text);
    read_parts(zmq, request, &text);
    dispatch(request, &text);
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
    struct fl_control *control = handle->loop->data;
    int served = 0;
    while (served < BATCH && serve_one(control))
        served++;
    if (served == BATCH)
        uv_idle_start(&control->server.idle, stay_awake);
    else
        uv_idle_stop(&control->server.idle);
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

int fl_server_open(struct fl_control *control, struct fl_error *error)
{
    struct fl_server *server = &control->server;
    struct fl_auth *auth = &control->daemon->auth;
    struct fl_endpoint *endpoint = &auth->control;
    const struct fl_socket_options options = {ZMQ_ROUTER, MAX_UNANSWERED, MAX_PART_BYTES,
                                              .policy = fl_auth_policy(auth, endpoint)};

    int rc = *endpoint->address
                 ? 0
                 : take_default_address(endpoint, control->daemon->config->instance, error);
    if (rc == 0)
        rc = fl_socket_open(&server->socket, control->daemon->zmq, endpoint, options, error);
    if (rc < 0)
        return fl_fail_in(error, rc, "control");

    int fd = -1;
    size_t size = sizeof fd;
    zmq_getsockopt(server->socket.zmq, ZMQ_FD, &fd, &size);
    rc = uv_poll_init(&control->loop, &server->poll, fd);
    if (rc == 0)
        rc = uv_poll_start(&server->poll, UV_READABLE, wake);
    if (rc < 0)
        return fl_fail(error, rc, "cannot watch the control socket: %s", uv_strerror(rc));
    uv_idle_init(&control->loop, &server->idle);
    uv_prepare_init(&control->loop, &server->prepare);
    return uv_prepare_start(&server->prepare, serve);
}

void fl_server_close(struct fl_control *control)
{
    fl_socket_close(&control->server.socket, 100);
}
