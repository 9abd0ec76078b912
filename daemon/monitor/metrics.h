/* The daemon's figures in Prometheus's text format. docs/monitoring.md lists them. */
#ifndef FL_DAEMON_MONITOR_METRICS_H
#define FL_DAEMON_MONITOR_METRICS_H

#include <stddef.h>

#define FL_METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct fl_control;

/* Returns memory from malloc, or NULL. Control thread only. */
char *fl_metrics_text(struct fl_control *control, size_t *length);

#endif
