/* What the daemon tells systemd: its state, a line of status, and that it is alive. Without
 * NOTIFY_SOCKET all of it does nothing. Control thread only. */
#ifndef FL_DAEMON_CONTROL_SERVICE_H
#define FL_DAEMON_CONTROL_SERVICE_H

#include <uv.h>

#include "daemon/monitor/health.h"

struct fl_service {
    uv_timer_t status_timer, watchdog_timer;
    char status[sizeof(struct fl_error)]; /* as last told */
    struct fl_pulse pulse;
};

/* Says that the daemon is ready, and from then on feeds the watchdog. */
void fl_service_start(struct fl_control *control);

void fl_service_reloading(struct fl_control *control);
void fl_service_reloaded(struct fl_control *control);
void fl_service_stopping(struct fl_control *control);
/* Asks for the time that the disk may need for a recording's backlog. */
void fl_service_await_disk(void);

#endif
