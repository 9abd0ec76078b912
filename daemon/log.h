/* Lines on standard error. Any thread, but not the frame path, which counts trouble in the ledger.
 *
 * A thread of its own writes them, since a write blocks when a pipe, a terminal or the journal does
 * not take it. A line is normally out when fl_log() returns. Once one is late, the next ones are
 * queued without a wait, and those for which there is no room are counted. */
#ifndef FL_DAEMON_LOG_H
#define FL_DAEMON_LOG_H

#include "base/error.h"

/* The numbers are syslog's. */
enum fl_log_level {
    FL_LOG_ERROR = 3,
    FL_LOG_WARNING = 4,
    FL_LOG_INFO = 6,
};

/* Until then the caller writes its line itself. The thread lasts as long as the process. */
int fl_log_start(struct fl_error *error);

void fl_log(enum fl_log_level level, const char *format, ...) FL_PRINTF(2);

/* Before the process exits. Gives the reader a second to take what is queued. */
void fl_log_flush(void);

#endif
