/* Takes each request to its command, and limits how many may wait. Control thread only. */
#ifndef FL_DAEMON_CONTROL_DISPATCH_H
#define FL_DAEMON_CONTROL_DISPATCH_H

#include "daemon/control/command.h"

enum {
    FL_MAX_UNANSWERED = 64
};

struct fl_dispatcher {
    const struct fl_command *const *commands; /* up to NULL */
    struct fl_context *context;               /* for them */
    int unanswered;
};

/* Takes a request of the control socket. */
void fl_dispatch(struct fl_dispatcher *dispatcher, struct fl_request *request);

/* Is given the JSON of a reply. */
typedef void fl_listener(void *context, const char *reply);

/* Runs a request from within the daemon, and takes `json`, which may be NULL for want of memory.
 * The listener is called once, at once or later. */
void fl_dispatch_call(struct fl_dispatcher *dispatcher, json_t *json, fl_listener *listener,
                      void *context);

#endif
