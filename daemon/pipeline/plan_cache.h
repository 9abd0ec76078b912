/* The plans that the pump has had to make itself, since none was made ahead for such a frame. There
 * is one for each mode and origin. On the pump thread. */
#ifndef FL_DAEMON_PIPELINE_PLAN_CACHE_H
#define FL_DAEMON_PIPELINE_PLAN_CACHE_H

#include "daemon/pipeline/modes.h"

enum {
    FL_MAX_CACHED_PLANS = 32
};

/* Starts zeroed. */
struct fl_plan_cache {
    int count;
    struct fl_cached_plan {
        struct fl_settings *key; /* a mode's */
        bool is_bare;            /* it was made without the references of those */
        struct fl_plan *plan;
    } each[FL_MAX_CACHED_PLANS]; /* the last used first */
};

/* Lends the plan, or returns NULL. */
struct fl_plan *fl_plan_cache_find(struct fl_plan_cache *cache, const struct fl_settings *key,
                                   bool is_bare, struct fl_frame_spec spec);

/* Takes over the hold on the plan, and drops the oldest that no longer fit into `room` bytes. */
void fl_plan_cache_add(struct fl_plan_cache *cache, struct fl_settings *key, bool is_bare,
                       struct fl_plan *plan, size_t room);

/* Drops those whose settings are not in the table, which may be NULL. */
void fl_plan_cache_prune(struct fl_plan_cache *cache, const struct fl_modes *modes);

#endif
