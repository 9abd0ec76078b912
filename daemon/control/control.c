#include "daemon/control/control.h"

#include <errno.h>
#include <string.h>

#include "daemon/http/http.h"
#include "daemon/log.h"

#define TERMINATION_NS (5 * FL_NS_PER_S)

static void close_handle(uv_handle_t *handle, void *context)
{
    (void)context;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

static void drained(void *context, const char *obstacle)
{
    struct fl_control *control = context;
    if (obstacle)
        control->verdict =
            fl_fail(control->error, -ETIMEDOUT, "stopping after 5 s, with %s", obstacle);
    uv_stop(&control->loop);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct fl_control *control = handle->loop->data;
    if (control->terminating)
        return;
    control->terminating = true;
    fl_log(FL_LOG_INFO, "SIG%s: draining", sigabbrev_np(number));
    fl_service_stopping(control);
    if (control->daemon->ring)
        uv_poll_stop(&control->ring);
    if (fl_drain_start(control, TERMINATION_NS, true, drained, control) < 0)
        drained(control, "no memory to drain");
}

static void on_ring_peer(uv_poll_t *handle, int status, int events)
{
    (void)status, (void)events;
    const struct fl_control *control = handle->loop->data;
    fl_ring_admit(control->daemon->ring);
}

static int listen_for_signals(struct fl_control *control)
{
    static const int numbers[FL_COUNT(control->signals)] = {SIGTERM, SIGINT};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < FL_COUNT(numbers); i++) {
        rc = uv_signal_init(&control->loop, &control->signals[i]);
        if (rc == 0)
            rc = uv_signal_start(&control->signals[i], on_signal, numbers[i]);
    }
    return rc < 0 ? fl_fail(control->error, rc, "cannot catch signals: %s", uv_strerror(rc)) : 0;
}

static int listen_for_ring_peers(struct fl_control *control)
{
    int rc = uv_poll_init(&control->loop, &control->ring, fl_ring_listener(control->daemon->ring));
    if (rc == 0)
        rc = uv_poll_start(&control->ring, UV_READABLE, on_ring_peer);
    return rc < 0 ? fl_fail(control->error, rc, "cannot watch the ring: %s", uv_strerror(rc)) : 0;
}

static void announce(struct fl_control *control)
{
    struct fl_daemon *daemon = control->daemon;
    const struct fl_config *config = daemon->config;
    fl_log(FL_LOG_INFO, "chain: %s", daemon->settings->recipe.chain.text);
    for (int i = 0; i < config->inputs.count; i++)
        fl_log(FL_LOG_INFO, "input: %s", config->inputs.each[i].text);
    for (int i = 0; i < config->outputs.count; i++)
        fl_log(FL_LOG_INFO, "output: %s", config->outputs.each[i].text);
    if (daemon->regulation)
        fl_log(FL_LOG_INFO, "regulation: %s", config->regulation.text);
    if (config->ring)
        fl_log(FL_LOG_INFO, "ring: %s", config->ring);
    if (daemon->recorder)
        fl_log(FL_LOG_INFO, "recordings: %s", fl_recorder_directory(daemon->recorder));
    if (control->http)
        fl_log(FL_LOG_INFO, "page: %s/", control->http->url);
    fl_budget_log(&daemon->budget);
    fl_log(FL_LOG_INFO, "ready; control on %s", control->server.socket.endpoint->address);
}

int fl_control_run(struct fl_daemon *daemon, struct fl_error *error)
{
    struct fl_control control = {.daemon = daemon, .reload.hangups = -1, .error = error};
    int rc = uv_loop_init(&control.loop);
    if (rc < 0)
        return fl_fail(error, rc, "cannot start the event loop: %s", uv_strerror(rc));
    control.loop.data = &control;

    /* Once there is a socket there may be frames, and a signal has to drain them. */
    rc = listen_for_signals(&control);
    if (rc == 0)
        rc = fl_reload_open(&control, error);
    /* Control first: a second daemon is told so before it has touched anything else. */
    if (rc == 0)
        rc = fl_server_open(&control, error);
    if (rc == 0)
        rc = fl_http_open(&control, error);
    if (rc == 0)
        rc = fl_daemon_start(daemon, error);
    if (rc == 0 && daemon->ring)
        rc = listen_for_ring_peers(&control);
    if (rc == 0) {
        fl_drains_init(&control);
        fl_captures_init(&control);
        fl_records_init(&control);
        fl_watch_start(&control);
        announce(&control);
        fl_service_start(&control);
        uv_run(&control.loop, UV_RUN_DEFAULT);
        fl_watch_report(&control, true);
        fl_ledger_sum_up(&daemon->ledger);
        rc = control.verdict;
    }

    fl_drains_cancel(&control);
    if (fl_records_are_behind(&control))
        fl_service_await_disk();
    const int recorded = fl_records_finish(&control, rc < 0 ? NULL : error);
    rc = rc < 0 ? rc : recorded;
    for (int kind = 0; kind < FL_CAPTURE_KINDS; kind++)
        fl_captures_give_up(&control, kind, FL_STOPPING);
    fl_changes_cancel(&control);
    uv_walk(&control.loop, close_handle, NULL);
    uv_run(&control.loop, UV_RUN_DEFAULT);
    uv_loop_close(&control.loop);
    fl_reload_close(&control);
    fl_http_close(&control);
    fl_server_close(&control);
    return rc;
}
