/* The plans that were made for a frame, since none was made ahead for such a one. */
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
        uint64_t turn; /* higher for one that was used later; finding does not read it */
    } each[FL_MAX_CACHED_PLANS + 1]; /* with room for one that is being added */
};

/* Returns NULL if there is none. */
struct fl_cached_plan *fl_plan_cache_find(struct fl_plan_cache *cache,
                                          const struct fl_settings *key, bool is_bare,
                                          struct fl_frame_spec spec);

/* Lends the settings with references that one of the key's plans was made from; or NULL. */
struct fl_settings *fl_plan_cache_settings(const struct fl_plan_cache *cache,
                                           const struct fl_settings *key);

/* Takes over the hold on the plan, and drops the oldest that no longer fit into `room` bytes. */
void fl_plan_cache_add(struct fl_plan_cache *cache, struct fl_cached_plan entry, size_t room);

/* Drops those whose settings are not in the table, which may be NULL. */
void fl_plan_cache_prune(struct fl_plan_cache *cache, const struct fl_modes *modes);

#endif
