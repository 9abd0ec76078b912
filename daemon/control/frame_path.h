/* The parts that frames pass through, as the control thread is handed them. It owns none of them.
 * The header of each says what that thread may call. */
#ifndef FL_DAEMON_CONTROL_FRAME_PATH_H
#define FL_DAEMON_CONTROL_FRAME_PATH_H

#include "daemon/config/config.h"

struct fl_frame_path {
    const struct fl_config *config; /* as at start */
    int64_t started_ns;
    _Atomic double *deadline_ms;
    struct fl_device *device;
    struct fl_memory *memory;
    struct fl_budget *budget;
    struct fl_auth *auth;

    struct fl_sources *sources;
    struct fl_input *inputs; /* one for each of the configuration's */
    struct fl_ring *ring;    /* NULL without --ring */
    struct fl_assembler *assembler;
    struct fl_intake *intake;
    struct fl_planner *planner;
    struct fl_pump *pump;
    struct fl_pool *results;
    struct fl_downloader *downloader;
    struct fl_egress *egress;
    struct fl_regulation_port *regulation; /* NULL without --regulation */
    struct fl_port *ports;                 /* one for each of the configuration's outputs */
    struct fl_viewers *viewers;
    struct fl_recorder *recorder; /* NULL without --record-dir */

    struct fl_ledger *ledger;
    struct fl_coverage *coverage;
    struct fl_timeline *timeline;
    struct fl_passes *passes;
    struct fl_sampler *sampler;
};

#endif
