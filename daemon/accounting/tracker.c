#include "daemon/accounting/tracker.h"

#include <inttypes.h>
#include <string.h>

/* The frame that is being counted. */
struct tracked {
    const struct fl_header *header;
    struct fl_origin origin;
    struct fl_position *position;
};

void fl_tracker_init(struct fl_tracker *tracker, struct fl_ledger *ledger, int64_t reorder_ns)
{
    tracker->reorder_ns = reorder_ns;
    tracker->table.ledger = ledger;
    tracker->ends.table = &tracker->table;
}

static void count(struct fl_tracker *tracker, struct fl_origin origin, enum fl_input_count what)
{
    fl_ledger_input(tracker->table.ledger, origin.input, what, 1);
}

static void add_loss(struct fl_series_tally *tally, enum fl_loss loss)
{
    tally->dropped += loss < FL_FIRST_REJECTION;
    tally->rejected += loss >= FL_FIRST_REJECTION && loss < FL_LOSS_KINDS;
}

static struct fl_series *start_series(struct fl_tracker *tracker, const struct fl_header *header,
                                      struct fl_origin origin, struct fl_series_end *end)
{
    struct fl_series *series = fl_series_make_room(&tracker->table);
    if (series->id && series->end && !series->over)
        fl_tally_add(&series->end->tally, series->tally, 1);
    fl_series_start(&tracker->table, series, header, origin);
    series->end = end;
    return series;
}

static bool is_present(const struct fl_series *series, struct fl_origin origin)
{
    return series->inputs >> origin.input & 1;
}

/* The series that an input is in, for one source or, given NULL, for any. */
static struct fl_series *find_present(struct fl_tracker *tracker,
                                      const struct fl_optional_name *source,
                                      struct fl_origin origin)
{
    struct fl_series *present = NULL;
    FL_EACH_SERIES (series, &tracker->table)
        if (is_present(series, origin) && (!source || fl_names_equal(&series->source, source)) &&
            (!present || series->last_used > present->last_used))
            present = series;
    return present;
}

/* A share may get neither starts nor ends, and a detector that was restarted counts anew. */
static bool precedes_present(struct fl_tracker *tracker, const struct fl_header *header,
                             struct fl_origin origin)
{
    const struct fl_optional_integer number = header->tracking.series_number;
    if (!number.present || origin.share)
        return false;
    const struct fl_series *present = find_present(tracker, &header->source, origin);
    return present && present->series_number.present && number.value < present->series_number.value;
}

/* Whether a series that is over has counted this frame as missing. The next series may have the
 * same name and numbers, so after the end on one connection, it takes what could not begin that. */
static bool lacks(const struct fl_series *series, const struct fl_header *header,
                  struct fl_origin origin)
{
    const int64_t reach = fl_numbering_reach(&series->numbering, header->frame.value);
    if (!series->takes_back || reach > series->end->shortfall)
        return false;
    if (!fl_fds_have(&series->end->ended_on, origin.connection) || reach == 0)
        return true;
    return header->series.present && fl_numbering_unwrap(&series->numbering, header->frame.value) >
                                         series->numbering.count.highest;
}

/* Whether a frame that it does not know to lack is its own all the same. A detector does not use a
 * series' number again without a start; a name may be used again at once. */
static bool goes_on(const struct fl_series *series, const struct fl_header *header)
{
    if (header->tracking.one_at_a_time)
        return header->tracking.series_number.present;
    return header->series.present && series->superseded && !series->end->frames.present;
}

/* Returns the series that is over and that the frame belongs to, or NULL. `next` is the later one
 * with the same names, if there is one. */
static struct fl_series *find_straggled(struct fl_tracker *tracker, const struct fl_header *header,
                                        struct fl_origin origin, const struct fl_series *next)
{
    if (!header->frame.present || origin.share ||
        (next && fl_fds_have(&next->connections, origin.connection)))
        return NULL;
    FL_EACH_SERIES_OF (series, &tracker->table, &header->source, &header->series)
        if (series->over && !fl_numbering_restarts(&series->numbering, header->frame.value) &&
            (lacks(series, header, origin) || (!next && goes_on(series, header))))
            return series;
    return NULL;
}

bool fl_tracker_begins(struct fl_tracker *tracker, struct fl_header *header,
                       struct fl_origin origin, struct fl_header *end)
{
    const bool starts = header->tracking.starts;
    FL_EACH_SERIES_OF (series, &tracker->table, &header->source, &header->series)
        if (!starts && is_present(series, origin))
            return false;

    const struct fl_series *present = find_present(tracker, &header->source, origin);
    if (!starts && !header->series.present) {
        if (present)
            header->series = present->name;
        return false;
    }
    if (!starts && (find_straggled(tracker, header, origin, NULL) ||
                    precedes_present(tracker, header, origin)))
        return false;

