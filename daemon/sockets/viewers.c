#include "daemon/sockets/viewers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/daemon.h"

enum {
    /* Up to this, copying on the spot is cheaper than keeping the buffer until the thread wakes. */
    SMALL_RESULT_BYTES = 256 << 10,
    /* A burst fills the queue of a healthy viewer too, so a full one gets this long. */
    GRACE_MS = 20,
};

struct view {
    struct view *next;
    unsigned ports;          /* a bit for each that is to get it */
    bool ends_loan;          /* it is the last of its frame's views to hold the buffer */
    struct fl_result result; /* with the header below, and a buffer only until it is copied */
    zmq_msg_t pixels;
    char header[];
};

struct fl_viewers {
    struct fl_daemon *daemon;
    int count;
    struct fl_port *ports[FL_MAX_ENDPOINTS];
    struct fl_thread thread;
    int wake; /* an eventfd */

    struct fl_monitor monitor;
    struct view *first, **tail;
    int loans;
    size_t backlog_bytes; /* with the view in hand */
    bool closed;
};

static size_t weight(const struct view *view)
{
    return sizeof *view + view->result.header_length +
           (view->result.pixel_bytes <= SMALL_RESULT_BYTES ? view->result.pixel_bytes : 0);
}

static bool copy_pixels(struct view *view, const struct fl_buffer *buffer)
{
    if (zmq_msg_init_size(&view->pixels, view->result.pixel_bytes) < 0) {
        zmq_msg_init(&view->pixels);
        return false;
    }
    memcpy(zmq_msg_data(&view->pixels), buffer->data + view->result.offset,
           view->result.pixel_bytes);
    return true;
}

static void skip(struct fl_viewers *viewers, unsigned ports)
{
    for (int i = 0; i < viewers->count; i++)
        viewers->ports[i]->skipped += ports >> i & 1;
}

static struct view *make_view(const struct fl_result *result, unsigned ports)
{
    struct view *view = malloc(sizeof *view + result->header_length);
    if (!view)
        return NULL;
    *view = (struct view){.ports = ports, .result = *result};
    view->result.header = memcpy(view->header, result->header, result->header_length);
    view->result.fields.meta = NULL;
    view->result.buffer = NULL;
    zmq_msg_init(&view->pixels);
    if (result->pixel_bytes > SMALL_RESULT_BYTES)
        view->result.buffer = fl_buffer_hold(result->buffer);
    else if (result->buffer && !copy_pixels(view, result->buffer)) {
        free(view);
        return NULL;
    }
    return view;
}

static void enqueue(struct fl_viewers *viewers, struct view *const *views, int count)
{
    struct view *borrower = NULL;
    fl_monitor_enter(&viewers->monitor);
    for (int i = 0; i < count; i++) {
        *viewers->tail = views[i];
        viewers->tail = &views[i]->next;
        viewers->backlog_bytes += weight(views[i]);
        borrower = views[i]->result.buffer ? views[i] : borrower;
    }
    if (borrower) {
        borrower->ends_loan = true;
        viewers->loans++;
    }
    fl_monitor_leave(&viewers->monitor);
    eventfd_write(viewers->wake, 1);
}

/* An end goes where the last result went. */
static bool has_turn(const struct fl_viewers *viewers, int index, const struct fl_result *result)
{
    const char *group = viewers->ports[index]->socket.endpoint->group;
    if (!*group)
        return true;
    int members = 1, before = 0;
    for (int i = 0; i < viewers->count; i++) {
        if (i != index && strcmp(viewers->ports[i]->socket.endpoint->group, group) == 0) {
            members++;
            before += i < index;
        }
    }
    const struct fl_header *header = &result->fields;
    const int64_t seq = result->buffer ? header->seq.value : header->results.value + members - 1;
    return seq % members == before;
}

