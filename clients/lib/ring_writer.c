/* Sends through the shared ring. It attaches with the first frame, whose size the daemon needs. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "clients/lib/attachment.h"
#include "clients/lib/transport.h"

enum {
    KEPT_REJECTIONS = 1024
};

enum owner {
    NOBODY, /* not granted yet */
    WRITER,
    CALLER,
    DAEMON,
};

struct cell {
    enum owner owner;
    struct fl_ring_descriptor grant;
    void *pixels;
    int64_t index, number; /* of its frame, while that is with the daemon */
};

struct kept_rejection {
    struct fluorod_rejection rejection; /* without its reason */
    char text[sizeof(struct fl_error) + 1];
};

struct ring_writer {
    struct fl_transport_writer base;
    struct fl_attachment ring;
    size_t cell_bytes; /* 0 while detached */
    struct cell cells[FL_RING_MAX_CELLS];

    int64_t sent, rejected, told; /* frames, so far */
    struct kept_rejection verdicts[KEPT_REJECTIONS], lent;
};

static struct cell *held_by(struct ring_writer *writer, enum owner owner)
{
    for (int i = 0; i < writer->ring.cells; i++)
        if (writer->cells[i].owner == owner)
            return &writer->cells[i];
    return NULL;
}

static struct cell *cell_for(struct ring_writer *writer, uint32_t index)
{
    for (int i = 0; i < writer->ring.cells; i++)
        if (writer->cells[i].owner == DAEMON && writer->cells[i].grant.cell == index)
            return &writer->cells[i];
    return held_by(writer, NOBODY);
}

static void keep_rejection(struct ring_writer *writer, const struct cell *cell, const char *text,
                           size_t length)
{
    struct kept_rejection *verdict = &writer->verdicts[writer->rejected++ % KEPT_REJECTIONS];
    *verdict = (struct kept_rejection){{cell->index, cell->number}};
    memcpy(verdict->text, text, length);
}

/* Returns -EAGAIN, unworded, if no packet is there. */
static int take_grant(struct ring_writer *writer)
{
    struct fl_ring_descriptor grant;
    char sentence[sizeof(struct fl_error)];
    const ssize_t rc = fl_attachment_take(&writer->ring, &grant, sentence, sizeof sentence);
    if (rc < 0 || grant.kind != FL_RING_GRANT)
        return (int)FL_MIN(rc, 0);

    struct cell *cell = cell_for(writer, grant.cell);
    if (!cell || grant.bytes < writer->cell_bytes)
        return fl_report(-EPROTO, "%s granted a cell that was not agreed",
                         writer->ring.lanes->endpoints->text);
    if (rc > 0)
        keep_rejection(writer, cell, sentence, (size_t)rc);
    *cell = (struct cell){WRITER, grant, writer->ring.mappings[grant.cell].address};
    return 0;
}

static int await_grant(struct ring_writer *writer, int64_t deadline)
{
    int rc;
    while ((rc = take_grant(writer)) == -EAGAIN) {
        if (fl_now_ns() >= deadline)
            return fl_attachment_stalled(&writer->ring);
        fl_attachment_wait(&writer->ring, deadline);
    }
    return rc;
}

static int ensure_cells(struct ring_writer *writer, size_t bytes, int64_t deadline)
{
    if (bytes <= writer->cell_bytes)
        return 0;
    if (held_by(writer, CALLER))
        return fl_report(-EBUSY, "the ring's cells cannot grow while a buffer is acquired");
    while (held_by(writer, DAEMON)) { /* or later frames could overtake these */
        const int rc = await_grant(writer, deadline);
        if (rc < 0)
            return rc;
    }

    fl_attachment_close(&writer->ring);
    memset(writer->cells, 0, sizeof writer->cells);
    const int rc = fl_attachment_open(&writer->ring, writer->ring.lanes, FL_RING_PRODUCE, bytes);
    writer->cell_bytes = rc < 0 ? 0 : bytes;
    return rc;
}

static int acquire(struct fl_transport_writer *base, size_t bytes, void **pixels, int64_t deadline)
{
    struct ring_writer *writer = (struct ring_writer *)base;
    struct cell *cell = NULL;
    int rc = ensure_cells(writer, bytes, deadline);
    while (rc == 0 && !(cell = held_by(writer, WRITER))) {
        if (!held_by(writer, DAEMON) && !held_by(writer, NOBODY))
            return fl_report(-EBUSY, "all %d cells are acquired; queue=N asks for more",
                             writer->ring.cells);
        rc = await_grant(writer, deadline);
    }
    if (!cell)
        return rc;
    cell->owner = CALLER;
    *pixels = cell->pixels;
    return 0;
}