    *end = (struct fl_header){present ? FL_MESSAGE_END : FL_MESSAGE_PADDING,
                              .tracking = {.one_at_a_time = true, .interrupted = true}};
    if (present)
        end->series = present->name;
    return true;
}

static void note_announced(struct fl_series *series, const struct fl_header *header)
{
    /* Only one of several daemons gets the start, and none all the frames. */
    if (header->tracking.announced.present && !series->origin.share)
        series->announced =
            FL_MAX(series->announced, FL_MIN(header->tracking.announced.value, FL_LARGEST_GAP));
}

void fl_tracker_begin(struct fl_tracker *tracker, const struct fl_header *header,
                      struct fl_origin origin)
{
    struct fl_series_end *end = fl_series_ends_awaiting(&tracker->ends, header, origin);
    struct fl_series *series = fl_series_find(&tracker->table, header, end);
    if (!series)
        series = start_series(tracker, header, origin, end);
    series->inputs |= 1U << origin.input;
    series->series_number = header->tracking.series_number;
    fl_fds_add(&series->connections, origin.connection);
    note_announced(series, header);

    /* Only an input's first series can have begun before the daemon listened. */
    const bool from_zero = header->tracking.starts || tracker->latest[origin.input].has_begun;
    tracker->latest[origin.input].has_begun = true;
    tracker->latest[origin.input].name = header->series;
    if (from_zero && !series->numbering.started) {
        series->from_zero = true;
        fl_numbering_expect_zero(&series->numbering);
    }
    count(tracker, origin, header->tracking.starts ? FL_SERIES_STARTED : FL_SERIES_JOINED);
}

bool fl_tracker_is_latest(const struct fl_tracker *tracker, const struct fl_header *header,
                          struct fl_origin origin)
{
    return strcmp(header->series.value, tracker->latest[origin.input].name.value) == 0;
}

/* Counts what a frame's number has changed. `missed_as` is that of its gap, or 0. */
static void count_change(struct fl_tracker *tracker, struct fl_series *series,
                         const struct tracked *frame, struct fl_order_tally change,
                         uint64_t missed_as)
{
    change.found = missed_as && change.late;
    frame->position->missed_as = change.found ? missed_as : 0;
    fl_series_count(&tracker->table, series, change);
}

/* `series` is NULL if the series was before the tracker's time. */
static void take_straggler(struct fl_tracker *tracker, const struct tracked *frame,
                           struct fl_series *series)
{
    const struct fl_header *header = frame->header;
    const struct fl_series *latest = fl_series_latest(&tracker->table, &header->source);
    frame->position->straggler = true;
    frame->position->numbering = latest->numbering_id;
    count(tracker, frame->origin, FL_STRAGGLERS);
    if (!series) {
        fl_ledger_order(tracker->table.ledger, (struct fl_order_tally){.late = 1});
        return;
    }

    const bool was_missing = lacks(series, header, frame->origin);
    uint64_t missed_as = fl_numbering_missed_as(&series->numbering, header->frame.value);
    if (was_missing) {
        series->end->shortfall -= fl_numbering_reach(&series->numbering, header->frame.value);
        missed_as = missed_as ? missed_as : series->end->shortfall_missed_as;
    }
    fl_fds_add(&series->end->carried_on, frame->origin.connection);
    fl_fds_add(&series->straggled_on, frame->origin.connection);

    struct fl_order_tally change = {0};
    frame->position->number = fl_numbering_unwrap(&series->numbering, header->frame.value);
    fl_numbering_see(&series->numbering, header->frame.value, FL_NOT_AWAITED, &change);
    /* A gap that a missing one opens has been counted, in the shortfall. */
    count_change(tracker, series, frame,
                 (struct fl_order_tally){.missing = was_missing ? -1 : change.missing, .late = 1},
                 missed_as);
}

static enum fl_count_step see_number(struct fl_tracker *tracker, struct fl_series *series,
                                     const struct tracked *frame, int64_t now_ns)
{
    const int64_t number = frame->header->frame.value;
    struct fl_order_tally change = {0};
    frame->position->number = fl_numbering_unwrap(&series->numbering, number);
    if (!frame->origin.share) {
        const int64_t until_ns =
            tracker->reorder_ns ? now_ns + tracker->reorder_ns : FL_NOT_AWAITED;
        const uint64_t missed_as = fl_numbering_missed_as(&series->numbering, number);
        const enum fl_count_step step =
            fl_numbering_see(&series->numbering, number, until_ns, &change);
        count_change(tracker, series, frame, change, missed_as);
        return step;
    }

    /* The numbers in a share are those of the whole stream, so they cannot tell what is missing.
     * Nor need it get a count's first frame: any step back on one connection begins a new one. */
    struct fl_fds only = {0};
    fl_fds_add(&only, frame->origin.connection);
    const bool starts_over = series->numbering.started &&
                             frame->position->number <= series->numbering.count.highest &&
                             fl_fds_within(&series->connections, &only);
    if (starts_over)
        series->numbering.started = false;
    const enum fl_count_step step =
        fl_numbering_see(&series->numbering, number, FL_NOT_AWAITED, &change);
    return starts_over ? FL_COUNT_STARTS_OVER : step;
}

