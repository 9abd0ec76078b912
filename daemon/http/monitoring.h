/* The routes for a monitoring system. docs/monitoring.md describes them. */
#ifndef FL_DAEMON_HTTP_MONITORING_H
#define FL_DAEMON_HTTP_MONITORING_H

#include "daemon/http/exchange.h"

void fl_monitoring_metrics(struct fl_exchange *exchange);
void fl_monitoring_health(struct fl_exchange *exchange);

#endif
