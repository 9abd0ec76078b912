/* Puts the results of one daemon's lanes back in `seq` order, and counts the gaps. Each lane is in
 * order by itself, so holding one result of each is enough. */
#ifndef FL_CLIENTS_LIB_MERGE_H
#define FL_CLIENTS_LIB_MERGE_H

#include "clients/lib/include/fluorod.h"
#include "clients/lib/library.h"

struct fl_merge {
    int lanes, gap_timeout_ms;
    int64_t missed, late;
    int64_t give_up; /* the deadline of the gap that is being waited for, else FL_NEVER */

    const struct fluorod_result *heads[FL_MAX_LANES];
    int64_t reached[FL_MAX_LANES]; /* the least `seq` that each lane can still bring */
    uint32_t restarted; /* a bit for each lane whose head is of a daemon that has started since */
    int64_t restarts;
    bool started;
    int64_t first, next;
};

struct fl_merge fl_merge_of(int lanes);

/* Has a bit for each lane that may be given a result. */
uint32_t fl_merge_empty_lanes(const struct fl_merge *merge);

/* Whether a wait may go on. The first call begins it, and setting `give_up` to FL_NEVER ends it. */
bool fl_merge_may_wait(struct fl_merge *merge);

/* Follows the lane's `seq`, and returns whether this result shows a restart of its daemon. */
bool fl_merge_track(struct fl_merge *merge, int lane, const struct fluorod_result *result);

/* Counts from this `seq`, unless it counts already. */
void fl_merge_start_at(struct fl_merge *merge, int64_t seq);

void fl_merge_put(struct fl_merge *merge, int lane, const struct fluorod_result *result);

/* Returns the next result, or NULL while an earlier one may still come. */
const struct fluorod_result *fl_merge_pop(struct fl_merge *merge);

#endif
