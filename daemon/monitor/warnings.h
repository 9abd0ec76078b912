/* Logs the trouble that the frame path has counted, at most once a second. Control thread only. */
#ifndef FL_DAEMON_MONITOR_WARNINGS_H
#define FL_DAEMON_MONITOR_WARNINGS_H

#include "daemon/accounting/ledger.h"
#include "daemon/monitor/health.h"

struct fl_warnings {
    const struct fl_frame_path *path;
    struct fl_health *health;
    struct fl_accounts told; /* as they stood at the last report */
    int64_t told_ns;
    struct fl_accounts before_clipping; /* as they stood when no frame had clipped for a while */
    int64_t clipping_told_ns;
    int64_t undersampling_told_ns;
    size_t budgeted_frame_bytes; /* in the last budget that was logged */
    bool stuck;                  /* as last told */
};

void fl_warnings_init(struct fl_warnings *warnings, struct fl_health *health);
/* To be called many times a second. */
void fl_warnings_update(struct fl_warnings *warnings);
/* Logs the counts that are still untold, whenever the last report was. */
void fl_warnings_flush(struct fl_warnings *warnings);

#endif
