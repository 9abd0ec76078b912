/* Puts the results of several daemons in `frame` order, and notes the frames that never came.
 * The Python package's _frame_merge.py describes the rules, and follows the same.
 *
 * The heads of the lanes, the gap timeout and the counts are those of a `struct fl_merge`. */
#ifndef FL_CLIENTS_LIB_FRAME_MERGE_H
#define FL_CLIENTS_LIB_FRAME_MERGE_H

#include "clients/lib/merge.h"

struct fl_frame_merge;

/* Returns NULL without memory. It is for free(); the results that it holds stay their owner's. */
struct fl_frame_merge *fl_frame_merge_create(struct fl_merge *merge);

/* Into the empty lane of that index. The result has to be that of a `struct fl_client_message`. */
void fl_frame_merge_put(struct fl_frame_merge *order, int index,
                        const struct fluorod_result *result);

/* Returns the next result, or NULL while an earlier one may still come. It also returns NULL
 * when it has taken an end off a lane, which may have more. If that end has come before on another
 * lane, it is left in `spent`, to be released. */
const struct fluorod_result *fl_frame_merge_pop(struct fl_frame_merge *order,
                                                const struct fluorod_result **spent);

/* Returns NULL after the last. */
const struct fluorod_gap *fl_frame_merge_gap(struct fl_frame_merge *order, size_t index);

#endif
