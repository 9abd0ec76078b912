#include "daemon/http/monitoring.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/monitor/health.h"
#include "daemon/monitor/metrics.h"

void fl_monitoring_metrics(struct fl_exchange *exchange)
{
    size_t length = 0;
    char *text = fl_metrics_text(exchange->control, &length);
    fl_exchange_send(exchange, MHD_HTTP_OK, FL_METRICS_TYPE, text, length);
    free(text);
}

void fl_monitoring_health(struct fl_exchange *exchange)
{
    struct fl_error why;
    if (fl_health_check(exchange->control, &why) < 0)
        fl_exchange_refuse(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, "%s", why.text);
    else
        fl_exchange_send(exchange, MHD_HTTP_OK, FL_HTTP_TEXT, "ok\n", strlen("ok\n"));
}
