/* Readers borrow the result buffers themselves. The pool grows by what each may hold, so one that
 * stalls keeps nothing that the pipeline needs. Device memory cannot be sealed against writing, so
 * readers there get copies, in cells of their own. */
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
    const bool valid =
        cell && descriptor.cell == (peer->on_device ? cell - peer->cells : cell->buffer->index);
    bool is_done = valid;
    if (valid && peer->on_device) {
        fl_monitor_leave(&peer->ring->monitor);
        is_done = fl_device_cell_await(peer, descriptor);
        fl_monitor_enter(&peer->ring->monitor);
    }
    if (is_done)
        take_back(cell);
    fl_monitor_leave_changed(&peer->ring->monitor);
    if (!valid)
        fl_ledger_error(peer->ring->context.ledger,
                        "a reader of the ring released cell %u and ticket %" PRIu64
                        ", which it does not hold",
                        descriptor.cell, descriptor.ticket);
}

static void exchange(struct fl_peer *peer, struct fl_ring_descriptor hello)
{
    struct fl_ring *ring = peer->ring;
    const int count = hello.cell ? (int)hello.cell : FL_RING_READER_CELLS;
    _Atomic int *readers = peer->on_device ? &ring->device_readers : &ring->host_readers;

    fl_pool_extend(ring->results, count);
    fl_monitor_enter(&ring->monitor);
    peer->role = FL_PEER_READER;
    ++*readers;
    peer->cell_count = count;
    peer->lossless =
        hello.kind == FL_RING_HOLD ||
        (hello.kind == FL_RING_READ && ring->context.config->overload == FL_OVERLOAD_BLOCK);
    /* Any other reader might sit on them, while the pipeline goes on to larger frames. */
    peer->takes_batches = peer->lossless && !hello.cell;
    fl_peer_welcome(peer);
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
    peer->role = FL_PEER_NEW;
    while (peer->filling)
        fl_monitor_wait(&ring->monitor, FL_FOREVER);
    int held = 0;
    for (int i = 0; i < FL_RING_MAX_CELLS; i++) {
        held += peer->cells[i].ticket != 0;
        take_back(&peer->cells[i]);
    }
    ring->disconnects++;
    --*readers;
    peer->cell_count = 0;
    fl_monitor_leave_changed(&ring->monitor);
    fl_pool_extend(ring->results, -count);
    if (held && hello.kind != FL_RING_VIEW && !*ring->context.stopping)
        fl_log(FL_LOG_WARNING,
               "a reader of the ring left with %d results in hand, which may be lost", held);
}

int fl_reader_serve(struct fl_peer *peer, struct fl_ring_descriptor hello, struct fl_error *error)
{
    const int rc = peer->on_device ? fl_copy_queue_start(&peer->copies, &peer->ring->context,
                                                         peer->socket, error)
                                   : 0;
    if (rc == 0)
        exchange(peer, hello);
    fl_copy_queue_stop(peer->copies);
    return *peer->failure.text ? fl_fail(error, -ENOMEM, "%s", peer->failure.text) : rc;
}

/* Cells take turns, so that all get their memory with the first results. */
static int free_device_cell(const struct fl_peer *peer, size_t bytes)
{
    const int most =
        FL_CLAMP(FL_RING_DEVICE_BYTES / bytes, FL_RING_READER_CELLS, FL_RING_MAX_CELLS);
    const int count = peer->takes_batches ? most : peer->cell_count;
    for (int i = 0; i < count; i++) {
        const int cell = (peer->next_cell + i) % count;
        if (!peer->cells[cell].ticket)
            return cell;
    }
    return -EAGAIN;
}

static int queue_for_device(struct fl_peer *peer, const struct fl_result *result,
                            struct fl_ring_descriptor descriptor)
{
    const int cell = (int)descriptor.cell;
    const struct fl_shared_block *block = &peer->device_cells.blocks[cell];
    int fd = -1;
    if (block->size < descriptor.bytes) {
        if (block->address) /* A reader that guesses its ticket can release a cell too soon. */
            fl_copy_queue_await(peer->copies, descriptor.cell);
        FL_TRY(fl_device_cell_allocate(peer, cell, descriptor.bytes, &fd, &peer->failure));
    }
    return fl_copy_queue_add(peer->copies, descriptor, result, block->address, fd, &peer->failure);
}

/* As offer(), but it leaves the monitor while it calls on the device. */
static int offer_on_device(struct fl_peer *peer, const struct fl_result *result)
{
    struct fl_ring *ring = peer->ring;
    if (*peer->failure.text)
        return -EPIPE; /* nothing may follow what it has missed */
    const int cell = result->buffer ? free_device_cell(peer, result->pixel_bytes) : 0;
    if (cell < 0 || fl_copy_queue_is_full(peer->copies))
        return -EAGAIN;
    struct fl_ring_descriptor descriptor = {.kind = FL_RING_EVENT};
    if (result->buffer) {
        descriptor = (struct fl_ring_descriptor){.kind = FL_RING_RESULT,
                                                 .cell = cell,
                                                 .ticket = ++ring->tickets,
                                                 .bytes = result->pixel_bytes};
        peer->cells[cell].ticket = descriptor.ticket;
        peer->next_cell = cell + 1;
    }

    peer->filling = true;
    fl_monitor_leave(&ring->monitor);
    const int rc = queue_for_device(peer, result, descriptor);
    if (rc < 0)
        shutdown(peer->socket, SHUT_RD); /* so that its thread ends, and tells it why */
    fl_monitor_enter(&ring->monitor);
    peer->filling = false;
    if (peer->role != FL_PEER_READER) {
        fl_monitor_leave_changed(&ring->monitor);
        fl_monitor_enter(&ring->monitor);
    }
    return rc;
}

/* Inside the monitor, as is the next. Returns 0, -EAGAIN if the reader has no cell free or
 * no room in its socket, or another errno if it has left. */
static int offer(struct fl_peer *peer, const struct fl_result *result)
{
    struct fl_buffer *buffer = result->buffer;
    if (peer->on_device)
        return offer_on_device(peer, result);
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
