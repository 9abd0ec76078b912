#include "clients/lib/control.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/text.h"
#include "clients/lib/connection.h"

/** reference: clients Control
 *
 * `fluorod_control_request` sends any [command](commands.md) as JSON text, and lends the reply as
 * JSON text. [`control_example.c`](../../clients/lib/control_example.c) is a whole program,
 * which sets the chain:
 *
 * ```sh
 * cc clients/lib/control_example.c $(pkg-config --cflags --libs fluorod) -o set-chain
 * ./set-chain "offset | gain | median size=5"
 * ```
 *
 * In short:
 *
 * ```c
 * struct fluorod_control *control;
 * const struct fluorod_reply *reply;
 * if (fluorod_control_open(&control, NULL, 2000) == 0 &&
 *     fluorod_control_request(control, "{\"command\": \"status\"}", NULL, &reply, 5000) == 0)
 *     puts(reply->json);
 * else
 *     puts(fluorod_last_error());
 * fluorod_control_close(control);
 * ```
 *
 * Without an address, it finds the daemon as `fluorod-ctl` does. A request may have one binary
 * part, such as the pixels for `load`. The binary parts of a reply are in `reply->parts`.
 *
 * | Result | Meaning |
 * |---|---|
 * | `-EINVAL` | The request is wrong. If it was the daemon that said so, there is a reply. |
 * | `-EREMOTEIO` | The daemon refused for another reason. There is a reply. |
 * | `-ETIMEDOUT` | No daemon answered, or its reply did not come in time. It may still do what was asked. |
 * | `-ECONNRESET` | The daemon hung up, perhaps since the last request, as it does when it is restarted. |
 * | `-ECONNREFUSED` | No address was given, and there is no daemon in the runtime directory. |
 * | `-EACCES` | The daemon does not admit this user, address or key. |
 * | `-EPROTO` | The reply is not from fluorod. |
 *
 * A request is never sent twice. After a failure the handle stays usable, and connects again if
 * needed.
 */

enum {
    MAX_PARTS = 128, /* binary ones, of a reply */
    MEANWHILE_MS = 100,
};

struct fluorod_control {
    struct fl_endpoint endpoint;
    struct fl_connection connection; /* closed by a failure, so that no late reply is mistaken */

