/** reference: http Limits
 * | Limit | Past it |
 * |---|---|
 * | 32 KiB for a request's line and headers | 414 or 431 |
 * | 128 KiB for its body | 413, or the connection is closed |
 * | 5 s to send a request, 20 s to take a reply | the connection is closed |
 * | 64 connections from one address, 192 in all | a new one is closed |
 * | 400 requests a second from one address | 429 |
 * | 32 commands that wait | the command is refused |
 * | a quarter of the control thread's time | HTTP waits, and the control socket does not |
 */
#include "daemon/http/http.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "daemon/access/auth.h"
#include "daemon/http/listener.h"
#include "daemon/http/peers.h"
#include "daemon/http/routes.h"

enum {
    MAX_HEAD_BYTES = 32 << 10, /* with what libmicrohttpd needs to parse and answer it */
    MAX_BODY_BYTES = 128 << 10,
    SWEEP_MS = 250,
    REST_PER_WORK = 3, /* so the server has at most a quarter of the loop's time */
};

struct fl_http {
    uv_loop_t *loop;
    char url[300];
    struct MHD_Daemon *mhd;
    uv_poll_t poll;
    uv_timer_t turn, sweep;
    int64_t rested_ns; /* when the server will have left the loop to others for long enough */

    struct client *clients[FL_HTTP_CONNECTIONS];
    struct fl_http_peers peers;
    struct fl_http_site site;
};

/* A connection, which has one exchange at a time. */
struct client {
    struct fl_exchange exchange;
    const struct fl_route *route; /* NULL until the head of a request is there */
    struct fl_http_peer *peer;
    int fd, index;
};

static void wake(void *server);

static struct client *client_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void await_request(struct client *client)
{
    struct fl_exchange *exchange = &client->exchange;
    free(exchange->body);
    *exchange = (struct fl_exchange){exchange->connection, wake, exchange->server,
                                     .deadline_ns = fl_now_ns() + FL_HTTP_REQUEST_NS};
    client->route = NULL;
}

/* libmicrohttpd's own timeout starts afresh with every byte, so a trickle would never meet it. */
static void sweep(uv_timer_t *timer)
{
    struct fl_http *http = timer->data;
    const int64_t now_ns = fl_now_ns();
    bool any = false;
    for (int i = 0; i < FL_HTTP_CONNECTIONS; i++) {
        const struct client *client = http->clients[i];
        if (client && !client->exchange.suspended && now_ns > client->exchange.deadline_ns)
            shutdown(client->fd, SHUT_RDWR);
        any |= client != NULL;
    }
    if (!any)
        uv_timer_stop(timer);
}

static enum MHD_Result on_accept(void *context, const struct sockaddr *address, socklen_t size)
{
    (void)size;
    struct fl_http *http = context;
    return fl_http_peers_admit(&http->peers, address) ? MHD_YES : MHD_NO;
}

static struct client *open_client(struct fl_http *http, struct MHD_Connection *connection)
{
    const int fd =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    struct fl_http_peer *peer = fl_http_peers_admit(
        &http->peers,
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr);
    struct client *client = peer ? malloc(sizeof *client) : NULL;
    if (!client) {
        shutdown(fd, SHUT_RDWR);
        return NULL;
    }
    *client = (struct client){{connection, .server = http}, .peer = peer, .fd = fd};
    while (http->clients[client->index])
        client->index++;
    http->clients[client->index] = client;
    peer->connections++;
    await_request(client);
    if (!uv_is_active((uv_handle_t *)&http->sweep))
        uv_timer_start(&http->sweep, sweep, SWEEP_MS, SWEEP_MS);
    return client;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode event)
{
    struct fl_http *http = context;
    struct client *client = *state;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *state = open_client(http, connection);
    } else if (client) {
        http->clients[client->index] = NULL;
        client->peer->connections--;
        free(client->exchange.body);
        free(client);
    }
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode why)
{
    (void)context, (void)state, (void)why;
    if (client_of(connection))
        await_request(client_of(connection));
}

/* What is refused here has its connection closed, and its body is never read. */
static void take_head(struct fl_http *http, struct client *client, const char *method)
{
    struct fl_exchange *exchange = &client->exchange;
    const char *length = fl_exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_LENGTH);
    if (!fl_http_peer_asks(client->peer))
        fl_exchange_refuse(exchange, MHD_HTTP_TOO_MANY_REQUESTS,
                           "an address may make %d requests a second", FL_HTTP_PEER_REQUESTS_PER_S);
    else if (length && strtoull(length, NULL, 10) > MAX_BODY_BYTES)
        fl_exchange_refuse(exchange, MHD_HTTP_CONTENT_TOO_LARGE,
                           "the body has %.20s bytes, expected at most %d", length, MAX_BODY_BYTES);
    else if ((client->route = fl_route_find(&http->site, exchange, method)))
        fl_http_access_admits(&http->site.access, exchange, client->route->right);
}

static bool take_body(struct fl_exchange *exchange, const char *bytes, size_t count)
{
    const size_t length = exchange->body_length + count;
    char *body = length <= MAX_BODY_BYTES ? realloc(exchange->body, length) : NULL;
    if (!body)
        return false;
    memcpy(body + exchange->body_length, bytes, count);
    exchange->body = body;
    exchange->body_length = length;
    return true;
}

