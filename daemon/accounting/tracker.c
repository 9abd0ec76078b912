#include "daemon/accounting/tracker.h"

#include <inttypes.h>

void fl_tracker_init(struct fl_tracker *tracker, struct fl_ledger *ledger, int64_t reorder_ns)
{
    tracker->reorder_ns = reorder_ns;
    tracker->runs.ledger = ledger;
    tracker->endings.runs = &tracker->runs;
}

static void count(struct fl_tracker *tracker, struct fl_origin origin, enum fl_input_count what)
{
    fl_ledger_input(tracker->runs.ledger, origin.input, what, 1);
}

static void add_loss(struct fl_series_tally *tally, enum fl_loss loss)
{
    tally->dropped += loss < FL_FIRST_REJECTION;
    tally->rejected += loss >= FL_FIRST_REJECTION && loss < FL_LOSS_KINDS;
}

static struct fl_run *start_run(struct fl_tracker *tracker, const struct fl_header *header,
                                struct fl_origin origin, struct fl_ending *ending)
{
    struct fl_run *run = fl_runs_make_room(&tracker->runs);
    if (run->id && run->ending && !run->over)
        fl_tally_add(&run->ending->tally, run->tally, 1);
    fl_runs_start(&tracker->runs, run, header, origin);
    run->ending = ending;
    return run;
}

static bool is_present(const struct fl_run *run, struct fl_origin origin)
{
    return run->inputs >> origin.input & 1;
}

/* The series that an input is in, for one source or, given NULL, for any. */
static struct fl_run *find_present(struct fl_tracker *tracker,
                                   const struct fl_optional_name *source, struct fl_origin origin)
{
    struct fl_run *present = NULL;
    FL_EACH_RUN (run, &tracker->runs)
        if (is_present(run, origin) && (!source || fl_names_equal(&run->source, source)) &&
            (!present || run->last_used > present->last_used))
            present = run;
    return present;
}

/* A share may get neither starts nor ends, and a detector that was restarted counts anew. */
static bool precedes_present(struct fl_tracker *tracker, const struct fl_header *header,
                             struct fl_origin origin)
{
    const struct fl_optional_integer number = header->tracking.series_number;
    if (!number.present || origin.share)
        return false;
    const struct fl_run *present = find_present(tracker, &header->source, origin);
    return present && present->series_number.present && number.value < present->series_number.value;
}

/* Whether a run that is over has counted this frame as missing. The next series may have the same
 * name and numbers, so behind the end on one connection, it takes what could not begin that. */
static bool lacks(const struct fl_run *run, const struct fl_header *header, struct fl_origin origin)
{
    const int64_t reach = fl_numbering_reach(&run->numbering, header->frame.value);
    if (!run->takes_back || reach > run->ending->shortfall)
        return false;
    if (!fl_fds_have(&run->ending->ended_on, origin.connection) || reach == 0)
        return true;
    return header->series.present &&
           fl_numbering_unwrap(&run->numbering, header->frame.value) > run->numbering.count.highest;
}

/* Whether a frame that it does not know to lack is its own all the same. A detector does not use a
 * series' number again without a start; a name may be used again at once. */
static bool goes_on(const struct fl_run *run, const struct fl_header *header)
{
    if (header->tracking.one_at_a_time)
        return header->tracking.series_number.present;
    return header->series.present && run->superseded && !run->ending->frames.present;
}

/* Returns the run that is over and that the frame belongs to, or NULL. `next` is the later one with
 * the same names, if there is one. */
static struct fl_run *find_straggled(struct fl_tracker *tracker, const struct fl_header *header,
                                     struct fl_origin origin, const struct fl_run *next)
{
    if (!header->frame.present || origin.share ||
        (next && fl_fds_have(&next->connections, origin.connection)))
        return NULL;
    FL_EACH_RUN_OF (run, &tracker->runs, header)
        if (run->over && !fl_numbering_restarts(&run->numbering, header->frame.value) &&
            (lacks(run, header, origin) || (!next && goes_on(run, header))))
            return run;
    return NULL;
}

bool fl_tracker_begins(struct fl_tracker *tracker, struct fl_header *header,
                       struct fl_origin origin, struct fl_header *end)
{
    const bool starts = header->tracking.starts;
    FL_EACH_RUN_OF (run, &tracker->runs, header)
        if (!starts && is_present(run, origin))
            return false;

