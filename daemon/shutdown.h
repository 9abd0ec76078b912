/* No thread is woken to stop: each waits in steps, and reads a flag between them. */
#ifndef FL_DAEMON_SHUTDOWN_H
#define FL_DAEMON_SHUTDOWN_H

#include "base/clock.h"

#define FL_TICK_NS (20 * FL_NS_PER_MS) /* the length of such a step */
#define FL_STOPPING "the daemon is stopping"

#endif
