/* The parts of the daemon, in the order in which a frame meets them. docs/architecture.md says
 * which thread owns what. All pointers are set before a thread starts, and stay until it ends. */
#ifndef FL_DAEMON_DAEMON_H
#define FL_DAEMON_DAEMON_H

#include "daemon/access/auth.h"
#include "daemon/accounting/coverage.h"
#include "daemon/budget.h"
#include "daemon/calibration/store.h"
#include "daemon/input/input.h"
#include "daemon/output/push.h"
#include "daemon/output/regulation.h"
#include "daemon/output/viewers.h"
#include "daemon/pipeline/egress.h"
#include "daemon/pipeline/intake.h"
#include "daemon/pipeline/passes.h"
#include "daemon/pipeline/pump.h"
#include "daemon/pipeline/sampler.h"
#include "daemon/record/recorder.h"
#include "daemon/ring/ring.h"

/* How often a thread that waits looks at `refusing` and `stopping`. */
#define FL_TICK_NS (20 * FL_NS_PER_MS)
#define FL_STOPPING "the daemon is stopping"

struct fl_daemon {
    const struct fl_config *config;
    struct fl_device *device;
    struct fl_memory *memory;
    void *zmq;
    struct fl_auth auth;

    struct fl_input inputs[FL_MAX_ENDPOINTS];
    struct fl_ring *ring; /* NULL without --ring */
    struct fl_intake *intake;
    struct fl_pump *pump;
    struct fl_pipeline *pipeline;
    struct fl_warm_up *warm_up;
    struct fl_pool *results;
    struct fl_egress *egress;
    struct fl_regulation_port *regulation; /* NULL without --regulation */
    struct fl_port ports[FL_MAX_ENDPOINTS];
    struct fl_outputs *outputs;
    struct fl_viewers *viewers;
    struct fl_recorder *recorder; /* NULL without --record-dir */

    struct fl_ledger ledger;
    struct fl_coverage coverage;
    struct fl_timeline *timeline;
    struct fl_passes *passes;
    struct fl_sampler sampler; /* never armed without --http */

    _Atomic double deadline_ms, stuck_ms; /* the configuration's, until a reload */
    _Atomic bool refusing;                /* new frames */
    _Atomic bool stopping;                /* so that what is still in flight is dropped */

    /* The control thread's. */
    struct fl_settings *settings;
    struct fl_set_label label;        /* of their calibration */
    struct fl_store store;            /* lent to the change in hand */
    struct fl_plan *first_plan;       /* until the pump is there to take it */
    struct fl_calibration configured; /* until control takes it, for a reload to compare with */
    int64_t started_ns;
    size_t resident_at_start;
};

/* Does all that needs no socket: locks the state directory, reads the keys and the references,
 * opens the device and tries the chain on it. After a failure of this or the next, too, the daemon
 * is to be closed. */
int fl_daemon_prepare(struct fl_daemon *daemon, const struct fl_config *config,
                      struct fl_error *error);
/* Opens the data sockets and starts the frame path. */
int fl_daemon_start(struct fl_daemon *daemon, struct fl_error *error);
/* Makes the inputs stop, once they have dealt with the frame in hand. Does not wait. */
void fl_daemon_refuse(struct fl_daemon *daemon);
/* Drops what is in flight, and frees everything. Other sockets of `zmq` must be closed. */
void fl_daemon_close(struct fl_daemon *daemon);

int fl_daemon_open_port(struct fl_daemon *daemon, int index, int type, int queue,
                        struct fl_error *error);

/* For a thread of the frame path that control starts later: it gets the frame path's priority. */
int fl_daemon_start_thread(const struct fl_daemon *daemon, struct fl_thread *thread,
                           const char *name, void *(*run)(void *), void *context,
                           struct fl_error *error);

#endif
