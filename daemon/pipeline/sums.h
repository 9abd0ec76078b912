/* Which frames make one result, in a chain with a stage that sums them. The device keeps a running
 * sum, and every frame has that as its result. The pump counts the frames into groups, and egress
 * sends only the last result of each. */
#ifndef FL_DAEMON_PIPELINE_SUMS_H
#define FL_DAEMON_PIPELINE_SUMS_H

#include "daemon/pipeline/message.h"

enum {
    FL_MAX_SUM_RUNS = 32
};

/* The pump's. Starts zeroed. */
struct fl_sum_counts {
    int64_t seq; /* that egress will give the next result */
    struct fl_sum_count {
        int frames; /* in the sum that is open */
        /* What they had in common. */
        int64_t generation;
        uint64_t key;
        enum fl_dtype dtype;
        bool has_markers;
    } each[FL_MAX_HISTORIES];
};

/* Sets the frame's `part_of_sum` and its task's `begins_sum`, once it has its plan and history. */
void fl_sum_counts_place(const struct fl_sum_counts *counts, struct fl_message *frame);
/* To be called once that frame is submitted. */
void fl_sum_counts_note(struct fl_sum_counts *counts, const struct fl_message *frame);
/* For an end that has its `ended_histories`. */
void fl_sum_counts_end(struct fl_sum_counts *counts, const struct fl_message *end);

/* What a result holds. */
struct fl_sum_contents {
    int frames;
    int64_t last;  /* the number of the last */
    int run_count; /* more than the most if they do not fit, or if a frame had no number */
    struct {
        int64_t first, last;
    } runs[FL_MAX_SUM_RUNS];
};

/* Egress's, one for each history. Starts zeroed. */
struct fl_open_sum {
    struct fl_message *last;       /* whose result is the sum so far; NULL if none is open */
    struct fl_message *first;      /* for its header; NULL also without memory */
    struct fl_frame_record record; /* of the last */
    struct fl_sum_contents contents;
    uint64_t lost, non_finite;
    uint64_t order; /* of the last, among the frames of all sums */
};

/* Takes over a finished frame, in place of the one before. */
void fl_open_sum_add(struct fl_open_sum *sum, struct fl_message *frame,
                     const struct fl_frame_record *record);
/* Makes the last frame stand for the whole sum, and returns it. */
struct fl_message *fl_open_sum_complete(struct fl_open_sum *sum);
void fl_open_sum_clear(struct fl_open_sum *sum);

/* Adds its members to a header. */
void fl_sum_contents_write(const struct fl_sum_contents *contents, bool is_numbered,
                           struct fl_text *text);

#endif