/* Called for a request's head, for each piece of its body, and once more at its end. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *bytes, size_t *count, void **state)
{
    (void)version;
    struct fl_http *http = context;
    struct client *client = *state = client_of(connection);
    if (!client || client->exchange.answered)
        return MHD_NO;
    struct fl_exchange *exchange = &client->exchange;
    exchange->path = path;

    if (!client->route) {
        take_head(http, client, method);
    } else if (*count) {
        if (!take_body(exchange, bytes, *count))
            return MHD_NO;
        *count = 0;
    } else {
        client->route->serve(&http->site, exchange);
        exchange->suspended = !exchange->answered;
        if (exchange->suspended)
            MHD_suspend_connection(connection);
    }
    return MHD_YES;
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    wake(poll->data);
}

static void take_turn(uv_timer_t *timer)
{
    struct fl_http *http = timer->data;
    const int64_t start_ns = fl_now_ns(), used_ns = fl_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    MHD_run(http->mhd);
    http->rested_ns =
        start_ns + (1 + REST_PER_WORK) * (fl_clock_ns(CLOCK_THREAD_CPUTIME_ID) - used_ns);

    /* It has no timeouts, so this tells only whether work is left. */
    MHD_UNSIGNED_LONG_LONG timeout_ms;
    if (MHD_get_timeout(http->mhd, &timeout_ms) == MHD_YES)
        wake(http);
    else
        uv_poll_start(&http->poll, UV_READABLE, on_readable);
}

/* Gives the server a turn soon. Never in 0 ms: libuv may run such timers again and again before it
 * looks at anything else. */
static void wake(void *server)
{
    struct fl_http *http = server;
    if (uv_is_closing((uv_handle_t *)&http->turn) || uv_is_active((uv_handle_t *)&http->turn))
        return;
    uv_poll_stop(&http->poll);
    uv_update_time(http->loop);
    const int64_t rest_ms = FL_DIVIDE_UP(http->rested_ns - fl_now_ns(), FL_NS_PER_MS);
    uv_timer_start(&http->turn, take_turn, FL_MAX(rest_ms, 1), 0);
}

static void name_url(struct fl_http *http, const struct fl_http_address *address)
{
    const bool any = strcmp(address->host, "0.0.0.0") == 0 || strcmp(address->host, "::") == 0;
    const char *host = any ? http->site.access.machine : address->host;
    const bool ipv6 = strchr(host, ':');
    snprintf(http->url, sizeof http->url, "http://%s%s%s:%d", ipv6 ? "[" : "", host,
             ipv6 ? "]" : "", address->port);
}

static int start(struct fl_http *http, struct fl_error *error)
{
    const struct fl_frame_path *path = http->site.monitoring->path;
    const struct fl_config *config = path->config;
    struct fl_http_address address = config->http;
    FL_TRY(fl_http_access_init(&http->site.access, config, error));
    const int fd = fl_http_listen(&address, error);
    if (fd < 0)
        return fd;
    name_url(http, &address);
    if (fl_tcp_is_loopback(fd))
        http->site.access.users = &path->auth->users;

    /* Its own limit is out of reach, since there it would leave peers waiting, not refuse them. */
    http->mhd = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, on_accept, http, on_request, http,
        MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, 2U * FL_HTTP_CONNECTIONS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)MAX_HEAD_BYTES, MHD_OPTION_NOTIFY_CONNECTION,
        on_connection, http, MHD_OPTION_NOTIFY_COMPLETED, on_completed, http, MHD_OPTION_END);
    if (!http->mhd)
        return fl_fail(error, -EIO, "cannot start the server: %s", strerror(errno));

    uv_loop_t *loop = http->loop;
    const int rc = uv_poll_init(loop, &http->poll,
                                MHD_get_daemon_info(http->mhd, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd);
    if (rc < 0)
        return fl_fail(error, rc, "cannot watch the server: %s", uv_strerror(rc));
    fl_previews_init(&http->site.previews, loop, path);
    uv_timer_init(loop, &http->turn);
    uv_timer_init(loop, &http->sweep);
    http->poll.data = http->turn.data = http->sweep.data = http;
    wake(http);
    return 0;
}

int fl_http_open(struct fl_http **out, uv_loop_t *loop, struct fl_dispatcher *dispatcher,
                 struct fl_monitoring *monitoring, struct fl_error *error)
{
    struct fl_http *http = *out = malloc(sizeof *http);
    if (!http)
        return fl_fail(error, -ENOMEM, "no memory for the HTTP server");
    *http = (struct fl_http){loop, .site = {monitoring, .api = {dispatcher, monitoring->current}}};
    const int rc = start(http, error);
    return rc < 0 ? fl_fail_in(error, rc, "--http") : 0;
}

void fl_http_close(struct fl_http *http)
{
    if (!http)
        return;
    fl_previews_destroy(&http->site.previews);
    if (http->mhd)
        MHD_stop_daemon(http->mhd);
    fl_api_destroy(&http->site.api);
    free(http);
}

const char *fl_http_url(const struct fl_http *http)
{
    return http->url;
}

const char *fl_http_token(const struct fl_http *http)
{
    return *http->site.access.token ? http->site.access.token : NULL;
}
