/* What the figures are read from, and the timer that samples the frame path. Control thread only.
 */
#ifndef FL_DAEMON_MONITOR_MONITORING_H
#define FL_DAEMON_MONITOR_MONITORING_H

#include "daemon/control/capture_requests.h"
#include "daemon/monitor/timing.h"
#include "daemon/monitor/warnings.h"

struct fl_monitoring {
    const struct fl_frame_path *path;
    const struct fl_current *current;
    struct fl_socket_events *events;
    struct fl_recording_sessions *sessions;
    const struct fl_capture_requests *captures;

    uv_timer_t timer;
    struct fl_health health;
    struct fl_timing_state timing;
    struct fl_warnings warnings;
};

void fl_monitoring_init(struct fl_monitoring *monitoring, const struct fl_current *current,
                        struct fl_drains *drains, const struct fl_capture_requests *captures);
/* The frame path must be running. */
void fl_monitoring_start(struct fl_monitoring *monitoring, uv_loop_t *loop);

#endif
