/* What the ring's own files share. */
#ifndef FL_DAEMON_RING_PEER_H
#define FL_DAEMON_RING_PEER_H

#include <sys/socket.h>

#include "daemon/ring/ring.h"
#include "daemon/sockets/path_lock.h"
#include "proto/wire/ring.h"
#include "streams/batch.h"

enum {
    FL_RING_MAX_PEERS = 16,
    FL_RING_READER_CELLS = 4, /* unless it asks for another number */
};

/* A cell as a peer sees it. It is the peer's while it has a ticket. */
struct fl_cell {
    struct fl_buffer *buffer;
    uint64_t ticket;
};

struct fl_peer {
    struct fl_ring *ring;
    int socket;
    struct fl_thread thread;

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
    bool sent_whole; /* its last frame since an end was no tile; only its thread uses this */
    int cells_in_pipeline;
    bool reading; /* it has a packet in hand, or may get one */
    /* Empty unless the frame in that cell is lost. Each is for the holder of the cell's buffer. */
    struct fl_error verdicts[FL_RING_MAX_CELLS];

    /* Of a reader. */
    bool lossless;                       /* the daemon waits for it */
    bool takes_batches;                  /* each of its cells stands for a batch of small results */
    uint64_t known[FL_MAX_POOL_BUFFERS]; /* the identity of what it has mapped for each cell */
};

struct fl_ring {
    struct fl_sink sink;     /* for its readers */
    struct fl_source source; /* for its producers */
    struct fl_source_context context;
    struct fl_pool *results;
    _Atomic bool refusing; /* new frames */
    _Atomic int readers;   /* for those who take no lock */
    int listener;
    struct fl_path_lock path_lock;

    struct fl_monitor monitor;
    uint64_t tickets;
    int64_t sent, skipped, disconnects, waited_ns;
    struct fl_peer peers[FL_RING_MAX_PEERS];
};

/* The peer's thread runs one of these until the peer hangs up, and all its cells are back. They
 * return a negative errno, and say why, to refuse it. */
int fl_producer_serve(struct fl_peer *peer, struct fl_ring_descriptor hello,
                      struct fl_error *error);
int fl_reader_serve(struct fl_peer *peer, struct fl_ring_descriptor hello, struct fl_error *error);

/* The sink's `put`. */
bool fl_readers_put(struct fl_sink *sink, const struct fl_delivery *delivery);

/* Never waits. */
static inline int fl_peer_send(const struct fl_peer *peer, struct fl_ring_descriptor descriptor,
                               const char *text, size_t length, int fd)
{
    return fl_ring_send(peer->socket, descriptor, text, length, fd, MSG_DONTWAIT);
}

#endif
