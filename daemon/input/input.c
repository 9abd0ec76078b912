#include "daemon/input/input.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>

#include "daemon/input/unpack.h"
#include "daemon/log.h"
#include "daemon/shutdown.h"
#include "daemon/tiles/assembler.h"
#include "streams/nvtx.h"

enum {
    /* libzmq cuts small parts out of a buffer that they share, at any alignment. */
    LEAST_BORROWED_BYTES = 64 << 10,
    REPLY_LINGER_MS = 100,
    LEAST_BUFFERS = 2,
    SHORT_QUEUE = 2, /* of libzmq, before a backlog */
};
/* How long libzmq's I/O thread may take to refill a queue from what has waited in the kernel. */
#define REFILL_NS (10 * FL_NS_PER_MS)

/* A REP socket has to answer before it can receive again. `trouble` is NULL for none. */
static void finish(struct fl_input *input, const char *trouble)
{
    fl_backlog_drop_first(&input->backlog);
    if (!input->socket.endpoint->answered)
        return;
    struct fl_error reply;
    fl_error_set(&reply, "%s%s", trouble ? "not taken: " : "OK", trouble ? trouble : "");
    fl_socket_send(input->socket.zmq, reply.text, strlen(reply.text), ZMQ_DONTWAIT);
}

/* Returns the part that is the pixels and nothing else, or NULL. */
static zmq_msg_t *part_holding(struct fl_received *message, const struct fl_packed *pixels)
{
    for (size_t i = 0; i < message->count && i < FL_MAX_PARTS; i++)
        if (zmq_msg_data(&message->each[i]) == pixels->data)
            return &message->each[i];
    return NULL;
}

/* Frames far larger than the budget expects get fewer buffers. Such a frame takes longer to come
 * through a socket than to pass the device, so two keep up. An input that drops must not wait. */
static void limit_buffers(struct fl_input *input, size_t bytes)
{
    const struct fl_config *config = input->context.config;
    const size_t fitting =
        FL_MAX(input->pool_bytes / bytes, (size_t)LEAST_BUFFERS) + config->reorder;
    if (config->overload == FL_OVERLOAD_BLOCK && fitting < (size_t)input->buffers) {
        fl_pool_extend(input->pool, (int)fitting - input->buffers);
        input->buffers = (int)fitting;
    }
}

static int await_buffer(struct fl_input *input, size_t bytes, struct fl_buffer **buffer,
                        struct fl_error *error)
{
    for (int64_t until_ns = 0; !*input->context.stopping;) {
        const int rc = fl_pool_take(input->pool, bytes, until_ns, buffer, error);
        if (rc != -EAGAIN)
            return rc;
        until_ns = fl_backlog_next_look(&input->backlog);
    }
    return fl_fail(error, -EAGAIN, FL_STOPPING);
}

static bool may_decode_on_device(const struct fl_source_context *context)
{
    return context->config->coding == FL_CODING_DEVICE ||
           (context->config->coding == FL_CODING_AUTO && !context->device->shares_memory);
}

static bool decodes_on_device(const struct fl_input *input, const struct fl_blocks *blocks)
{
    return may_decode_on_device(&input->context) && fl_device_can_decode(blocks) &&
           (input->context.config->coding == FL_CODING_DEVICE || fl_device_decodes_faster(blocks));
}

static int decode_on_device(struct fl_input *input, int channel, struct fl_message *frame,
                            struct fl_blocks blocks, const struct fl_mask *mask,
                            struct fl_error *error)
{
    const struct fl_pixel_form form = {fl_dtype_size(frame->header.dtype), frame->header.swapped,
                                       mask};
    FL_TRY(fl_device_decode(&input->channels[channel].decoder, frame->buffer, blocks, form, error));
    fl_message_use_block(frame);
    input->decoded++;
    return 0;
}

/* libzmq cannot receive into our memory, so a GPU costs one copy, or the decoding in its place. The
 * CPU reads plain pixels where they are. */
