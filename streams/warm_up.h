/* Takes a small frame through every stream, with a pipeline and a plan of its own.
 *
 * At start, that spares the first real frame all set-up, and finds out a device that does not work.
 * Just before a frame is due, it brings the driver back into the caches of a core that has slept:
 * from cold, queueing a frame in bands takes longer than the link does to carry it. */
#ifndef FL_STREAMS_WARM_UP_H
#define FL_STREAMS_WARM_UP_H

#include "streams/memory.h"

struct fl_warm_up;

/* Runs it once. Whatever it returns, `*out` is to be destroyed. */
int fl_warm_up_create(struct fl_warm_up **out, struct fl_device *device, struct fl_memory *memory,
                      struct fl_error *error);
void fl_warm_up_destroy(struct fl_warm_up *warm_up);

/* For the thread that submits frames. Waits for the device, and checks what comes back. */
int fl_warm_up_run(struct fl_warm_up *warm_up, struct fl_error *error);

#endif
