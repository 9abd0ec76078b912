/* The one account of frames and series, for every dialect: which series a frame belongs to, which
 * frames are missing, and when a series is complete. A dialect says in the header's `tracking` what
 * it knows beyond our own keys. No threads; times are on any one clock. */
#ifndef FL_DAEMON_ACCOUNTING_TRACKER_H
#define FL_DAEMON_ACCOUNTING_TRACKER_H

#include "daemon/accounting/ends.h"

struct fl_tracker {
    int64_t reorder_ns; /* how long a gap is awaited; 0 for not at all */
    /* Of senders that have one series at a time: the one that each input began last. */
    struct {
        bool has_begun;
        struct fl_optional_name name;
    } latest[FL_MAX_ORIGINS];
    struct fl_series_ends ends;
    struct fl_series_table table; /* last */
};

/* Of one that is zeroed up to `table.each`, of which it touches only as much as it needs. */
void fl_tracker_init(struct fl_tracker *tracker, struct fl_ledger *ledger, int64_t reorder_ns);

/* For each start and frame of a sender that has one series at a time, before anything else. Gives
 * the header the present series' name if it has none, and returns whether it begins another.
 * If so, `end` is to be passed to fl_tracker_end() if its kind says that it is one, and then
 * fl_tracker_begin() is to be called. */
bool fl_tracker_begins(struct fl_tracker *tracker, struct fl_header *header,
                       struct fl_origin origin, struct fl_header *end);
void fl_tracker_begin(struct fl_tracker *tracker, const struct fl_header *header,
                      struct fl_origin origin);

/* Whether the header is of the series that its input began last, which may have ended since. */
bool fl_tracker_is_latest(const struct fl_tracker *tracker, const struct fl_header *header,
                          struct fl_origin origin);

/* Counts a frame, lost or not; `loss` is FL_LOSS_KINDS for one that goes on. Returns the end that
 * it has to precede, if that has come already. */
const struct fl_series_end *fl_tracker_frame(struct fl_tracker *tracker,
                                             const struct fl_header *header,
                                             struct fl_origin origin, enum fl_loss loss,
                                             int64_t now_ns, struct fl_position *position);

/* Adds the loss of a frame that was counted as going on to its series. If this returns false, the
 * series is over, and the ends queued after the frame are to be tried until one returns true. */
bool fl_tracker_lose(const struct fl_position *position, enum fl_loss loss);
bool fl_tracker_lose_before(const struct fl_position *position, enum fl_loss loss,
                            struct fl_series_end *end);

/* Returns false for an end that is not to be passed on, as one that has come before. Otherwise
 * `end`, which the caller owns, is in use until it is complete. May name the header's series. */
bool fl_tracker_end(struct fl_tracker *tracker, struct fl_series_end *end, struct fl_header *header,
                    struct fl_origin origin, int64_t now_ns);

/* These return the time until which it has to wait, or FL_NOT_AWAITED. What is overdue is given
 * up; pass INT64_MAX as the time to give up everything that it waits for. */
int64_t fl_tracker_hold_frame(struct fl_tracker *tracker, const struct fl_position *position,
                              int64_t now_ns);
int64_t fl_tracker_hold_end(struct fl_tracker *tracker, struct fl_series_end *end, int64_t now_ns);

#endif
