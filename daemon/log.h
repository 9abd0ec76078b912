/* One line on standard error. Not for the frame path, which counts trouble in the ledger. */
#ifndef FL_DAEMON_LOG_H
#define FL_DAEMON_LOG_H

#include "base/error.h"

/* The numbers are syslog's. */
enum fl_log_level {
    FL_LOG_ERROR = 3,
    FL_LOG_WARNING = 4,
    FL_LOG_INFO = 6,
};

void fl_log(enum fl_log_level level, const char *format, ...) FL_PRINTF(2);

#endif
