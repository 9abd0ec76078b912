/* What the ring's own files share. */
#ifndef FL_DAEMON_RING_PEER_H
#define FL_DAEMON_RING_PEER_H

#include <string.h>
#include <sys/socket.h>

#include "daemon/ring/copy_queue.h"
#include "daemon/ring/ring.h"
#include "daemon/sockets/path_lock.h"
#include "proto/wire/ring.h"
#include "streams/batch.h"

enum {
    FL_RING_MAX_PEERS = 16,
    FL_RING_READER_CELLS = 4, /* unless it asks for another number */
    /* Processes take turns on a GPU, so a peer there needs many frames at a time. By default it
     * gets cells for so many bytes. */
    FL_RING_DEVICE_BYTES = 256 << 20,
};

/* A cell as a peer sees it. It is the peer's while it has a ticket. */
struct fl_cell {
    struct fl_buffer *buffer; /* NULL for a reader on the device */
    uint64_t ticket;
};

/* The peer's thread's, but for a reader's while egress is `filling` one. */
struct fl_device_cells {
    struct fl_shared_block blocks[FL_RING_MAX_CELLS];
    const _Atomic uint64_t *fences; /* the ticket under which the peer is done with each cell */
    int fences_fd;
};

struct fl_peer {
    struct fl_ring *ring;
    int socket;
    struct fl_thread thread;
    bool on_device; /* set before it has a role */
    struct fl_device_cells device_cells;

    /* Guarded by the ring's monitor. */
    enum {
        FL_PEER_NONE,
        FL_PEER_NEW,
        FL_PEER_PRODUCER,
        FL_PEER_READER,
        FL_PEER_GONE
    } role;
    int cell_count;
    struct fl_cell cells[FL_RING_MAX_CELLS];

    /* Of a producer. */
    size_t cell_bytes;
    struct fl_event *downloaded; /* on the device; only its thread uses this */
    bool sent_whole; /* its last frame since an end was no tile; only its thread uses this */
    int cells_in_pipeline;
    bool reading; /* it has a packet in hand, or may get one */
    /* Empty unless the frame in that cell is lost. Each is for the holder of the cell's buffer. */
    struct fl_error verdicts[FL_RING_MAX_CELLS];

    /* Of a reader. */
    bool lossless;                       /* the daemon waits for it */
    bool takes_batches;                  /* each of its cells stands for a batch of small results */
    uint64_t known[FL_MAX_POOL_BUFFERS]; /* the identity of what it has mapped for each cell */

    /* Of a reader on the device. */
    struct fl_copy_queue *copies;
    bool filling; /* egress is at work on it, outside the monitor */
    int next_cell;
    struct fl_error failure; /* why it cannot go on, or empty */
};

struct fl_ring {
    struct fl_sink sink;     /* for its readers */
    struct fl_source source; /* for its producers */
    struct fl_source_context context;
    struct fl_pool *results;
    _Atomic bool refusing;                    /* new frames */
    _Atomic int host_readers, device_readers; /* for those who take no lock */
    _Atomic size_t device_bytes;              /* in cells */
    int listener;
    struct fl_path_lock path_lock;

    struct fl_monitor monitor;
    uint64_t tickets;
    int64_t sent, skipped, disconnects, waited_ns;
    struct fl_peer peers[FL_RING_MAX_PEERS];
};

/* The peer's thread runs one of these until the peer hangs up, and all its cells are back. They
 * return a negative errno, and say why, to refuse it; or -EIO if the device is lost. */
int fl_producer_serve(struct fl_peer *peer, struct fl_ring_descriptor hello,
                      struct fl_error *error);
int fl_reader_serve(struct fl_peer *peer, struct fl_ring_descriptor hello, struct fl_error *error);

/* The sink's `put`. */
bool fl_readers_put(struct fl_sink *sink, const struct fl_delivery *delivery);

/* Before and after a peer on the device is served. It is to be closed even after a failure. */
int fl_device_cells_open(struct fl_peer *peer, struct fl_error *error);
void fl_device_cells_close(struct fl_peer *peer);
/* Gives a cell new memory, whose `fd` the caller closes. Returns 0 or -ENOMEM. */
int fl_device_cell_allocate(struct fl_peer *peer, int cell, size_t bytes, int *fd,
                            struct fl_error *error);
void fl_device_cell_free(struct fl_peer *peer, int cell);
/* Waits until the peer's own work on a cell that it has named rightly is done. Returns false if it
 * hangs up or the daemon stops before that. */
bool fl_device_cell_await(const struct fl_peer *peer, struct fl_ring_descriptor descriptor);

/* Never waits. */
static inline int fl_peer_send(const struct fl_peer *peer, struct fl_ring_descriptor descriptor,
                               const char *text, size_t length, int fd)
{
    return fl_ring_send(peer->socket, descriptor, text, length, fd, MSG_DONTWAIT);
}

static inline void fl_peer_welcome(const struct fl_peer *peer)
{
    const struct fl_ring_descriptor welcome = {.kind = FL_RING_WELCOME,
                                               .cell = peer->cell_count,
                                               .offset = peer->on_device ? FL_RING_ON_DEVICE : 0,
                                               .bytes = peer->cell_bytes};
    const char *gpu = peer->on_device ? peer->ring->context.device->gpu.text : "";
    fl_peer_send(peer, welcome, gpu, strlen(gpu),
                 peer->on_device ? peer->device_cells.fences_fd : -1);
}

#endif
