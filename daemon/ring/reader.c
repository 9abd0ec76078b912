/* Readers borrow the result buffers themselves. The pool grows by what each may hold, so one that
 * stalls keeps nothing that the pipeline needs. */
#include <errno.h>
#include <inttypes.h>

#include "daemon/log.h"
#include "daemon/ring/peer.h"
#include "daemon/shutdown.h"

_Static_assert(FL_MAX_POOL_BUFFERS <= FL_RING_MAX_CELL_INDEX + 1, "a buffer's index is its cell");

_Static_assert(FL_RING_READER_CELLS *FL_MAX_BATCH <= FL_RING_MAX_CELLS, "there is a cell for each");

static struct fl_cell *find_cell(struct fl_peer *peer, int count, uint64_t ticket)
{
    for (int i = 0; i < count; i++)
        if (peer->cells[i].ticket == ticket)
            return &peer->cells[i];
    return NULL;
}

static void take_back(struct fl_cell *cell)
{
    fl_buffer_release(cell->buffer);
    *cell = (struct fl_cell){0};
}

static void release(struct fl_peer *peer, struct fl_ring_descriptor descriptor)
{
    fl_monitor_enter(&peer->ring->monitor);
    struct fl_cell *cell =
        descriptor.ticket ? find_cell(peer, FL_RING_MAX_CELLS, descriptor.ticket) : NULL;
    const bool valid = cell && cell->buffer->index == descriptor.cell;
    if (valid)
        take_back(cell);
    fl_monitor_leave_changed(&peer->ring->monitor);
    if (!valid)
        fl_ledger_error(peer->ring->context.ledger,
                        "a reader of the ring released cell %u and ticket %" PRIu64
                        ", which it does not hold",
                        descriptor.cell, descriptor.ticket);
}

int fl_reader_serve(struct fl_peer *peer, struct fl_ring_descriptor hello, struct fl_error *error)
{
    (void)error;
    struct fl_ring *ring = peer->ring;

    const int count = hello.cell ? (int)hello.cell : FL_RING_READER_CELLS;

    fl_pool_extend(ring->results, count);
    fl_monitor_enter(&ring->monitor);
    peer->role = FL_PEER_READER;
    ring->readers++;
    peer->cell_count = count;
    peer->lossless =
        hello.kind == FL_RING_HOLD ||
        (hello.kind == FL_RING_READ && ring->context.config->overload == FL_OVERLOAD_BLOCK);
    /* Any other reader might sit on them, while the pipeline goes on to larger frames. */
    peer->takes_batches = peer->lossless && !hello.cell;
    fl_peer_send(peer, (struct fl_ring_descriptor){.kind = FL_RING_WELCOME, .cell = count}, NULL, 0,
                 -1);
    fl_monitor_leave(&ring->monitor);

    for (;;) {
        struct fl_ring_descriptor descriptor;
        const ssize_t got = fl_ring_receive(peer->socket, &descriptor, NULL, 0, NULL, 0);
        if (got == 0 && descriptor.kind == FL_RING_RELEASE)
            release(peer, descriptor);
        else if (got == 0 || got == -EBADMSG || got == -EMSGSIZE)
            fl_ledger_error(ring->context.ledger,
                            "a reader of the ring sent something other than a RELEASE");
        else
            break;
    }

    fl_monitor_enter(&ring->monitor);
    int held = 0;
    for (int i = 0; i < FL_RING_MAX_CELLS; i++) {
        held += peer->cells[i].ticket != 0;
        take_back(&peer->cells[i]);
    }
    ring->disconnects++;
    ring->readers--;
    peer->cell_count = 0;
    peer->role = FL_PEER_NEW;
    fl_monitor_leave_changed(&ring->monitor);
    fl_pool_extend(ring->results, -count);
    if (held && hello.kind != FL_RING_VIEW && !*ring->context.stopping)
        fl_log(FL_LOG_WARNING,
               "a reader of the ring left with %d results in hand, which may be lost", held);
    return 0;
}

/* Inside the monitor, as are the next two. Returns 0, -EAGAIN if the reader has no cell free or
 * no room in its socket, or another errno if it has left. */
static int offer(struct fl_peer *peer, const struct fl_result *result)
{
    struct fl_buffer *buffer = result->buffer;
    if (!buffer)
        return fl_peer_send(peer, (struct fl_ring_descriptor){.kind = FL_RING_EVENT},
                            result->header, result->header_length, -1);

    const int batch =
        peer->takes_batches ? fl_batch_frames(buffer->device, result->pixel_bytes) : 1;
    struct fl_cell *cell = find_cell(peer, peer->cell_count * batch, 0);
    if (!cell)
        return -EAGAIN;
    const struct fl_ring_descriptor descriptor = {
        .kind = FL_RING_RESULT,
        .cell = buffer->index,
        .offset = fl_result_fetch(result, FL_CODEC_NONE).offset,
        .ticket = ++peer->ring->tickets,
        .bytes = result->pixel_bytes,
    };
    const bool known = peer->known[buffer->index] == buffer->identity;
    const int rc = fl_peer_send(peer, descriptor, result->header, result->header_length,
                                known ? -1 : buffer->fd);
    if (rc == 0) {
        peer->known[buffer->index] = buffer->identity;
        *cell = (struct fl_cell){fl_buffer_hold(buffer), descriptor.ticket};
    }
    return rc;
}

/* Returns whether to offer again. A release ends the wait at once, but nothing tells of room in the
 * socket, so the wait is short. */
static bool await_room(struct fl_peer *peer)
{
    struct fl_ring *ring = peer->ring;
    if (!peer->lossless || *ring->context.stopping)
        return false;
    const int64_t since_ns = fl_now_ns();
    fl_monitor_wait(&ring->monitor, since_ns + FL_TICK_NS);
    ring->waited_ns += fl_now_ns() - since_ns;
    return peer->role == FL_PEER_READER;
}

bool fl_readers_put(struct fl_sink *sink, const struct fl_delivery *delivery)
{
    struct fl_ring *ring = (struct fl_ring *)sink;
    const struct fl_result *result = &delivery->results[0];
    bool all_held_have_it = true;
    fl_monitor_enter(&ring->monitor);
    for (struct fl_peer *peer = ring->peers; peer < ring->peers + FL_RING_MAX_PEERS; peer++) {
        if (peer->role != FL_PEER_READER)
            continue;
        int rc;
        while ((rc = offer(peer, result)) == -EAGAIN && await_room(peer))
            continue;
        if (result->buffer)
            ++*(rc == 0 ? &ring->sent : &ring->skipped);
        all_held_have_it &= rc != -EAGAIN || !peer->lossless || peer->role != FL_PEER_READER;
    }
    fl_monitor_leave(&ring->monitor);
    return all_held_have_it;
}

/** reference: ring Readers
 *
 * Each reader gets every result from the moment it attaches, and releases each cell when it is done
 * with it. If it holds all its cells, or leaves its socket full, what happens depends on how it
 * attached:
 *
 * | Attached with | The daemon |
 * |---|---|
 * | `READ` | waits until it releases a cell or disconnects; under `--overload drop` it skips the result instead |
 * | `HOLD`, as a lossless reader | always waits |
 * | `VIEW`, as a viewer | always skips the result |
 *
 * On a GPU, a reader that the daemon waits for, and that asked for the default number of cells, is
 * sent that many [batches](flags.md#batches) of small results before it has to release one.
 *
 * Skipped results are counted in `status`, and the reader sees a gap in `seq`.
 */
