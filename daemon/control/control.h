/* The control thread: a libuv loop that serves commands and signals, and words the trouble that the
 * frame path has counted. It never waits for a frame or for the device. */
#ifndef FL_DAEMON_CONTROL_CONTROL_H
#define FL_DAEMON_CONTROL_CONTROL_H

#include <uv.h>

#include "daemon/commands/reload.h"
#include "daemon/control/captures.h"
#include "daemon/control/change.h"
#include "daemon/control/drain.h"
#include "daemon/control/records.h"
#include "daemon/control/server.h"
#include "daemon/control/service.h"
#include "daemon/daemon.h"
#include "daemon/monitor/watch.h"

struct fl_control {
    struct fl_daemon *daemon;
    uv_loop_t loop;
    uv_signal_t signals[2];
    uv_poll_t ring;

    struct fl_server server;
    struct fl_http *http; /* NULL without --http */
    struct fl_changes changes;
    struct fl_captures captures;
    enum fl_reference_kind calibrating; /* while there is a capture of sums */
    struct fl_drains drains;
    struct fl_records records;
    struct fl_watch watch;
    struct fl_reload reload;
    struct fl_service service;

    bool terminating;
    int verdict;
    struct fl_error *error;
};

/* Starts the daemon and serves until a signal has drained it. Returns 0 if no frame was left. */
int fl_control_run(struct fl_daemon *daemon, struct fl_error *error);

#endif
