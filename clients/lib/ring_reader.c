/* Receives through the shared ring. Results stay in the daemon's memory. */
#include <errno.h>
#include <stdlib.h>

#include "clients/lib/attachment.h"
#include "clients/lib/transport.h"

struct ring_reader {
    struct fl_reader base;
    struct fl_attachment ring;
    _Atomic bool has_stuck_cell; /* whose fence could not be set */
};

static struct fl_attachment *ring_of(struct fl_reader *base)
{
    return &((struct ring_reader *)base)->ring;
}

static int take(struct fl_reader *base, int lane, struct fl_client_message *message)
{
    (void)lane;
    struct fl_attachment *ring = ring_of(base);
    struct fl_ring_descriptor *cell = &message->cell;
    if (((struct ring_reader *)base)->has_stuck_cell)
        return fl_report(-EIO, "a result could not be released, after a fault on the GPU or during "
                               "the capture of a graph: open the receiver again");
    const ssize_t length = fl_attachment_take(ring, cell, message->text, sizeof message->text - 1);
    if (length < 0)
        return (int)length;

    message->length = (size_t)length;
    if (cell->kind == FL_RING_RESULT) {
        message->result.pixels = ring->mappings[cell->cell].address + cell->offset;
        message->result.bytes = cell->bytes;
    }
    return cell->kind == FL_RING_RESULT || cell->kind == FL_RING_EVENT ? 0 : -EAGAIN;
}

static void wait_for(struct fl_reader *base, uint32_t lanes, int64_t deadline)
{
    (void)lanes;
    struct fl_attachment *ring = ring_of(base);
    if (fl_arrivals_may_prepare(&ring->arrivals, fl_now_ns()))
        fl_header_warm_up();
    else
        fl_attachment_wait(ring, deadline);
}

/* The socket has room for a release of every cell, and a hang-up has released them all. */
static void release(struct fl_reader *base, struct fl_client_message *message)
{
    const struct fl_ring_descriptor receipt = {
        .kind = FL_RING_RELEASE, .cell = message->cell.cell, .ticket = message->cell.ticket};
    if (fl_attachment_set_fence(ring_of(base), receipt) < 0)
        ((struct ring_reader *)base)->has_stuck_cell = true;
    else
        fl_ring_send(ring_of(base)->socket, receipt, NULL, 0, -1, 0);
}

static void close_reader(struct fl_reader *base)
{
    fl_attachment_close(ring_of(base));
    free(base);
}

int fl_ring_reader_open(struct fl_reader **out, const struct fl_lanes *lanes)
{
    struct ring_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return fl_report(-ENOMEM, "no memory for a receiver");
    reader->base =
        (struct fl_reader){take, wait_for, release, close_reader, .gpu = &reader->ring.gpu};

    const enum fl_ring_kind kind = lanes->lossless              ? FL_RING_HOLD
                                   : lanes->endpoints->lossless ? FL_RING_READ
                                                                : FL_RING_VIEW;
    const int rc = fl_attachment_open(&reader->ring, lanes, kind, 0);
    if (rc < 0) {
        free(reader);
        return rc;
    }
    *out = &reader->base;
    return 0;
}
