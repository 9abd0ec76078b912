#include "daemon/output/regulation.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>

enum {
    DEFAULT_QUEUE = 1000,
    LINGER_MS = 100,
    MAX_MESSAGE_BYTES = 2 * 6 * FL_MAX_NAME_BYTES + 1024,
};

int fl_regulation_open(struct fl_regulation_port **out, void *context,
                       const struct fl_endpoint *endpoint, struct fl_socket_options options,
                       struct fl_error *error)
{
    struct fl_regulation_port *port = *out = calloc(1, sizeof *port);
    if (!port)
        return fl_fail(error, -ENOMEM, "no memory for the regulation endpoint");
    fl_monitor_init(&port->monitor, false);
    options.type = endpoint->lossless ? ZMQ_PUSH : ZMQ_PUB;
    options.queue = endpoint->queue ? endpoint->queue : DEFAULT_QUEUE;
    options.max_part_bytes = 4096;
    return fl_socket_open(&port->socket, context, endpoint, options, error);
}

void fl_regulation_close(struct fl_regulation_port *port)
{
    if (!port)
        return;
    fl_socket_close(&port->socket, LINGER_MS);
    fl_monitor_destroy(&port->monitor);
    free(port);
}

static void add_number(struct fl_text *text, const char *key, double value)
{
    if (isnan(value))
        fl_text_add(text, ",\"%s\":null", key);
    else
        fl_text_add(text, ",\"%s\":%.17g", key, value);
}

static void add_name(struct fl_text *text, const char *key, const struct fl_optional_name *name)
{
    json_t *string = name->present ? json_string(name->value) : NULL;
    char *quoted = json_dumps(string, JSON_ENCODE_ANY);
    if (quoted)
        fl_text_add(text, ",\"%s\":%s", key, quoted);
    free(quoted);
    json_decref(string);
}

static void add_identity(struct fl_text *text, const struct fl_header *header)
{
    if (header->frame.present)
        fl_text_add(text, ",\"frame\":%" PRId64, header->frame.value);
    if (header->time_ns.present)
        fl_text_add(text, ",\"time_ns\":%" PRId64, header->time_ns.value);
    add_name(text, "series", &header->series);
    add_name(text, "source", &header->source);
}

static struct fl_text start_message(char *array, const struct fl_header *header,
                                    struct fl_advice advice)
{
    struct fl_text text = fl_text_over(array, MAX_MESSAGE_BYTES);
    fl_text_add(&text, "{\"state\":\"%s\"", fl_regulation_state_names[advice.state]);
    add_number(&text, "request", advice.request);
    if (header)
        add_identity(&text, header);
    add_number(&text, "level", advice.exposure.level);
    add_number(&text, "target", advice.target);
    add_number(&text, "count", advice.exposure.count);
    add_number(&text, "saturated", advice.exposure.saturated);
    return text;
}

static void send_message(struct fl_regulation_port *port, struct fl_text *text,
                         struct fl_advice advice)
{
    fl_monitor_enter(&port->monitor);
    fl_text_add(text, ",\"seq\":%" PRId64 "}", port->figures.messages++);
    port->figures.state = fl_regulation_state_names[advice.state];
    port->figures.request = advice.request;
    fl_socket_reconnect(&port->socket);
    /* This takes in new readers, which a send alone does only now and then. */
    int events;
    zmq_getsockopt(port->socket.zmq, ZMQ_EVENTS, &events, &(size_t){sizeof events});
    (void)fl_socket_send(port->socket.zmq, text->data, text->length, ZMQ_DONTWAIT);
    fl_monitor_leave(&port->monitor);
}

void fl_regulation_reconnect(struct fl_regulation_port *port)
{
    if (!port->socket.wants_reconnect)
        return;
    fl_monitor_enter(&port->monitor);
    fl_socket_reconnect(&port->socket);
    fl_monitor_leave(&port->monitor);
}

void fl_regulation_send(void *port, const struct fl_message *frame)
{
    const struct fl_plan *plan = frame->task.plan;
    const struct fl_freshness freshness = frame->freshness;

    char array[MAX_MESSAGE_BYTES];
    const struct fl_advice advice = frame->advice;
    struct fl_text text = start_message(array, &frame->header, advice);
    fl_text_add(&text,
                ",\"age_us\":%" PRId64 ",\"lost\":%" PRIu32 ",\"generation\":%" PRId64
                ",\"calibrated\":%s",
                freshness.age_ns / 1000, freshness.lost, frame->generation,
                plan->program->calibrated ? "true" : "false");
    send_message(port, &text, advice);
}

void fl_regulation_send_hold(void *port, const struct fl_header *header)
{
    char array[MAX_MESSAGE_BYTES];
    const struct fl_advice advice = fl_regulation_hold(FL_REGULATION_LOST);
    struct fl_text text = start_message(array, header, advice);
    fl_text_add(&text, ",\"age_us\":null,\"lost\":1,\"generation\":null,\"calibrated\":null");
    send_message(port, &text, advice);
}

struct fl_regulation_figures fl_regulation_figures(struct fl_regulation_port *port)
{
    fl_monitor_enter(&port->monitor);
    const struct fl_regulation_figures figures = port->figures;
    fl_monitor_leave(&port->monitor);
    return figures;
}

/** reference: protocol Requests to the generator
 *
 * With `--regulation ENDPOINT`, the daemon sends one JSON message for every frame, as soon as the
 * device has finished that frame. The endpoint is `pub` or `push`, and takes `connect` and
 * `queue=N` (1000 by default). It never delays a frame: a message for which there is no reader or
 * no room is dropped.
 *
 * ```json
 * {"state": "ok", "request": 1.149, "frame": 17, "level": 1500, "target": 3000, "count": 296516,
 *  "saturated": 0, "age_us": 412, "lost": 0, "generation": 0, "calibrated": true, "seq": 17}
 * ```
 *
 * | Key | Meaning |
 * |---|---|
 * | `state`, `request`, `level`, `target`, `count`, `saturated` | those of the stage [`regulate`](stages.md#regulate), as in the result's `stats` |
 * | `frame`, `time_ns`, `series`, `source` | the sender's, where it gave them |
 * | `age_us` | the time since the frame reached the daemon. If it waited in the input's queue, this counts from when the input last kept up, so it is never too small |
 * | `lost` | how many frame numbers were skipped before this frame |
 * | `generation`, `calibrated` | as in the result's header |
 * | `seq` | 0, 1, 2, ... over these messages. A gap tells a reader what it missed |
 *
 * A frame that is dropped or rejected gets its message at once, perhaps ahead of earlier frames. It
 * has the state `lost`, `lost` 1, and null for everything that was not measured.
 *
 * These messages have their own thread and socket, and do not wait while results are sent. But a
 * `push` output that nobody reads does in the end stop the whole pipeline, and the frames that then
 * wait come out as `stale`. While the generator is being regulated, use `pub` outputs.
 *
 * Plain ZeroMQ can read the messages, and so can the [clients](clients.md). `fluorod-ctl status`
 * shows the last one.
 */
