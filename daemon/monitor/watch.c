#include "daemon/monitor/watch.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/control/control.h"
#include "daemon/log.h"

enum {
    PERIOD_MS = 50,
    /* Clipping is worth a word when it has gone on for this many frames, in one pixel of this many.
     */
    CLIPPING_FRAMES = 10,
    CLIPPING_ONE_IN = 1000,
};
#define REPORT_NS FL_NS_PER_S
#define ADVICE_NS (60 * FL_NS_PER_S)

void fl_watch_sockets(struct fl_control *control)
{
    struct fl_daemon *daemon = control->daemon;
    fl_socket_watch(&control->server.socket);
    if (daemon->regulation) {
        fl_socket_watch(&daemon->regulation->socket);
        fl_regulation_tend(daemon->regulation);
    }
    for (int i = 0; i < daemon->config->outputs.count; i++) {
        fl_socket_watch(&daemon->ports[i].socket);
        if (daemon->config->outputs.each[i].lossless)
            fl_output_tell_of_leavers(&daemon->ports[i]);
        else
            fl_viewers_watch(&daemon->ports[i]);
    }

    for (int i = 0; i < daemon->config->inputs.count; i++)
        fl_input_watch(&daemon->inputs[i]);
}

static void report_clipping(struct fl_watch *watch, const struct fl_accounts *accounts,
                            int64_t now_ns)
{
    const struct fl_accounts *before = &watch->before_clipping;
    const int64_t frames = accounts->processed - before->processed;
    if (frames < CLIPPING_FRAMES)
        return;

    const int64_t clipped = accounts->clipped - before->clipped,
                  pixels = accounts->pixels - before->pixels;
    const bool persists = 2 * (accounts->frames_clipped - before->frames_clipped) > frames &&
                          clipped * CLIPPING_ONE_IN >= pixels;
    if (persists && (!watch->clipping_told_ns || now_ns - watch->clipping_told_ns > ADVICE_NS)) {
        watch->clipping_told_ns = now_ns;
        fl_log(FL_LOG_WARNING,
               "%.3g %% of the pixels of the last %" PRId64
               " frames did not fit their integer type, and were clipped",
               100.0 * (double)clipped / (double)pixels, frames);
    }
    watch->before_clipping = *accounts;
}

void fl_watch_report(struct fl_control *control, bool now)
{
    struct fl_watch *watch = &control->watch;
    const struct fl_accounts accounts = fl_ledger_read(&control->daemon->ledger);
    const int64_t now_ns = fl_now_ns();
    report_clipping(watch, &accounts, now_ns);
    for (int i = 0; i < control->daemon->auth.policy_count; i++)
        fl_policy_report(&control->daemon->auth.policies[i], now);
    if (!now && now_ns - watch->told_ns < REPORT_NS)
        return;

    const int64_t errors = accounts.error_count - watch->told.error_count;
    const int64_t missing = accounts.order.missing - watch->told.order.missing;
    const int64_t late = accounts.order.late - watch->told.order.late;
    const int64_t overdue = accounts.deadline_missed - watch->told.deadline_missed;
    const int64_t non_finite = accounts.non_finite - watch->told.non_finite;
    if (errors == 1)
        fl_log(FL_LOG_WARNING, "%s", accounts.last_error.text);
    else if (errors > 1)
        fl_log(FL_LOG_WARNING, "%s (and %" PRId64 " more errors since the last report)",
               accounts.last_error.text, errors - 1);
    if (missing > 0)
        fl_log(FL_LOG_WARNING, "%" PRId64 " frames are missing: they never reached the daemon",
               missing);
    if (late)
        fl_log(FL_LOG_WARNING,
               "%" PRId64
               " frames came late, and left out of order; raise --reorder or --reorder-ms",
               late);
    if (overdue)
        fl_log(FL_LOG_WARNING, "%" PRId64 " frames missed the deadline of %g ms", overdue,
               control->daemon->deadline_ms);
    if (non_finite)
        fl_log(FL_LOG_WARNING, "%" PRId64 " input pixels were NaN or infinite, and were read as 0",
               non_finite);

    if (errors || missing > 0 || late || overdue || non_finite)
        watch->told_ns = now_ns;
    watch->told = accounts;
}

static void report_health(struct fl_control *control)
{
    struct fl_error why;
    const bool stuck = fl_health_check(control, &why) < 0;
    if (stuck && !control->watch.stuck)
        fl_log(FL_LOG_WARNING, "%s", why.text);
    else if (!stuck && control->watch.stuck)
        fl_log(FL_LOG_INFO, "frames are leaving again");
    control->watch.stuck = stuck;
}

static void report_undersampling(struct fl_control *control)
{
    int64_t *told_ns = &control->watch.undersampling_told_ns;
    struct fl_error why;
    if ((*told_ns && fl_now_ns() - *told_ns < ADVICE_NS) ||
        fl_coverage_check(&control->daemon->coverage, &why) == 0)
        return;
    fl_log(FL_LOG_WARNING, "%s", why.text);
    *told_ns = fl_now_ns();
}

static void restate_budget(struct fl_control *control)
{
    const size_t bytes = fl_budget_frame_bytes(&control->daemon->budget);
    if (bytes <= control->watch.budgeted_frame_bytes)
        return;
    control->watch.budgeted_frame_bytes = bytes;
    fl_budget_log(&control->daemon->budget);
}

static void tick(uv_timer_t *timer)
{
    struct fl_control *control = timer->loop->data;
    fl_watch_sockets(control);
    fl_watch_report(control, false);
    fl_effort_sample(&control->watch.effort, control->daemon);
    report_health(control);
    restate_budget(control);
    report_undersampling(control);
}

static void on_arrival(uv_poll_t *handle, int status, int events)
{
    (void)status, (void)events;
    fl_watch_sockets(handle->loop->data);
}

/* The address of a peer that is refused can be read only while it is still connected. Should this
 * fail, the timer still counts it. */
static void watch_arrivals(struct fl_control *control, uv_poll_t *poll, struct fl_socket *socket)
{
    int fd;
    if (zmq_getsockopt(socket->events, ZMQ_FD, &fd, &(size_t){sizeof fd}) == 0 &&
        uv_poll_init(&control->loop, poll, fd) == 0)
        uv_poll_start(poll, UV_READABLE, on_arrival);
}

void fl_watch_start(struct fl_control *control)
{
    struct fl_daemon *daemon = control->daemon;
    uv_poll_t *poll = control->watch.arrivals;
    watch_arrivals(control, poll++, &control->server.socket);
    for (int i = 0; i < daemon->config->inputs.count; i++)
        watch_arrivals(control, poll++, &daemon->inputs[i].socket);
    for (int i = 0; i < daemon->config->outputs.count; i++)
        watch_arrivals(control, poll++, &daemon->ports[i].socket);
    if (daemon->regulation)
        watch_arrivals(control, poll, &daemon->regulation->socket);

    control->watch.budgeted_frame_bytes = fl_budget_frame_bytes(&daemon->budget);
    uv_timer_init(&control->loop, &control->watch.timer);
    uv_timer_start(&control->watch.timer, tick, PERIOD_MS, PERIOD_MS);
}
