/* Gives each `source` and `mode` of the headers a history of its own in the pipeline, and tells the
 * stages how its frames follow each other. On the pump thread. */
#ifndef FL_DAEMON_PIPELINE_HISTORIES_H
#define FL_DAEMON_PIPELINE_HISTORIES_H

#include "daemon/pipeline/message.h"

/* Starts zeroed. */
struct fl_histories {
    struct fl_source_history {
        int64_t seen_ns; /* 0 for a place that is free */
        struct fl_optional_name name, mode, series;
        bool is_latest; /* of its source, whose count and series go on from here in any mode */
        int input;
        bool ended;                        /* a series of the source, since its own last frame */
        uint64_t numbering;                /* of that frame */
        struct fl_optional_integer newest; /* the highest number in that count */
    } each[FL_MAX_HISTORIES];
};

/* Fills in the frame's freshness and, in its task, all that concerns the past. Returns 0, or
 * -EUSERS if the task's stages remember frames and too many sources are at work. */
int fl_histories_relate(const struct fl_histories *histories, struct fl_message *frame,
                        struct fl_error *error);

/* To be called once that frame is submitted. */
void fl_histories_note(struct fl_histories *histories, const struct fl_message *frame);

/* Gives the places that are in use, and returns their number. */
int fl_histories_newest_first(const struct fl_histories *histories, int order[FL_MAX_HISTORIES]);

/* Returns a bit for each place that is in no series any more. */
uint32_t fl_histories_end(struct fl_histories *histories, const struct fl_message *end);

#endif
