/* What senders and receivers need of ZeroMQ or the ring. Failures are worded in fl_last_error(). */
#ifndef FL_CLIENTS_LIB_TRANSPORT_H
#define FL_CLIENTS_LIB_TRANSPORT_H

#include "base/text.h"
#include "clients/lib/gpu.h"
#include "clients/lib/library.h"
#include "clients/lib/message.h"

/* The first member of each kind of writer. */
struct fl_transport_writer {
    int (*acquire)(struct fl_transport_writer *writer, size_t bytes, void **pixels,
                   int64_t deadline);
    /* Returns the size of the buffer at `pixels`, or 0 unless the caller holds it. */
    size_t (*lent_bytes)(struct fl_transport_writer *writer, const void *pixels);
    /* These two take only buffers that the caller holds. */
    int (*commit)(struct fl_transport_writer *writer, const struct fl_header *header,
                  const struct fl_text *text, void *pixels, int64_t deadline);
    void (*cancel)(struct fl_transport_writer *writer, void *pixels);
    /* Sends an event on every lane. After -EIO it has gone out, but not on all that took frames. */
    int (*announce)(struct fl_transport_writer *writer, const struct fl_text *event,
                    int64_t deadline);
    int (*close)(struct fl_transport_writer *writer, int64_t deadline);
    /* Optional. Returns -EACCES if the daemon has refused a lane. */
    int (*check)(struct fl_transport_writer *writer);
    /* Optional. As fluorod_sender_rejection(). */
    int (*rejection)(struct fl_transport_writer *writer, const struct fluorod_rejection **out,
                     int64_t deadline);
    const struct fl_gpu *gpu; /* that the buffers are on, while it is open; or NULL */
};

/* The first member of each kind of reader. */
struct fl_reader {
    /* Fills in the text and the pixels of `message`. Returns -EAGAIN, unworded, if none is there.
     * The message has to be released whatever the outcome. */
    int (*take)(struct fl_reader *reader, int lane, struct fl_client_message *message);
    /* Waits for one of `lanes`, which has a bit for each. May return early. */
    void (*wait)(struct fl_reader *reader, uint32_t lanes, int64_t deadline);
    /* Any thread. */
    void (*release)(struct fl_reader *reader, struct fl_client_message *message);
    void (*close)(struct fl_reader *reader);
    /* Optional. Adds what it knows to the error of a timeout. */
    void (*explain)(struct fl_reader *reader);
    /* Optional. Tells the daemon that the message with this ticket has been taken. */
    void (*confirm)(struct fl_reader *reader, int lane, int64_t ticket);
    /* Optional. */
    int64_t (*count_disconnects)(struct fl_reader *reader);
    const struct fl_gpu *gpu; /* that the results are on, if it is open; or NULL */
};

/* `lanes` must outlive the result. */
int fl_ring_writer_open(struct fl_transport_writer **out, const struct fl_lanes *lanes);
int fl_ring_reader_open(struct fl_reader **out, const struct fl_lanes *lanes);
int fl_socket_writer_open(struct fl_transport_writer **out, const struct fl_lanes *lanes);
int fl_socket_reader_open(struct fl_reader **out, const struct fl_lanes *lanes);

#endif
