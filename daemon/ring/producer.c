/* A producer's cells are its own pool of buffers, so whatever it does costs only its own frames. */
#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "daemon/input/tile.h"
#include "daemon/ring/peer.h"
#include "daemon/tiles/assembler.h"
#include "proto/dialects/read.h"

/* Inside the monitor. `fd` is -1 once the peer has the cell's memory. */
static void grant(struct fl_peer *peer, struct fl_buffer *buffer, int fd)
{
    struct fl_cell *cell = &peer->cells[buffer->index];
    *cell = (struct fl_cell){buffer, ++peer->ring->tickets};
    const struct fl_ring_descriptor descriptor = {.kind = FL_RING_GRANT,
                                                  .cell = buffer->index,
                                                  .ticket = cell->ticket,
                                                  .bytes = peer->cell_bytes};
    char *verdict = peer->verdicts[buffer->index].text;
    /* There is room for a grant of every cell, unless the peer uses grants that it has not read. */
    if (fl_peer_send(peer, descriptor, verdict, strlen(verdict), fd) < 0)
        shutdown(peer->socket, SHUT_RDWR);
    *verdict = '\0';
}

static void cell_returned(struct fl_buffer *buffer)
{
    struct fl_peer *peer = buffer->owner;
    fl_monitor_enter(&peer->ring->monitor);
    peer->cells_in_pipeline--;
    grant(peer, buffer, -1);
    if (peer->reading)
        fl_monitor_leave(&peer->ring->monitor);
    else
        fl_monitor_leave_changed(&peer->ring->monitor);
}

/* Takes the cell that the descriptor names from the peer. Returns NULL if it does not hold it. */
static struct fl_buffer *take_cell(struct fl_peer *peer, struct fl_ring_descriptor descriptor)
{
    struct fl_buffer *buffer = NULL;
    fl_monitor_enter(&peer->ring->monitor);
    if (descriptor.cell < (uint32_t)peer->cell_count && descriptor.ticket &&
        descriptor.ticket == peer->cells[descriptor.cell].ticket) {
        buffer = fl_buffer_hold(peer->cells[descriptor.cell].buffer);
        peer->cells[descriptor.cell].ticket = 0;
        peer->cells_in_pipeline++;
    }
    fl_monitor_leave(&peer->ring->monitor);
    return buffer;
}

static struct fl_origin origin_of(const struct fl_peer *peer)
{
    return (struct fl_origin){peer->ring->context.config->inputs.count, peer->socket};
}

static void reject(struct fl_peer *peer, const struct fl_error *why)
{
    fl_intake_reject(peer->ring->context.intake, origin_of(peer), FL_REJECTED_DESCRIPTOR,
                     why->text);
}

static void take_end(struct fl_peer *peer, const struct fl_header *end)
{
    const struct fl_source_context *context = &peer->ring->context;
    if (peer->sent_whole)
        fl_intake_end(context->intake, end, origin_of(peer));
    else
        fl_assembler_end(context->assembler, end, origin_of(peer));
    peer->sent_whole = false;
}

/* Tiles are put together on the host, and bytes are swapped there. */
static bool stays_on_device(const struct fl_peer *peer, const struct fl_header *header)
{
    return peer->on_device && !fl_is_tile(header) && !header->swapped;
}

static void download(struct fl_peer *peer, struct fl_buffer *buffer, size_t bytes)
{
    struct fl_error fault;
    if (fl_copy_aside(buffer->device, buffer->data, buffer->block, bytes, peer->downloaded,
                      &fault) < 0)
        fl_ledger_abandon(peer->ring->context.ledger, &fault);
}

/* Reads a packet like a message of the native dialect. Returns its frame, if it has a whole one and
 * the intake admits it. A tile is copied out of its cell. `buffer` is NULL for an event. */
static struct fl_message *admit(struct fl_peer *peer, const struct fl_parts *parts,
                                struct fl_buffer *buffer, bool is_filled)
{
    struct fl_error *verdict = buffer ? &peer->verdicts[buffer->index] : NULL;
    struct fl_intake *intake = peer->ring->context.intake;
    const struct fl_dialect_reader reader = {&fl_dialect_native, "",
                                             (size_t)peer->ring->context.config->max_frame_bytes};
    struct fl_reading reading;
    struct fl_error why;