void fl_viewers_publish(struct fl_viewers *viewers, const struct fl_result results[FL_MAX_PICTURES])
{
    unsigned takers[FL_MAX_PICTURES] = {0};
    bool wanted = false;
    for (int i = 0; i < viewers->count; i++) {
        struct fl_port *port = viewers->ports[i];
        const struct fl_result *result = &results[port->picture];
        if (port->subscriptions > 0 && has_turn(viewers, i, result) &&
            fl_port_takes(port, result)) {
            takers[port->picture] |= 1U << i;
            wanted = true;
        }
    }
    if (!wanted)
        return;

    fl_monitor_enter(&viewers->monitor);
    const bool has_room = viewers->backlog_bytes < FL_VIEWER_BACKLOG_BYTES;
    const bool may_borrow = viewers->loans < FL_VIEWER_LOANS;
    fl_monitor_leave(&viewers->monitor);

    struct view *views[FL_MAX_PICTURES];
    int count = 0;
    for (int picture = 0; picture < FL_MAX_PICTURES; picture++) {
        if (!takers[picture])
            continue;
        const struct fl_result *result = &results[picture];
        const bool fits = has_room && (may_borrow || result->pixel_bytes <= SMALL_RESULT_BYTES);
        if (fits && (views[count] = make_view(result, takers[picture])))
            count++;
        else if (result->buffer)
            skip(viewers, takers[picture]);
    }
    if (count)
        enqueue(viewers, views, count);
}

bool fl_viewers_are_idle(struct fl_viewers *viewers)
{
    fl_monitor_enter(&viewers->monitor);
    const bool idle = viewers->backlog_bytes == 0;
    fl_monitor_leave(&viewers->monitor);
    return idle;
}

static void count_subscriptions(struct fl_port *port)
{
    unsigned char first;
    for (int size; (size = zmq_recv(port->socket.zmq, &first, 1, ZMQ_DONTWAIT)) >= 0;)
        if (size > 0 && first <= 1)
            port->subscriptions = FL_MAX(port->subscriptions + (first ? 1 : -1), 0);
}

static int send_header(struct fl_port *port, struct fl_part header, bool is_end, int to_all_or_none)
{
    zmq_setsockopt(port->socket.zmq, ZMQ_XPUB_NODROP, &to_all_or_none, sizeof to_all_or_none);
    return fl_socket_send(port->socket.zmq, header.data, header.size,
                          ZMQ_DONTWAIT | (is_end ? 0 : ZMQ_SNDMORE));
}

/* Starts `part`. Returns false, and leaves it unstarted, without memory. */
static bool pixels_for(struct fl_port *port, struct view *view, zmq_msg_t *part)
{
    if (!port->socket.endpoint->compression || view->result.pixel_bytes == 0) {
        zmq_msg_init(part);
        return zmq_msg_copy(part, &view->pixels) == 0;
    }
    size_t bytes;
    void *data = fl_port_compress(port, &view->result.fields, zmq_msg_data(&view->pixels), &bytes);
    if (data && zmq_msg_init_data(part, data, bytes, fl_socket_free_sent, NULL) == 0)
        return true;
    free(data);
    return false;
}

/* libzmq does not say whom it skips. But asked not to drop, it refuses when a viewer's queue has
 * just filled. Once that viewer has been passed over, it is ignored until it has room again. */
static void send_on(struct fl_port *port, struct view *view)
{
    const bool is_end = view->result.fields.kind == FL_MESSAGE_END;
    const struct fl_part header = fl_port_header(port, &view->result);
    zmq_msg_t pixels;
    if (!pixels_for(port, view, &pixels)) {
        port->skipped++;
        return;
    }

    int rc = send_header(port, header, is_end, true);
    for (int waited_ms = 0; rc == -EAGAIN && waited_ms < GRACE_MS; waited_ms++) {
        usleep(1000);
        count_subscriptions(port);
        rc = send_header(port, header, is_end, true);
    }
    if (rc < 0) {
        port->skipped += !is_end;
        rc = send_header(port, header, is_end, false);
    }
    if (rc == 0 && !is_end)
        port->sent += fl_socket_send_part(port->socket.zmq, &pixels, ZMQ_DONTWAIT) == 0;
    zmq_msg_close(&pixels);
}

