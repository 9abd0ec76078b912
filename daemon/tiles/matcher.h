/* Decides which frame a tile belongs to, and when a frame or an end has waited enough. It knows
 * nothing of pixels, and has no threads. */
#ifndef FL_DAEMON_TILES_MATCHER_H
#define FL_DAEMON_TILES_MATCHER_H

#include "daemon/tiles/counter.h"

enum {
    FL_MAX_TILED_SERIES = 64
};

/* Starts zeroed, but for the first three. */
struct fl_matcher {
    struct fl_ledger *ledger;
    int64_t wait_ns;
    /* The daemon has one input, and no two of a detector's ports have been seen on that. A relay of
     * one port cannot be told from one of a detector whose other ports have always been dead. */
    bool may_have_one_port;
    struct fl_optional_integer port; /* the index of the tile that has been seen */
    bool has_told_of_port;

    int64_t now_ns;                 /* the owner sets it before it brings a tile or an end */
    int64_t clock_ns;               /* the owner advances it while tiles are free to come */
    int open;                       /* frames */
    bool is_full;                   /* a tile waits, because no further frame can be opened */
    struct fl_tiled_series *series; /* oldest first */
    int series_count;
    struct fl_counters counters;
    unsigned sources; /* that there have been */
};

/* What leaves the matcher, and is then the caller's. */
struct fl_release {
    struct fl_assembly *assembly; /* or else: */
    struct fl_message *end;
    bool is_discarded;              /* its tiles are counted, and it is no frame */
    bool is_lone_port;              /* its one tile is the frame */
    bool is_first;                  /* of its series */
    bool lacked_before;             /* an earlier frame of its series had an absent tile */
    struct fl_origin origin;        /* one for all of a source, as if it had one connection */
    struct fl_origin absent_origin; /* where the first absent tile came last; else `origin` */
    bool knows_absent_origin;
};

/* Finds a tile's place. Returns 0 and its frame, which is NULL if it has to be opened first;
 * -EALREADY for a tile that is late or repeated, and is counted; -EAGAIN while there is no room for
 * its series; or -ENOMEM. */
int fl_matcher_find(struct fl_matcher *matcher, const struct fl_header *header,
                    struct fl_origin origin, struct fl_tiled_series **series,
                    struct fl_assembly **assembly, struct fl_error *why);
/* Fills in the matcher's part of `assembly`, and keeps it until its release. */
void fl_matcher_open(struct fl_matcher *matcher, struct fl_tiled_series *series,
                     struct fl_assembly *assembly, const struct fl_header *header);
/* Notes that the tile has come to its frame. */
void fl_matcher_add(struct fl_matcher *matcher, struct fl_assembly *assembly,
                    const struct fl_header *header, struct fl_origin origin);

/* Returns whether the end is that of a series of tiles. It then leaves after their frames, once. */
bool fl_matcher_end(struct fl_matcher *matcher, const struct fl_header *header,
                    struct fl_origin origin);

/* Gives the next that is due, or with `all` the next whatever it waits for. Returns false for
 * none. */
bool fl_matcher_release(struct fl_matcher *matcher, bool all, struct fl_release *release);

/* When the oldest frame or end came that waits for the clock; FL_FOREVER if none does. */
int64_t fl_matcher_waiting_since(const struct fl_matcher *matcher);

/* All must have been released. */
void fl_matcher_destroy(struct fl_matcher *matcher);

#endif
