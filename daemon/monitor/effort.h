/* What the timeline cannot see: the processor time that goes into reading each input's socket, and
 * which output is waited for. Sampled while frames flow, and fading as more come. Control thread.
 */
#ifndef FL_DAEMON_MONITOR_EFFORT_H
#define FL_DAEMON_MONITOR_EFFORT_H

#include <time.h>

#include "daemon/config/config.h"

struct fl_daemon;

/* A counter, and a sum of its recent growth. */
struct fl_gauge {
    int64_t last;
    double recent;
};

/* Starts zeroed. */
struct fl_effort {
    struct fl_gauge ns, frames;
    struct {
        clockid_t library_clock; /* of libzmq's I/O thread; 0 until that is found */
        struct fl_gauge library_ns, own_ns;
    } inputs[FL_MAX_ENDPOINTS];
    struct fl_gauge waited_ns[FL_MAX_ENDPOINTS];
    int searches; /* for those threads */
};

void fl_effort_sample(struct fl_effort *effort, struct fl_daemon *daemon);

/* Of the input's busier thread, for each frame that the daemon processed. */
double fl_effort_reading_ns(const struct fl_effort *effort, int input);
/* The share of the time that was spent waiting for the output's reader. */
double fl_effort_waiting(const struct fl_effort *effort, int output);

#endif
