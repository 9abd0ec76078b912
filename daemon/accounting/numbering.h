/* Follows one source's frame numbers through one series, and keeps the gaps in them.
 *
 * A gap is awaited at first, if frames are being reordered. Once it is given up, its numbers count
 * as missing, until they come after all. A number that has come before begins a new count, which is
 * in doubt for a while: if the old one goes on after all, there were only duplicates.
 * A counter of 16 or 32 bits that wraps is followed as if it went on.
 * No threads; times are on any one clock. */
#ifndef FL_DAEMON_ACCOUNTING_NUMBERING_H
#define FL_DAEMON_ACCOUNTING_NUMBERING_H

#include "daemon/accounting/ledger.h"

enum {
    FL_MAX_GAPS = 320, /* more than the largest window can hold open */
    FL_MAX_DOUBTED = 64,
};

#define FL_NOT_AWAITED INT64_MIN
/* Keeps a wild number from overflowing the counts. */
#define FL_LARGEST_GAP (INT64_C(1) << 40)

struct fl_gap {
    int64_t first, last;
    int64_t awaited_until_ns; /* FL_NOT_AWAITED once it is given up */
    uint64_t missed_as;       /* the ledger's `losses` then; 0 until it is noted */
};

/* Unwrapped numbers of which none has come twice. */
struct fl_count {
    int64_t lowest, highest;
    int64_t start_awaited_until_ns; /* for a number below `lowest` */
    int gap_count;
    struct fl_gap gaps[FL_MAX_GAPS]; /* ascending */
};

/* Starts zeroed. */
struct fl_numbering {
    bool started;
    int64_t wrapped; /* what is added to a number, for the times that the counter has wrapped */
    int64_t period;  /* of the counter; 0 until it has */
    int64_t first;   /* the lowest number since the count last started over */
    bool after_late_first; /* the last number was 0 or 1, and passed for one that was overtaken */
    struct fl_count count;

    /* While `count` is in doubt: the one before it, and what has happened since. */
    struct fl_count before;
    int64_t doubted[FL_MAX_DOUBTED];
    int doubted_count;
    int64_t doubted_missing;
    bool has_started_over;
};

/* What a number does to the count. */
enum fl_count_step {
    FL_COUNT_GOES_ON,
    FL_COUNT_REPEATS,          /* a new one begins in the midst of the old */
    FL_COUNT_STARTS_OVER,      /* or where a restarted sender's does */
    FL_COUNT_HAD_STARTED_OVER, /* the new one has gone too far to be duplicates */
    FL_COUNT_RESUMES,          /* the old one goes on after all */
};

/* Before the first number: all from 0 on are to come. */
void fl_numbering_expect_zero(struct fl_numbering *numbering);

/* What the sender's number would be if its counter had no end. */
int64_t fl_numbering_unwrap(const struct fl_numbering *numbering, int64_t number);
/* Whether the number can only belong to a new count. */
bool fl_numbering_restarts(const struct fl_numbering *numbering, int64_t number);
/* How many numbers the count would have to grow by to hold this one: 0 for one in a gap. */
int64_t fl_numbering_reach(const struct fl_numbering *numbering, int64_t number);

/* Takes note of a number. A gap that it opens is awaited until the given time, or FL_NOT_AWAITED.
 * Here and below, what is to be counted is added to `change`. */
enum fl_count_step fl_numbering_see(struct fl_numbering *numbering, int64_t number,
                                    int64_t await_until_ns, struct fl_order_tally *change);

/* Gives up what is awaited below an unwrapped number no longer than `now_ns`. Returns the time
 * until which something below it is still awaited, or FL_NOT_AWAITED. */
int64_t fl_numbering_give_up(struct fl_numbering *numbering, int64_t number, int64_t now_ns,
                             struct fl_order_tally *change);

/* Gives this `missed_as` to the gaps that are given up and have none yet. */
void fl_numbering_note_missed(struct fl_numbering *numbering, uint64_t missed_as);
/* That of the gap which the number is in, or 0. */
uint64_t fl_numbering_missed_as(const struct fl_numbering *numbering, int64_t number);

/* Gives up all that is awaited, and ends all doubt. */
enum fl_count_step fl_numbering_settle(struct fl_numbering *numbering,
                                       struct fl_order_tally *change);

#endif
