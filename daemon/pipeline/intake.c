#include "daemon/pipeline/intake.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/accounting/tracker.h"
#include "daemon/oom.h"

enum {
    MAX_QUEUED_ENDS = 1024
};

struct fl_intake {
    const struct fl_config *config;
    struct fl_ledger *ledger;
    struct fl_planner *planner;

    struct fl_monitor monitor;
    struct fl_message *queue;
    int ends;
    bool closed, held, woken;
    struct fl_arrivals arrivals; /* the pump's */

    /* Timeouts are measured on a clock that runs only while the pump waits here. When it is held
     * up elsewhere, so are the inputs, and the frame that is awaited may be stuck in one of them.
     * For that reason it also stands while a source reads a set. */
    int64_t waited_ns;
    int64_t waiting_since_ns; /* 0 while it stands */
    int sets_being_read;

    struct fl_tracker tracker; /* last */
};

int fl_intake_create(struct fl_intake **out, const struct fl_config *config,
                     struct fl_ledger *ledger, struct fl_planner *planner, struct fl_error *error)
{
    /* Not calloc(), which under some allocators touches all 45 MiB of the unused series. */
    struct fl_intake *intake = malloc(sizeof *intake);
    if (!intake)
        return fl_fail(error, -ENOMEM, "no memory for the intake");
    memset(intake, 0, offsetof(struct fl_intake, tracker.table.each));
    intake->config = config;
    intake->ledger = ledger;
    intake->planner = planner;
    fl_tracker_init(&intake->tracker, ledger,
                    config->reorder ? config->reorder_ms * FL_NS_PER_MS : 0);
    fl_monitor_init(&intake->monitor, config->spin);
    *out = intake;
    return 0;
}

void fl_intake_destroy(struct fl_intake *intake)
{
    if (intake)
        fl_monitor_destroy(&intake->monitor);
    free(intake);
}

static int64_t wait_clock(const struct fl_intake *intake)
{
    return intake->waited_ns +
           (intake->waiting_since_ns ? fl_now_ns() - intake->waiting_since_ns : 0);
}

/* A frame that was missing is among the ledger's `losses` already. */
static void count_loss(struct fl_intake *intake, const struct fl_header *header,
                       const struct fl_position *position, enum fl_loss loss, const char *reason)
{
    fl_ledger_lost(intake->ledger, loss, header, reason);
    intake->ledger->losses -= position->missed_as != 0;
}

/* Of a frame that is open in the ledger. Its number is noted, so that nothing waits for it. */
static void lose(struct fl_intake *intake, const struct fl_header *header, struct fl_origin origin,
                 enum fl_loss loss, const char *reason)
{
    struct fl_position position;
    fl_monitor_enter(&intake->monitor);
    fl_tracker_frame(&intake->tracker, header, origin, loss, wait_clock(intake), &position);
    count_loss(intake, header, &position, loss, reason);
    fl_monitor_leave_changed(&intake->monitor);
}

void fl_intake_lose(struct fl_intake *intake, struct fl_message *frame, enum fl_loss loss,
                    const char *reason)
{
    lose(intake, &frame->header, frame->origin, loss, reason);
    fl_verdict_set(frame->verdict, loss, reason);
    fl_message_destroy(frame);
}

void fl_intake_reject(struct fl_intake *intake, struct fl_origin origin, enum fl_loss loss,
                      const char *reason)
{
    fl_ledger_open(intake->ledger, NULL);
    lose(intake, &(struct fl_header){0}, origin, loss, reason);
}

static bool goes_before(const struct fl_intake *intake, const struct fl_message *frame,
                        const struct fl_series_end *its_end, const struct fl_message *queued)
{
    if (queued->end)
        return queued->end == its_end;
    return intake->config->reorder && frame->position.series &&
           queued->position.count_id == frame->position.count_id && frame->position.numbered &&
           queued->position.numbered && frame->position.number < queued->position.number;
}

void fl_intake_put(struct fl_intake *intake, struct fl_message *frame)
{
    const bool reads_set = fl_planner_lacks_set(intake->planner, &frame->header);
    if (reads_set) {
        fl_monitor_enter(&intake->monitor);
        intake->sets_being_read++;
        fl_monitor_leave_changed(&intake->monitor);
        fl_planner_read_set(intake->planner, &frame->header);
    }
    frame->transit.ready_ns = fl_now_ns();
    fl_monitor_enter(&intake->monitor);
    intake->sets_being_read -= reads_set;
    const struct fl_series_end *its_end =
        fl_tracker_frame(&intake->tracker, &frame->header, frame->origin, FL_LOSS_KINDS,
                         wait_clock(intake), &frame->position);
    frame->lost_before = intake->ledger->losses;

    struct fl_message **link = &intake->queue;
    while (*link && !goes_before(intake, frame, its_end, *link))
        link = &(*link)->next;
    frame->next = *link;
    *link = frame;
    fl_monitor_leave_changed(&intake->monitor);
}

