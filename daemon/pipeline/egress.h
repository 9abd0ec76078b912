/* Waits for the oldest frame on the device, and hands its request and its results on. */
#ifndef FL_DAEMON_PIPELINE_EGRESS_H
#define FL_DAEMON_PIPELINE_EGRESS_H

#include "daemon/pipeline/message.h"

struct fl_daemon;
struct fl_egress;

int fl_egress_start(struct fl_egress **out, struct fl_daemon *daemon, struct fl_error *error);
/* Finishes what it has. The pump must have stopped. */
void fl_egress_stop(struct fl_egress *egress);

/* Takes a submitted frame or an end. Pump thread; waits only behind a long line of ends. */
void fl_egress_put(struct fl_egress *egress, struct fl_message *message);

/* Any thread. */
bool fl_egress_is_idle(struct fl_egress *egress);

#endif
