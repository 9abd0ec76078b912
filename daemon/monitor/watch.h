/* Words what the frame path has counted, at most once a second, and keeps track of peers, effort
 * and health. */
#ifndef FL_DAEMON_MONITOR_WATCH_H
#define FL_DAEMON_MONITOR_WATCH_H

#include <uv.h>

#include "daemon/accounting/ledger.h"
#include "daemon/config/config.h"
#include "daemon/monitor/diagnosis.h"
#include "daemon/monitor/effort.h"
#include "daemon/monitor/health.h"

struct fl_control;

struct fl_watch {
    uv_timer_t timer;
    uv_poll_t arrivals[FL_MAX_SOCKETS]; /* on the sockets' monitors */
    struct fl_accounts told;            /* as they stood at the last report */
    int64_t told_ns;
    struct fl_accounts before_clipping; /* as they stood when no frame had clipped for a while */
    int64_t clipping_told_ns;
    int64_t undersampling_told_ns;
    size_t budgeted_frame_bytes; /* in the last budget that was logged */
    struct fl_effort effort;
    struct fl_diagnosis diagnosis;
    struct fl_health health;
    bool stuck; /* as last told */
};

void fl_watch_start(struct fl_control *control);
void fl_watch_sockets(struct fl_control *control);
/* With `now`, whenever the last report was. */
void fl_watch_report(struct fl_control *control, bool now);

#endif