void fl_intake_end(struct fl_intake *intake, const struct fl_header *header,
                   struct fl_origin origin)
{
    struct fl_message *message = NULL;
    struct fl_series_end *end = NULL;
    int tries = 0;
    do {
        message = message ? message : fl_message_create(header, origin);
        end = end ? end : malloc(sizeof *end);
    } while ((!message || !end) && fl_oom_wait(&tries));
    if (!message || !end)
        fl_ledger_error(intake->ledger, "an end of series was lost for want of memory");

    fl_monitor_enter(&intake->monitor);
    while (intake->ends == MAX_QUEUED_ENDS && !intake->closed)
        fl_monitor_wait(&intake->monitor, FL_FOREVER);
    if (message)
        message->end = end;
    if (message && end && !intake->closed &&
        fl_tracker_end(&intake->tracker, end, &message->header, origin, wait_clock(intake))) {
        struct fl_message **link = &intake->queue;
        while (*link)
            link = &(*link)->next;
        *link = message;
        message->lost_before = intake->ledger->losses;
        intake->ends++;
    } else {
        fl_message_destroy(message);
        free(end);
    }
    fl_monitor_leave_changed(&intake->monitor);
}

enum fl_series_role fl_intake_follow(struct fl_intake *intake, struct fl_header *header,
                                     struct fl_origin origin)
{
    if (!header->tracking.one_at_a_time ||
        !(header->tracking.starts || header->kind == FL_MESSAGE_FRAME))
        return FL_IN_OTHER_SERIES;

    struct fl_header end;
    fl_monitor_enter(&intake->monitor);
    const bool begins = fl_tracker_begins(&intake->tracker, header, origin, &end);
    const bool is_latest = fl_tracker_is_latest(&intake->tracker, header, origin);
    fl_monitor_leave(&intake->monitor);
    if (!begins)
        return is_latest ? FL_IN_LATEST_SERIES : FL_IN_OTHER_SERIES;

    if (end.kind == FL_MESSAGE_END)
        fl_intake_end(intake, &end, origin);
    fl_monitor_enter(&intake->monitor);
    fl_tracker_begin(&intake->tracker, header, origin);
    fl_monitor_leave(&intake->monitor);
    return FL_BEGINS_SERIES;
}

enum fl_loss fl_loss_of_fault(int fault)
{
    switch (fault) {
    case 0:
        return FL_LOSS_KINDS;
    case -EPROTO:
        return FL_REJECTED_PARTS;
    case -EFBIG:
        return FL_REJECTED_SIZE;
    case -EMSGSIZE:
        return FL_REJECTED_LENGTH;
    default:
        return FL_REJECTED_HEADER;
    }
}

static bool drops(const struct fl_config *config, int64_t in_flight, struct fl_error *why)
{
    const int room = (config->schedule == FL_SCHEDULE_SERIAL ? 1 : config->slots) + config->reorder;
    if (config->overload != FL_OVERLOAD_DROP || in_flight < room)
        return false;
    return fl_fail(why, true, "no slot was free, and --overload is drop");
}

bool fl_intake_would_drop(struct fl_intake *intake, struct fl_error *why)
{
    return intake->config->overload == FL_OVERLOAD_DROP &&
           drops(intake->config, fl_ledger_read(intake->ledger).in_flight, why);
}

struct fl_message *fl_intake_admit(struct fl_intake *intake, const struct fl_header *header,
                                   struct fl_origin origin, int fault, struct fl_error *why)
{
    enum fl_loss loss = fl_loss_of_fault(fault);

    const int64_t others = fl_ledger_open(intake->ledger, fault ? NULL : header);
    if (loss == FL_LOSS_KINDS && drops(intake->config, others, why))
        loss = FL_DROPPED_OVERLOAD;

    struct fl_message *frame = loss == FL_LOSS_KINDS ? fl_message_create(header, origin) : NULL;
    if (!frame && loss == FL_LOSS_KINDS)
        loss = fl_fail(why, FL_DROPPED_MEMORY, "there is no memory");
    if (!frame)
        lose(intake, header, origin, loss, why->text);
    return frame;
}

/* A full window is no reason to give up while an input has yet to show what it has: the others
 * are merely ahead, and run out of buffers until it catches up. Dropping inputs do not. */
static bool window_has_overflowed(const struct fl_intake *intake)
{
    const struct fl_config *config = intake->config;
    int frames = 0;
    unsigned inputs = 0;
    for (const struct fl_message *message = intake->queue; message; message = message->next) {
        frames += !message->end;
        inputs |= 1U << message->origin.input;
    }
    const bool all_are_past = inputs >= (1U << config->inputs.count) - 1;
    return frames > config->reorder && (all_are_past || config->overload == FL_OVERLOAD_DROP);
}

/* Of frames that have turned out to be lost ahead of all that is queued. */
static void note_lost_ahead(struct fl_intake *intake, uint64_t frames)
{
    for (struct fl_message *message = intake->queue; frames && message; message = message->next)
        message->lost_before += frames;
}

