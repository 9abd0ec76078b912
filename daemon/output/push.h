/* The lossless outputs. They lend the pinned buffer to libzmq, and hold the pipeline back. All but
 * the first four functions belong to the egress thread. */
#ifndef FL_DAEMON_OUTPUT_PUSH_H
#define FL_DAEMON_OUTPUT_PUSH_H

#include "daemon/output/port.h"
#include "daemon/pipeline/result.h"

struct fl_daemon;
struct fl_outputs;

/* Opens those of the daemon's ports that are lossless. The daemon closes them. */
int fl_outputs_create(struct fl_outputs **out, struct fl_daemon *daemon, struct fl_error *error);
void fl_outputs_destroy(struct fl_outputs *outputs);

/* The most result buffers that a port has on loan for one reader. */
int fl_output_loans(const struct fl_endpoint *endpoint);

/* Logs it if a reader has left who may not have had all its results. Control thread. */
void fl_output_tell_of_leavers(struct fl_port *port);

/* Waits until each has taken its picture's result. Returns false if the daemon stopped before. */
bool fl_outputs_publish(struct fl_outputs *outputs,
                        const struct fl_result results[FL_MAX_PICTURES]);

/* For idle times: what was queued for a reader who has left is freed only by a call on the socket.
 */
void fl_outputs_tend(struct fl_outputs *outputs);

#endif