    int rc = fl_dialect_read(&reader, parts, &reading, &why);
    if (rc == 0 && reading.header.kind == FL_MESSAGE_END)
        take_end(peer, &reading.header);
    if (rc == 0 && reading.header.kind != FL_MESSAGE_FRAME)
        return NULL;
    if (rc == 0 && reading.pixels.codec != FL_CODEC_NONE)
        rc = fl_fail(&why, -EINVAL, "the pixels in a cell of the ring cannot be compressed");
    if (rc == 0 && !is_filled)
        rc = fl_fail(&why, -EINVAL, "its producer or the daemon ended before its cell was filled");
    if (rc == 0 && buffer && peer->on_device && !stays_on_device(peer, &reading.header))
        download(peer, buffer, reading.pixels.bytes);
    peer->sent_whole = rc == 0 ? !fl_is_tile(&reading.header) : peer->sent_whole;
    if (fl_is_tile(&reading.header)) {
        struct fl_tile_taker taker = {&peer->ring->context};
        if (!fl_tile_take(&taker, &reading, origin_of(peer), rc, &why))
            fl_verdict_set(verdict, FL_REJECTED_HEADER, why.text);
        return NULL;
    }
    struct fl_message *frame = fl_intake_admit(intake, &reading.header, origin_of(peer), rc, &why);
    if (frame)
        frame->verdict = verdict;
    else
        fl_verdict_set(verdict, rc < 0 ? FL_REJECTED_HEADER : FL_DROPPED_OVERLOAD, why.text);
    return frame;
}

static void take_frame(struct fl_peer *peer, struct fl_ring_descriptor descriptor,
                       struct fl_part header)
{
    struct fl_error why;

    struct fl_buffer *buffer = take_cell(peer, descriptor);
    struct fl_error *verdict = buffer ? &peer->verdicts[buffer->index] : NULL;
    if (!buffer || descriptor.bytes > peer->cell_bytes || descriptor.offset) {
        if (buffer)
            fl_error_set(&why,
                         "a ring descriptor has %" PRIu64 " bytes at offset %u in a cell of %zu",
                         descriptor.bytes, descriptor.offset, peer->cell_bytes);
        else
            fl_error_set(&why,
                         "a ring descriptor names cell %u and ticket %" PRIu64
                         ", which its producer does not hold",
                         descriptor.cell, descriptor.ticket);
        reject(peer, &why);
        fl_verdict_set(verdict, FL_REJECTED_DESCRIPTOR, why.text);
        fl_buffer_release(buffer);
        return;
    }

    const struct fl_parts parts = {2, {header, {buffer->data, descriptor.bytes}}};
    const bool is_filled = !peer->on_device || fl_device_cell_await(peer, descriptor);
    struct fl_message *frame = admit(peer, &parts, buffer, is_filled);
    if (!frame) {
        fl_buffer_release(buffer);
        return;
    }
    if (frame->header.swapped)
        fl_dtype_swap(frame->header.dtype, buffer->data, buffer->data,
                      fl_shape_pixels(frame->header.shape));
    fl_message_set_pixels(frame, buffer);
    if (stays_on_device(peer, &frame->header))
        fl_message_use_block(frame);
    fl_intake_put(peer->ring->context.intake, frame);
}

/* The descriptor and the header are read into our own memory, so the peer cannot change them once
 * they are checked. `text` has one byte more than a header may. */
static void read_packets(struct fl_peer *peer, char *text)
{
    struct fl_arrivals arrivals = {0};
    for (bool is_shut = false;;) {
        struct fl_ring_descriptor descriptor;
        const ssize_t got = fl_ring_receive(peer->socket, &descriptor, text,
                                            FL_MAX_HEADER_BYTES + 1, NULL, MSG_DONTWAIT);
        const bool is_packet = got >= 0 || got == -EBADMSG || got == -EMSGSIZE;
        if (!is_packet && is_shut)
            return;
        if (!is_packet && (got != -EAGAIN || peer->ring->refusing)) {
            /* A packet may have come since that look. From now on the peer's sends fail. */
            shutdown(peer->socket, SHUT_RD);
            is_shut = true;
            continue;
        }
        if (!is_packet) {
            if (fl_arrivals_may_prepare(&arrivals, fl_now_ns()))
                fl_header_warm_up();
            else if (peer->ring->context.config->spin)
                sched_yield();
            else
                fl_arrivals_poll(&arrivals, peer->socket, FL_FOREVER);
            continue;
        }

        fl_arrivals_add(&arrivals, fl_now_ns());
        const struct fl_part header = {text, got < 0 ? FL_MAX_HEADER_BYTES + 1 : (size_t)got};
        if (got != -EBADMSG && descriptor.kind == FL_RING_FRAME)
            take_frame(peer, descriptor, header);
        else if (got != -EBADMSG && descriptor.kind == FL_RING_EVENT)
            admit(peer, &(struct fl_parts){1, {header}}, NULL,
                  false); /* one part is never a frame */
        else
            reject(peer, &(struct fl_error){
                             "a producer's packet has no descriptor of a FRAME or an EVENT"});
    }
}

