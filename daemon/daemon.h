/* Makes the parts of the daemon, hands each the others that it needs, and stops them in order. No
 * part includes this header. */
#ifndef FL_DAEMON_DAEMON_H
#define FL_DAEMON_DAEMON_H

#include "daemon/access/auth.h"
#include "daemon/accounting/coverage.h"
#include "daemon/budget.h"
#include "daemon/calibration/current.h"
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
#include "daemon/shutdown.h"
#include "daemon/tiles/assembler.h"

/* In the order in which a frame meets them. */
struct fl_daemon {
    const struct fl_config *config;
    struct fl_device *device;
    struct fl_memory *memory;
    void *zmq;
    struct fl_auth auth;

    struct fl_sources sources;
    struct fl_input inputs[FL_MAX_ENDPOINTS];
    struct fl_ring *ring; /* NULL without --ring */
    struct fl_assembler *assembler;
    struct fl_intake *intake;
    struct fl_planner *planner;
    struct fl_pump *pump;
    struct fl_pipeline *pipeline;
    struct fl_warm_up *warm_up;
    struct fl_downloader *downloader;
    struct fl_pool *results;
    struct fl_egress *egress;
    struct fl_regulation_port *regulation; /* NULL without --regulation */
    struct fl_sinks sinks;
    struct fl_port ports[FL_MAX_ENDPOINTS];
    struct fl_push *push;
    struct fl_viewers *viewers;
    struct fl_recorder *recorder; /* NULL without --record-dir */

    struct fl_ledger ledger;
    struct fl_coverage coverage;
    struct fl_timeline *timeline;
    struct fl_passes *passes;
    struct fl_sampler sampler; /* never armed without --http */

    _Atomic double deadline_ms; /* the configuration's, until a reload */
    _Atomic bool stopping;      /* so that what is still in flight is dropped */

    /* The control thread's. */
    struct fl_current current;
    int64_t started_ns;
    struct fl_budget budget;
};

/* Does all that needs no socket: locks the state directory, reads the keys and the references,
 * opens the device and tries the chain on it. The daemon starts zeroed. After a failure of this or
 * the next, too, it is to be closed. */
int fl_daemon_prepare(struct fl_daemon *daemon, const struct fl_config *config,
                      struct fl_error *error);
/* Opens the data sockets and starts the frame path. */
int fl_daemon_start(struct fl_daemon *daemon, struct fl_error *error);
/* Drops what is in flight, and frees everything. Other sockets of `zmq` must be closed. */
void fl_daemon_close(struct fl_daemon *daemon);

#endif