static int take_pixels(struct fl_input *input, struct fl_message *frame,
                       struct fl_received *message, const struct fl_reading *reading,
                       const struct fl_mask *mask, struct fl_error *error)
{
    const size_t bytes = fl_header_pixel_bytes(&frame->header);
    const bool may_borrow = input->context.device->shares_memory && bytes >= LEAST_BORROWED_BYTES &&
                            fl_pixels_are_ready(reading, mask);
    zmq_msg_t *borrowed = may_borrow ? part_holding(message, &reading->pixels) : NULL;

    struct fl_blocks blocks;
    int rc = fl_blocks_open(&blocks, &reading->pixels, error);
    if (rc < 0)
        return rc;

    struct fl_buffer *buffer;
    limit_buffers(input, bytes);
    const bool on_device = decodes_on_device(input, &blocks);
    rc = await_buffer(input,
                      borrowed    ? 0
                      : on_device ? fl_device_decoder_room(&blocks)
                                  : bytes,
                      &buffer, error);
    if (rc < 0)
        return rc;

    if (borrowed)
        zmq_msg_move(&frame->part, borrowed);
    fl_message_set_pixels(frame, buffer);
    /* What the device refuses, or has no memory for, is the host's to decode or to reject. */
    if (on_device &&
        ((rc = decode_on_device(input, reading->channel, frame, blocks, mask, error)) == 0 ||
         rc == -EIO))
        return rc;
    const int rows = frame->header.shape.height;
    const struct fl_area area = {buffer, 0, bytes / rows, bytes / rows, rows};
    return borrowed ? 0 : fl_unpack(area, reading, blocks, mask, &input->threads, error);
}

static bool joins_tiles(const struct fl_input *input)
{
    return input->reader.tiles != FL_KEEP_TILES_APART;
}

static void take_end(struct fl_input *input, const struct fl_header *end, struct fl_origin origin)
{
    if (fl_fds_have(&input->whole_on, origin.connection) || !joins_tiles(input))
        fl_intake_end(input->context.intake, end, origin);
    else
        fl_assembler_end(input->context.assembler, end, origin);
    fl_fds_remove(&input->whole_on, origin.connection);
}

static bool take_tile(struct fl_input *input, struct fl_reading *reading, struct fl_origin origin,
                      int fault, struct fl_error *why)
{
    input->received++;
    input->tile_bytes = fl_header_pixel_bytes(&reading->header);
    fl_fds_remove(&input->whole_on, origin.connection);
    if (input->socket.endpoint->unmasked)
        reading->header.levels = (struct fl_levels){0};
    fl_nvtx_begin("receive", reading->header.frame.value);
    const bool taken = fl_tile_take(&input->tiles, reading, origin, fault, why);
    fl_nvtx_end();
    return taken;
}

/* Returns false, and says why, if the message is lost. */
static bool take(struct fl_input *input, struct fl_received *message, struct fl_reading *reading,
                 struct fl_error *why)
{
    const struct fl_endpoint *endpoint = input->socket.endpoint;
    const struct fl_origin origin = {input->index, zmq_msg_get(&message->each[0], ZMQ_SRCFD),
                                     endpoint->share, endpoint->address};

    const int fault = fl_dialect_read(&input->reader, &message->parts, reading, why);
    if (fault < 0)
        reading->header.kind = FL_MESSAGE_FRAME;
    else if (input->dialect != reading->dialect)
        input->dialect = reading->dialect;
    if (reading->header.kind == FL_MESSAGE_FRAME && joins_tiles(input) &&
        fl_is_tile(&reading->header))
        return take_tile(input, reading, origin, fault, why);

    const enum fl_series_role role =
        fl_intake_follow(input->context.intake, &reading->header, origin);
    struct fl_channel *channel = &input->channels[reading->channel];
    if (role == FL_BEGINS_SERIES) {
        fl_masks_begin(&channel->masks, reading, input->reader.max_frame_bytes);
        fl_device_decoder_forget_mask(&channel->decoder);
    }
    if (reading->header.kind == FL_MESSAGE_END)
        take_end(input, &reading->header, origin);
    if (reading->header.kind != FL_MESSAGE_FRAME)
        return true;

