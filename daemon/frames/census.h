/* Which series each frame belongs to, and when a series is complete.
 *
 * An end can overtake frames that take another connection. So it first becomes an "ending", which
 * claims such frames until it has the number that it announced, or none has come for a while.
 * If it falls short, it is remembered with its runs, so that a frame which comes later still is
 * taken back. No threads; times are on any one clock. */
#ifndef FL_DAEMON_FRAMES_CENSUS_H
#define FL_DAEMON_FRAMES_CENSUS_H

#include "daemon/frames/item.h"
#include "daemon/frames/numbering.h"

enum {
    FL_MAX_RUNS = 64, /* sources times series that are followed at once */
    FL_REMEMBERED_ENDINGS = 16,
};

struct fl_ending {
    struct fl_ending *next; /* of those that are not complete */
    struct fl_optional_name series;
    struct fl_optional_integer frames;
    uint64_t ended_on; /* a bit for each connection that has brought this end */
    /* The series that `frames` counts, once frames have shown which; an end need not name it. */
    bool knows_its_series;
    struct fl_optional_name its_series;
    int64_t awaited_until_ns;
    bool complete;

    /* Whole once it is complete. */
    struct fl_series_tally tally;
    uint64_t runs;       /* a bit for each place in the census that one of its runs had */
    uint64_t carried_on; /* the connections of its frames */
    int64_t shortfall;   /* of the missing, those that no gap shows */
};

/* The frames of one source in one series. */
struct fl_run {
    uint64_t id; /* 0 if unused; changes when the numbers restart */
    uint64_t last_used;
    struct fl_optional_name source, series;
    struct fl_ending *ending; /* NULL while the series is open */
    uint64_t connections;
    uint64_t first_used;
    bool passed_over;      /* by the end of a later series, since its last frame */
    bool over;             /* its ending is a remembered one, and it takes only stragglers */
    uint64_t straggled_on; /* the connections of those */
    struct fl_series_tally tally;
    /* The part of that from before the numbers last started over, and what this was before the
     * last repeat. It may be that of a sender which died. */
    struct fl_series_tally earlier, earlier_until_repeat;
    struct fl_numbering numbering;
};

/* Starts zeroed, but for the first two. */
struct fl_census {
    struct fl_ledger *ledger;
    int64_t reorder_ns; /* how long a gap is awaited; 0 for not at all */

    uint64_t uses;
    struct fl_run runs[FL_MAX_RUNS];
    struct fl_ending *endings; /* oldest first */
    struct fl_ending remembered[FL_REMEMBERED_ENDINGS];
    unsigned remembered_count;
};

/* Where a frame belongs. */
struct fl_place {
    uint64_t numbering;
    int run;                        /* its place in the census; FL_MAX_RUNS for a straggler */
    const struct fl_ending *before; /* the end that it has to precede, if that has come already */
};

/* Counts a frame, lost or not; `loss` is FL_LOSS_KINDS for one that goes on. */
struct fl_place fl_census_frame(struct fl_census *census, const struct fl_header *header,
                                struct fl_origin origin, enum fl_loss loss, int64_t now_ns);

/* Adds the loss of a frame that was counted as going on to its series. `queued` are the items
 * behind it. */
void fl_census_lose(struct fl_census *census, const struct fl_item *frame,
                    const struct fl_item *queued, enum fl_loss loss);

/* Returns false for an end that has come before on another connection. Otherwise `ending`, which
 * the caller owns, is in use until it is complete. */
bool fl_census_end(struct fl_census *census, struct fl_ending *ending,
                   const struct fl_header *header, struct fl_origin origin, int64_t now_ns);

/* Returns the time until which the item has to wait, or FL_NOT_AWAITED. What is overdue is given
 * up; pass INT64_MAX as the time to give up everything that the item waits for. */
int64_t fl_census_hold(struct fl_census *census, const struct fl_item *item, int64_t now_ns);

#endif
