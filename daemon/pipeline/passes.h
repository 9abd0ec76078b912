/* How long each step of the plan took in the last frames. They are timed only on request, since
 * that costs the device an event for each launch. Any thread. */
#ifndef FL_DAEMON_PIPELINE_PASSES_H
#define FL_DAEMON_PIPELINE_PASSES_H

#include "streams/plan.h"
#include "streams/timeline.h"

struct fl_passes;

int fl_passes_create(struct fl_passes **out, struct fl_error *error);
void fl_passes_destroy(struct fl_passes *passes);

void fl_passes_switch(struct fl_passes *passes, bool on);
bool fl_passes_are_timed(const struct fl_passes *passes);

/* Returns a task's `step_ns`, from malloc; or NULL if its frame is not to be timed. */
int64_t *fl_passes_new_times(const struct fl_passes *passes, const struct fl_plan *plan);

/* A frame of another plan than the last starts the figures afresh. But while modes alternate, they
 * stay with one. */
void fl_passes_add(struct fl_passes *passes, const struct fl_plan *plan, int64_t generation,
                   const int64_t *step_ns);
void fl_passes_reset(struct fl_passes *passes);

struct fl_pass_times {
    const char *kernel;
    uint64_t links; /* a bit for each that has a part in it */
    struct fl_percentiles times;
};

/* Those of the plan that was timed in this generation, with a hold for the caller; or NULL. */
struct fl_settings *fl_passes_settings(struct fl_passes *passes, int64_t generation);

/* Returns false if no such step has been timed under these settings. */
bool fl_passes_read(struct fl_passes *passes, const struct fl_settings *settings, int step,
                    struct fl_pass_times *times);

#endif