static int64_t hold(struct fl_intake *intake, const struct fl_message *message, int64_t now_ns)
{
    return message->end ? fl_tracker_hold_end(&intake->tracker, message->end, now_ns)
                        : fl_tracker_hold_frame(&intake->tracker, &message->position, now_ns);
}

static int64_t hold_first(struct fl_intake *intake)
{
    const struct fl_message *first = intake->queue;
    const uint64_t losses = intake->ledger->losses;
    int64_t until_ns = hold(intake, first, intake->waited_ns);
    if (until_ns != FL_NOT_AWAITED &&
        (intake->closed || (!first->end && window_has_overflowed(intake))))
        until_ns = hold(intake, first, INT64_MAX);
    note_lost_ahead(intake, intake->ledger->losses - losses);
    return until_ns;
}

/* Called inside the monitor, which it leaves. */
static struct fl_message *take_first(struct fl_intake *intake)
{
    struct fl_message *message = intake->queue;
    if (message) {
        intake->queue = message->next;
        message->next = NULL;
        message->transit.starved_ns = intake->waited_ns;
        message->task.more_waiting = intake->queue && !intake->queue->end;
    }
    if (!message || !message->end) {
        if (message)
            fl_arrivals_add(&intake->arrivals, message->received_ns);
        fl_monitor_leave(&intake->monitor);
        return message;
    }
    message->tally = message->end->tally;
    message->header.source = message->end->its_source;
    if (message->end->announced && !message->header.frames.present)
        message->header.frames = (struct fl_optional_integer){message->end->announced, true};
    free(message->end);
    message->end = NULL;
    intake->ends--;
    fl_monitor_leave_changed(&intake->monitor);
    return message;
}

struct fl_message *fl_intake_next(struct fl_intake *intake, void (*prepare)(void *context),
                                  void *context)
{
    fl_monitor_enter(&intake->monitor);
    for (;;) {
        const int64_t until_ns = intake->queue ? hold_first(intake) : FL_NOT_AWAITED;
        intake->held = until_ns != FL_NOT_AWAITED;
        if (!intake->held && (intake->queue || intake->closed))
            break;

        if (intake->woken || fl_arrivals_may_prepare(&intake->arrivals, fl_now_ns())) {
            intake->woken = false;
            fl_monitor_leave(&intake->monitor);
            prepare(context);
            fl_monitor_enter(&intake->monitor);
            continue;
        }

        intake->waiting_since_ns = intake->sets_being_read ? 0 : fl_now_ns();
        fl_monitor_await(&intake->monitor, &intake->arrivals,
                         intake->held && intake->waiting_since_ns
                             ? intake->waiting_since_ns + until_ns - intake->waited_ns
                             : FL_FOREVER);
        intake->waited_ns = wait_clock(intake);
        intake->waiting_since_ns = 0;
    }

    return take_first(intake);
}

struct fl_message *fl_intake_take(struct fl_intake *intake)
{
    fl_monitor_enter(&intake->monitor);
    if (intake->queue && hold_first(intake) == FL_NOT_AWAITED)
        return take_first(intake);
    fl_monitor_leave(&intake->monitor);
    return NULL;
}

void fl_intake_lose_taken(struct fl_intake *intake, struct fl_message *frame, enum fl_loss loss,
                          const char *reason)
{
    fl_monitor_enter(&intake->monitor);
    bool counted = fl_tracker_lose(&frame->position, loss);
    for (const struct fl_message *later = intake->queue; later && !counted; later = later->next)
        counted = later->end && fl_tracker_lose_before(&frame->position, loss, later->end);
    note_lost_ahead(intake, !frame->position.missed_as);
    count_loss(intake, &frame->header, &frame->position, loss, reason);
    fl_monitor_leave(&intake->monitor);
    fl_verdict_set(frame->verdict, loss, reason);
    fl_message_destroy(frame);
}

void fl_intake_wake(struct fl_intake *intake)
{
    fl_monitor_enter(&intake->monitor);
    intake->woken = true;
    fl_monitor_leave_changed(&intake->monitor);
}

void fl_intake_close(struct fl_intake *intake)
{
    fl_monitor_enter(&intake->monitor);
    intake->closed = true;
    fl_monitor_leave_changed(&intake->monitor);
}

bool fl_intake_is_waiting(struct fl_intake *intake)
{
    fl_monitor_enter(&intake->monitor);
    const bool held = intake->held;
    fl_monitor_leave(&intake->monitor);
    return held;
}

bool fl_intake_has_messages(struct fl_intake *intake)
{
    fl_monitor_enter(&intake->monitor);
    const bool has_messages = intake->queue;
    fl_monitor_leave(&intake->monitor);
    return has_messages;
}

/** reference: protocol Order
 *
 * By default, frames are processed in the order in which they arrive.
 *
 * With `--reorder N`, a frame waits for those with lower numbers. The wait ends after
 * `--reorder-ms`, or once more than N frames are waiting and every input has gone past the gap. A
 * connection that runs ahead is thus held back, and does not force the others out of order. A
 * series whose first number is above 0 waits once in the same way, since a lower number may be on
 * its way. A frame that comes after the wait has ended is processed when it comes.
 */
