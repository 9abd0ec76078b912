/* Follows one source's frame numbers through one series, and keeps the gaps in them.
 *
 * A gap is awaited at first, if frames are being reordered. Once it is given up, its numbers count
 * as missing, until they come after all. No threads; times are on any one clock. */
#ifndef FL_DAEMON_FRAMES_NUMBERING_H
#define FL_DAEMON_FRAMES_NUMBERING_H

#include "daemon/frames/ledger.h"

enum {
    FL_MAX_GAPS = 320, /* more than the largest window can hold open */
};

#define FL_NOT_AWAITED INT64_MIN

struct fl_gap {
    int64_t first, last;
    int64_t awaited_until_ns; /* FL_NOT_AWAITED once it is given up */
};

/* Starts zeroed. */
struct fl_numbering {
    bool started;
    int64_t lowest, highest;
    int64_t start_awaited_until_ns;            /* for a number below `lowest` */
    struct fl_optional_integer before_restart; /* the highest number of the count before */
    int gap_count;
    struct fl_gap gaps[FL_MAX_GAPS]; /* ascending */
};

/* Whether the number can only belong to a new count. */
bool fl_numbering_restarts(const struct fl_numbering *numbering, int64_t number);

/* Takes note of a number. A gap that it opens is awaited until the given time, or FL_NOT_AWAITED.
 * Here and below, what is to be counted is added to `change`. */
void fl_numbering_see(struct fl_numbering *numbering, int64_t number, int64_t await_until_ns,
                      struct fl_order_tally *change);

/* Gives up what is awaited below `number` no longer than `now_ns`. Returns the time until which
 * something below it is still awaited, or FL_NOT_AWAITED. */
int64_t fl_numbering_give_up(struct fl_numbering *numbering, int64_t number, int64_t now_ns,
                             struct fl_order_tally *change);

#endif
