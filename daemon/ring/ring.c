#include "daemon/ring/ring.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/ring/peer.h"

enum {
    HELLO_TIMEOUT_MS = 2000
};

#define FOR_EACH_PEER(peer, ring)                                                             \
    for (struct fl_peer * (peer) = (ring)->peers; (peer) < (ring)->peers + FL_RING_MAX_PEERS; \
         (peer)++)

static void refuse(struct fl_ring *ring, int socket, const char *reason)
{
    fl_ledger_error(ring->context.ledger, "a peer of the ring was refused: %s", reason);
    fl_ring_send(socket, (struct fl_ring_descriptor){.kind = FL_RING_REFUSE}, reason,
                 strlen(reason), -1, MSG_DONTWAIT);
}

static int serve(struct fl_peer *peer, struct fl_error *error)
{
    struct fl_ring_descriptor hello;
    if (poll(&(struct pollfd){peer->socket, POLLIN}, 1, HELLO_TIMEOUT_MS) <= 0)
        return fl_fail(error, -ETIMEDOUT, "it did not say what it wants within two seconds");
    const ssize_t got = fl_ring_receive(peer->socket, &hello, NULL, 0, NULL, 0);
    if (got == -EPIPE)
        return 0;
    if (got < 0 || (hello.kind != FL_RING_PRODUCE && hello.kind != FL_RING_READ &&
                    hello.kind != FL_RING_VIEW && hello.kind != FL_RING_HOLD))
        return fl_fail(error, -EPROTO,
                       "its first packet is not PRODUCE, READ, VIEW or HOLD of version 1");
    if (hello.cell > FL_RING_MAX_CELLS)
        return fl_fail(error, -EINVAL, "it asks for %u cells, and a peer can have %d", hello.cell,
                       FL_RING_MAX_CELLS);

    peer->on_device = hello.offset == FL_RING_ON_DEVICE;
    int rc = peer->on_device ? fl_device_cells_open(peer, error) : 0;
    if (rc == 0)
        rc = hello.kind == FL_RING_PRODUCE ? fl_producer_serve(peer, hello, error)
                                           : fl_reader_serve(peer, hello, error);
    if (rc == -EIO)
        fl_ledger_abandon(peer->ring->context.ledger, error);
    fl_device_cells_close(peer);
    return rc;
}

static void *run_peer(void *context)
{
    struct fl_peer *peer = context;
    struct fl_error error;
    if (serve(peer, &error) < 0)
        refuse(peer->ring, peer->socket, error.text);

    shutdown(peer->socket, SHUT_RDWR);
    fl_monitor_enter(&peer->ring->monitor);
    peer->role = FL_PEER_GONE;
    peer->reading = false;
    fl_monitor_leave_changed(&peer->ring->monitor);
    return NULL;
}

static void forget(struct fl_peer *peer)
{
    if (!peer->thread.started)
        return;
    fl_thread_join(&peer->thread);
    close(peer->socket);
}

static struct fl_peer *free_place(struct fl_ring *ring)
{
    struct fl_peer *place = NULL;
    fl_monitor_enter(&ring->monitor);
    FOR_EACH_PEER (peer, ring)
        if (!place && (peer->role == FL_PEER_NONE || peer->role == FL_PEER_GONE))
            place = peer;
    fl_monitor_leave(&ring->monitor);
    if (place)
        forget(place);
    return place;
}

/* It would inherit the control thread's priority, and needs that of the frame path. */
static int start_thread(struct fl_peer *peer, struct fl_error *error)
{
    const int priority = peer->ring->context.config->realtime;
    FL_TRY(fl_thread_start(&peer->thread, "fl-ring", run_peer, peer, error));
    if (priority)
        pthread_setschedparam(peer->thread.id, SCHED_FIFO, &(struct sched_param){priority});
    return 0;
}

void fl_ring_admit(struct fl_ring *ring)
{
    const int socket = accept4(ring->listener, NULL, NULL, SOCK_CLOEXEC);
    if (socket < 0)
        return;

    struct fl_error error;
    struct fl_peer *peer = free_place(ring);
    int rc = fl_fail(&error, -EMFILE, "the ring has %d peers already", FL_RING_MAX_PEERS);
    if (peer) {
        fl_monitor_enter(&ring->monitor);
        *peer = (struct fl_peer){ring, socket, .role = FL_PEER_NEW};
        rc = start_thread(peer, &error);
        if (rc < 0)
            peer->role = FL_PEER_NONE;
        fl_monitor_leave(&ring->monitor);
    }
    if (rc < 0) {
        refuse(ring, socket, error.text);
        close(socket);
    }
}

