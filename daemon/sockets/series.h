/* Follows a detector's series on one input: it keeps what their starts say for their frames, and
 * sees that each gets one end, whichever messages come and whichever do not. */
#ifndef FL_DAEMON_SOCKETS_SERIES_H
#define FL_DAEMON_SOCKETS_SERIES_H

#include "daemon/frames/intake.h"
#include "proto/wire/mask.h"

enum {
    FL_REMEMBERED_SERIES = 8
};

struct fl_series {
    struct fl_intake *intake;
    struct fl_ledger *ledger;
    const struct fl_endpoint *endpoint;

    /* The input thread's. */
    bool open, start_was_seen;
    bool after_end; /* and no frame has come since */
    struct fl_optional_name name;
    struct fl_optional_integer number, announced;
    int64_t last_frame; /* the highest number so far; -1 before the first */
    uint32_t saturated_from;
    struct fl_mask mask;
    struct fl_past_series {
        struct fl_optional_integer number;
        bool resumed; /* frames of it have come since its end, while no other was open */
    } past[FL_REMEMBERED_SERIES];
    unsigned past_count;

    /* The same thread writes these, and any reads them. */
    _Atomic int64_t started, joined, aborted;
    _Atomic int64_t stragglers, incomplete; /* frames */
    _Atomic int64_t masked;                 /* pixels, in the last series */
};

/* Takes note of a message, and completes its header. A frame may be one that is rejected. Returns
 * the mask that a frame is to get, or NULL. */
const struct fl_mask *fl_series_follow(struct fl_series *series, struct fl_reading *reading,
                                       struct fl_origin *origin, size_t max_frame_bytes);
void fl_series_destroy(struct fl_series *series);

#endif
