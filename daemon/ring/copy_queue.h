/* The packets for a reader on the device. A thread sends each when its result has been copied into
 * its cell. If egress waited for the copies, the GPU would run out of the daemon's work after each
 * frame, and turn to another process, which takes as long as several frames. */
#ifndef FL_DAEMON_RING_COPY_QUEUE_H
#define FL_DAEMON_RING_COPY_QUEUE_H

#include "daemon/pipeline/result.h"
#include "daemon/pipeline/source.h"
#include "proto/wire/ring.h"

struct fl_copy_queue;

/* After a failure, too, it is to be stopped. */
int fl_copy_queue_start(struct fl_copy_queue **out, const struct fl_source_context *context,
                        int socket, struct fl_error *error);
/* Waits for the copies, and sends what the socket still takes. */
void fl_copy_queue_stop(struct fl_copy_queue *queue);

/* The rest is for egress. */
bool fl_copy_queue_is_full(struct fl_copy_queue *queue);
/* Waits for the last copy to a cell that has had one. */
void fl_copy_queue_await(struct fl_copy_queue *queue, uint32_t cell);
/* Queues an end, or a result with its copy to `cell`. Closes `fd` in time, unless that is -1.
 * Returns 0 or -ENOMEM. */
int fl_copy_queue_add(struct fl_copy_queue *queue, struct fl_ring_descriptor descriptor,
                      const struct fl_result *result, char *cell, int fd, struct fl_error *error);

#endif