static struct fl_ring *ring_of(struct fl_source *source)
{
    return (struct fl_ring *)((char *)source - offsetof(struct fl_ring, source));
}

/* The frames that producers have sent already are still taken. */
static void refuse_frames(struct fl_source *source)
{
    struct fl_ring *ring = ring_of(source);
    ring->refusing = true;
    fl_path_lock_release(&ring->path_lock);
    fl_monitor_enter(&ring->monitor);
    FOR_EACH_PEER (peer, ring)
        if (peer->role == FL_PEER_NEW || peer->role == FL_PEER_PRODUCER)
            shutdown(peer->socket, SHUT_RD);
    fl_monitor_leave(&ring->monitor);
}

static bool has_stopped(struct fl_source *source)
{
    struct fl_ring *ring = ring_of(source);
    bool reading = false;
    fl_monitor_enter(&ring->monitor);
    FOR_EACH_PEER (peer, ring)
        reading |= peer->reading;
    fl_monitor_leave(&ring->monitor);
    return !reading;
}

static void stop(struct fl_source *source)
{
    while (!has_stopped(source))
        sched_yield();
}

/* At least those of one usual producer, so that the budget is known before it comes. */
static void add_producers_footprint(struct fl_source *source, struct fl_footprint *footprint)
{
    struct fl_ring *ring = ring_of(source);
    const size_t bytes = fl_ring_figures(ring).producer_bytes;
    footprint->pinned +=
        FL_MAX(bytes, (fl_source_buffers(ring->context.config) + 1) *
                          fl_batch_bytes(ring->context.device, footprint->frame_bytes));
}

static void add_readers_footprint(struct fl_sink *sink, struct fl_footprint *footprint)
{
    struct fl_ring *ring = (struct fl_ring *)sink;
    footprint->result_buffers += FL_MAX(fl_ring_figures(ring).reader_cells, FL_RING_READER_CELLS);
    footprint->device += ring->device_bytes;
}

static void add_demand(struct fl_sink *sink, int64_t seq, struct fl_demand *demand)
{
    (void)seq;
    const struct fl_ring *ring = (struct fl_ring *)sink;
    if (ring->host_readers)
        demand->images[FL_CODEC_NONE] |= sink->pictures;
    demand->on_device |= ring->device_readers > 0;
}

int fl_ring_open(struct fl_ring **out, const struct fl_source_context *context,
                 struct fl_pool *results, struct fl_sources *sources, struct fl_sinks *sinks,
                 struct fl_error *error)
{
    const char *path = context->config->ring;
    struct fl_ring *ring = *out = calloc(1, sizeof *ring);
    if (!ring)
        return fl_fail(error, -ENOMEM, "no memory for the ring");
    ring->sink =
        (struct fl_sink){fl_readers_put, NULL, add_demand, add_readers_footprint, .pictures = 1};
    ring->source = (struct fl_source){refuse_frames, has_stopped, stop, add_producers_footprint};
    ring->context = *context;
    ring->results = results;
    ring->listener = -1;
    fl_monitor_init(&ring->monitor, context->config->spin);
    fl_sources_add(sources, &ring->source);
    fl_sinks_add(sinks, &ring->sink);

