/* The sink for the lossless outputs, `push` and `req`. They lend the pinned buffer to libzmq, and
 * make the pipeline wait for their readers. */
#ifndef FL_DAEMON_OUTPUT_PUSH_H
#define FL_DAEMON_OUTPUT_PUSH_H

#include "daemon/output/port.h"

struct fl_push;

/* Serves those of the ports that are lossless, and adds itself to the sinks. There is an open port
 * for each output of the configuration. */
int fl_push_create(struct fl_push **out, const struct fl_sink_context *context,
                   struct fl_port *ports, struct fl_sinks *sinks, struct fl_error *error);
void fl_push_destroy(struct fl_push *push);

/* Logs it if a reader has left who may not have had all its results. Control thread. */
void fl_push_log_disconnects(struct fl_port *port);

#endif