static void show(struct fl_viewers *viewers, struct view *view)
{
    const bool whole = !view->result.buffer || copy_pixels(view, view->result.buffer);
    fl_buffer_release(view->result.buffer);
    if (view->ends_loan) {
        fl_monitor_enter(&viewers->monitor);
        viewers->loans--;
        fl_monitor_leave(&viewers->monitor);
    }
    if (!whole)
        skip(viewers, view->ports);
    for (int i = 0; whole && i < viewers->count; i++)
        if (view->ports >> i & 1)
            send_on(viewers->ports[i], view);

    fl_monitor_enter(&viewers->monitor);
    viewers->backlog_bytes -= weight(view);
    fl_monitor_leave(&viewers->monitor);
    zmq_msg_close(&view->pixels);
    free(view);
}

static void *run(void *context)
{
    struct fl_viewers *viewers = context;
    zmq_pollitem_t watched[1 + FL_MAX_ENDPOINTS] = {{.fd = viewers->wake, .events = ZMQ_POLLIN}};
    for (int i = 0; i < viewers->count; i++)
        watched[1 + i] = (zmq_pollitem_t){viewers->ports[i]->socket.zmq, .events = ZMQ_POLLIN};

    for (bool closed = false; !closed;) {
        eventfd_t wakes;
        zmq_poll(watched, 1 + viewers->count, 10 * FL_TICK_NS / FL_NS_PER_MS);
        eventfd_read(viewers->wake, &wakes);
        for (int i = 0; i < viewers->count; i++) {
            count_subscriptions(viewers->ports[i]);
            fl_socket_revive(&viewers->ports[i]->socket);
        }

        fl_monitor_enter(&viewers->monitor);
        struct view *view = viewers->first;
        viewers->first = NULL;
        viewers->tail = &viewers->first;
        closed = viewers->closed;
        fl_monitor_leave(&viewers->monitor);
        for (struct view *next; view; view = next) {
            next = view->next;
            show(viewers, view);
        }
    }
    return NULL;
}

int fl_viewers_start(struct fl_viewers **out, struct fl_daemon *daemon, struct fl_error *error)
{
    struct fl_viewers *viewers = *out = calloc(1, sizeof *viewers);
    if (!viewers)
        return fl_fail(error, -ENOMEM, "no memory for the viewers");
    viewers->daemon = daemon;
    viewers->tail = &viewers->first;
    fl_monitor_init(&viewers->monitor, false);
    viewers->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (viewers->wake < 0)
        return fl_fail(error, -EIO, "cannot make an eventfd: %s", strerror(errno));

    for (int i = 0; i < daemon->config->outputs.count; i++) {
        const struct fl_endpoint *endpoint = &daemon->config->outputs.each[i];
        if (endpoint->lossless)
            continue;
        const int rc =
            fl_daemon_open_port(daemon, i, ZMQ_XPUB, fl_budget_queue(daemon, endpoint), error);
        if (rc < 0)
            return rc;
        viewers->ports[viewers->count++] = &daemon->ports[i];
    }
    if (viewers->count == 0)
        return 0;
    fl_pool_extend(daemon->results, FL_VIEWER_LOANS);
    return fl_thread_start(&viewers->thread, "fl-viewers", run, viewers, error);
}

void fl_viewers_stop(struct fl_viewers *viewers)
{
    if (!viewers)
        return;
    fl_monitor_enter(&viewers->monitor);
    viewers->closed = true;
    fl_monitor_leave(&viewers->monitor);
    if (viewers->wake >= 0) {
        eventfd_write(viewers->wake, 1);
        fl_thread_join(&viewers->thread);
        close(viewers->wake);
    }
    fl_monitor_destroy(&viewers->monitor);
    free(viewers);
}
