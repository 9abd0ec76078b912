#ifndef FL_STREAMS_WARM_UP_H
#define FL_STREAMS_WARM_UP_H

#include "streams/memory.h"

/* Takes a small frame through every stream, and checks what comes back. The first real frame then
 * pays for no set-up, and a device that does not work is found out at start. */
int fl_warm_up(struct fl_device *device, struct fl_memory *memory, struct fl_error *error);

#endif
