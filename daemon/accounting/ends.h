/* Which runs an end of series is for, and when it is complete.
 *
 * An end can overtake frames that take another connection. So it first becomes an "ending", which
 * claims such frames until it has the number that it announced, or none has come for a while.
 * Then it is remembered with its runs, so that a frame which comes later still is known as theirs.
 * No threads; times are on any one clock. */
#ifndef FL_DAEMON_ACCOUNTING_ENDS_H
#define FL_DAEMON_ACCOUNTING_ENDS_H

#include "daemon/accounting/series.h"

enum {
    FL_REMEMBERED_ENDINGS = 16
};

struct fl_ending {
    struct fl_ending *next; /* of those that are not complete */
    uint64_t id;
    struct fl_optional_name source, series;
    struct fl_optional_integer frames;
    struct fl_tracking tracking;
    struct fl_fds ended_on; /* those that have brought this end */
    /* The series that `frames` counts, once frames have shown which; an end need not name it. */
    bool knows_its_series;
    struct fl_optional_name its_series;
    bool takes_no_other_source; /* since those that it took proved to be another sender's */
    int64_t awaited_until_ns;
    bool complete;

    /* Whole once it is complete. */
    struct fl_series_tally tally;
    struct fl_optional_name its_source; /* `source`, or the one that it has proved to be for */
    struct fl_fds carried_on;           /* those of its frames */
    int64_t shortfall;                  /* of the missing, those that no gap shows */
    uint64_t shortfall_mark;            /* the ledger's `losses` once those were counted */
    int64_t announced;                  /* by the starts of its runs; 0 unless each had one */
};

/* Starts zeroed, but for the runs. */
struct fl_endings {
    struct fl_runs *runs;
    struct fl_ending *pending; /* oldest first */
    struct fl_ending remembered[FL_REMEMBERED_ENDINGS];
    unsigned remembered_count;
};

/* Returns the pending one that a frame or a start has been overtaken by, or NULL. */
struct fl_ending *fl_endings_claimant(struct fl_endings *endings, const struct fl_header *header,
                                      struct fl_origin origin);
/* To be called once such a frame is counted in its run. */
void fl_endings_note_frame(struct fl_endings *endings, const struct fl_run *run, int64_t now_ns);

/* Returns the one that this end repeats from another connection, or NULL. */
struct fl_ending *fl_endings_find_twin(struct fl_endings *endings, const struct fl_header *end,
                                       struct fl_origin origin, int64_t now_ns);
/* Of a sender with one series at a time: the latest with the end's name, or with any if it has
 * none. Or NULL. */
struct fl_ending *fl_endings_find_namesake(struct fl_endings *endings, const struct fl_header *end);
/* Notes that the end has come on this connection too. */
void fl_endings_repeat(struct fl_endings *endings, struct fl_ending *ending,
                       struct fl_origin origin, int64_t now_ns);

/* `ending` is the caller's, and in use until it is complete. */
void fl_endings_add(struct fl_endings *endings, struct fl_ending *ending,
                    const struct fl_header *end, struct fl_origin origin, int64_t now_ns);
/* Waits no longer, and counts what has not come as missing. */
void fl_endings_complete(struct fl_endings *endings, struct fl_ending *ending);

#endif
