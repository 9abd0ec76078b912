/* The tracker's table of runs. A run is the frames of one source in one series. No threads. */
#ifndef FL_DAEMON_ACCOUNTING_SERIES_H
#define FL_DAEMON_ACCOUNTING_SERIES_H

#include "daemon/accounting/fds.h"
#include "daemon/accounting/numbering.h"
#include "daemon/pipeline/message.h"

enum {
    FL_MAX_FOLLOWED_SOURCES = 1024,
    /* A source's next series may begin before the last is complete. */
    FL_MAX_RUNS = 2 * FL_MAX_FOLLOWED_SOURCES,
};

struct fl_run {
    /* These are readings of the table's `uses`. */
    uint64_t id; /* 0 if unused */
    uint64_t last_used;
    uint64_t count_id;     /* changes with the count, also for duplicates */
    uint64_t numbering_id; /* changes when the count starts over */

    struct fl_ending *ending; /* NULL while the series is open */
    bool over;                /* its ending is complete, and a remembered one */
    bool takes_back;          /* and frames that it has counted as missing may still come */
    bool superseded;          /* its source has begun another series since its last frame */
    bool passed_over;         /* by the end of a later series, since its last frame */

    /* Of a sender that has one series at a time. */
    unsigned inputs; /* a bit for each on which this is the present one */
    bool from_zero;
    struct fl_optional_integer series_number;
    int64_t announced, reached; /* frames; the highest number and one */
    int64_t most_packets;       /* of any frame */
    int64_t unread;             /* frames with that many, whose others passed for not read out */

    struct fl_origin origin; /* of its first message */
    struct fl_optional_name source, series;
    struct fl_fds connections, straggled_on;

    struct fl_series_tally tally;
    /* The part of that from before the numbers last started over. It may be that of a sender which
     * died. */
    struct fl_series_tally earlier;
    struct fl_series_tally tally_until_repeat, earlier_until_repeat;
    struct fl_numbering numbering;
};

/* Starts zeroed, but for the ledger. */
struct fl_runs {
    struct fl_ledger *ledger;
    uint64_t uses;
    int count;                  /* of places that have ever been used */
    uint32_t keys[FL_MAX_RUNS]; /* hashes of the names, so that a search stays in the cache */
    struct fl_run each[FL_MAX_RUNS];
};

/* Each gives the next run behind `run`, or the first for NULL: of all, or of those that have the
 * source and the series. */
struct fl_run *fl_runs_next(struct fl_runs *runs, const struct fl_run *run);
struct fl_run *fl_runs_next_named(struct fl_runs *runs, const struct fl_run *run,
                                  const struct fl_optional_name *source,
                                  const struct fl_optional_name *series);

#define FL_EACH_RUN(run, runs) \
    for (struct fl_run * (run) = NULL; ((run) = fl_runs_next(runs, run));)
/* `names` has a source and a series. */
#define FL_EACH_RUN_OF(run, runs, names) \
    for (struct fl_run * (run) = NULL;   \
         ((run) = fl_runs_next_named(runs, run, &(names)->source, &(names)->series));)

/* Of the header's source and series, and in that ending; or NULL. */
struct fl_run *fl_runs_find(struct fl_runs *runs, const struct fl_header *header,
                            const struct fl_ending *ending);
/* The one that the source has used last, or NULL. */
struct fl_run *fl_runs_latest(struct fl_runs *runs, const struct fl_optional_name *source);

/* Returns the run to make way for a new one: an unused one, or else the one least needed. */
struct fl_run *fl_runs_make_room(struct fl_runs *runs);
void fl_runs_start(struct fl_runs *runs, struct fl_run *room, const struct fl_header *header,
                   struct fl_origin origin);

/* Adds the change to the run's tally and to the ledger. */
void fl_runs_book(struct fl_runs *runs, struct fl_run *run, struct fl_order_tally change);
/* Gives up all that the run awaits. */
void fl_runs_settle(struct fl_runs *runs, struct fl_run *run);

bool fl_names_equal(const struct fl_optional_name *a, const struct fl_optional_name *b);
void fl_tally_add(struct fl_series_tally *sum, struct fl_series_tally part, int sign);

#endif
