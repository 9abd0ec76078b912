#include "daemon/control/drain.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "daemon/control/commands.h"
#include "daemon/control/control.h"
#include "daemon/oom.h"

/* For a frame that was sent just before the request, and is still in the kernel. */
#define TRANSIT_NS (10 * FL_NS_PER_MS)

/* Each step takes the frames that have passed the one before as its target, so that a stream which
 * never pauses can be drained too. */
struct fl_drain {
    struct fl_drain *next;
    enum {
        READING,
        CLOSING,
        PROCESSING,
        SENDING,
        FLUSHING, /* only for good */
        DONE
    } step;
    int64_t started_ns, deadline_ns;
    bool for_good, only_frames;
    int64_t processed_ns;
    int64_t messages[FL_MAX_ENDPOINTS], frames, results[FL_MAX_ENDPOINTS];
    int64_t unread_ns; /* when a reader was last seen to be behind */
    fl_drained *done;
    void *context;
};

/* To a sender, a frame in libzmq's queue is received. */
static bool queues_are_read(const struct fl_daemon *daemon, const struct fl_drain *drain)
{
    const int64_t settled_ns = drain->started_ns + TRANSIT_NS;
    bool read = fl_now_ns() > settled_ns;
    for (int i = 0; i < daemon->config->inputs.count; i++) {
        const struct fl_input *input = &daemon->inputs[i];
        read &=
            input->empty_ns > settled_ns || input->messages >= drain->messages[i] || input->stopped;
    }
    return read;
}

static bool an_output_lacks_its_reader(const struct fl_daemon *daemon)
{
    for (int i = 0; i < daemon->config->outputs.count; i++)
        if (daemon->config->outputs.each[i].lossless && !daemon->ports[i].socket.peers)
            return true;
    return false;
}

/* Losses do not count: a new frame is lost ahead of the old ones that are still on their way. */
static bool frames_have_left(struct fl_daemon *daemon, const struct fl_drain *drain)
{
    const struct fl_accounts accounts = fl_ledger_read(&daemon->ledger);
    /* Then only ends of series can be left, and a reader that has all its frames may have gone. */
    if (accounts.in_flight == 0)
        return !fl_intake_has_messages(daemon->intake) &&
               (fl_egress_is_idle(daemon->egress) || an_output_lacks_its_reader(daemon));
    return !drain->for_good && accounts.processed > drain->frames;
}

static bool results_have_left(const struct fl_daemon *daemon, const struct fl_drain *drain)
{
    bool left = !drain->for_good || fl_viewers_are_idle(daemon->viewers);
    for (int i = 0; i < daemon->config->outputs.count; i++)
        left &=
            !daemon->config->outputs.each[i].lossless || daemon->ports[i].left >= drain->results[i];
    return left;
}

/* libzmq may have a last few bytes to write when the kernel has none, so that has to last. */
static bool results_are_read(struct fl_daemon *daemon, struct fl_drain *drain)
{
    bool has_readers = false;
    for (int i = 0; i < daemon->config->outputs.count; i++) {
        struct fl_socket *socket = &daemon->ports[i].socket;
        if (!socket->endpoint->lossless)
            continue;
        if (fl_socket_count_unread(socket))
            drain->unread_ns = fl_now_ns();
        has_readers |= socket->peers > 0;
    }
    return !has_readers || fl_now_ns() - drain->unread_ns > FL_TICK_NS;
}

static void advance(struct fl_control *control, struct fl_drain *drain)
{
    struct fl_daemon *daemon = control->daemon;
    if (drain->step == READING && queues_are_read(daemon, drain)) {
        drain->step = CLOSING;
        if (drain->for_good)
            fl_sources_refuse(&daemon->sources);
    }
    if (drain->step == CLOSING && (!drain->for_good || fl_sources_have_stopped(&daemon->sources))) {
        const struct fl_accounts accounts = fl_ledger_read(&daemon->ledger);
        drain->frames = accounts.processed + accounts.in_flight;
        drain->step = PROCESSING;
    }
    if (drain->step == PROCESSING && frames_have_left(daemon, drain)) {
        for (int i = 0; i < daemon->config->outputs.count; i++)
            drain->results[i] = daemon->ports[i].sent;
        drain->processed_ns = fl_now_ns();
        drain->step = drain->only_frames ? DONE : SENDING;
    }
    /* A daemon that stops writes its recording's backlog afterwards, however long that takes. */
    if (drain->step == SENDING &&
        (drain->for_good || fl_records_secure(control, drain->processed_ns)) &&
        results_have_left(daemon, drain)) {
        drain->unread_ns = fl_now_ns();
        drain->step = drain->for_good ? FLUSHING : DONE;
    }
    if (drain->step == FLUSHING && results_are_read(daemon, drain))
        drain->step = DONE;
}

