#include "daemon/output/port.h"

#include <stdlib.h>
#include <string.h>

#include "base/common.h"

enum {
    /* For the last results to reach their readers. Only a reader that has stalled needs it all. */
    LINGER_MS = 500,
    /* A lossless port's queue holds result buffers, so it is short unless the user asks. */
    LOSSLESS_QUEUE = 3,
    LONGEST_LOSSLESS_QUEUE = 48,
};

struct encoding {
    enum fl_codec codec;
    const char *plain;
    size_t plain_bytes, element_bytes, share_bytes;
    char *slots; /* each share has room for its worst case */
    size_t lengths[FL_MAX_SHARES];
};

int fl_port_open(struct fl_port *port, void *zmq, const struct fl_endpoint *endpoint,
                 struct fl_socket_options options, struct fl_error *error)
{
    /* Not REQ, which would wait for ever for the reply of a reader that has died. */
    options.type = !endpoint->lossless ? ZMQ_XPUB : endpoint->answered ? ZMQ_DEALER : ZMQ_PUSH;
    options.max_part_bytes = 4096; /* readers send nothing but their subscriptions */
    if (endpoint->lossless)
        options.queue =
            endpoint->queue ? FL_MIN(endpoint->queue, LONGEST_LOSSLESS_QUEUE) : LOSSLESS_QUEUE;
    fl_codec_threads_init(&port->threads, endpoint->threads);
    return fl_socket_open(&port->socket, zmq, endpoint, options, error);
}

void fl_port_close(struct fl_port *port)
{
    fl_socket_close(&port->socket, LINGER_MS);
    fl_thread_pool_destroy(&port->threads);
}

void fl_port_add_demand(const struct fl_port *port, int64_t seq, struct fl_demand *demand)
{
    const struct fl_endpoint *endpoint = port->socket.endpoint;
    if ((endpoint->every && seq % endpoint->every) ||
        (endpoint->rate && fl_now_ns() < port->due_ns))
        return;
    demand->images[endpoint->compression] |= 1U << port->picture;
}

bool fl_port_takes(struct fl_port *port, const struct fl_result *result)
{
    const struct fl_endpoint *endpoint = port->socket.endpoint;
    if (!result->buffer)
        return !endpoint->foreign;
    if (endpoint->every && result->fields.seq.value % endpoint->every)
        return false;
    if (endpoint->rate == 0)
        return true;

    const int64_t now_ns = fl_now_ns(), period_ns = (int64_t)(FL_NS_PER_S / endpoint->rate);
    if (now_ns < port->due_ns)
        return false;
    /* The wait for a frame does not lower the rate, and a pause earns no burst. */
    port->due_ns = FL_MAX(port->due_ns, now_ns - period_ns / 2) + period_ns;
    return true;
}

struct fl_part fl_port_header(struct fl_port *port, const struct fl_result *result)
{
    const struct fl_endpoint *endpoint = port->socket.endpoint;
    if (result->fields.kind != FL_MESSAGE_FRAME || !fl_output_changes_header(endpoint))
        return (struct fl_part){result->header, result->header_length};
    struct fl_text text = fl_text_over(port->header, sizeof port->header);
    fl_dialect_write_header(&text, endpoint, &result->fields, result->header,
                            result->header_length);
    return (struct fl_part){text.data, text.length};
}

static void encode_share(void *context, int share, int member)
{
    (void)member;
    struct encoding *encoding = context;
    const size_t first = share * encoding->share_bytes;
    encoding->lengths[share] = fl_encode_slice(
        encoding->codec, encoding->slots + share * fl_encode_bound(encoding->share_bytes),
        encoding->plain + first, FL_MIN(encoding->share_bytes, encoding->plain_bytes - first),
        encoding->element_bytes);
}

void *fl_port_compress(struct fl_port *port, const struct fl_header *header, const void *pixels,
                       size_t *bytes)
{
    struct encoding encoding = {port->socket.endpoint->compression, pixels,
                                fl_header_pixel_bytes(header), fl_dtype_size(header->dtype)};
    encoding.share_bytes = FL_MIN(
        fl_codec_threads_share_bytes(&port->threads, encoding.plain_bytes), encoding.plain_bytes);
    const size_t shares = FL_DIVIDE_UP(encoding.plain_bytes, encoding.share_bytes);
    const size_t slot_bytes = fl_encode_bound(encoding.share_bytes);
    char *packed = malloc(shares * slot_bytes);
    if (!packed)
        return NULL;

    /* The bound of each slot counts a preamble in. */
    *bytes =
        fl_encode_preamble(encoding.codec, packed, encoding.plain_bytes, encoding.element_bytes);
    encoding.slots = packed + *bytes;
    fl_thread_pool_run(&port->threads, (int)shares, encode_share, &encoding);
    for (size_t share = 0; share < shares; share++) {
        memmove(packed + *bytes, encoding.slots + share * slot_bytes, encoding.lengths[share]);
        *bytes += encoding.lengths[share];
    }
    return packed;
}
