/* Gathers the evidence on the bottleneck from the daemon's parts. Control thread only. */
#ifndef FL_DAEMON_MONITOR_DIAGNOSIS_H
#define FL_DAEMON_MONITOR_DIAGNOSIS_H

#include "daemon/monitor/bottleneck.h"

struct fl_control;

/* Starts zeroed. */
struct fl_diagnosis {
    int64_t made_ns;
    bool live;
    struct fl_bottleneck verdict;
};

struct fl_bottleneck fl_diagnose(struct fl_control *control, const struct fl_shares *shares);

/* For those who may ask at any rate: reading the timeline holds frames up for a moment, so this one
 * may be half a second old. Returns NULL unless frames are flowing. */
const struct fl_bottleneck *fl_diagnose_lately(struct fl_control *control);

#endif