    const int rc = fl_path_lock_take(&ring->path_lock, path, error);
    if (rc < 0)
        return rc;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    ring->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (ring->listener < 0 ||
        bind(ring->listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(ring->listener, FL_RING_MAX_PEERS) < 0)
        return fl_fail(error, -EIO, "cannot listen on %s: %s", path, strerror(errno));
    return 0;
}

int fl_ring_listener(const struct fl_ring *ring)
{
    return ring->listener;
}

struct fl_ring_figures fl_ring_figures(struct fl_ring *ring)
{
    fl_monitor_enter(&ring->monitor);
    struct fl_ring_figures figures = {.sent = ring->sent,
                                      .skipped = ring->skipped,
                                      .disconnects = ring->disconnects,
                                      .waited_ns = ring->waited_ns};
    FOR_EACH_PEER (peer, ring) {
        for (int i = 0; peer->cell_count && i < FL_RING_MAX_CELLS; i++)
            figures.cells_held += peer->cells[i].ticket != 0;
        if (peer->role == FL_PEER_PRODUCER) {
            figures.producers++;
            figures.producer_bytes += peer->cell_count * peer->cell_bytes;
        } else if (peer->role == FL_PEER_READER) {
            figures.readers++;
            figures.is_held |= peer->lossless;
            figures.reader_cells += peer->cell_count;
        }
    }
    fl_monitor_leave(&ring->monitor);
    return figures;
}

void fl_ring_close(struct fl_ring *ring)
{
    if (!ring)
        return;
    FOR_EACH_PEER (peer, ring) {
        /* Only for reading: a producer is still to be told that its last frames are done. */
        if (peer->thread.started)
            shutdown(peer->socket, SHUT_RD);
        forget(peer);
    }
    if (ring->listener >= 0)
        close(ring->listener);
    fl_path_lock_release(&ring->path_lock);
    fl_monitor_destroy(&ring->monitor);
    free(ring);
}

/** reference: ring introduction
 *
 * With `--ring PATH`, programs on the daemon's host write frames straight into its pinned memory,
 * and read results from it. No pixel is copied on the host, which is the only way to reach the
 * speed of the PCIe link. The ring works with the CPU back end too.
 *
 * A program that sends frames is a **producer**, and one that takes results is a **reader**. A
 * **cell** is a block of shared memory that holds one frame or one result. Up to 16 programs can be
 * attached at a time, and anyone who may write to the socket file can attach.
 *
 * The [clients](clients.md) offer the ring as the endpoint `ring://PATH`, through the same calls as
 * ZeroMQ. The endpoint takes these options:
 *
 * | Option | Meaning |
 * |---|---|
 * | `queue=N` | how many cells the program may hold, up to 32. The default is `--slots` + `--reorder` + 2 for a producer, and 4 for a reader. On a GPU, a producer of small frames gets that many [batches](flags.md#batches) of cells |
 * | `pub` | makes a reader a viewer, for which the daemon never waits |
 * | `gpu` | puts the program's cells into [device memory](#device-memory) |
 *
 * One program cannot damage the cells of another. Every cell on the host is a memfd that is sealed
 * against shrinking and growing. Result cells that readers share are also sealed against writing.
 * A program that disconnects or is killed gives all its cells back.
 */

/** reference: ring Packets
 *
 * You need this section only to write a client of your own. PATH is a Unix socket of type
 * `SOCK_SEQPACKET`. Each packet starts with a little-endian descriptor of 32 bytes. In some kinds
 * of packet, text follows it.
 *
 * | Offset | Field | Type |
 * |---|---|---|
 * | 0 | `magic` | the bytes `FLR1` |
 * | 4 | `kind` | uint32 |
 * | 8 | `cell` | uint32 |
 * | 12 | `offset` | uint32 |
 * | 16 | `ticket` | uint64 |
 * | 24 | `bytes` | uint64 |
 *
 * | Kind | Sent by | Meaning |
 * |---|---|---|
 * | 1 `PRODUCE` | a producer, first | asks for `cell` cells (0 for the default) of `bytes` each |
 * | 2 `READ`, 3 `VIEW`, 11 `HOLD` | a reader, first | asks for results, `cell` at a time (0 for the default): as a reader, a viewer or a lossless reader |
 * | 4 `WELCOME` | the daemon | agrees to `cell` cells |
 * | 5 `REFUSE` | the daemon | the reason follows as text, and the daemon then disconnects |
 * | 6 `GRANT` | the daemon | the producer may fill `cell`, which has `bytes`, and send it with `ticket`; text follows if the cell's last frame was [lost](#producers) |
 * | 7 `FRAME` | a producer | `cell` holds `bytes` of pixels from its start; the frame's JSON [header](protocol.md) follows |
 * | 8 `RESULT` | the daemon | `cell` (below 1024) holds `bytes` of pixels at `offset`; the result's header follows |
 * | 9 `RELEASE` | a reader | gives back `cell`, with the `ticket` that it came with |
 * | 10 `EVENT` | a producer or the daemon | the header of an end of series follows |
 *
 * The first packet has to come within two seconds of connecting.
 *
 * A `GRANT` or `RESULT` carries a file descriptor (`SCM_RIGHTS`) when the cell's memory is new to
 * the program. Map all of it, shared, in place of what that cell had before. Readers map it
 * read-only.
 *
 * An `offset` of 1 in the first packet asks for [device memory](#device-memory), and the `WELCOME`
 * has the same. Its text is the GPU's UUID, or empty if the cells are to be mapped as host memory.
 * On a GPU, a cell's file descriptor is for `cuMemImportFromShareableHandle`, and its size is that
 * packet's `bytes`, rounded up to the least granularity. The `WELCOME` carries the file of the
 * **fences**: a uint64 for each cell, in host memory. The daemon acts on a `FRAME` or a `RELEASE`
 * only when the cell's fence holds its `ticket`. The clients record an event for all their work,
 * and have a stream write the ticket after that event.
 */
