/* How much of the last seconds each part of a frame's way was busy. */
#ifndef FL_STREAMS_SHARES_H
#define FL_STREAMS_SHARES_H

#include "streams/timeline.h"

/* The shares are from 0 to 1. */
struct fl_shares {
    double work[FL_WORK_KINDS]; /* NaN for what no timed frame had */
    double receiving;           /* of the busiest input, */
    int input;                  /* which is this one */
    double launching, sending;
    double starved; /* the submitter had no frame */
    double frames_per_s, input_bytes_per_s;
    enum fl_schedule schedule; /* of the newest frame */
    bool stale;                /* frames have stopped coming */
};

/* Returns false if there are too few frames to tell. */
bool fl_shares_measure(struct fl_shares *shares, const struct fl_excerpt *excerpt);

#endif
