#include "daemon/control/drain.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "daemon/input/input.h"
#include "daemon/oom.h"
#include "daemon/output/port.h"
#include "daemon/output/viewers.h"
#include "daemon/pipeline/egress.h"
#include "daemon/pipeline/intake.h"
#include "daemon/pipeline/source.h"
#include "daemon/shutdown.h"
#include "daemon/tiles/assembler.h"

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
        SUMMING, /* only for that goal, which has no further step */
        SENDING,
        FLUSHING, /* only to stop */
        DONE
    } step;
    int64_t started_ns, deadline_ns;
    enum fl_drain_goal goal;
    int64_t read_ns, processed_ns;
    int64_t messages[FL_MAX_ENDPOINTS], frames, results[FL_MAX_ENDPOINTS];
    int64_t unread_ns; /* when a reader was last seen with results unread */
    fl_drained *done;
    void *context;
};

/* To a sender, a frame in libzmq's queue is received. */
static bool queues_are_read(const struct fl_frame_path *path, const struct fl_drain *drain)
{
    const int64_t settled_ns = drain->started_ns + TRANSIT_NS;
    bool read = fl_now_ns() > settled_ns;
    for (int i = 0; i < path->config->inputs.count; i++) {
        const struct fl_input *input = &path->inputs[i];
        read &=
            input->empty_ns > settled_ns || input->messages >= drain->messages[i] || input->stopped;
    }
    return read;
}

static bool an_output_lacks_its_reader(const struct fl_frame_path *path)
{
    for (int i = 0; i < path->config->outputs.count; i++)
        if (path->config->outputs.each[i].lossless && !path->ports[i].socket.peers)
            return true;
    return false;
}

/* Losses do not count: a new frame is lost ahead of the old ones that are still on their way. */
static bool frames_have_left(const struct fl_frame_path *path, const struct fl_drain *drain)
{
    const struct fl_accounts accounts = fl_ledger_read(path->ledger);
    if (accounts.in_flight == 0 && drain->goal == FL_DRAIN_TO_STOP &&
        !fl_egress_end_sums(path->egress))
        return false;
    /* Then only ends of series can be left, and a reader that has all its frames may have gone. */
    if (accounts.in_flight == 0)
        return !fl_intake_has_messages(path->intake) &&
               (fl_egress_is_idle(path->egress) || an_output_lacks_its_reader(path));
    return drain->goal != FL_DRAIN_TO_STOP && accounts.processed > drain->frames;
}

static bool results_have_left(const struct fl_frame_path *path, const struct fl_drain *drain)
{
    bool left = drain->goal != FL_DRAIN_TO_STOP || fl_viewers_are_idle(path->viewers);
    for (int i = 0; i < path->config->outputs.count; i++)
        left &= !path->config->outputs.each[i].lossless || path->ports[i].left >= drain->results[i];
    return left;
}

/* libzmq may have a last few bytes to write when the kernel has none, so that has to last. */
static bool results_are_read(const struct fl_frame_path *path, struct fl_drain *drain)
{
    bool has_readers = false;
    for (int i = 0; i < path->config->outputs.count; i++) {
        struct fl_socket *socket = &path->ports[i].socket;
        if (!socket->endpoint->lossless)
            continue;
        if (fl_socket_count_unread(socket))
            drain->unread_ns = fl_now_ns();
        has_readers |= socket->peers > 0;
    }
    return !has_readers || fl_now_ns() - drain->unread_ns > FL_TICK_NS;
}

static void advance(struct fl_drains *drains, struct fl_drain *drain)
{
    const struct fl_frame_path *path = drains->path;
    if (drain->step == READING &&
        (drain->goal == FL_DRAIN_COUNTED || queues_are_read(path, drain))) {
        drain->step = CLOSING;
        drain->read_ns = fl_now_ns();
        if (drain->goal == FL_DRAIN_TO_STOP)
            fl_sources_refuse(path->sources);
    }
    if (drain->step == CLOSING &&
        (drain->goal == FL_DRAIN_TO_STOP
             ? fl_sources_have_stopped(path->sources)
             : fl_assembler_has_passed(path->assembler, drain->read_ns))) {
        const struct fl_accounts accounts = fl_ledger_read(path->ledger);
        drain->frames = accounts.processed + accounts.in_flight;
        drain->step = PROCESSING;
    }
    if (drain->step == PROCESSING && frames_have_left(path, drain)) {
        for (int i = 0; i < path->config->outputs.count; i++)
            drain->results[i] = path->ports[i].sent;
        drain->processed_ns = fl_now_ns();
        drain->step = drain->goal == FL_DRAIN_PIPELINE ? DONE
                      : drain->goal == FL_DRAIN_SUMS   ? SUMMING
                                                       : SENDING;
        if (drain->step == SUMMING)
            fl_egress_store_sums(path->egress, true);
    }
    if (drain->step == SUMMING && fl_egress_has_stored_sums(path->egress))
        drain->step = DONE;
    /* A daemon that stops writes its recording's backlog afterwards, however long that takes. */
    if (drain->step == SENDING &&
        (drain->goal == FL_DRAIN_TO_STOP ||
         fl_sessions_secure(drains->sessions, drain->processed_ns)) &&
        results_have_left(path, drain)) {
        drain->unread_ns = fl_now_ns();
        drain->step = drain->goal == FL_DRAIN_TO_STOP ? FLUSHING : DONE;
    }
    if (drain->step == FLUSHING && results_are_read(path, drain))
        drain->step = DONE;
}

