/* A peer's socket to the shared ring, and the memory that comes over it. */
#ifndef FL_CLIENTS_LIB_ATTACHMENT_H
#define FL_CLIENTS_LIB_ATTACHMENT_H

#include "base/arrivals.h"
#include "base/text.h"
#include "clients/lib/gpu.h"
#include "clients/lib/library.h"
#include "proto/wire/ring.h"

struct fl_attachment {
    const struct fl_lanes *lanes;
    int socket; /* -1 while detached */
    int cells;  /* as agreed */
    bool writable;
    struct fl_arrivals arrivals; /* of the results */
    struct fl_shared_block mappings[FL_RING_MAX_CELL_INDEX + 1];
    struct fl_shared_block fences; /* only if the cells are the device's */
    struct fl_gpu gpu;             /* open only if that is a GPU */
};

/* Attaches as `kind`; `bytes` is the size of a producer's cells. After a failure it is detached. */
int fl_attachment_open(struct fl_attachment *attachment, const struct fl_lanes *lanes,
                       enum fl_ring_kind kind, size_t bytes);

/* `text` may be NULL. */
int fl_attachment_send(struct fl_attachment *attachment, struct fl_ring_descriptor descriptor,
                       const struct fl_text *text, int64_t deadline);

/* Returns the length of the next packet's text, or -EAGAIN, unworded, if none is there. The memory
 * that a GRANT or a RESULT names has then been mapped. */
ssize_t fl_attachment_take(struct fl_attachment *attachment, struct fl_ring_descriptor *descriptor,
                           char *text, size_t size);

/* Lets the daemon act on a FRAME or RELEASE, once the program's work on the GPU is done. Any
 * thread. */
int fl_attachment_set_fence(const struct fl_attachment *attachment, struct fl_ring_descriptor cell);

/* Waits for a packet. May return early, and does when spinning. */
void fl_attachment_wait(struct fl_attachment *attachment, int64_t deadline);

/* Words the failure of a wait for the daemon, and returns -ETIMEDOUT. */
int fl_attachment_stalled(const struct fl_attachment *attachment);

/* Hangs up and unmaps every cell, unless it is detached. */
void fl_attachment_close(struct fl_attachment *attachment);

#endif
