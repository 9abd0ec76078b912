/* The timing figures and the bottleneck, from the timeline. Control thread only. */
#ifndef FL_DAEMON_MONITOR_TIMING_H
#define FL_DAEMON_MONITOR_TIMING_H

#include <jansson.h>

#include "daemon/monitor/bottleneck.h"
#include "daemon/monitor/utilization.h"
#include "streams/plan.h"

struct fl_timing_state {
    const struct fl_frame_path *path;
    struct fl_utilization utilization;

    /* Of fl_timing_bottleneck(). */
    int64_t found_ns;
    bool flowing;
    struct fl_bottleneck bottleneck;
};

/* The reply to `timing`, or NULL without memory. */
json_t *fl_timing_json(struct fl_timing_state *state, const struct fl_settings *settings);

/* For those who may ask at any rate: reading the timeline holds frames up for a moment, so this one
 * may be half a second old. Returns NULL unless frames are flowing. */
const struct fl_bottleneck *fl_timing_bottleneck(struct fl_timing_state *state);

#endif