static void follow_number(struct fl_tracker *tracker, struct fl_series *series,
                          const struct tracked *frame, int64_t now_ns)
{
    const bool was_in_doubt = series->numbering.doubted_count;
    const enum fl_count_step step = see_number(tracker, series, frame, now_ns);
    if (frame->position->number >= series->reached)
        series->reached = FL_MIN(frame->position->number, FL_LARGEST_GAP) + 1;
    if (step == FL_COUNT_GOES_ON)
        return;

    if (step != FL_COUNT_HAD_STARTED_OVER)
        series->count_id = series->last_used;
    if (!was_in_doubt) {
        series->tally_until_repeat = series->tally;
        series->earlier_until_repeat = series->earlier;
    }
    if (step == FL_COUNT_RESUMES)
        series->earlier = series->earlier_until_repeat;
    if (step == FL_COUNT_STARTS_OVER || step == FL_COUNT_HAD_STARTED_OVER) {
        series->earlier = step == FL_COUNT_STARTS_OVER ? series->tally : series->tally_until_repeat;
        series->numbering_id = series->last_used;
        if (!frame->header->tracking.one_at_a_time)
            count(tracker, frame->origin, FL_SERIES_STARTED);
    }
}

static void report_incomplete(struct fl_tracker *tracker, const struct tracked *frame,
                              int64_t frames, const char *which)
{
    fl_ledger_incomplete(tracker->table.ledger, frame->origin.input, frames);
    fl_ledger_error(tracker->table.ledger,
                    "%s %" PRId64 " on %s lacks packets that its sender lost", which,
                    frame->header->frame.value, frame->origin.address);
}

/* All frames of a series have the same rows read out. So what seemed unread in one was lost, if
 * another has more packets. `series` is NULL for a straggler. */
static void follow_packets(struct fl_tracker *tracker, struct fl_series *series,
                           const struct tracked *frame)
{
    const struct fl_tracking *tracking = &frame->header->tracking;
    if (series && tracking->packets > series->most_packets) {
        if (series->unread)
            report_incomplete(tracker, frame, series->unread, "each frame before");
        series->most_packets = tracking->packets;
        series->unread = 0;
    }
    const bool has_fewer = series && tracking->packets < series->most_packets;
    if (tracking->lack == FL_LACKS_PACKETS || (tracking->lack == FL_LACKS_ROWS && has_fewer))
        report_incomplete(tracker, frame, 1, "frame");
    else if (series && tracking->lack == FL_LACKS_ROWS)
        series->unread++;
}

/* A sender without starts has been joined if the first that is heard of it is no first frame. */
static enum fl_input_count started_or_joined(struct fl_tracker *tracker,
                                             const struct fl_header *header)
{
    const bool is_joined = header->frame.present && header->frame.value > 1 &&
                           !fl_series_latest(&tracker->table, &header->source);
    return is_joined ? FL_SERIES_JOINED : FL_SERIES_STARTED;
}

const struct fl_series_end *fl_tracker_frame(struct fl_tracker *tracker,
                                             const struct fl_header *header,
                                             struct fl_origin origin, enum fl_loss loss,
                                             int64_t now_ns, struct fl_position *position)
{
    const struct tracked *frame = &(struct tracked){header, origin, position};
    *position = (struct fl_position){header->frame.present, header->frame.value};
    struct fl_series_end *end = fl_series_ends_awaiting(&tracker->ends, header, origin);
    struct fl_series *series = fl_series_find(&tracker->table, header, end);
    struct fl_series *over = find_straggled(tracker, header, origin, series);

    if (over || (!series && precedes_present(tracker, header, origin))) {
        take_straggler(tracker, frame, over);
        follow_packets(tracker, NULL, frame);
        return NULL;
    }

    if (!series) {
        if (header->shape.width)
            count(tracker, origin, started_or_joined(tracker, header));
        series = start_series(tracker, header, origin, end);
    }
    series->last_used = ++tracker->table.uses;
    series->passed_over = series->superseded = false;
    note_announced(series, header);
    if (header->frame.present)
        follow_number(tracker, series, frame, now_ns);
    follow_packets(tracker, series, frame);
    fl_fds_add(&series->connections, origin.connection);
    series->tally.received++;
    add_loss(&series->tally, loss);

    position->numbering = series->numbering_id;
    position->series = series;
    position->series_id = series->id;
    position->count_id = series->count_id;
    if (!end)
        return NULL;
    fl_series_ends_note_frame(&tracker->ends, series, now_ns);
    return series->end ? end : NULL;
}