    input->received++;
    if (fault == 0) {
        input->tile_bytes = 0;
        fl_fds_add(&input->whole_on, origin.connection);
    }
    const struct fl_mask *mask =
        fl_masks_apply(&channel->masks, &reading->header, role != FL_IN_OTHER_SERIES);
    struct fl_message *frame =
        fl_intake_admit(input->context.intake, &reading->header, origin, fault, why);
    if (!frame)
        return false;
    frame->mask = mask ? fl_blob_hold(mask->words) : NULL;
    if (input->has_lag)
        frame->queued_ns = frame->received_ns - input->caught_up_ns;

    fl_nvtx_begin("receive", frame->header.frame.value);
    const int rc = take_pixels(input, frame, message, reading, mask, why);
    fl_nvtx_end();
    if (rc == 0)
        fl_intake_put(input->context.intake, frame);
    else if (rc == -EIO)
        fl_ledger_abandon(input->context.ledger, why);
    else
        fl_intake_lose(input->context.intake, frame,
                       rc == -EINVAL   ? FL_REJECTED_COMPRESSION
                       : rc == -EAGAIN ? FL_DROPPED_SHUTDOWN
                                       : FL_DROPPED_MEMORY,
                       why->text);
    return rc == 0;
}

static void handle(struct fl_input *input, struct fl_received *message)
{
    struct fl_reading reading;
    struct fl_error why, trouble;
    bool taken = true;
    do {
        if (!take(input, message, &reading, &why)) {
            trouble = why;
            taken = false;
        }
    } while (fl_parts_advance(&message->parts, &reading));
    finish(input, taken ? NULL : trouble.text);
}

/* After a long stall, a queue that is empty for a moment does not show that the next message is
 * new. So the input has to be idle for a 16th of the time that it lagged, or a refill's. */
static void note_idleness(struct fl_input *input, int64_t since_ns)
{
    const int64_t now_ns = fl_now_ns();
    input->idle_ns += now_ns - since_ns;
    input->has_lag = input->idle_ns < FL_MIN((since_ns - input->caught_up_ns) / 16, REFILL_NS);
    if (input->has_lag)
        return;
    input->caught_up_ns = now_ns;
    input->idle_ns = 0;
}

/* Returns NULL if nothing came within a tick. */
static struct fl_received *await_message(struct fl_input *input)
{
    const int64_t asked_ns = fl_now_ns();
    struct fl_received *message = fl_backlog_first(&input->backlog, ZMQ_DONTWAIT);
    input->has_lag = message;
    if (message)
        return message;
    input->empty_ns = asked_ns;
    fl_socket_reconnect(&input->socket);
    const bool spins = input->context.config->spin;
    message = spins ? NULL : fl_backlog_first(&input->backlog, 0);
    if (spins)
        sched_yield();
    note_idleness(input, asked_ns);
    return message;
}

static void *run(void *self)
{
    struct fl_input *input = self;
    while (!input->refusing) {
        struct fl_received *message = await_message(input);
        if (!message)
            continue;
        handle(input, message);
        input->messages++;
        if (input->has_lag)
            fl_backlog_read_ahead(&input->backlog);
    }

    /* Their senders take them for delivered, so the log has to say that they were not. */
    const int64_t until_ns = fl_now_ns() + FL_TICK_NS;
    while ((input->backlog.count || fl_now_ns() < until_ns) &&
           fl_backlog_first(&input->backlog, ZMQ_DONTWAIT)) {
        finish(input, FL_STOPPING);
        input->abandoned++;
    }
    input->stopped = true;
    return NULL;
}

/* Well above the limit on frames, so that an ordinary mistake is rejected with its reason. */
static int64_t max_part_bytes(const struct fl_config *config)
{
    return FL_MAX(2 * config->max_frame_bytes, 64 << 20);
}

static bool has_memory_for(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory != MAP_FAILED && munmap(memory, bytes) == 0;
}

