/* Tells a pipeline that is stuck from one that is idle. Control thread only. */
#ifndef FL_DAEMON_CONTROL_HEALTH_H
#define FL_DAEMON_CONTROL_HEALTH_H

#include <stdint.h>

#include "base/error.h"

struct fl_control;

/* Starts zeroed. */
struct fl_health {
    int64_t departures;
    int64_t moving_ns; /* when a frame was last seen to have left, or none had to */
};

/* Returns 0, or -ETIMEDOUT and what holds the frames. It sees only what it finds when it is called,
 * so the watch calls it many times within --stuck-ms. */
int fl_health_check(struct fl_control *control, struct fl_error *why);

#endif
