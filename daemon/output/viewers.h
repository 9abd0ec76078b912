/* The `pub` outputs, with the thread that serves them. All viewers share one copy of a result, so
 * that no stalled one can keep a pinned buffer. The pipeline waits only for a reader that has asked
 * for that (receipts.h). */
#ifndef FL_DAEMON_OUTPUT_VIEWERS_H
#define FL_DAEMON_OUTPUT_VIEWERS_H

#include "daemon/pipeline/result.h"

enum {
    FL_VIEWER_LOANS = 4,               /* result buffers that wait to be copied, at most */
    FL_VIEWER_BACKLOG_BYTES = 32 << 20 /* and small results that are copied already */
};

struct fl_daemon;
struct fl_port;
struct fl_viewers;

/* Opens those of the daemon's ports that are for viewers. The daemon closes them. */
int fl_viewers_start(struct fl_viewers **out, struct fl_daemon *daemon, struct fl_error *error);
/* Sends what it has. */
void fl_viewers_stop(struct fl_viewers *viewers);

/* Egress thread. Waits only for a lossless reader, and returns false if the daemon stops meanwhile.
 */
bool fl_viewers_publish(struct fl_viewers *viewers,
                        const struct fl_result results[FL_MAX_PICTURES]);

/* Whether all is sent, and lossless readers have taken their results. Any thread. */
bool fl_viewers_are_idle(struct fl_viewers *viewers);

/* Looks for a viewer of this `pub` output that has caught up. Control thread. */
void fl_viewers_watch(struct fl_port *port);

#endif