static void report_disconnect(struct fl_input *input, enum fl_disconnect_cause cause)
{
    struct fl_ledger *ledger = input->context.ledger;
    const char *address = input->socket.endpoint->address;
    const size_t limit = (size_t)max_part_bytes(input->context.config);
    if (cause == FL_PEER_LEFT_UNREAD)
        fl_ledger_error(ledger,
                        "the last messages of a sender on %s are lost: it closed its socket while "
                        "the input's queue was full",
                        address);
    else if (has_memory_for(limit))
        fl_ledger_error(ledger,
                        "a connection on %s was dropped and its messages are lost, probably for a "
                        "frame or start message of more than %zu MiB; raise --max-frame-bytes",
                        address, limit >> 20);
    else
        fl_ledger_error(
            ledger,
            "a connection on %s was dropped and its messages are lost, probably since "
            "there was no memory for one, or else as it was far above --max-frame-bytes",
            address);
}

void fl_input_watch(struct fl_input *input)
{
    fl_socket_watch(&input->socket);
    for (enum fl_disconnect_cause cause = FL_PEER_LEFT_UNREAD; cause < FL_DISCONNECT_CAUSES;
         cause++) {
        for (; input->logged_by_cause[cause] < input->socket.disconnects_by_cause[cause];
             input->logged_by_cause[cause]++) {
            input->cut_off++;
            report_disconnect(input, cause);
        }
    }
}

static void refuse(struct fl_source *source)
{
    ((struct fl_input *)source)->refusing = true;
}

static bool has_stopped(struct fl_source *source)
{
    return ((struct fl_input *)source)->stopped;
}

static void stop(struct fl_source *source)
{
    struct fl_input *input = (struct fl_input *)source;
    fl_thread_join(&input->thread);
    /* A sender that misses its last reply waits for ever. */
    const bool answers = input->socket.zmq && input->socket.endpoint->answered;
    fl_socket_close(&input->socket, answers ? REPLY_LINGER_MS : 0);
    if (input->abandoned)
        fl_log(FL_LOG_WARNING, "%" PRId64 " more messages were waiting on %s, and were not taken",
               (int64_t)input->abandoned, input->socket.endpoint->text);
}

static void add_footprint(struct fl_source *source, struct fl_footprint *footprint)
{
    const struct fl_input *input = (struct fl_input *)source;
    const size_t tile_bytes = FL_MIN(input->tile_bytes, footprint->frame_bytes);
    const size_t bytes = tile_bytes ? tile_bytes : footprint->frame_bytes;
    const size_t pinned = tile_bytes ? 0 : (size_t)input->buffers * bytes;
    footprint->pinned += pinned;
    footprint->device += may_decode_on_device(&input->context) ? pinned : 0;
    footprint->queues += fl_socket_queue_bytes(&input->socket, bytes) +
                         fl_backlog_most_bytes(&input->backlog, bytes);
}

static enum fl_tile_use tile_use(const struct fl_config *config, const struct fl_endpoint *endpoint)
{
    if (endpoint->untiled)
        return FL_KEEP_TILES_APART;
    return endpoint->connect && config->inputs.count == 1 ? FL_JOIN_TILES_OF_ONE_PORT
                                                          : FL_JOIN_TILES;
}

int fl_input_start(struct fl_input *input, const struct fl_source_context *context, int index,
                   void *zmq, struct fl_socket_options options, size_t expected_bytes,
                   struct fl_error *error)
{
    const struct fl_config *config = context->config;
    const struct fl_endpoint *endpoint = &config->inputs.each[index];
    input->source = (struct fl_source){refuse, has_stopped, stop, add_footprint};
    input->context = *context;
    input->index = index;
    input->caught_up_ns = fl_now_ns();
    input->reader = (struct fl_dialect_reader){fl_dialect_of(endpoint), endpoint->channel,
                                               (size_t)config->max_frame_bytes, input->room,
                                               tile_use(config, endpoint)};
    input->tiles = (struct fl_tile_taker){&input->context, &input->backlog, &input->threads};
    for (int i = 0; i < FL_MAX_CHANNELS; i++)
        input->channels[i] = (struct fl_channel){{context->ledger, endpoint},
                                                 {context->device, context->memory, index}};
    input->buffers = fl_source_buffers(config);
    /* Frames of the expected shape may have pixels of 32 bits. */
    input->pool_bytes =
        FL_MAX((size_t)config->queue_bytes, (size_t)(config->slots + 1) * 2 * expected_bytes);
    fl_codec_threads_init(&input->threads, endpoint->threads);

