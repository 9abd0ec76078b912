/* The levels of the frames for `calibrate lag`, and when the beam went off. One thread adds to it,
 * and others may read what it has so far. */
#ifndef FL_DAEMON_PIPELINE_DECAY_LOG_H
#define FL_DAEMON_PIPELINE_DECAY_LOG_H

#include "kernels/calibration/lag_fit.h"
#include "kernels/ops/job.h"
#include "proto/wire/header.h"

enum {
    FL_MAX_DECAY_FRAMES = 10000, /* after the beam goes off */
    FL_DECAY_LOG_FRAMES = 100000,
};

struct fl_decay_log {
    _Atomic int count, off; /* `off` is 0 until a frame was lit */
    _Atomic double saturated;
    bool has_dark;
    double least_lit, highest; /* levels */
    float levels[FL_DECAY_LOG_FRAMES];
};

/* Takes note of the dark that the levels will be above, which may be NULL. */
void fl_decay_log_start(struct fl_decay_log *log, const struct fl_reference *dark);

/* Adds a frame, after `lost` others. Returns how many of the `wanted` unlit frames there are now,
 * or all if the beam has come back after enough, or the log is full. */
int fl_decay_log_add(struct fl_decay_log *log, const struct fl_tally *tally,
                     struct fl_optional_flag beam, uint32_t lost, int wanted);

/* It points into the log. */
struct fl_decay fl_decay_log_read(const struct fl_decay_log *log);

#endif
