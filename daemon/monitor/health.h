/* Tells a pipeline that is stuck from one that is idle, and one that hangs from one that is held
 * up. Control thread only. */
#ifndef FL_DAEMON_MONITOR_HEALTH_H
#define FL_DAEMON_MONITOR_HEALTH_H

#include "daemon/control/drain.h"

struct fl_health {
    const struct fl_frame_path *path;
    struct fl_drains *drains; /* which know what holds frames */
    double stuck_ms;

    int64_t departures;
    int64_t moving_ns; /* when a frame was last seen to have left, or none had to */
};

/* Returns 0, or -ETIMEDOUT and what holds the frames. It sees only what it finds when it is called,
 * so it has to be called many times within --stuck-ms. */
int fl_health_check(struct fl_health *health, struct fl_error *why);

/* What the last call saw. Starts zeroed. */
struct fl_progress {
    int64_t moving_ns, waited_ns;
    int64_t turns[FL_MAX_ENDPOINTS]; /* of each input's loop */
};

/* Whether the frame path has made progress since the last call. Waiting for a reader or for the
 * disk counts: a restart would cure neither, and would lose the frames that wait. */
bool fl_health_is_alive(struct fl_health *health, struct fl_progress *last);

#endif