    const struct fl_run *present = find_present(tracker, &header->source, origin);
    if (!starts && !header->series.present) {
        if (present)
            header->series = present->series;
        return false;
    }
    if (!starts && (find_straggled(tracker, header, origin, NULL) ||
                    precedes_present(tracker, header, origin)))
        return false;

    *end = (struct fl_header){present ? FL_MESSAGE_END : FL_MESSAGE_PADDING,
                              .tracking = {.one_at_a_time = true, .interrupted = true}};
    if (present)
        end->series = present->series;
    return true;
}

static void note_announced(struct fl_run *run, const struct fl_header *header)
{
    /* Only one of several daemons gets the start, and none all the frames. */
    if (header->tracking.announced.present && !run->origin.share)
        run->announced =
            FL_MAX(run->announced, FL_MIN(header->tracking.announced.value, FL_LARGEST_GAP));
}

void fl_tracker_begin(struct fl_tracker *tracker, const struct fl_header *header,
                      struct fl_origin origin)
{
    struct fl_ending *ending = fl_endings_claimant(&tracker->endings, header, origin);
    struct fl_run *run = fl_runs_find(&tracker->runs, header, ending);
    if (!run)
        run = start_run(tracker, header, origin, ending);
    run->inputs |= 1U << origin.input;
    run->series_number = header->tracking.series_number;
    fl_fds_add(&run->connections, origin.connection);
    note_announced(run, header);

    /* Only an input's first series can have begun before the daemon listened. */
    const bool from_zero = header->tracking.starts || tracker->has_had_series[origin.input];
    tracker->has_had_series[origin.input] = true;
    if (from_zero && !run->numbering.started) {
        run->from_zero = true;
        fl_numbering_expect_zero(&run->numbering);
    }
    count(tracker, origin, header->tracking.starts ? FL_SERIES_STARTED : FL_SERIES_JOINED);
}

/* Books what a frame's number has changed. `mark` is that of its loss, if it was missing. */
static void book(struct fl_tracker *tracker, struct fl_run *run, struct fl_message *frame,
                 struct fl_order_tally change, uint64_t mark)
{
    change.found = mark && change.late;
    frame->missed_as = change.found ? mark : 0;
    fl_runs_book(&tracker->runs, run, change);
}

/* `run` is NULL if the series was before the tracker's time. */
static void take_straggler(struct fl_tracker *tracker, struct fl_message *frame, struct fl_run *run)
{
    const struct fl_header *header = &frame->header;
    const struct fl_run *latest = fl_runs_latest(&tracker->runs, &header->source);
    frame->straggler = true;
    frame->numbering = latest->numbering_id;
    count(tracker, frame->origin, FL_STRAGGLERS);
    if (!run) {
        fl_ledger_order(tracker->runs.ledger, (struct fl_order_tally){.late = 1});
        return;
    }

    const bool was_missing = lacks(run, header, frame->origin);
    uint64_t mark = fl_numbering_mark_of(&run->numbering, header->frame.value);
    if (was_missing) {
        run->ending->shortfall -= fl_numbering_reach(&run->numbering, header->frame.value);
        mark = mark ? mark : run->ending->shortfall_mark;
    }
    fl_fds_add(&run->ending->carried_on, frame->origin.connection);
    fl_fds_add(&run->straggled_on, frame->origin.connection);

    struct fl_order_tally change = {0};
    frame->number = fl_numbering_unwrap(&run->numbering, header->frame.value);
    fl_numbering_see(&run->numbering, header->frame.value, FL_NOT_AWAITED, &change);
    /* A gap that a missing one opens has been counted, in the shortfall. */
    book(tracker, run, frame,
         (struct fl_order_tally){.missing = was_missing ? -1 : change.missing, .late = 1}, mark);
}

