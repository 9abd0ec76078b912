#include "daemon/monitor/monitoring.h"

enum {
    PERIOD_MS = 50
};

void fl_monitoring_init(struct fl_monitoring *monitoring, const struct fl_current *current,
                        struct fl_drains *drains, const struct fl_capture_requests *captures)
{
    const struct fl_frame_path *path = drains->path;
    *monitoring = (struct fl_monitoring){path,
                                         current,
                                         drains->events,
                                         drains->sessions,
                                         captures,
                                         .health = {path, drains, path->config->stuck_ms},
                                         .timing = {path}};
}

static void sample(uv_timer_t *timer)
{
    struct fl_monitoring *monitoring = timer->data;
    fl_socket_events_read(monitoring->events);
    fl_utilization_sample(&monitoring->timing.utilization, monitoring->path);
    fl_warnings_update(&monitoring->warnings);
}

void fl_monitoring_start(struct fl_monitoring *monitoring, uv_loop_t *loop)
{
    fl_warnings_init(&monitoring->warnings, &monitoring->health);
    uv_timer_init(loop, &monitoring->timer);
    monitoring->timer.data = monitoring;
    uv_timer_start(&monitoring->timer, sample, PERIOD_MS, PERIOD_MS);
}
