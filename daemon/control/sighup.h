/* Turns SIGHUP into a `reload` request, and signals the outcome to a sender that waits for it. */
#ifndef FL_DAEMON_CONTROL_SIGHUP_H
#define FL_DAEMON_CONTROL_SIGHUP_H

#include <uv.h>

#include "daemon/control/dispatch.h"

struct fl_sighup {
    struct fl_dispatcher *dispatcher;
    int fd; /* a signalfd, or -1 */
    uv_poll_t poll;
};

/* Keeps a SIGHUP waiting until the daemon is ready for it. Call it before any thread starts. */
void fl_sighup_block(void);

/* After a failure, too, it is to be closed. */
int fl_sighup_open(struct fl_sighup *sighup, uv_loop_t *loop, struct fl_dispatcher *dispatcher,
                   struct fl_error *error);
/* Its handle must be closed. */
void fl_sighup_close(struct fl_sighup *sighup);

#endif
