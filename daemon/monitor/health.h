/* Tells a pipeline that is stuck from one that is idle, and one that hangs from one that is held
 * up. Control thread only. */
#ifndef FL_DAEMON_MONITOR_HEALTH_H
#define FL_DAEMON_MONITOR_HEALTH_H

#include <stdint.h>

#include "daemon/config/config.h"

struct fl_control;

/* Starts zeroed. */
struct fl_health {
    int64_t departures;
    int64_t moving_ns; /* when a frame was last seen to have left, or none had to */
};

/* Returns 0, or -ETIMEDOUT and what holds the frames. It sees only what it finds when it is called,
 * so the watch calls it many times within --stuck-ms. */
int fl_health_check(struct fl_control *control, struct fl_error *why);

/* What the last look saw. Starts zeroed. */
struct fl_pulse {
    int64_t moving_ns, waited_ns;
    int64_t turns[FL_MAX_ENDPOINTS]; /* of each input's loop */
};

/* Whether the frame path has shown life since the last look. To wait for a reader or for the disk
 * is to live: a restart would cure neither, and would lose the frames that wait. */
bool fl_health_has_pulse(struct fl_control *control, struct fl_pulse *last);

#endif
