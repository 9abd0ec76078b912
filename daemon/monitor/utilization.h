/* What the timeline cannot see: the processor time that goes into reading each input's socket, and
 * which output is waited for. Sampled while frames flow, and fading as more come. Control thread.
 */
#ifndef FL_DAEMON_MONITOR_UTILIZATION_H
#define FL_DAEMON_MONITOR_UTILIZATION_H

#include <time.h>

#include "daemon/control/frame_path.h"

/* A counter, and a sum of its recent growth. */
struct fl_growth {
    int64_t last;
    double recent;
};

/* Starts zeroed. */
struct fl_utilization {
    struct fl_growth ns, frames;
    struct {
        clockid_t library_clock; /* of libzmq's I/O thread; 0 until that is found */
        struct fl_growth library_ns, own_ns;
    } inputs[FL_MAX_ENDPOINTS];
    struct fl_growth waited_ns[FL_MAX_ENDPOINTS];
    int searches; /* for those threads */
};

void fl_utilization_sample(struct fl_utilization *utilization, const struct fl_frame_path *path);

/* Of the input's busier thread, for each frame that the daemon processed. */
double fl_utilization_reading_ns(const struct fl_utilization *utilization, int input);
/* The share of the time that was spent waiting for the output's reader. */
double fl_utilization_waiting(const struct fl_utilization *utilization, int output);

#endif
