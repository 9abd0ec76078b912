/* The one account of frames and series, for every dialect: which series a frame belongs to, which
 * frames are missing, and when a series is complete. A dialect says in the header's `tracking` what
 * it knows beyond our own keys. No threads; times are on any one clock. */
#ifndef FL_DAEMON_ACCOUNTING_CENSUS_H
#define FL_DAEMON_ACCOUNTING_CENSUS_H

#include "daemon/accounting/endings.h"

struct fl_census {
    int64_t reorder_ns; /* how long a gap is awaited; 0 for not at all */
    bool has_had_series[FL_MAX_ORIGINS];
    struct fl_endings endings;
    struct fl_runs runs;
};

/* Of a zeroed one, of which it touches only as much as it needs. */
void fl_census_init(struct fl_census *census, struct fl_ledger *ledger, int64_t reorder_ns);

/* For each start and frame of a sender that has one series at a time, before anything else. Gives
 * the header the present series' name if it has none, and returns whether it begins another.
 * If so, `end` is to be passed to fl_census_end() if its kind says that it is one, and then
 * fl_census_begin() is to be called. */
bool fl_census_begins(struct fl_census *census, struct fl_header *header, struct fl_origin origin,
                      struct fl_header *end);
void fl_census_begin(struct fl_census *census, const struct fl_header *header,
                     struct fl_origin origin);

/* Counts a frame, lost or not; `loss` is FL_LOSS_KINDS for one that goes on. Returns the end that
 * it has to precede, if that has come already. */
const struct fl_ending *fl_census_frame(struct fl_census *census, struct fl_item *frame,
                                        enum fl_loss loss, int64_t now_ns);

/* Adds the loss of a frame that was counted as going on to its series. `queued` are the items
 * behind it. */
void fl_census_lose(const struct fl_item *frame, const struct fl_item *queued, enum fl_loss loss);

/* Returns false for an end that is not to be passed on, as one that has come before. Otherwise the
 * item's `ending`, which the caller owns, is in use until it is complete. */
bool fl_census_end(struct fl_census *census, struct fl_item *end, int64_t now_ns);

/* Returns the time until which the item has to wait, or FL_NOT_AWAITED. What is overdue is given
 * up; pass INT64_MAX as the time to give up everything that the item waits for. */
int64_t fl_census_hold(struct fl_census *census, const struct fl_item *item, int64_t now_ns);

#endif
