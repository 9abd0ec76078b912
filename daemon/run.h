/* Wires the control thread's parts together, and runs its libuv loop. That thread serves commands,
 * HTTP and signals, and logs what the frame path has counted. It never waits for a frame or for the
 * device. */
#ifndef FL_DAEMON_RUN_H
#define FL_DAEMON_RUN_H

#include "daemon/daemon.h"

/* Starts the daemon and serves until a signal has drained it. Returns 0 if no frame was left. */
int fl_daemon_run(struct fl_daemon *daemon, struct fl_error *error);

#endif