static enum fl_turn see_number(struct fl_tracker *tracker, struct fl_run *run,
                               struct fl_message *frame, int64_t now_ns)
{
    const int64_t number = frame->header.frame.value;
    struct fl_order_tally change = {0};
    frame->number = fl_numbering_unwrap(&run->numbering, number);
    if (!frame->origin.share) {
        const int64_t until_ns =
            tracker->reorder_ns ? now_ns + tracker->reorder_ns : FL_NOT_AWAITED;
        const uint64_t mark = fl_numbering_mark_of(&run->numbering, number);
        const enum fl_turn turn = fl_numbering_see(&run->numbering, number, until_ns, &change);
        book(tracker, run, frame, change, mark);
        return turn;
    }

    /* The numbers in a share are those of the whole stream, so they cannot tell what is missing.
     * Nor need it get a count's first frame: any step back on one connection begins a new one. */
    struct fl_fds only = {0};
    fl_fds_add(&only, frame->origin.connection);
    const bool starts_over = run->numbering.started &&
                             frame->number <= run->numbering.count.highest &&
                             fl_fds_within(&run->connections, &only);
    if (starts_over)
        run->numbering.started = false;
    const enum fl_turn turn = fl_numbering_see(&run->numbering, number, FL_NOT_AWAITED, &change);
    return starts_over ? FL_COUNT_STARTS_OVER : turn;
}

static void follow_number(struct fl_tracker *tracker, struct fl_run *run, struct fl_message *frame,
                          int64_t now_ns)
{
    const bool was_in_doubt = run->numbering.doubted_count;
    const enum fl_turn turn = see_number(tracker, run, frame, now_ns);
    if (frame->number >= run->reached)
        run->reached = FL_MIN(frame->number, FL_LARGEST_GAP) + 1;
    if (turn == FL_COUNT_GOES_ON)
        return;

    if (turn != FL_COUNT_HAD_STARTED_OVER)
        run->count_id = run->last_used;
    if (!was_in_doubt) {
        run->tally_until_repeat = run->tally;
        run->earlier_until_repeat = run->earlier;
    }
    if (turn == FL_COUNT_RESUMES)
        run->earlier = run->earlier_until_repeat;
    if (turn == FL_COUNT_STARTS_OVER || turn == FL_COUNT_HAD_STARTED_OVER) {
        run->earlier = turn == FL_COUNT_STARTS_OVER ? run->tally : run->tally_until_repeat;
        run->numbering_id = run->last_used;
        if (!frame->header.tracking.one_at_a_time)
            count(tracker, frame->origin, FL_SERIES_STARTED);
    }
}

static void report_incomplete(struct fl_tracker *tracker, const struct fl_message *frame,
                              int64_t frames, const char *which)
{
    fl_ledger_input(tracker->runs.ledger, frame->origin.input, FL_INCOMPLETE, frames);
    fl_ledger_error(tracker->runs.ledger, "%s %" PRId64 " on %s lacks packets that its sender lost",
                    which, frame->header.frame.value, frame->origin.address);
}

/* All frames of a series have the same rows read out. So what seemed unread in one was lost, if
 * another has more packets. `run` is NULL for a straggler. */
static void follow_packets(struct fl_tracker *tracker, struct fl_run *run,
                           const struct fl_message *frame)
{
    const struct fl_tracking *tracking = &frame->header.tracking;
    if (run && tracking->packets > run->most_packets) {
        if (run->unread)
            report_incomplete(tracker, frame, run->unread, "each frame before");
        run->most_packets = tracking->packets;
        run->unread = 0;
    }
    const bool has_fewer = run && tracking->packets < run->most_packets;
    if (tracking->lack == FL_LACKS_PACKETS || (tracking->lack == FL_LACKS_ROWS && has_fewer))
        report_incomplete(tracker, frame, 1, "frame");
    else if (run && tracking->lack == FL_LACKS_ROWS)
        run->unread++;
}

/* A sender without starts has been joined if the first that is heard of it is no first frame. */
static enum fl_input_count way_in(struct fl_tracker *tracker, const struct fl_header *header)
{
    const bool is_joined = header->frame.present && header->frame.value > 1 &&
                           !fl_runs_latest(&tracker->runs, &header->source);
    return is_joined ? FL_SERIES_JOINED : FL_SERIES_STARTED;
}

