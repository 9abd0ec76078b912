/* Reading the configuration again, on SIGHUP or the command `reload`. It is a change like any
 * other: made in full between two frames, or not at all. Only what differs from the last reading is
 * applied, so a reload does not undo what was set through control. */
#ifndef FL_DAEMON_COMMANDS_RELOAD_H
#define FL_DAEMON_COMMANDS_RELOAD_H

#include <uv.h>

#include "daemon/config/config.h"

struct fl_control;

struct fl_reload {
    int hangups; /* a signalfd, or -1 */
    uv_poll_t poll;
    bool failed; /* the last one */

    /* Lent to the change in hand. */
    struct fl_configured {
        struct fl_config *config;
        struct fl_calibration calibration;
    } last, next;
};

/* Keeps a SIGHUP waiting until the daemon is ready for it. Call it before any thread starts. */
void fl_reload_hold_signal(void);

int fl_reload_open(struct fl_control *control, struct fl_error *error);
/* Its handle must be closed. */
void fl_reload_close(struct fl_control *control);

#endif
