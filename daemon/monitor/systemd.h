/* What the daemon tells systemd: its state, a line of status, and that it is alive. Without
 * NOTIFY_SOCKET all of it does nothing. Control thread only. */
#ifndef FL_DAEMON_MONITOR_SYSTEMD_H
#define FL_DAEMON_MONITOR_SYSTEMD_H

#include "daemon/monitor/health.h"

struct fl_systemd {
    struct fl_health *health;
    bool reload_failed; /* the last one */

    bool stopping;
    uv_timer_t status_timer, watchdog_timer;
    char status[sizeof(struct fl_error)]; /* as last told */
    struct fl_progress progress;
};

/* Says that the daemon is ready, and from then on feeds the watchdog. */
void fl_systemd_start(struct fl_systemd *systemd, uv_loop_t *loop);

void fl_systemd_reloading(struct fl_systemd *systemd);
void fl_systemd_reloaded(struct fl_systemd *systemd);
void fl_systemd_stopping(struct fl_systemd *systemd);
/* Asks for the time that the disk may need for a recording's backlog. */
void fl_systemd_await_disk(void);

#endif
