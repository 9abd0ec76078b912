/* What the daemon's queues and pools may hold, and what that comes to in memory. */
#ifndef FL_DAEMON_BUDGET_H
#define FL_DAEMON_BUDGET_H

#include <stddef.h>

#include "proto/wire/endpoint.h"

struct fl_daemon;

/* Of a frame of the calibration's size, or else of 2048 x 2048, in 16 bits. Control thread. */
size_t fl_budget_expected_bytes(const struct fl_daemon *daemon);

/* libzmq counts messages, not bytes, and before the first has come. So the count is for the frames
 * that are expected at start. */
int fl_budget_queue(const struct fl_daemon *daemon, const struct fl_endpoint *endpoint);

/* Of the largest frame that has come, or else of the one expected. */
size_t fl_budget_frame_bytes(struct fl_daemon *daemon);

/* The most host memory that the daemon takes, with the largest frames that it has seen or expects,
 * and the peers that it has, at least one on each socket. Control thread. */
size_t fl_budget_bytes(struct fl_daemon *daemon);
void fl_budget_log(struct fl_daemon *daemon);

size_t fl_resident_bytes(void);

#endif
