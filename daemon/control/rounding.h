/* Notices a chain whose results are small fractions, of which an integer type leaves 0, 1 and 2. */
#ifndef FL_DAEMON_CONTROL_ROUNDING_H
#define FL_DAEMON_CONTROL_ROUNDING_H

#include "daemon/daemon.h"

/* Returns 0, or -ERANGE with advice on the first output that this ruins. */
int fl_rounding_check(const struct fl_daemon *daemon, struct fl_error *advice);

#endif
