#include "daemon/output/viewers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/output/subscribers.h"
#include "daemon/shutdown.h"

enum {
    /* Up to this, copying on the spot is cheaper than keeping the buffer until the thread wakes. */
    SMALL_RESULT_BYTES = 256 << 10,
    MOST_LOANS = 4,                /* result buffers that wait to be copied */
    MOST_BACKLOG_BYTES = 32 << 20, /* of small results that are copied already */
};

struct view {
    struct view *next;
    unsigned ports; /* a bit for each that is to get it */
    bool ends_loan; /* it is the last of its frame's views to hold the buffer */
    int64_t first_seq;
    struct fl_result result; /* with the header below, and a buffer only until it is copied */
    zmq_msg_t pixels;
    char header[];
};

struct fl_viewers {
    struct fl_sink sink;
    const _Atomic bool *stopping;
    int count;
    struct fl_port *ports[FL_MAX_ENDPOINTS];
    struct fl_thread thread;
    int wake;          /* an eventfd */
    int64_t first_seq; /* the egress's: of the first result since the last end */
    struct fl_subscribers subscribers[FL_MAX_ENDPOINTS]; /* the thread's: one for each port */

    struct fl_monitor monitor;
    struct view *first, **tail;
    _Atomic int loans;    /* the pump reads it outside */
    size_t backlog_bytes; /* with the view in hand */
    bool closed;
};

static size_t view_bytes(const struct view *view)
{
    return sizeof *view + view->result.header_length +
           (view->result.pixel_bytes <= SMALL_RESULT_BYTES ? view->result.pixel_bytes : 0);
}

static bool copy_pixels(struct view *view, const struct fl_result *result)
{
    if (zmq_msg_init_size(&view->pixels, view->result.pixel_bytes) < 0) {
        zmq_msg_init(&view->pixels);
        return false;
    }
    memcpy(zmq_msg_data(&view->pixels), fl_result_pixels(result), view->result.pixel_bytes);
    return true;
}

static void skip(struct fl_viewers *viewers, unsigned ports)
{
    for (int i = 0; i < viewers->count; i++)
        viewers->ports[i]->skipped += ports >> i & 1;
}

