#include "daemon/run.h"

#include <errno.h>
#include <string.h>

#include "daemon/commands/context.h"
#include "daemon/commands/list.h"
#include "daemon/control/server.h"
#include "daemon/control/signals.h"
#include "daemon/http/http.h"
#include "daemon/log.h"
#include "daemon/shutdown.h"

#define TERMINATION_NS (5 * FL_NS_PER_S)

struct control_thread {
    struct fl_daemon *daemon;
    uv_loop_t loop;
    uv_poll_t ring;

    struct fl_frame_path path;
    struct fl_socket_events events;
    struct fl_changes changes;
    struct fl_capture_requests captures;
    struct fl_recording_sessions sessions;
    struct fl_drains drains;
    struct fl_monitoring monitoring;
    struct fl_systemd systemd;

    struct fl_context context;
    struct fl_dispatcher dispatcher;
    struct fl_server server;
    struct fl_signals signals;
    struct fl_http *http; /* NULL without --http */

    int rc; /* of the last drain */
    struct fl_error *error;
};

static struct fl_frame_path frame_path(struct fl_daemon *daemon)
{
    return (struct fl_frame_path){
        .config = daemon->config,
        .started_ns = daemon->started_ns,
        .deadline_ms = &daemon->deadline_ms,
        .device = daemon->device,
        .memory = daemon->memory,
        .budget = &daemon->budget,
        .auth = &daemon->auth,
        .sources = &daemon->sources,
        .inputs = daemon->inputs,
        .ring = daemon->ring,
        .assembler = daemon->assembler,
        .intake = daemon->intake,
        .planner = daemon->planner,
        .pump = daemon->pump,
        .results = daemon->results,
        .downloader = daemon->downloader,
        .egress = daemon->egress,
        .regulation = daemon->regulation,
        .ports = daemon->ports,
        .viewers = daemon->viewers,
        .recorder = daemon->recorder,
        .ledger = &daemon->ledger,
        .coverage = &daemon->coverage,
        .timeline = daemon->timeline,
        .passes = daemon->passes,
        .sampler = &daemon->sampler,
    };
}

static void wire(struct control_thread *thread)
{
    struct fl_current *current = &thread->daemon->current;
    thread->path = frame_path(thread->daemon);
    thread->changes = (struct fl_changes){&thread->loop, &thread->path, current};
    fl_capture_requests_init(&thread->captures, &thread->changes);
    fl_sessions_init(&thread->sessions, &thread->changes);
    fl_drains_init(&thread->drains, &thread->loop, &thread->path, &thread->events,
                   &thread->sessions);
    fl_monitoring_init(&thread->monitoring, current, &thread->drains, &thread->captures);
    thread->systemd = (struct fl_systemd){&thread->monitoring.health};
    thread->context = (struct fl_context){.loop = &thread->loop,
                                          .path = &thread->path,
                                          .current = current,
                                          .changes = &thread->changes,
                                          .captures = &thread->captures,
                                          .sessions = &thread->sessions,
                                          .drains = &thread->drains,
                                          .monitoring = &thread->monitoring,
                                          .systemd = &thread->systemd};
    thread->dispatcher = (struct fl_dispatcher){fl_commands, &thread->context};
}

static void drained(void *context, const char *obstacle)
{
    struct control_thread *thread = context;
    if (obstacle)
        thread->rc = fl_fail(thread->error, -ETIMEDOUT, "stopping after 5 s, with %s", obstacle);
    uv_stop(&thread->loop);
}

static void on_stop(void *context, int signal)
{
    struct control_thread *thread = context;
    if (thread->context.stopping)
        return;
    thread->context.stopping = true;
    fl_log(FL_LOG_INFO, "SIG%s: draining", sigabbrev_np(signal));
    fl_systemd_stopping(&thread->systemd);
    if (thread->path.ring)
        uv_poll_stop(&thread->ring);
    if (fl_drains_start(&thread->drains, FL_DRAIN_TO_STOP, TERMINATION_NS, drained, thread) < 0)
        drained(thread, "no memory to drain");
}

static void on_ring_peer(uv_poll_t *handle, int status, int events)
{
    (void)status, (void)events;
    const struct control_thread *thread = handle->loop->data;
    fl_ring_admit(thread->path.ring);
}

static int listen_for_ring_peers(struct control_thread *thread)
{
    int rc = uv_poll_init(&thread->loop, &thread->ring, fl_ring_listener(thread->path.ring));
    if (rc == 0)
        rc = uv_poll_start(&thread->ring, UV_READABLE, on_ring_peer);
    return rc < 0 ? fl_fail(thread->error, rc, "cannot watch the ring: %s", uv_strerror(rc)) : 0;
}