static struct cell *lent_cell(struct fl_transport_writer *base, const void *pixels)
{
    struct ring_writer *writer = (struct ring_writer *)base;
    for (int i = 0; i < writer->ring.cells; i++)
        if (writer->cells[i].owner == CALLER && writer->cells[i].pixels == pixels)
            return &writer->cells[i];
    return NULL;
}

static size_t lent_bytes(struct fl_transport_writer *base, const void *pixels)
{
    return lent_cell(base, pixels) ? ((struct ring_writer *)base)->cell_bytes : 0;
}

static void cancel(struct fl_transport_writer *base, void *pixels)
{
    lent_cell(base, pixels)->owner = WRITER;
}

static int commit(struct fl_transport_writer *base, const struct fl_header *header,
                  const struct fl_text *text, void *pixels, int64_t deadline)
{
    struct ring_writer *writer = (struct ring_writer *)base;
    struct cell *cell = lent_cell(base, pixels);
    const struct fl_ring_descriptor frame = {.kind = FL_RING_FRAME,
                                             .cell = cell->grant.cell,
                                             .ticket = cell->grant.ticket,
                                             .bytes = fl_header_pixel_bytes(header)};
    FL_TRY(fl_attachment_send(&writer->ring, frame, text, deadline));
    /* Only now, since after a timeout the caller may fill the cell again. */
    const int rc = fl_attachment_set_fence(&writer->ring, frame);
    if (rc < 0) {
        shutdown(writer->ring.socket, SHUT_RDWR); /* or the daemon would wait for it */
        return rc;
    }
    cell->owner = DAEMON;
    cell->index = writer->sent++;
    cell->number = header->frame.present ? header->frame.value : FLUOROD_ABSENT;
    return 0;
}

static int next_rejection(struct fl_transport_writer *base, const struct fluorod_rejection **out,
                          int64_t deadline)
{
    struct ring_writer *writer = (struct ring_writer *)base;
    while (writer->told == writer->rejected) {
        if (!held_by(writer, DAEMON))
            return 0;
        FL_TRY(await_grant(writer, deadline));
    }

    writer->told = FL_MAX(writer->told, writer->rejected - KEPT_REJECTIONS);
    struct kept_rejection *lent = &writer->lent;
    *lent = writer->verdicts[writer->told++ % KEPT_REJECTIONS];
    const char *colon = strstr(lent->text, ": ");
    lent->rejection.reason = colon ? colon + 2 : lent->text;
    lent->rejection.dropped = strncmp(lent->text, "dropped", strlen("dropped")) == 0;
    *out = &lent->rejection;
    return 0;
}

static int announce(struct fl_transport_writer *base, const struct fl_text *event, int64_t deadline)
{
    struct ring_writer *writer = (struct ring_writer *)base;
    const struct fl_ring_descriptor descriptor = {.kind = FL_RING_EVENT};
    const int rc = ensure_cells(writer, 1, deadline);
    return rc < 0 ? rc : fl_attachment_send(&writer->ring, descriptor, event, deadline);
}

/* Does not wait: a daemon that is still there processes what was sent. */
static int close_writer(struct fl_transport_writer *base, int64_t deadline)
{
    (void)deadline;
    struct ring_writer *writer = (struct ring_writer *)base;
    int rc = 0;
    while (rc == 0 && held_by(writer, DAEMON))
        rc = take_grant(writer);
    fl_attachment_close(&writer->ring);
    free(writer);

    if (rc == 0 || rc == -EAGAIN)
        return 0;
    return fl_report(-EIO, "%s: the last frames may be lost", fl_last_error()->text);
}

int fl_ring_writer_open(struct fl_transport_writer **out, const struct fl_lanes *lanes)
{
    struct ring_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return fl_report(-ENOMEM, "no memory for a sender");
    writer->base = (struct fl_transport_writer){acquire,
                                                lent_bytes,
                                                commit,
                                                cancel,
                                                announce,
                                                close_writer,
                                                .rejection = next_rejection,
                                                .gpu = &writer->ring.gpu};
    writer->ring.lanes = lanes;
    writer->ring.socket = -1;
    *out = &writer->base;
    return 0;
}