void fl_drain_name_obstacle(struct fl_control *control, struct fl_text *text)
{
    struct fl_daemon *daemon = control->daemon;
    fl_watch_sockets(control);
    fl_text_add(text, "%" PRId64 " frames in flight", fl_ledger_read(&daemon->ledger).in_flight);

    const size_t unexplained = text->length;
    for (int i = 0; i < daemon->config->outputs.count; i++) {
        struct fl_port *port = &daemon->ports[i];
        if (port->untaken)
            fl_text_add(text, "; a lossless reader of the output %s has not taken %d results",
                        port->socket.endpoint->text, (int)port->untaken);
        if (!port->socket.endpoint->lossless)
            continue;
        if (port->unsent || !port->socket.peers)
            fl_text_add(text, "; %d results wait on the output %s, %s", (int)port->unsent,
                        port->socket.endpoint->text,
                        port->socket.peers ? "whose reader does not take them"
                                           : "which has no reader");
        else if (fl_socket_count_unread(&port->socket))
            fl_text_add(text, "; the reader of the output %s has not taken its last results",
                        port->socket.endpoint->text);
    }
    fl_records_name_obstacle(control, text);
    if (fl_intake_is_waiting(daemon->intake))
        fl_text_add(text, "; they wait for an earlier frame that has not come");
    if (text->length == unexplained)
        fl_text_add(text, "; the chain, or a reader of the ring, is slow");
}

static void poll_drains(uv_timer_t *timer)
{
    struct fl_control *control = timer->loop->data;
    for (struct fl_drain **link = &control->drains.first, *drain; (drain = *link);) {
        advance(control, drain);
        if (drain->step != DONE && fl_now_ns() < drain->deadline_ns) {
            link = &drain->next;
            continue;
        }
        char words[sizeof(struct fl_error)];
        struct fl_text obstacle = fl_text_over(words, sizeof words);
        if (drain->step != DONE)
            fl_drain_name_obstacle(control, &obstacle);
        *link = drain->next;
        drain->done(drain->context, drain->step == DONE ? NULL : words);
        free(drain);
    }
    if (!control->drains.first)
        uv_timer_stop(timer);
}

void fl_drains_init(struct fl_control *control)
{
    uv_timer_init(&control->loop, &control->drains.timer);
}

int fl_drain_start(struct fl_control *control, int64_t timeout_ns, bool for_good, fl_drained *done,
                   void *context)
{
    struct fl_drain *drain;
    for (int tries = 0; !(drain = malloc(sizeof *drain));)
        if (!for_good || !fl_oom_wait(&tries))
            return -ENOMEM;
    const int64_t now_ns = fl_now_ns();
    /* Looking at the inputs takes a tick, however short the timeout. */
    *drain = (struct fl_drain){control->drains.first,
                               READING,
                               now_ns,
                               now_ns + FL_MAX(timeout_ns, 3 * FL_TICK_NS),
                               for_good,
                               .done = done,
                               .context = context};
    control->drains.first = drain;

    fl_watch_sockets(control);
    for (int i = 0; i < control->daemon->config->inputs.count; i++) {
        const struct fl_input *input = &control->daemon->inputs[i];
        /* Small frames also wait in the kernel's buffers, some thousands at most. */
        const size_t bytes = fl_ledger_read(&control->daemon->ledger).input_bytes;
        const int64_t per_peer = input->socket.queue + input->backlog.most_ahead + 2 +
                                 (8 << 20) / (int64_t)(bytes + 2048);
        drain->messages[i] = input->messages + per_peer * FL_MAX(input->socket.peers, 1);
    }
    return uv_timer_start(&control->drains.timer, poll_drains, 1, 1);
}

int fl_drain_frames(struct fl_control *control, int64_t timeout_ns, fl_drained *done, void *context)
{
    const int rc = fl_drain_start(control, timeout_ns, false, done, context);
    if (rc == 0)
        control->drains.first->only_frames = true;
    return rc;
}

void fl_drains_cancel(struct fl_control *control)
{
    for (struct fl_drain *drain; (drain = control->drains.first);) {
        control->drains.first = drain->next;
        drain->done(drain->context, "the daemon stopping");
        free(drain);
    }
}

static void answer(void *context, const char *obstacle)
{
    struct fl_request *request = context;
    const int64_t processed = fl_ledger_read(&request->control->daemon->ledger).processed;
    if (obstacle)
        fl_request_fail(request, -ETIMEDOUT, "the drain timed out with %s", obstacle);
    else
        fl_request_answer(request, json_pack("{sI}", "processed", processed));
}

void fl_command_drain(struct fl_request *request)
{
    struct fl_error error;
    int64_t timeout_ns = 10 * FL_NS_PER_S;
    if (fl_member_timeout(request, 0, &timeout_ns, &error) < 0)
        fl_request_fail(request, -EINVAL, "%s", error.text);
    else if (fl_drain_start(request->control, timeout_ns, false, answer, request) < 0)
        fl_request_fail(request, -ENOMEM, "no memory to drain");
}