    /* The last reply. */
    struct fluorod_reply reply;
    char *json;
    zmq_msg_t messages[MAX_PARTS];
    struct fluorod_part parts[MAX_PARTS];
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

int fl_control_find(char address[FL_MAX_ENDPOINT_BYTES], const struct fl_runtime_dir *dirs,
                    int count)
{
    char tried[sizeof fl_last_error()->text];
    struct fl_text list = fl_text_over(tried, sizeof tried);

    for (int i = 0; i < count; i++) {
        struct fl_text text = fl_text_over(address, FL_MAX_ENDPOINT_BYTES);
        fl_text_add(&text, "ipc://%s/" FL_CONTROL_SOCKET_NAME, dirs[i].path);
        const char *why = fl_runtime_dir_is_trusted(dirs[i].path)
                              ? why_unreachable(address + strlen("ipc://"))
                          : access(dirs[i].path, F_OK) == 0 ? "its directory is not private"
                                                            : "no socket";
        if (!why)
            return 0;
        fl_text_add(&list, "%s%s (%s)", i ? ", " : "", address, why);
    }
    return fl_report(-ECONNREFUSED,
                     "no daemon answers at %s. Start fluorod, or give its control address", tried);
}

static int report_no_daemon(struct fluorod_control *control)
{
    const char *address = control->endpoint.address;
    const bool is_file = strncmp(address, "ipc://", 6) == 0 && address[6] != '@';
    const char *why = is_file ? why_unreachable(address + 6) : NULL;
    return fl_connection_explain(
        &control->connection,
        fl_report(-ETIMEDOUT, "no daemon answers at %s (%s)", address, why ? why : "timed out"));
}

/* Waits for the handshake: a request that was merely queued could reach a daemon started later. */
static int connect_to_daemon(struct fluorod_control *control, int64_t deadline)
{
    struct fl_connection *connection = &control->connection;
    FL_TRY(
        fl_connection_open(connection, &control->endpoint, ZMQ_DEALER, 1, ZMQ_EVENT_DISCONNECTED));
    while (connection->last_event != ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
        if (!fl_connection_next_event(connection, deadline))
            return report_no_daemon(control);
        FL_TRY(fl_connection_check(connection));
    }
    fl_connection_begin_request(connection);
    return 0;
}

static int read_address(struct fl_endpoint *endpoint, const char *address)
{
    if (address)
        return fl_control_parse(endpoint, address, fl_last_error());

    const char *variable = getenv("FLUOROD_CONTROL");
    if (variable && *variable)
        return fl_control_parse(endpoint, variable, fl_last_error()) < 0
                   ? fl_fail_in(fl_last_error(), -EINVAL, "FLUOROD_CONTROL")
                   : 0;

    char found[FL_MAX_ENDPOINT_BYTES];
    struct fl_runtime_dir dirs[FL_MAX_RUNTIME_DIRS];
    FL_TRY(fl_control_find(found, dirs, fl_runtime_dirs(dirs, NULL)));
    return fl_control_parse(endpoint, found, fl_last_error());
}

int fluorod_control_open(struct fluorod_control **out, const char *address, int timeout_ms)
{
    *out = NULL;
    struct fluorod_control *control = calloc(1, sizeof *control);
    if (!control)
        return fl_report(-ENOMEM, "no memory for a control client");
    control->reply.parts = control->parts;

    int rc = read_address(&control->endpoint, address);
    if (rc == 0)
        rc = connect_to_daemon(control, fl_deadline_in(timeout_ms));
    if (rc < 0)
        fluorod_control_close(control);
    else
        *out = control;
    return rc;
}

static void drop_reply(struct fluorod_control *control)
{
    while (control->reply.part_count)
        zmq_msg_close(&control->messages[--control->reply.part_count]);
    free(control->json);
    control->reply.json = control->json = NULL;
}

void fluorod_control_close(struct fluorod_control *control)
{
    if (!control)
        return;
    drop_reply(control);
    fl_connection_close(&control->connection, 0);
    free(control);
}

static int send_request(struct fluorod_control *control, const struct fl_control_request *request,
                        int64_t deadline)
{
    struct fl_connection *connection = &control->connection;
    /* After a hang-up, ZeroMQ would pass the request to whichever daemon came next. */
    FL_TRY(fl_connection_check(connection));
    if (connection->disconnects != connection->disconnects_at_request)
        return fl_report(-ECONNRESET, "the daemon at %s went away before the request was sent",
                         control->endpoint.address);

    char *header = json_dumps(request->header, JSON_COMPACT);
    /* An empty part comes first, as from a REQ socket. */
    int rc = header ? fl_connection_send_copy(connection, "", 0, ZMQ_SNDMORE, deadline) : -ENOMEM;
    if (rc == 0)
        rc = fl_connection_send_copy(connection, header, strlen(header),
                                     request->part ? ZMQ_SNDMORE : 0, deadline);
    if (rc == 0 && request->part)
        rc = fl_connection_send_copy(connection, request->part, request->part_bytes, 0, deadline);
    free(header);
    if (rc == 0 || rc == -EACCES)
        return rc;
    return fl_report(rc, "cannot send the request to %s: %s", control->endpoint.address,
                     zmq_strerror(-rc));
}

static int await_reply(struct fluorod_control *control, const struct fl_control_request *request,
                       int64_t deadline)
{
    for (;;) {
        const int64_t pause = request->meanwhile ? fl_deadline_in(MEANWHILE_MS) : FL_NEVER;
        const int rc = fl_connection_await_reply(&control->connection, FL_MIN(pause, deadline));
        if (rc == -EPIPE)
            return fl_report(-ECONNRESET, "the daemon at %s went away before it replied",
                             control->endpoint.address);
        if (rc != -ETIMEDOUT)
            return rc;
        if (fl_now_ns() >= deadline)
            return fl_report(
                rc, "the daemon at %s did not reply within %g s; it may still do what was asked",
                control->endpoint.address, (double)request->timeout_ms / 1000);
        if (request->meanwhile)
            request->meanwhile(request->context);
    }
}

static int receive_reply(struct fluorod_control *control, json_t **reply)
{
    json_t *object = NULL;
    zmq_msg_t part;
    zmq_msg_init(&part);
    bool more = true;
    for (int i = 0; more && fl_connection_receive(&control->connection, &part) == 0; i++) {
        more = zmq_msg_more(&part);
        if (i == 1) {
            object = json_loadb(zmq_msg_data(&part), zmq_msg_size(&part), JSON_ALLOW_NUL, NULL);
            control->reply.json = control->json = strndup(zmq_msg_data(&part), zmq_msg_size(&part));
        } else if (i > 1 && control->reply.part_count < MAX_PARTS) {
            zmq_msg_t *kept = &control->messages[control->reply.part_count];
            zmq_msg_init(kept);
            zmq_msg_move(kept, &part);
            control->parts[control->reply.part_count++] =
                (struct fluorod_part){zmq_msg_data(kept), zmq_msg_size(kept)};
        }
    }
    zmq_msg_close(&part);

    const bool is_ours = json_is_boolean(json_object_get(object, "ok"));
    if (is_ours && control->json) {
        *reply = object;
        return 0;
    }
    json_decref(object);
    if (is_ours)
        return fl_report(-ENOMEM, "no memory for the reply");
    return fl_report(-EPROTO, "the reply from %s is not fluorod's: expected JSON with \"ok\"",
                     control->endpoint.address);
}

static int exchange(struct fluorod_control *control, const struct fl_control_request *request,
                    json_t **reply)
{
    const int64_t deadline = request->timeout_ms < 0 || request->timeout_ms > INT32_MAX
                                 ? FL_NEVER
                                 : fl_deadline_in((int)request->timeout_ms);
    if (!control->connection.socket)
        FL_TRY(connect_to_daemon(control, deadline));
    FL_TRY(send_request(control, request, deadline));
    drop_reply(control); /* only now, since the request's part may be one of its parts */
    FL_TRY(await_reply(control, request, deadline));
    return receive_reply(control, reply);
}

int fl_control_ask(struct fluorod_control *control, const struct fl_control_request *request,
                   json_t **reply)
{
    *reply = NULL;
    const int rc = exchange(control, request, reply);
    if (rc < 0) {
        fl_connection_close(&control->connection, 0);
        return rc;
    }
    if (json_is_true(json_object_get(*reply, "ok")))
        return 0;
    const char *cause = json_string_value(json_object_get(*reply, "error"));
    return fl_report(json_is_true(json_object_get(*reply, "usage")) ? -EINVAL : -EREMOTEIO, "%s",
                     cause ? cause : "the daemon refused, and gave no reason");
}

struct fluorod_part fl_control_part(const struct fluorod_control *control, size_t index)
{
    return index < control->reply.part_count ? control->parts[index] : (struct fluorod_part){0};
}

int fluorod_control_request(struct fluorod_control *control, const char *json,
                            const struct fluorod_part *part, const struct fluorod_reply **reply,
                            int timeout_ms)
{
    json_error_t fault;
    const struct fl_control_request request = {
        .header = json_loads(json, 0, &fault),
        .part = !part        ? NULL
                : part->data ? part->data
                             : "",
        .part_bytes = part && part->data ? part->bytes : 0,
        .timeout_ms = timeout_ms,
    };
    json_t *answer = NULL;
    int rc;
    if (!request.header)
        rc = fl_report(-EINVAL, "the request is no JSON: %s", fault.text);
    else if (!json_is_string(json_object_get(request.header, "command")))
        rc = fl_report(-EINVAL, "the request has no \"command\"");
    else
        rc = fl_control_ask(control, &request, &answer);
    if (reply)
        *reply = answer ? &control->reply : NULL;
    json_decref(answer);
    json_decref(request.header);
    return rc;
}