/* The buffer's `fd` is that of the memory which the peer fills. On the device that is its `block`,
 * and its `data` serves those who need the frame on the host. */
static int make_cell(struct fl_peer *peer, struct fl_buffer *buffer, int index,
                     struct fl_error *error)
{
    *buffer = (struct fl_buffer){.returned = cell_returned, .owner = peer, .index = index};
    FL_TRY(fl_buffer_map(buffer, peer->ring->context.device, peer->cell_bytes,
                         peer->on_device ? FL_PRIVATE : FL_SHARED_WRITABLE, error));
    if (!peer->on_device)
        return 0;
    int fd;
    FL_TRY(fl_device_cell_allocate(peer, index, peer->cell_bytes, &fd, error));
    buffer->block = peer->device_cells.blocks[index].address;
    buffer->fd = fd;
    return 0;
}

static void exchange(struct fl_peer *peer, struct fl_buffer *buffers, int count, char *text)
{
    struct fl_monitor *monitor = &peer->ring->monitor;
    fl_monitor_enter(monitor);
    peer->role = FL_PEER_PRODUCER;
    peer->reading = true;
    peer->sent_whole = false;
    peer->cell_count = count;
    fl_peer_welcome(peer);
    for (int i = 0; i < count; i++)
        grant(peer, &buffers[i], buffers[i].fd);
    fl_monitor_leave(monitor);

    read_packets(peer, text);

    fl_monitor_enter(monitor);
    peer->reading = false;
    while (peer->cells_in_pipeline)
        fl_monitor_wait(monitor, FL_FOREVER);
    peer->cell_count = 0;
    fl_monitor_leave(monitor);
}

int fl_producer_serve(struct fl_peer *peer, struct fl_ring_descriptor hello, struct fl_error *error)
{
    const struct fl_source_context *context = &peer->ring->context;
    if (hello.bytes == 0 || hello.bytes > (uint64_t)context->config->max_frame_bytes)
        return fl_fail(error, -EINVAL,
                       "it asks for cells of %" PRIu64 " bytes, expected 1 to %" PRId64
                       " (--max-frame-bytes)",
                       hello.bytes, context->config->max_frame_bytes);
    peer->cell_bytes = hello.bytes;

    /* One more than an input has buffers, for the producer to fill meanwhile. */
    const int usual =
        (fl_source_buffers(context->config) + 1) * fl_batch_frames(context->device, hello.bytes);
    const int least = peer->on_device ? (int)(FL_RING_DEVICE_BYTES / hello.bytes) : 0;
    const int count =
        hello.cell ? (int)hello.cell : FL_MIN(FL_MAX(usual, least), FL_RING_MAX_CELLS);
    struct fl_buffer buffers[FL_RING_MAX_CELLS] = {0};
    char *text = malloc(FL_MAX_HEADER_BYTES + 1);
    int rc = text ? 0 : fl_fail(error, -ENOMEM, "there is no memory");
    if (rc == 0 && peer->on_device)
        rc = context->device->create_event(context->device, 0, &peer->downloaded, error);
    for (int i = 0; rc == 0 && i < count; i++)
        rc = make_cell(peer, &buffers[i], i, error);
    if (rc == 0)
        exchange(peer, buffers, count, text);

    for (int i = 0; i < count; i++) {
        if (peer->on_device)
            buffers[i].block = NULL; /* which is not the buffer's to free */
        fl_buffer_unmap(&buffers[i]);
    }
    if (peer->downloaded)
        context->device->destroy_event(context->device, peer->downloaded);
    free(text);
    return rc;
}

/** reference: ring Producers
 *
 * A producer fills a cell that it was granted and sends it as a `FRAME`. The pixels cannot be
 * compressed. The daemon grants the cell again when the frame has been processed, dropped or
 * rejected. So a producer that has all its cells back knows that the daemon has taken every frame.
 * To send frames larger than its cells, it waits for that and attaches again.
 *
 * If the frame was lost, up to 511 bytes of text follow that `GRANT`: `rejected: ` or `dropped: `,
 * and the reason.
 *
 * The cell of a [tile](protocol.md#tiles) comes back as soon as it is copied into its frame. A
 * producer for each module therefore also shares that copying among as many threads. To learn
 * whether the chain took those frames, it needs [proof of delivery](python.md#delivery).
 *
 * A descriptor with a wrong or stale cell or ticket is rejected, counted under the cause
 * `descriptor`, and takes no cell from anyone. If a producer disconnects or is killed, the frames
 * that it has sent are still processed.
 */
