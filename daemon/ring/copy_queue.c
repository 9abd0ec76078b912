#include "daemon/ring/copy_queue.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/shutdown.h"

enum {
    MAX_PACKETS = 2 * FL_RING_MAX_CELLS /* with an end after each result */
};

struct queued_packet {
    struct fl_ring_descriptor descriptor;
    char *header;
    size_t header_length;
    int fd;
    struct fl_buffer *source; /* held until it is copied; NULL for an end */
};

struct fl_copy_queue {
    const struct fl_source_context *context;
    int socket;
    struct fl_thread thread;
    struct fl_event *copied[FL_RING_MAX_CELLS];
    _Atomic bool closed;

    struct fl_monitor monitor;
    uint64_t added, sent;
    struct queued_packet packets[MAX_PACKETS];
};

static int send_when_possible(struct fl_copy_queue *queue, const struct queued_packet *packet)
{
    int rc;
    while ((rc = fl_ring_send(queue->socket, packet->descriptor, packet->header,
                              packet->header_length, packet->fd, MSG_DONTWAIT)) == -EAGAIN &&
           !queue->closed)
        poll(&(struct pollfd){queue->socket, POLLOUT}, 1, FL_TICK_NS / FL_NS_PER_MS);
    return rc;
}

void fl_copy_queue_await(struct fl_copy_queue *queue, uint32_t cell)
{
    struct fl_device *device = queue->context->device;
    struct fl_error fault;
    if (device->synchronize(device, queue->copied[cell], true, &fault) < 0)
        fl_ledger_abandon(queue->context->ledger, &fault);
}

static void deliver(struct fl_copy_queue *queue, const struct queued_packet *packet)
{
    if (packet->source)
        fl_copy_queue_await(queue, packet->descriptor.cell);
    fl_buffer_release(packet->source);

    const int rc = send_when_possible(queue, packet);
    if (rc < 0 && rc != -EPIPE) {
        fl_log(FL_LOG_WARNING, "a reader of the ring is disconnected, and loses results: %s",
               rc == -EAGAIN ? "it has left its socket full" : strerror(-rc));
        shutdown(queue->socket, SHUT_RDWR);
    }
    if (packet->fd >= 0)
        close(packet->fd);
    free(packet->header);
}

static void *run(void *self)
{
    struct fl_copy_queue *queue = self;
    fl_monitor_enter(&queue->monitor);
    while (queue->sent < queue->added || !queue->closed) {
        if (queue->sent == queue->added) {
            fl_monitor_wait(&queue->monitor, FL_FOREVER);
            continue;
        }
        const struct queued_packet packet = queue->packets[queue->sent++ % MAX_PACKETS];
        fl_monitor_leave(&queue->monitor);
        deliver(queue, &packet);
        fl_monitor_enter(&queue->monitor);
    }
    fl_monitor_leave(&queue->monitor);
    return NULL;
}

int fl_copy_queue_start(struct fl_copy_queue **out, const struct fl_source_context *context,
                        int socket, struct fl_error *error)
{
    struct fl_copy_queue *queue = *out = calloc(1, sizeof *queue);
    if (!queue)
        return fl_fail(error, -ENOMEM, "there is no memory");
    queue->context = context;
    queue->socket = socket;
    fl_monitor_init(&queue->monitor, context->config->spin);
    for (int i = 0; i < FL_RING_MAX_CELLS; i++)
        FL_TRY(context->device->create_event(context->device, 0, &queue->copied[i], error));
    return fl_thread_start(&queue->thread, "fl-ring-copy", run, queue, error);
}

void fl_copy_queue_stop(struct fl_copy_queue *queue)
{
    if (!queue)
        return;
    fl_monitor_enter(&queue->monitor);
    queue->closed = true;
    fl_monitor_leave_changed(&queue->monitor);
    fl_thread_join(&queue->thread);
    for (int i = 0; i < FL_RING_MAX_CELLS && queue->copied[i]; i++)
        queue->context->device->destroy_event(queue->context->device, queue->copied[i]);
    fl_monitor_destroy(&queue->monitor);
    free(queue);
}

bool fl_copy_queue_is_full(struct fl_copy_queue *queue)
{
    fl_monitor_enter(&queue->monitor);
    const bool is_full = queue->added - queue->sent == MAX_PACKETS;
    fl_monitor_leave(&queue->monitor);
    return is_full;
}

static void queue_copy(struct fl_copy_queue *queue, const struct fl_result *result, char *cell,
                       struct fl_event *copied)
{
    struct fl_device *device = queue->context->device;
    const char *pixels = fl_download_source(result->frame, result->picture);
    struct fl_error fault;
    if (device->copy(device, FL_STREAM_SIDE, cell, pixels, result->pixel_bytes, &fault) < 0 ||
        device->record(device, FL_STREAM_SIDE, copied, &fault) < 0)
        fl_ledger_abandon(queue->context->ledger, &fault);
}

int fl_copy_queue_add(struct fl_copy_queue *queue, struct fl_ring_descriptor descriptor,
                      const struct fl_result *result, char *cell, int fd, struct fl_error *error)
{
    struct queued_packet packet = {descriptor, strndup(result->header, result->header_length),
                                   result->header_length, fd};
    if (!packet.header) {
        if (fd >= 0)
            close(fd);
        return fl_fail(error, -ENOMEM, "there is no memory");
    }
    if (result->buffer) {
        packet.source = fl_buffer_hold(result->buffer);
        queue_copy(queue, result, cell, queue->copied[descriptor.cell]);
    }
    fl_monitor_enter(&queue->monitor);
    queue->packets[queue->added++ % MAX_PACKETS] = packet;
    fl_monitor_leave_changed(&queue->monitor);
    return 0;
}
