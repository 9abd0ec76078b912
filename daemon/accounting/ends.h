/* Which series an end is for, and when it is complete.
 *
 * An end can overtake frames that take another connection. So it stays pending, and takes such
 * frames in, until it has the number that it announced, or none has come for a while. Then it is
 * remembered with its series, so that a frame which comes later still is known as theirs. No
 * threads; times are on any one clock. */
#ifndef FL_DAEMON_ACCOUNTING_ENDS_H
#define FL_DAEMON_ACCOUNTING_ENDS_H

#include "daemon/accounting/series.h"

enum {
    FL_REMEMBERED_ENDS = 16
};

struct fl_series_end {
    struct fl_series_end *next; /* of those that are not complete */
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
    uint64_t shortfall_missed_as;       /* the ledger's `losses` once those were counted */
    int64_t announced;                  /* by the starts of its series; 0 unless each had one */
};

/* Starts zeroed, but for the table. */
struct fl_series_ends {
    struct fl_series_table *table;
    struct fl_series_end *pending; /* oldest first */
    struct fl_series_end remembered[FL_REMEMBERED_ENDS];
    unsigned remembered_count;
};

/* Returns the pending one that a frame or a start has been overtaken by, or NULL. */
struct fl_series_end *fl_series_ends_awaiting(struct fl_series_ends *ends,
                                              const struct fl_header *header,
                                              struct fl_origin origin);
/* To be called once such a frame is counted in its series. */
void fl_series_ends_note_frame(struct fl_series_ends *ends, const struct fl_series *series,
                               int64_t now_ns);

/* Returns the one that this end repeats from another connection, or NULL. */
struct fl_series_end *fl_series_ends_find_original(struct fl_series_ends *ends,
                                                   const struct fl_header *header,
                                                   struct fl_origin origin, int64_t now_ns);
/* Of a sender with one series at a time: the latest with the end's name, or with any if it has
 * none. Or NULL. */
struct fl_series_end *fl_series_ends_find_by_name(struct fl_series_ends *ends,
                                                  const struct fl_header *header);
/* Notes that the end has come on this connection too. */
void fl_series_ends_repeat(struct fl_series_ends *ends, struct fl_series_end *end,
                           struct fl_origin origin, int64_t now_ns);

/* `end` is the caller's, and in use until it is complete. */
void fl_series_ends_add(struct fl_series_ends *ends, struct fl_series_end *end,
                        const struct fl_header *header, struct fl_origin origin, int64_t now_ns);
/* Waits no longer, and counts what has not come as missing. */
void fl_series_ends_complete(struct fl_series_ends *ends, struct fl_series_end *end);

#endif
