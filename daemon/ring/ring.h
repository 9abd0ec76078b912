/* The shared ring: peers on this host, who work in the daemon's pinned memory. ring.c
 * describes the exchange. Each peer has a thread, so that none can hold up another. */
#ifndef FL_DAEMON_RING_RING_H
#define FL_DAEMON_RING_RING_H

#include "daemon/pipeline/sink.h"
#include "daemon/pipeline/source.h"

struct fl_ring;

struct fl_ring_figures {
    int producers, readers;
    int cells_held;
    size_t producer_bytes;
    int reader_cells;
    bool is_held; /* the pipeline waits for one of the readers */
    int64_t sent, skipped;
    int64_t waited_ns;   /* for readers, in all */
    int64_t disconnects; /* of readers */
};

/* These belong to the control thread. The ring adds itself to the sources and to the sinks. After a
 * failure, too, it is to be closed. */
int fl_ring_open(struct fl_ring **out, const struct fl_source_context *context,
                 struct fl_pool *results, struct fl_sources *sources, struct fl_sinks *sinks,
                 struct fl_error *error);
/* Readable when fl_ring_admit() has a peer to take. */
int fl_ring_listener(const struct fl_ring *ring);
void fl_ring_admit(struct fl_ring *ring);
struct fl_ring_figures fl_ring_figures(struct fl_ring *ring);
/* Hangs up on all peers. Their frames must have left. */
void fl_ring_close(struct fl_ring *ring);

#endif