    /* Over ipc, libzmq loses the last messages of a sender that closes while its queue is full. So
     * that one stays long. */

    const bool has_backlog =
        !endpoint->queue && !endpoint->answered && strncmp(endpoint->address, "tcp://", 6) == 0;
    if (fl_backlog_init(&input->backlog, &input->socket,
                        has_backlog ? options.queue - SHORT_QUEUE : 0,
                        (size_t)config->queue_bytes) < 0)
        return fl_fail(error, -ENOMEM, "no memory for an input");

    options.type = endpoint->answered ? ZMQ_REP : endpoint->lossless ? ZMQ_PULL : ZMQ_SUB;
    options.queue -= input->backlog.most_ahead;
    options.max_part_bytes = max_part_bytes(config);
    int rc = fl_socket_open(&input->socket, zmq, endpoint, options, error);
    if (rc == 0)
        rc = fl_pool_create(&input->pool, input->context.device, config->slots + 1,
                            fl_source_buffers(config), FL_PRIVATE, error);
    if (rc < 0)
        return rc;

    const int tick_ms = FL_TICK_NS / FL_NS_PER_MS;
    zmq_setsockopt(input->socket.zmq, ZMQ_RCVTIMEO, &tick_ms, sizeof tick_ms);
    return fl_thread_start(&input->thread, "fl-input", run, input, error);
}

void fl_input_destroy(struct fl_input *input)
{
    fl_backlog_destroy(&input->backlog);
    fl_thread_pool_destroy(&input->threads);
    for (int i = 0; i < FL_MAX_CHANNELS; i++) {
        fl_device_decoder_destroy(&input->channels[i].decoder);
        fl_masks_destroy(&input->channels[i].masks);
    }
    fl_tile_taker_destroy(&input->tiles);
    fl_pool_destroy(input->pool);
}

/** reference: protocol Proof of delivery
 *
 * A send that succeeds has only queued the frame, and a PULL socket cannot reply. A sender that
 * needs proof ends its series with `frames`, and reads `last_series` in `status` before it closes.
 * Its `losses` name the frames that were rejected or dropped, and why.
 * Our clients do that when they are given the control address.
 *
 * Over `ipc://`, if a sender closes while the daemon's queue is full, libzmq discards what is left
 * in the kernel's buffer. That can cost the last few small frames, and the daemon [reports
 * it](#dropped-connections) where it can see it. To prevent it, our senders send
 * `{"event": "padding"}` with a second part of 1 MiB before they close an ipc socket. That pushes
 * everything else through, and the daemon ignores it.
 *
 * Before the daemon itself exits, it waits until the readers of its `push` outputs have taken
 * everything from the kernel. If they do not do so in time, it exits with status 1.
 */

/** reference: protocol Dropped connections
 *
 * libzmq discards some messages before the daemon has seen them. Each time, the input's `cut_off`
 * count rises, and `last_error` and the log give the likely cause:
 *
 * | Cause | Remedy |
 * |---|---|
 * | a frame or a start message is larger than both 64 MiB and twice `--max-frame-bytes` | raise `--max-frame-bytes` |
 * | there was no memory for a message | allow the daemon its [memory budget](flags.md#memory) |
 * | a sender closed an `ipc://` socket while the queue was full | wait for [proof of delivery](#proof-of-delivery) before closing |
 *
 * In the first two cases libzmq drops the connection, which is then made again. The frames that
 * were on it count as `missing` once a later number, or an end with `frames`, has come.
 *
 * libzmq cannot limit the number of parts in a message, so a sender could exhaust the daemon's
 * memory. Listen on loopback or on a private network, or [admit only senders that you
 * know](access.md).
 */
