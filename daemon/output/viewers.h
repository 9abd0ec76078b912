/* The sink for the `pub` outputs, with the thread that serves them. All viewers share one copy of a
 * result, so that no stalled one can keep a pinned buffer. The pipeline waits only for a reader
 * that has asked for that (receipts.h). */
#ifndef FL_DAEMON_OUTPUT_VIEWERS_H
#define FL_DAEMON_OUTPUT_VIEWERS_H

#include "daemon/output/port.h"

struct fl_viewers;

/* Serves those of the ports that are for viewers, and adds itself to the sinks. There is an open
 * port for each output of the configuration. */
int fl_viewers_start(struct fl_viewers **out, const struct fl_sink_context *context,
                     struct fl_port *ports, struct fl_sinks *sinks, struct fl_error *error);
/* Sends what it has. */
void fl_viewers_stop(struct fl_viewers *viewers);

/* Whether all is sent, and lossless readers have taken their results. Any thread. */
bool fl_viewers_are_idle(struct fl_viewers *viewers);

/* Looks for a viewer of this `pub` output that has caught up. Control thread. */
void fl_viewers_watch(struct fl_port *port);

#endif