bool fl_tracker_lose(const struct fl_position *position, enum fl_loss loss)
{
    struct fl_series *series = position->series;
    if (!series)
        return true;
    if (series->id != position->series_id || series->over)
        return false;
    add_loss(&series->tally, loss);
    return true;
}

/* If the table has forgotten the series, the first end is taken for its own. */
bool fl_tracker_lose_before(const struct fl_position *position, enum fl_loss loss,
                            struct fl_series_end *end)
{
    const struct fl_series *series = position->series;
    if (series->id == position->series_id && series->end->id != end->id)
        return false;
    add_loss(&end->tally, loss);
    return true;
}

/* Of a sender with one series at a time. Names the end, and returns the end that its series has
 * already, or NULL. */
static struct fl_series_end *end_present(struct fl_tracker *tracker, struct fl_header *header,
                                         struct fl_origin origin)
{
    const struct fl_series *present = find_present(tracker, NULL, origin);
    if (present && !header->series.present)
        header->series = present->name;

    present = NULL;
    FL_EACH_SERIES (series, &tracker->table) {
        if (is_present(series, origin) && fl_names_equal(&series->name, &header->series)) {
            series->inputs &= ~(1U << origin.input);
            present = series;
        }
    }
    return present ? present->end : fl_series_ends_find_by_name(&tracker->ends, header);
}

bool fl_tracker_end(struct fl_tracker *tracker, struct fl_series_end *end, struct fl_header *header,
                    struct fl_origin origin, int64_t now_ns)
{
    const bool one_at_a_time = header->tracking.one_at_a_time;
    struct fl_series_end *original = one_at_a_time ? end_present(tracker, header, origin) : NULL;

    /* The count in a share's end is that of the whole stream. */
    struct fl_header own = *header;
    own.frames.present &= !origin.share;
    if (!one_at_a_time)
        original = fl_series_ends_find_original(&tracker->ends, &own, origin, now_ns);
    if (original)
        fl_series_ends_repeat(&tracker->ends, original, origin, now_ns);
    if (original || precedes_present(tracker, &own, origin))
        return false;
    fl_series_ends_add(&tracker->ends, end, &own, origin, now_ns);
    return true;
}

int64_t fl_tracker_hold_end(struct fl_tracker *tracker, struct fl_series_end *end, int64_t now_ns)
{
    if (!end->complete && end->awaited_until_ns <= now_ns)
        fl_series_ends_complete(&tracker->ends, end);
    return end->complete ? FL_NOT_AWAITED : end->awaited_until_ns;
}

int64_t fl_tracker_hold_frame(struct fl_tracker *tracker, const struct fl_position *position,
                              int64_t now_ns)
{
    struct fl_series *series = position->series;
    if (!tracker->reorder_ns || !position->numbered || !series || !series->id ||
        series->count_id != position->count_id)
        return FL_NOT_AWAITED;
    struct fl_order_tally change = {0};
    const int64_t until_ns =
        fl_numbering_give_up(&series->numbering, position->number, now_ns, &change);
    fl_series_count(&tracker->table, series, change);
    return until_ns;
}

/** reference: dialects Series
 *
 * The frames of every format are [counted in the same way](protocol.md#frame-numbers-and-gaps). For
 * each input, `status` has these counts:
 *
 * | Count | When it rises | What the daemon does |
 * |---|---|---|
 * | `series_started` | a start message came; from slsReceiver, frame 0; in other formats, a new `series`, or numbers that start over | |
 * | `series_joined` | a detector's frames came without their start, or another source's first number was above 1 | processes them, without the detector's pixel mask |
 * | `series_aborted` | a detector began the next series without ending the last | ends the last one |
 * | | a series ended before the frames that it had announced | counts the rest as `missing`, also if the user stopped it |
 * | `stragglers` | a frame came of a series that had ended | processes it under its own `series`, and counts it as `late`. The open series stays open |
 * | `incomplete` | slsReceiver lost packets of a frame, or a [tile](protocol.md#tiles) did not come | processes it, with those pixels as pixels without data |
 *
 * DECTRIS detectors and slsReceiver number each series from 0, so frames before the first one to
 * arrive are `missing`. The exception is an input's first series, if the daemon joined it midway.
 * The number of frames that was announced is passed on as the end's `frames`. A series is ended
 * once, however often its sender says so.
 */
