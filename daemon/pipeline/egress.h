/* Waits for the oldest frame on the device, and hands its results to the sinks. */
#ifndef FL_DAEMON_PIPELINE_EGRESS_H
#define FL_DAEMON_PIPELINE_EGRESS_H

#include "daemon/pipeline/passes.h"
#include "daemon/pipeline/sampler.h"
#include "daemon/pipeline/sink.h"

/* What egress is made with. All of it outlasts egress. */
struct fl_egress_context {
    struct fl_pipeline *pipeline;
    const struct fl_sinks *sinks;
    struct fl_pool *results;
    struct fl_ledger *ledger;
    struct fl_timeline *timeline;
    struct fl_passes *passes;
    struct fl_sampler *sampler;
    const _Atomic double *deadline_ms; /* 0 for none */
    bool spin;

    /* Optional. Gets each frame as soon as the device has finished it, on a thread that waits for
     * no sink. */
    void (*on_finished)(void *observer, const struct fl_message *frame);
    void *observer;
};

struct fl_egress;

int fl_egress_start(struct fl_egress **out, const struct fl_egress_context *context,
                    struct fl_error *error);
/* Finishes what it has. The pump must have stopped. */
void fl_egress_stop(struct fl_egress *egress);

/* Takes a submitted frame or an end. Pump thread; waits only if many ends are queued. */
void fl_egress_put(struct fl_egress *egress, struct fl_message *message);

/* Any thread. */
bool fl_egress_is_idle(struct fl_egress *egress);
/* Once no frame is left: has the sums that are open sent as they are. Returns whether they have
 * been. Any thread. */
bool fl_egress_end_sums(struct fl_egress *egress);

/* Asks that storage be given the open sums as they stand, or takes that back. They stay open. Any
 * thread, as for the next two. */
void fl_egress_store_sums(struct fl_egress *egress, bool is_wanted);
bool fl_egress_has_stored_sums(const struct fl_egress *egress);
/* That are processed, and in no result yet. */
int64_t fl_egress_frames_in_sums(const struct fl_egress *egress);

#endif