static struct view *make_view(const struct fl_result *offered, unsigned ports)
{
    const struct fl_result fetched = fl_result_fetch(offered, offered->codec), *result = &fetched;
    struct view *view = malloc(sizeof *view + result->header_length);
    if (!view)
        return NULL;
    *view = (struct view){.ports = ports, .result = *result};
    view->result.header = memcpy(view->header, result->header, result->header_length);
    view->result.fields.meta = NULL;
    view->result.buffer = NULL;
    view->result.frame = NULL;
    zmq_msg_init(&view->pixels);
    if (result->pixel_bytes > SMALL_RESULT_BYTES)
        view->result.buffer = fl_buffer_hold(result->buffer);
    else if (result->buffer && !copy_pixels(view, result)) {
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
        viewers->backlog_bytes += view_bytes(views[i]);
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

static bool is_held(const struct fl_viewers *viewers, unsigned ports)
{
    for (int i = 0; i < viewers->count; i++)
        if (ports >> i & 1 && viewers->ports[i]->lossless_readers)
            return true;
    return false;
}

/* Inside the monitor. */
static bool fits(const struct fl_viewers *viewers, const struct fl_result *result)
{
    return viewers->backlog_bytes < MOST_BACKLOG_BYTES &&
           (viewers->loans < MOST_LOANS || result->pixel_bytes <= SMALL_RESULT_BYTES);
}

/* Waits for room if one of these ports has a lossless reader. An end is never left out. */
static bool find_room(struct fl_viewers *viewers, const struct fl_result *result, unsigned ports)
{
    fl_monitor_enter(&viewers->monitor);
    bool has_room;
    while (!(has_room = fits(viewers, result)) && (!result->buffer || is_held(viewers, ports)) &&
           !*viewers->stopping)
        fl_monitor_wait(&viewers->monitor, fl_now_ns() + FL_TICK_NS);
    fl_monitor_leave(&viewers->monitor);
    return has_room;
}

static bool put(struct fl_sink *sink, const struct fl_delivery *delivery)
{
    struct fl_viewers *viewers = (struct fl_viewers *)sink;
    const bool is_frame = delivery->record;
    /* Ports share a view if they get the same bytes. */
    unsigned takers[FL_MAX_PICTURES * FL_WRITTEN_CODECS] = {0};
    for (int i = 0; i < viewers->count; i++) {
        struct fl_port *port = viewers->ports[i];
        const struct fl_result *result = &delivery->results[port->picture];
        if (port->subscriptions <= 0 || !has_turn(viewers, i, result) ||
            !fl_port_takes(port, result))
            continue;
        const enum fl_codec codec = is_frame ? fl_download_codec(delivery->message, port->picture,
                                                                 port->socket.endpoint->compression)
                                             : FL_CODEC_NONE;
        takers[port->picture * FL_WRITTEN_CODECS + codec] |= 1U << i;
    }

    struct view *views[FL_COUNT(takers)];
    int count = 0;
    bool all_held_have_it = true;
    for (size_t i = 0; i < FL_COUNT(takers); i++) {
        const unsigned ports = takers[i];
        if (!ports)
            continue;
        /* Compressed pixels are on their way, and only they tell how much room they need. */
        struct fl_result result = delivery->results[i / FL_WRITTEN_CODECS];
        if (i % FL_WRITTEN_CODECS != FL_CODEC_NONE)
            result = fl_result_fetch(&result, i % FL_WRITTEN_CODECS);
        if (find_room(viewers, &result, ports) && (views[count] = make_view(&result, ports))) {
            views[count++]->first_seq = viewers->first_seq;
        } else if (is_frame) {
            skip(viewers, ports);
            all_held_have_it &= !*viewers->stopping || !is_held(viewers, ports);
        }
    }
    if (count)
        enqueue(viewers, views, count);
    if (delivery->message->header.kind == FL_MESSAGE_END)
        viewers->first_seq = delivery->seq;
    return all_held_have_it;
}

bool fl_viewers_are_idle(struct fl_viewers *viewers)
{
    fl_monitor_enter(&viewers->monitor);
    bool idle = viewers->backlog_bytes == 0;
    fl_monitor_leave(&viewers->monitor);
    for (int i = 0; i < viewers->count; i++)
        idle &= viewers->ports[i]->untaken == 0;
    return idle;
}

/* Starts `part`. Returns false, and leaves it unstarted, without memory. */
static bool pixels_for(struct fl_port *port, struct view *view, zmq_msg_t *part)
{
    if (port->socket.endpoint->compression == view->result.codec || view->result.pixel_bytes == 0) {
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

/* Waits for a subscriber's message, for the egress too if `for_views`, or for a tick. */
static void poll_subscribers(struct fl_viewers *viewers, bool for_views)
{
    zmq_pollitem_t watched[FL_MAX_ENDPOINTS + 1];
    bool owes = !for_views;
    for (int i = 0; i < viewers->count; i++) {
        watched[i] = (zmq_pollitem_t){viewers->ports[i]->socket.zmq, .events = ZMQ_POLLIN};
        owes |= viewers->subscribers[i].owed_count > 0;
    }
    watched[viewers->count] = (zmq_pollitem_t){.fd = viewers->wake, .events = ZMQ_POLLIN};
    zmq_poll(watched, viewers->count + for_views, (owes ? 1 : 10) * FL_TICK_NS / FL_NS_PER_MS);
    for (int i = 0; i < viewers->count; i++) {
        fl_subscribers_poll(&viewers->subscribers[i]);
        fl_socket_reconnect(&viewers->ports[i]->socket);
    }
}

static void send_to(struct fl_viewers *viewers, struct fl_subscribers *subscribers,
                    struct view *view)
{
    struct fl_port *port = subscribers->port;
    while (!fl_subscribers_has_room(subscribers) && !*viewers->stopping) {
        const int64_t since_ns = fl_now_ns();
        poll_subscribers(viewers, false);
        port->waited_ns += fl_now_ns() - since_ns;
    }
    /* While the pipeline waits for this thread, the thread must not wait for a viewer. */
    const bool grace = !is_held(viewers, ~0U);
    const struct fl_part header = fl_port_header(port, &view->result);
    zmq_msg_t pixels;
    if (view->result.fields.kind == FL_MESSAGE_END) {
        fl_subscribers_send_end(subscribers, header, view->first_seq, grace);
    } else if (pixels_for(port, view, &pixels)) {
        fl_subscribers_send_frame(subscribers, header, view->first_seq, &pixels, grace);
        zmq_msg_close(&pixels);
    } else {
        port->skipped++;
    }
}

static void send_view(struct fl_viewers *viewers, struct view *view)
{
    const bool whole = !view->result.buffer || copy_pixels(view, &view->result);
    fl_buffer_release(view->result.buffer);
    if (view->ends_loan) {
        fl_monitor_enter(&viewers->monitor);
        viewers->loans--;
        fl_monitor_leave_changed(&viewers->monitor);
    }
    if (!whole)
        skip(viewers, view->ports);
    for (int i = 0; whole && i < viewers->count; i++)
        if (view->ports >> i & 1)
            send_to(viewers, &viewers->subscribers[i], view);

    fl_monitor_enter(&viewers->monitor);
    viewers->backlog_bytes -= view_bytes(view);
    fl_monitor_leave_changed(&viewers->monitor);
    zmq_msg_close(&view->pixels);
    free(view);
}

static void *run(void *context)
{
    struct fl_viewers *viewers = context;
    for (bool closed = false; !closed;) {
        eventfd_t wakes;
        poll_subscribers(viewers, true);
        eventfd_read(viewers->wake, &wakes);

        fl_monitor_enter(&viewers->monitor);
        struct view *view = viewers->first;
        viewers->first = NULL;
        viewers->tail = &viewers->first;
        closed = viewers->closed;
        fl_monitor_leave(&viewers->monitor);
        for (struct view *next; view; view = next) {
            next = view->next;
            send_view(viewers, view);
        }
    }
    return NULL;
}

void fl_viewers_watch(struct fl_port *port)
{
    const int lagging = fl_socket_count_unread(&port->socket);
    port->catch_ups += lagging < port->lagging;
    port->lagging = lagging;
}

static void add_demand(struct fl_sink *sink, int64_t seq, struct fl_demand *demand)
{
    const struct fl_viewers *viewers = (struct fl_viewers *)sink;
    for (int i = 0; i < viewers->count; i++) {
        const struct fl_port *port = viewers->ports[i];
        /* Viewers who cannot keep up must not fill the link with results that they will miss. */
        const bool may_miss = viewers->loans >= MOST_LOANS && !port->lossless_readers &&
                              port->socket.endpoint->compression == FL_CODEC_NONE;
        if (port->subscriptions > 0 && !may_miss)
            fl_port_add_demand(port, seq, demand);
    }
}

static void add_footprint(struct fl_sink *sink, struct fl_footprint *footprint)
{
    const struct fl_viewers *viewers = (struct fl_viewers *)sink;
    footprint->result_buffers += MOST_LOANS;
    footprint->other += MOST_BACKLOG_BYTES;
    for (int i = 0; i < viewers->count; i++)
        footprint->queues +=
            fl_socket_queue_bytes(&viewers->ports[i]->socket, footprint->result_bytes);
}

int fl_viewers_start(struct fl_viewers **out, const struct fl_sink_context *context,
                     struct fl_port *ports, struct fl_sinks *sinks, struct fl_error *error)
{
    struct fl_viewers *viewers = *out = calloc(1, sizeof *viewers);
    if (!viewers)
        return fl_fail(error, -ENOMEM, "no memory for the viewers");
    viewers->sink = (struct fl_sink){put, NULL, add_demand, add_footprint};
    viewers->stopping = context->stopping;
    viewers->tail = &viewers->first;
    fl_monitor_init(&viewers->monitor, false);
    viewers->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (viewers->wake < 0)
        return fl_fail(error, -EIO, "cannot make an eventfd: %s", strerror(errno));

    for (struct fl_port *port = ports; port < ports + context->config->outputs.count; port++) {
        const struct fl_endpoint *endpoint = port->socket.endpoint;
        if (endpoint->lossless)
            continue;
        viewers->subscribers[viewers->count] = (struct fl_subscribers){
            port, context->ledger,
            endpoint->queue ? SIZE_MAX : (size_t)context->config->queue_bytes};
        viewers->ports[viewers->count++] = port;
        viewers->sink.pictures |= 1U << port->picture;
        fl_port_add_demand(port, 0, &viewers->sink.most);
    }
    fl_sinks_add(sinks, &viewers->sink);
    if (viewers->count == 0)
        return 0;
    fl_pool_extend(context->results, MOST_LOANS);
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
    for (int i = 0; i < viewers->count; i++)
        fl_subscribers_destroy(&viewers->subscribers[i]);
    fl_monitor_destroy(&viewers->monitor);
    free(viewers);
}
