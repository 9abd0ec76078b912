/* For the few small allocations whose failure would cost more than one frame or request. */
#ifndef FL_DAEMON_OOM_H
#define FL_DAEMON_OOM_H

#include "daemon/accounting/ledger.h"

/* Call after each failure, with a count that starts at 0. Pauses, so that frames may leave and free
 * some memory, and returns whether to try again: false after about a second. */
bool fl_oom_wait(int *tries);

/* jansson does not report every failure: it leaves out a member, or a character of what it parses.
 * This makes it wait for memory, and the daemon exit if none comes. Before any thread starts. */
void fl_oom_guard_json(struct fl_ledger *ledger);

#endif