void fl_drains_name_obstacle(struct fl_drains *drains, struct fl_text *text)
{
    const struct fl_frame_path *path = drains->path;
    fl_socket_events_read(drains->events);
    fl_text_add(text, "%" PRId64 " frames in flight", fl_ledger_read(path->ledger).in_flight);

    const size_t unexplained = text->length;
    for (int i = 0; i < path->config->outputs.count; i++) {
        struct fl_port *port = &path->ports[i];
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
    fl_sessions_name_obstacle(drains->sessions, text);
    if (!fl_assembler_has_passed(path->assembler, fl_now_ns()))
        fl_text_add(text, "; a frame waits for the rest of its tiles");
    if (fl_intake_is_waiting(path->intake))
        fl_text_add(text, "; they wait for an earlier frame that has not come");
    if (text->length == unexplained)
        fl_text_add(text, "; the chain, or a reader of the ring, is slow");
}

static void poll_drains(uv_timer_t *timer)
{
    struct fl_drains *drains = timer->data;
    for (struct fl_drain **link = &drains->first, *drain; (drain = *link);) {
        advance(drains, drain);
        if (drain->step != DONE && fl_now_ns() < drain->deadline_ns) {
            link = &drain->next;
            continue;
        }
        char words[sizeof(struct fl_error)];
        struct fl_text obstacle = fl_text_over(words, sizeof words);
        if (drain->step != DONE)
            fl_drains_name_obstacle(drains, &obstacle);
        if (drain->step == SUMMING)
            fl_egress_store_sums(drains->path->egress, false);
        *link = drain->next;
        drain->done(drain->context, drain->step == DONE ? NULL : words);
        free(drain);
    }
    if (!drains->first)
        uv_timer_stop(timer);
}

void fl_drains_init(struct fl_drains *drains, uv_loop_t *loop, const struct fl_frame_path *path,
                    struct fl_socket_events *events, struct fl_recording_sessions *sessions)
{
    *drains = (struct fl_drains){path, events, sessions};
    uv_timer_init(loop, &drains->timer);
    drains->timer.data = drains;
}

int fl_drains_start(struct fl_drains *drains, enum fl_drain_goal goal, int64_t timeout_ns,
                    fl_drained *done, void *context)
{
    const struct fl_frame_path *path = drains->path;
    struct fl_drain *drain;
    for (int tries = 0; !(drain = malloc(sizeof *drain));)
        if (goal != FL_DRAIN_TO_STOP || !fl_oom_wait(&tries))
            return -ENOMEM;
    const int64_t now_ns = fl_now_ns();
    /* Looking at the inputs takes a tick, however short the timeout. */
    *drain = (struct fl_drain){
        drains->first, READING,           now_ns, now_ns + FL_MAX(timeout_ns, 3 * FL_TICK_NS), goal,
        .done = done,  .context = context};
    drains->first = drain;

    fl_socket_events_read(drains->events);
    for (int i = 0; i < path->config->inputs.count; i++) {
        const struct fl_input *input = &path->inputs[i];
        /* Small frames also wait in the kernel's buffers, some thousands at most. */
        const size_t bytes = fl_ledger_read(path->ledger).input_bytes;
        const int64_t per_peer = input->socket.queue + input->backlog.most_ahead + 2 +
                                 (8 << 20) / (int64_t)(bytes + 2048);
        drain->messages[i] = input->messages + per_peer * FL_MAX(input->socket.peers, 1);
    }
    return uv_timer_start(&drains->timer, poll_drains, 0, 1);
}

void fl_drains_cancel(struct fl_drains *drains)
{
    for (struct fl_drain *drain; (drain = drains->first);) {
        drains->first = drain->next;
        drain->done(drain->context, "the daemon stopping");
        free(drain);
    }
}
