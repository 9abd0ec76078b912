/* The daemon's figures in Prometheus's text format. */
#ifndef FL_DAEMON_MONITOR_METRICS_H
#define FL_DAEMON_MONITOR_METRICS_H

#include "daemon/monitor/monitoring.h"

#define FL_METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Returns memory from malloc, or NULL. Control thread only. */
char *fl_metrics_text(struct fl_monitoring *monitoring, size_t *length);

json_t *fl_metrics_describe(void);

#endif
