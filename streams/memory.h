/* Device memory that is kept when it is given back, because freeing it may stall every stream, and
 * the next plan most often wants the same sizes again. Any thread. */
#ifndef FL_STREAMS_MEMORY_H
#define FL_STREAMS_MEMORY_H

#include "kernels/compiler/program.h"
#include "streams/device.h"

int fl_memory_create(struct fl_memory **out, struct fl_device *device, struct fl_error *error);
/* Frees every block, given back or not. */
void fl_memory_destroy(struct fl_memory *memory);

struct fl_device *fl_memory_device(struct fl_memory *memory);

/* Copies from a block to the host, and waits for it. The work that wrote it must have finished. */
int fl_memory_read(struct fl_memory *memory, void *to, const void *block, size_t bytes,
                   struct fl_error *error);

/* The same for a plane. Gives its pixels from malloc, and without padding. */
int fl_memory_read_plane(struct fl_memory *memory, const void *plane, struct fl_shape shape,
                         float **pixels, struct fl_error *error);

/* Tells a failed take() for lack of memory (0) from one on a lost device (-EIO). */
int fl_memory_fault(struct fl_memory *memory, struct fl_error *error);

#endif