const struct fl_ending *fl_tracker_frame(struct fl_tracker *tracker, struct fl_message *frame,
                                         enum fl_loss loss, int64_t now_ns)
{
    const struct fl_header *header = &frame->header;
    const struct fl_origin origin = frame->origin;
    struct fl_ending *ending = fl_endings_claimant(&tracker->endings, header, origin);
    struct fl_run *run = fl_runs_find(&tracker->runs, header, ending);
    struct fl_run *over = find_straggled(tracker, header, origin, run);
    frame->number = header->frame.value;
    if (over || (!run && precedes_present(tracker, header, origin))) {
        take_straggler(tracker, frame, over);
        follow_packets(tracker, NULL, frame);
        return NULL;
    }

    if (!run) {
        if (header->shape.width)
            count(tracker, origin, way_in(tracker, header));
        run = start_run(tracker, header, origin, ending);
    }
    run->last_used = ++tracker->runs.uses;
    run->passed_over = run->superseded = false;
    note_announced(run, header);
    if (header->frame.present)
        follow_number(tracker, run, frame, now_ns);
    follow_packets(tracker, run, frame);
    fl_fds_add(&run->connections, origin.connection);
    run->tally.received++;
    add_loss(&run->tally, loss);

    frame->numbering = run->numbering_id;
    frame->place = (struct fl_place){run, run->id, run->count_id};
    if (!ending)
        return NULL;
    fl_endings_note_frame(&tracker->endings, run, now_ns);
    return run->ending ? ending : NULL;
}

void fl_tracker_lose(const struct fl_message *frame, const struct fl_message *queued,
                     enum fl_loss loss)
{
    struct fl_run *run = frame->place.run;
    if (!run)
        return;
    const bool is_known = run->id == frame->place.run_id;
    if (is_known && !run->over) {
        add_loss(&run->tally, loss);
        return;
    }
    while (queued && !(queued->ending && (!is_known || queued->ending->id == run->ending->id)))
        queued = queued->next;
    if (queued)
        add_loss(&queued->ending->tally, loss);
}

/* Of a sender with one series at a time. Names the end, and returns the ending that its series has
 * already, or NULL. */
static struct fl_ending *end_present(struct fl_tracker *tracker, struct fl_header *end,
                                     struct fl_origin origin)
{
    const struct fl_run *present = find_present(tracker, NULL, origin);
    if (present && !end->series.present)
        end->series = present->series;

    present = NULL;
    FL_EACH_RUN (run, &tracker->runs) {
        if (is_present(run, origin) && fl_names_equal(&run->series, &end->series)) {
            run->inputs &= ~(1U << origin.input);
            present = run;
        }
    }
    return present ? present->ending : fl_endings_find_namesake(&tracker->endings, end);
}

bool fl_tracker_end(struct fl_tracker *tracker, struct fl_message *end, int64_t now_ns)
{
    const bool one_at_a_time = end->header.tracking.one_at_a_time;
    struct fl_ending *twin = one_at_a_time ? end_present(tracker, &end->header, end->origin) : NULL;

    /* The count in a share's end is that of the whole stream. */
    struct fl_header header = end->header;
    header.frames.present &= !end->origin.share;
    if (!one_at_a_time)
        twin = fl_endings_find_twin(&tracker->endings, &header, end->origin, now_ns);
    if (twin)
        fl_endings_repeat(&tracker->endings, twin, end->origin, now_ns);
    if (twin || precedes_present(tracker, &header, end->origin))
        return false;
    fl_endings_add(&tracker->endings, end->ending, &header, end->origin, now_ns);
    return true;
}

int64_t fl_tracker_hold(struct fl_tracker *tracker, const struct fl_message *message,
                        int64_t now_ns)
{
    if (message->ending) {
        if (!message->ending->complete && message->ending->awaited_until_ns <= now_ns)
            fl_endings_complete(&tracker->endings, message->ending);
        return message->ending->complete ? FL_NOT_AWAITED : message->ending->awaited_until_ns;
    }

    struct fl_run *run = message->place.run;
    if (!tracker->reorder_ns || !message->header.frame.present || !run || !run->id ||
        run->count_id != message->place.count_id)
        return FL_NOT_AWAITED;
    struct fl_order_tally change = {0};
    const int64_t until_ns =
        fl_numbering_give_up(&run->numbering, message->number, now_ns, &change);
    fl_runs_book(&tracker->runs, run, change);
    return until_ns;
}
