#include "daemon/sockets/input.h"

#include <errno.h>
#include <sched.h>
#include <string.h>

#include "daemon/daemon.h"

enum {
    /* libzmq cuts small parts out of a buffer that they share, at any alignment. */
    LEAST_BORROWED_BYTES = 64 << 10,
};

struct message {
    zmq_msg_t header, pixels;
    size_t parts;
    int64_t queued_since_ns; /* at the earliest; 0 if it came while it was awaited */
};

/* Reads every part, so that a bad message cannot shift the next. Returns false if none has come. */
static bool receive(void *zmq, struct message *message, int flags)
{
    if (fl_socket_receive_part(zmq, &message->header, flags) < 0)
        return false;
    message->parts = 1;
    for (bool more = zmq_msg_more(&message->header); more; more = zmq_msg_more(&message->pixels)) {
        if (fl_socket_receive_part(zmq, &message->pixels, 0) < 0)
            break;
        message->parts++;
    }
    return true;
}

/* libzmq cannot receive into our memory, so a GPU costs one copy. The CPU reads it where it is. */
static int take_pixels(struct fl_input *input, struct fl_item *frame, zmq_msg_t *pixels,
                       struct fl_error *error)
{
    const struct fl_daemon *daemon = input->daemon;
    const struct fl_header *header = &frame->header;
    const size_t bytes = zmq_msg_size(pixels);
    const bool borrow =
        daemon->device->shares_memory && !header->swapped && bytes >= LEAST_BORROWED_BYTES;

    struct fl_buffer *buffer;
    int rc = -EAGAIN;
    while (rc == -EAGAIN && !daemon->stopping)
        rc =
            fl_pool_take(input->pool, borrow ? 0 : bytes, fl_now_ns() + FL_TICK_NS, &buffer, error);
    if (rc < 0)
        return rc;

    if (borrow)
        zmq_msg_move(&frame->message, pixels);
    else if (header->swapped)
        fl_dtype_swap(header->dtype, buffer->data, zmq_msg_data(pixels),
                      fl_shape_pixels(header->shape));
    else
        fl_buffer_fill(buffer, zmq_msg_data(pixels), bytes);
    fl_item_set_pixels(frame, buffer);
    return 0;
}

static void handle(struct fl_input *input, struct message *message)
{
    struct fl_daemon *daemon = input->daemon;
    const struct fl_arrival arrival = {
        .origin = {input->index, zmq_msg_get(&message->header, ZMQ_SRCFD)},
        .header = zmq_msg_data(&message->header),
        .header_length = zmq_msg_size(&message->header),
        .parts = message->parts,
        .pixel_bytes = zmq_msg_size(&message->pixels),
        .received = &input->received,
    };
    struct fl_item *frame = fl_intake_judge(daemon->intake, &arrival);
    if (!frame)
        return;
    if (message->queued_since_ns)
        frame->queued_ns = frame->received_ns - message->queued_since_ns;

    struct fl_error error;
    const int rc = take_pixels(input, frame, &message->pixels, &error);
    if (rc == 0)
        fl_intake_put(daemon->intake, frame);
    else if (rc == -EIO)
        fl_ledger_abandon(&daemon->ledger, &error);
    else if (rc == -EAGAIN)
        fl_intake_lose(daemon->intake, frame, FL_DROPPED_SHUTDOWN, FL_STOPPING);
    else
        fl_intake_lose(daemon->intake, frame, FL_DROPPED_MEMORY, error.text);
}

/* Returns false if nothing came within a tick. */
static bool await_message(struct fl_input *input, struct message *message)
{
    const int64_t asked_ns = fl_now_ns();
    message->queued_since_ns = input->caught_up_ns;
    if (receive(input->socket.zmq, message, ZMQ_DONTWAIT))
        return true;
    input->empty_ns = asked_ns;
    message->queued_since_ns = 0;
    fl_socket_revive(&input->socket);
    const bool spins = input->daemon->config->spin;
    const bool came = !spins && receive(input->socket.zmq, message, 0);
    input->caught_up_ns = fl_now_ns();
    if (spins)
        sched_yield();
    return came;
}

static void *run(void *context)
{
    struct fl_input *input = context;
    struct message message;
    zmq_msg_init(&message.header);
    zmq_msg_init(&message.pixels);

    while (!input->daemon->refusing) {
        if (!await_message(input, &message))
            continue;
        handle(input, &message);
        zmq_msg_close(&message.pixels);
        zmq_msg_init(&message.pixels);
        input->messages++;
    }

    /* Their senders take them for delivered, so the log has to say that they were not. */
    const int64_t until_ns = fl_now_ns() + FL_TICK_NS;
    while (fl_now_ns() < until_ns && receive(input->socket.zmq, &message, ZMQ_DONTWAIT))
        input->abandoned++;

    zmq_msg_close(&message.header);
    zmq_msg_close(&message.pixels);
    input->stopped = true;
    return NULL;
}

int fl_input_buffers(const struct fl_daemon *daemon)
{
    return daemon->config->slots + 1 + daemon->config->reorder;
}

int fl_input_start(struct fl_input *input, struct fl_daemon *daemon, int index,
                   struct fl_error *error)
{
    const struct fl_config *config = daemon->config;
    const struct fl_endpoint *endpoint = &config->inputs.each[index];
    input->daemon = daemon;
    input->index = index;
    input->caught_up_ns = fl_now_ns();

    const struct fl_socket_options options = {
        .type = endpoint->lossless ? ZMQ_PULL : ZMQ_SUB,
        .queue = fl_budget_queue(daemon, endpoint),
        /* Well above the limit, so that an ordinary mistake is rejected with its reason. */
        .max_part_bytes = FL_MAX(2 * config->max_frame_bytes, 64 << 20),
        .io_thread = 1 + index,
    };
    int rc = fl_socket_open(&input->socket, daemon->zmq, endpoint, options, error);
    if (rc == 0)
        rc = fl_pool_create(&input->pool, daemon->device, config->slots + 1,
                            fl_input_buffers(daemon), FL_PRIVATE, error);
    if (rc < 0)
        return rc;

    const int tick_ms = FL_TICK_NS / FL_NS_PER_MS;
    zmq_setsockopt(input->socket.zmq, ZMQ_RCVTIMEO, &tick_ms, sizeof tick_ms);
    return fl_thread_start(&input->thread, "fl-input", run, input, error);
}

void fl_input_stop(struct fl_input *input)
{
    fl_thread_join(&input->thread);
    fl_socket_close(&input->socket, 0);
}

void fl_input_destroy(struct fl_input *input)
{
    fl_pool_destroy(input->pool);
}
