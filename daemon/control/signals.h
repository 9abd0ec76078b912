/* All that the daemon does with signals. SIGTERM and SIGINT stop it. SIGHUP becomes a `reload`
 * request, whose outcome is signalled to a sender that waits for it.
 *
 * They are blocked in every thread and read from a signalfd. libuv's signals would not tell who
 * sent them, and NVRTC replaces handlers while it compiles and then leaves the default ones. */
#ifndef FL_DAEMON_CONTROL_SIGNALS_H
#define FL_DAEMON_CONTROL_SIGNALS_H

#include <uv.h>

#include "daemon/control/dispatch.h"

struct fl_signals {
    struct fl_dispatcher *dispatcher;
    void (*stop)(void *context, int signal); /* on the loop's thread */
    void *context;

    int fd; /* or -1 */
    uv_poll_t poll;
};

/* Call it before any thread starts. A SIGHUP then waits until the daemon is ready for it, and a
 * write to a closed pipe or past the limit on a file's size fails, as one to a full disk does. */
void fl_signals_init(void);

/* From here on a stop waits too. Call it before the device's driver starts its threads. */
void fl_signals_defer_stop(void);

/* Call it after both of those. After a failure, too, it is to be closed. */
int fl_signals_open(struct fl_signals *signals, uv_loop_t *loop, struct fl_error *error);
/* Its handle must be closed. */
void fl_signals_close(struct fl_signals *signals);

#endif
