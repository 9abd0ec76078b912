/* What a command works on: its request's `context`. */
#ifndef FL_DAEMON_COMMANDS_CONTEXT_H
#define FL_DAEMON_COMMANDS_CONTEXT_H

#include "daemon/control/command.h"
#include "daemon/monitor/monitoring.h"
#include "daemon/monitor/systemd.h"

struct fl_context {
    uv_loop_t *loop;
    const struct fl_frame_path *path;
    struct fl_current *current;

    /* For requests that wait. */
    struct fl_changes *changes;
    struct fl_capture_requests *captures;
    struct fl_recording_sessions *sessions;
    struct fl_drains *drains;

    struct fl_monitoring *monitoring;
    struct fl_systemd *systemd;
    const char *page_address, *page_token; /* NULL without --http, and without --http-control */
    bool stopping;                         /* a signal has come */
};

#endif