static int start(struct control_thread *thread, struct fl_error *error)
{
    struct fl_daemon *daemon = thread->daemon;
    /* Once there is a socket there may be frames, and a signal has to drain them. */
    thread->signals = (struct fl_signals){&thread->dispatcher, on_stop, thread};
    FL_TRY(fl_signals_open(&thread->signals, &thread->loop, error));
    /* Control first: a second daemon is told so before it has touched anything else. */
    FL_TRY(fl_server_open(&thread->server, &thread->loop, daemon->zmq, &daemon->auth,
                          daemon->config->instance, &thread->dispatcher, error));
    if (daemon->config->http.host[0]) {
        FL_TRY(fl_http_open(&thread->http, &thread->loop, &thread->dispatcher, &thread->monitoring,
                            error));
        thread->context.page_address = fl_http_url(thread->http);
        thread->context.page_token = fl_http_token(thread->http);
    }

    FL_TRY(fl_daemon_start(daemon, error));
    thread->path = frame_path(daemon); /* now with the parts that have threads */
    if (thread->path.ring)
        FL_TRY(listen_for_ring_peers(thread));
    fl_socket_events_start(&thread->events, &thread->loop, &thread->path, &thread->server.socket);
    fl_monitoring_start(&thread->monitoring, &thread->loop);
    return 0;
}

static void announce(const struct control_thread *thread)
{
    const struct fl_frame_path *path = &thread->path;
    const struct fl_config *config = path->config;
    fl_log(FL_LOG_INFO, "chain: %s", thread->daemon->current.settings->recipe.chain.text);
    for (int i = 0; i < config->inputs.count; i++)
        fl_log(FL_LOG_INFO, "input: %s", config->inputs.each[i].text);
    for (int i = 0; i < config->outputs.count; i++)
        fl_log(FL_LOG_INFO, "output: %s", config->outputs.each[i].text);
    if (path->regulation)
        fl_log(FL_LOG_INFO, "regulation: %s", config->regulation.text);
    if (config->ring)
        fl_log(FL_LOG_INFO, "ring: %s", config->ring);
    if (path->recorder)
        fl_log(FL_LOG_INFO, "recordings: %s", fl_recorder_directory(path->recorder));
    if (thread->http)
        fl_log(FL_LOG_INFO, "page: %s/", fl_http_url(thread->http));
    fl_budget_log(path->budget);
    fl_log(FL_LOG_INFO, "ready; control on %s", thread->server.socket.endpoint->address);
}

static void close_handle(uv_handle_t *handle, void *context)
{
    (void)context;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

/* Answers every request that waits. Returns the failure of a recording, if any. */
static int stop(struct control_thread *thread, struct fl_error *error)
{
    fl_drains_cancel(&thread->drains);
    if (fl_sessions_have_backlog(&thread->sessions))
        fl_systemd_await_disk();
    const int rc = fl_sessions_finish(&thread->sessions, error);
    for (int kind = 0; kind < FL_CAPTURE_KINDS; kind++)
        fl_capture_requests_cancel(&thread->captures, kind, FL_STOPPING);
    fl_changes_cancel(&thread->changes);

    uv_walk(&thread->loop, close_handle, NULL);
    uv_run(&thread->loop, UV_RUN_DEFAULT);
    uv_loop_close(&thread->loop);
    fl_signals_close(&thread->signals);
    fl_http_close(thread->http);
    fl_server_close(&thread->server);
    return rc;
}

int fl_daemon_run(struct fl_daemon *daemon, struct fl_error *error)
{
    struct control_thread thread = {daemon, .error = error};
    int rc = uv_loop_init(&thread.loop);
    if (rc < 0)
        return fl_fail(error, rc, "cannot start the event loop: %s", uv_strerror(rc));
    thread.loop.data = &thread;
    wire(&thread);

    rc = start(&thread, error);
    if (rc == 0) {
        announce(&thread);
        fl_systemd_start(&thread.systemd, &thread.loop);
        uv_run(&thread.loop, UV_RUN_DEFAULT);
        fl_warnings_flush(&thread.monitoring.warnings);
        fl_ledger_sum_up(&daemon->ledger);
        rc = thread.rc;
    }
    const int stopped = stop(&thread, rc < 0 ? NULL : error);
    return rc < 0 ? rc : stopped;
}
