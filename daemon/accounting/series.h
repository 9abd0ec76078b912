/* The tracker's table of series. Each source has its own entry for a series that several share. No
 * threads. */
#ifndef FL_DAEMON_ACCOUNTING_SERIES_H
#define FL_DAEMON_ACCOUNTING_SERIES_H

#include "daemon/accounting/fds.h"
#include "daemon/accounting/numbering.h"
#include "daemon/accounting/position.h"

enum {
    FL_MAX_FOLLOWED_SOURCES = 1024,
    /* A source's next series may begin before the last is complete. */
    FL_MAX_SERIES = 2 * FL_MAX_FOLLOWED_SOURCES,
};

struct fl_series {
    /* These are readings of the table's `uses`. */
    uint64_t id; /* 0 if unused */
    uint64_t last_used;
    uint64_t count_id;     /* changes with the count, also for duplicates */
    uint64_t numbering_id; /* changes when the count starts over */

    struct fl_series_end *end; /* NULL while the series is open */
    bool over;                 /* its end is complete, and a remembered one */
    bool takes_back;           /* and frames that it has counted as missing may still come */
    bool superseded;           /* its source has begun another series since its last frame */
    bool passed_over;          /* by the end of a later series, since its last frame */

    /* Of a sender that has one series at a time. */
    unsigned inputs; /* a bit for each on which this is the present one */
    bool from_zero;
    struct fl_optional_integer series_number;
    int64_t announced, reached; /* frames; the highest number and one */
    int64_t most_packets;       /* of any frame */
    int64_t unread;             /* frames with that many, whose others passed for not read out */

    struct fl_origin origin; /* of its first message */
    struct fl_optional_name source, name;
    struct fl_fds connections, straggled_on;

    struct fl_series_tally tally;
    /* The part of that from before the numbers last started over. It may be that of a sender which
     * died. */
    struct fl_series_tally earlier;
    struct fl_series_tally tally_until_repeat, earlier_until_repeat;
    struct fl_numbering numbering;
};

/* Starts zeroed, but for the ledger and the last member, whose places are cleared at first use. */
struct fl_series_table {
    struct fl_ledger *ledger;
    uint64_t uses;
    int count;                    /* of places that have ever been used */
    uint32_t keys[FL_MAX_SERIES]; /* hashes of the names, so that a search stays in the cache */
    struct fl_series each[FL_MAX_SERIES];
};

/* Each gives the next series after `series`, or the first for NULL: of all, or of those that have
 * the source and the name. */
struct fl_series *fl_series_next(struct fl_series_table *table, const struct fl_series *series);
struct fl_series *fl_series_next_named(struct fl_series_table *table,
                                       const struct fl_series *series,
                                       const struct fl_optional_name *source,
                                       const struct fl_optional_name *name);

#define FL_EACH_SERIES(series, table) \
    for (struct fl_series * (series) = NULL; ((series) = fl_series_next(table, series));)
#define FL_EACH_SERIES_OF(series, table, source, name) \
    for (struct fl_series * (series) = NULL;           \
         ((series) = fl_series_next_named(table, series, source, name));)

/* Of the header's source and series, and in that end; or NULL. */
struct fl_series *fl_series_find(struct fl_series_table *table, const struct fl_header *header,
                                 const struct fl_series_end *end);
/* The one that the source has used last, or NULL. */
struct fl_series *fl_series_latest(struct fl_series_table *table,
                                   const struct fl_optional_name *source);

/* Returns the series to make way for a new one: an unused one, or else the one least needed. */
struct fl_series *fl_series_make_room(struct fl_series_table *table);
void fl_series_start(struct fl_series_table *table, struct fl_series *room,
                     const struct fl_header *header, struct fl_origin origin);

/* Adds the change to the series' tally and to the ledger. */
void fl_series_count(struct fl_series_table *table, struct fl_series *series,
                     struct fl_order_tally change);
/* Gives up all that the series awaits. */
void fl_series_settle(struct fl_series_table *table, struct fl_series *series);

bool fl_names_equal(const struct fl_optional_name *a, const struct fl_optional_name *b);
void fl_tally_add(struct fl_series_tally *sum, struct fl_series_tally part, int sign);

#endif
