#include "daemon/accounting/ends.h"

#include <inttypes.h>

/* How long an end waits for the next of its frames, if it is known how many there are. */
#define END_TIMEOUT_NS FL_NS_PER_S
/* And if not, for the other connections that have carried its series. */
#define UNCOUNTED_TIMEOUT_NS (200 * FL_NS_PER_MS)

/* An end without a name can be of any series, and so can a frame. */
static bool covers(const struct fl_series_end *end, const struct fl_optional_name *source,
                   const struct fl_optional_name *name)
{
    if (end->source.present && !fl_names_equal(&end->source, source))
        return false;
    if (!name->present || fl_names_equal(&end->series, name))
        return true;
    return end->knows_its_series ? fl_names_equal(&end->its_series, name) : !end->series.present;
}

static bool came_with(const struct fl_series_end *end, const struct fl_series *series)
{
    return fl_fds_overlap(&series->connections, &end->ended_on);
}

/* Messages without a readable header, which say nothing of their series. */
static bool is_unreadable(const struct fl_series *series)
{
    return !series->name.present && series->tally.rejected == series->tally.received;
}

/* What an end has taken. Series are "apart" if the end came with others and not with them: they
 * may be those of another sender. */
struct end_sums {
    struct fl_series_tally all, earlier;
    int64_t apart; /* frames */
    bool has_own, all_have_ended, is_announced;
};

static struct end_sums sums_of(struct fl_series_ends *ends, const struct fl_series_end *end)
{
    struct end_sums sums = {end->tally, .all_have_ended = true};
    FL_EACH_SERIES (series, ends->table) {
        if (series->end != end)
            continue;
        fl_tally_add(&sums.all, series->tally, 1);
        fl_tally_add(&sums.earlier, series->earlier, 1);
        sums.all_have_ended &= fl_fds_within(&series->connections, &end->ended_on);
        sums.is_announced |= series->announced > 0;
        if (came_with(end, series))
            sums.has_own = true;
        else
            sums.apart += series->tally.received - series->earlier.received;
    }
    if (!sums.has_own)
        sums.apart = 0;
    return sums;
}

/* An end cannot count fewer frames than have come. If it seems to, those from before the numbers
 * started over are not of its series. */
static struct fl_series_tally tally_of(const struct fl_series_end *end, struct end_sums sums,
                                       bool with_earlier)
{
    if (end->frames.present && (!with_earlier || sums.all.received > end->frames.value))
        fl_tally_add(&sums.all, sums.earlier, -1);
    return sums.all;
}

static void reopen_series_apart(struct fl_series_ends *ends, struct fl_series_end *end)
{
    end->takes_no_other_source = true;
    FL_EACH_SERIES (series, ends->table)
        if (series->end == end && !came_with(end, series))
            series->end = NULL;
}

/* A series takes back no frames if the one before it took some from a connection that then brought
 * no end: those may have been its own, and each series would take frames from the next. */
static void remember_series(struct fl_series_ends *ends, struct fl_series *series,
                            struct fl_series_end *remembered)
{
    series->takes_back = remembered->tally.missing > 0 && series->numbering.started;
    FL_EACH_SERIES_OF (older, ends->table, &series->source, &series->name) {
        if (older->over) {
            series->takes_back &= fl_fds_within(&older->straggled_on, &older->end->ended_on);
            older->id = 0;
        }
    }
    series->end = remembered;
    series->over = true;
    series->inputs = 0;
}

static void remember(struct fl_series_ends *ends, const struct fl_series_end *end)
{
    struct fl_series_end *remembered =
        &ends->remembered[ends->remembered_count++ % FL_REMEMBERED_ENDS];
    FL_EACH_SERIES (series, ends->table)
        if (series->end == remembered)
            series->id = 0;
    *remembered = *end;
    FL_EACH_SERIES (series, ends->table)
        if (series->end == end)
            remember_series(ends, series, remembered);
}

/* Returns how many of the frames that its start announced would have followed its last. */
static int64_t report_if_aborted(struct fl_ledger *ledger, const struct fl_series_end *end,
                                 const struct fl_series *series)
{
    const int64_t shortfall = FL_MAX(series->announced - series->reached, 0);
    /* Of several daemons, only one gets the end. */
    const bool had_no_end = end->tracking.interrupted && came_with(end, series) &&
                            series->origin.address && !series->origin.share;
    if (shortfall)
        fl_ledger_error(ledger, "series %s on %s ended after %" PRId64 " of %" PRId64 " frames",
                        series->name.value, series->origin.address, series->reached,
                        series->announced);
    else if (had_no_end)
        fl_ledger_error(ledger, "series %s on %s had no end before the next began",
                        series->name.value, series->origin.address);
    if (shortfall || had_no_end)
        fl_ledger_input(ledger, series->origin.input, FL_SERIES_ABORTED, 1);
    return shortfall;
}

/* An end that is for one source while others go on has to name it, or it would pass for theirs. */
static struct fl_optional_name source_of(struct fl_series_ends *ends,
                                         const struct fl_series_end *end)
{
    const struct fl_series *own = NULL;
    FL_EACH_SERIES (series, ends->table) {
        if (series->end != end || is_unreadable(series))
            continue;
        if (own && !fl_names_equal(&own->source, &series->source))
            return end->source;
        own = series;
    }
    if (!own || end->tracking.one_at_a_time)
        return end->source;
    FL_EACH_SERIES (series, ends->table)
        if ((!series->end || series->end->id > end->id) && !series->superseded &&
            !is_unreadable(series) && !fl_names_equal(&own->source, &series->source))
            return own->source;
    return end->source;
}

void fl_series_ends_complete(struct fl_series_ends *ends, struct fl_series_end *end)
{
    struct fl_ledger *ledger = ends->table->ledger;
    if (!end->frames.present && sums_of(ends, end).has_own)
        reopen_series_apart(ends, end);

    bool all_are_announced = true;
    FL_EACH_SERIES (series, ends->table) {
        if (series->end != end)
            continue;
        fl_series_settle(ends->table, series);
        fl_fds_join(&end->carried_on, &series->connections);
        end->shortfall += report_if_aborted(ledger, end, series);
        end->announced += series->announced;
        all_are_announced &= series->announced && series->from_zero;
    }
    if (!all_are_announced)
        end->announced = 0;

    end->its_source = source_of(ends, end);
    end->tally = tally_of(end, sums_of(ends, end), true);
    const int64_t known = end->tally.received + end->tally.missing;
    if (end->frames.present)
        end->shortfall = FL_MAX(end->shortfall, end->frames.value - known);
    end->tally.missing += end->shortfall;
    fl_ledger_order(ledger, (struct fl_order_tally){end->shortfall});
    end->shortfall_missed_as = ledger->losses;

    struct fl_series_end **link = &ends->pending;
    while (*link != end)
        link = &(*link)->next;
    *link = end->next;
    end->complete = true;
    remember(ends, end);
}

/* Completes an end that has all it waits for, or else gives it more time. */
static void review(struct fl_series_ends *ends, struct fl_series_end *end, int64_t now_ns)
{
    const struct fl_optional_integer frames = end->frames;
    struct end_sums sums = sums_of(ends, end);
    if (frames.present && sums.apart && tally_of(end, sums, false).received > frames.value) {
        reopen_series_apart(ends, end);
        sums = sums_of(ends, end);
    }
    end->awaited_until_ns =
        now_ns + (frames.present || sums.is_announced ? END_TIMEOUT_NS : UNCOUNTED_TIMEOUT_NS);

    /* What was rejected, came apart, or came before the numbers started over, may be another
     * sender's. So it counts only once nothing more can come. */
    const struct fl_series_tally tally = tally_of(end, sums, sums.all_have_ended);
    const int64_t doubtful = sums.all_have_ended ? 0 : tally.rejected + sums.apart;
    /* A connection that is still in an earlier series of the detector may have a part in this. */
    const bool is_next = !end->tracking.one_at_a_time || ends->pending == end;
    if (frames.present ? tally.received - doubtful >= frames.value : sums.all_have_ended && is_next)
        fl_series_ends_complete(ends, end);
}

void fl_series_ends_note_frame(struct fl_series_ends *ends, const struct fl_series *series,
                               int64_t now_ns)
{
    struct fl_series_end *end = series->end;
    /* Or another sender that never pauses would hold the end back for ever. */
    if (end->frames.present || came_with(end, series) ||
        (end->tracking.one_at_a_time && series->inputs) || !sums_of(ends, end).has_own)
        review(ends, end, now_ns);
}

static bool awaits(struct fl_series_ends *ends, const struct fl_series_end *end,
                   const struct fl_header *header, struct fl_origin origin)
{
    /* After the end on one connection, only the series' name can say that it is a straggler. */
    const bool named = end->frames.present && end->series.present && header->series.present;
    if (!covers(end, &header->source, &header->series) ||
        (fl_fds_have(&end->ended_on, origin.connection) && !named))
        return false;
    const struct fl_series *series = fl_series_find(ends->table, header, end);
    if (!series)
        return !end->takes_no_other_source;
    return !(header->frame.present &&
             fl_numbering_restarts(&series->numbering, header->frame.value));
}

struct fl_series_end *fl_series_ends_awaiting(struct fl_series_ends *ends,
                                              const struct fl_header *header,
                                              struct fl_origin origin)
{
    struct fl_series_end *end = ends->pending;
    while (end && !awaits(ends, end, header, origin))
        end = end->next;
    return end;
}

static bool repeats(const struct fl_header *header, struct fl_origin origin,
                    const struct fl_series_end *earlier)
{
    return earlier->id && !fl_fds_have(&earlier->ended_on, origin.connection) &&
           fl_names_equal(&earlier->source, &header->source) &&
           fl_names_equal(&earlier->series, &header->series) &&
           earlier->frames.present == header->frames.present &&
           (!header->frames.present || earlier->frames.value == header->frames.value);
}

static bool has_frames_to_end(struct fl_series_ends *ends, const struct fl_header *header,
                              struct fl_origin origin)
{
    const struct fl_series_end end = {.source = header->source, header->series};
    FL_EACH_SERIES (series, ends->table)
        if (!series->over && fl_fds_have(&series->connections, origin.connection) &&
            !(series->end && fl_fds_have(&series->end->ended_on, origin.connection)) &&
            covers(&end, &series->source, &series->name))
            return true;
    return false;
}

struct fl_series_end *fl_series_ends_find_original(struct fl_series_ends *ends,
                                                   const struct fl_header *header,
                                                   struct fl_origin origin, int64_t now_ns)
{
    /* A connection with frames that it has not ended ends those, and no series that is over. */
    const bool has_frames = has_frames_to_end(ends, header, origin);
    for (unsigned i = 0; !has_frames && i < FL_REMEMBERED_ENDS; i++) {
        struct fl_series_end *earlier =
            &ends->remembered[(ends->remembered_count + i) % FL_REMEMBERED_ENDS];
        /* An end that comes long after its like is one of its own, of a series that was empty,
         * unless its connection has carried that series. */
        if (repeats(header, origin, earlier) &&
            (fl_fds_have(&earlier->carried_on, origin.connection) ||
             now_ns < earlier->awaited_until_ns + END_TIMEOUT_NS))
            return earlier;
    }
    for (struct fl_series_end *earlier = ends->pending; earlier; earlier = earlier->next) {
        bool is_its_own = !has_frames || !earlier->takes_no_other_source;
        FL_EACH_SERIES (series, ends->table)
            is_its_own |=
                series->end == earlier && fl_fds_have(&series->connections, origin.connection);
        if (is_its_own && repeats(header, origin, earlier))
            return earlier;
    }
    return NULL;
}

static bool is_later_of_that_name(const struct fl_series_end *end,
                                  const struct fl_series_end *found, const struct fl_header *header)
{
    return end->tracking.one_at_a_time && (!found || end->id > found->id) &&
           (!header->series.present || fl_names_equal(&end->series, &header->series));
}

struct fl_series_end *fl_series_ends_find_by_name(struct fl_series_ends *ends,
                                                  const struct fl_header *header)
{
    struct fl_series_end *found = NULL;
    for (int i = 0; i < FL_REMEMBERED_ENDS; i++)
        if (is_later_of_that_name(&ends->remembered[i], found, header))
            found = &ends->remembered[i];
    for (struct fl_series_end *end = ends->pending; end; end = end->next)
        if (is_later_of_that_name(end, found, header))
            found = end;
    return found;
}

void fl_series_ends_repeat(struct fl_series_ends *ends, struct fl_series_end *end,
                           struct fl_origin origin, int64_t now_ns)
{
    fl_fds_add(&end->ended_on, origin.connection);
    if (!end->complete)
        review(ends, end, now_ns);
}

/* How well a series would suit an end that counts frames; 0 for not at all. */
static int suitability(const struct fl_series_end *end, const struct fl_series *series)
{
    if (series->end || !covers(end, &series->source, &series->name) || is_unreadable(series))
        return 0;
    const bool has_its_name = fl_names_equal(&end->series, &series->name);
    if (end->series.present && has_its_name)
        return 3;
    if (series->passed_over && !has_its_name)
        return 0;
    return came_with(end, series) ? 2 : 1;
}

/* An end that counts frames is of one series: that of its name, or else the latest. */
static void choose_series(struct fl_series_ends *ends, struct fl_series_end *end)
{
    int best = 0;
    uint64_t latest = 0;
    FL_EACH_SERIES (series, ends->table) {
        const int suits = suitability(end, series);
        if (suits > best || (suits && suits == best && series->last_used > latest)) {
            best = suits;
            latest = series->last_used;
            end->its_series = series->name;
        }
    }
    end->knows_its_series = best > 0;
}

/* Another series stays open, since its own end may follow. Frames without a name count if they
 * came in the midst of this one. */
static void take_series(struct fl_series_ends *ends, struct fl_series_end *end)
{
    uint64_t first_used = UINT64_MAX;
    struct fl_fds connections = {0};
    FL_EACH_SERIES (series, ends->table) {
        if (end->knows_its_series && !series->end && covers(end, &series->source, &series->name) &&
            fl_names_equal(&series->name, &end->its_series)) {
            series->end = end;
            first_used = FL_MIN(first_used, series->id);
            fl_fds_join(&connections, &series->connections);
        }
    }
    FL_EACH_SERIES (series, ends->table) {
        if (series->end)
            continue;
        const bool in_its_midst =
            series->last_used > first_used && fl_fds_overlap(&series->connections, &connections);
        if (covers(end, &series->source, &series->name) &&
            (!end->frames.present || is_unreadable(series) || in_its_midst))
            series->end = end;
        else
            series->passed_over = true;
    }
}

/* Series that came apart from an earlier end are another sender's if they get their own end. */
static void return_series(struct fl_series_ends *ends, const struct fl_series_end *end)
{
    FL_EACH_SERIES (series, ends->table)
        if (series->end && !series->over && came_with(end, series) &&
            !came_with(series->end, series) && sums_of(ends, series->end).has_own)
            reopen_series_apart(ends, series->end);
}

void fl_series_ends_add(struct fl_series_ends *ends, struct fl_series_end *end,
                        const struct fl_header *header, struct fl_origin origin, int64_t now_ns)
{
    *end = (struct fl_series_end){.id = ++ends->table->uses,
                                  .source = header->source,
                                  .series = header->series,
                                  .frames = header->frames,
                                  .tracking = header->tracking};
    fl_fds_add(&end->ended_on, origin.connection);

    return_series(ends, end);
    if (end->frames.present)
        choose_series(ends, end);
    take_series(ends, end);
    struct fl_series_end **link = &ends->pending;
    while (*link)
        link = &(*link)->next;
    *link = end;
    review(ends, end, now_ns);
}

/** reference: protocol The end of a series
 *
 * The one-part message `{"event": "end"}` ends a series. No start message is needed. An end may
 * carry these keys:
 *
 * | Key | Meaning |
 * |---|---|
 * | `frames` | how many frames were sent. The daemon waits for that many on any input, until none has come for a second, and counts the rest as `missing` |
 * | `series` | the series that `frames` counts. Without it, that is the series of the latest frames |
 * | `source` | the end is for this source alone |
 *
 * The daemon passes the end on once, after the series' last result. In a group of outputs, one
 * member gets it. The same end on several inputs counts as one. The daemon adds:
 *
 * | Key | Meaning |
 * |---|---|
 * | `results` | the `seq` that the next result will have |
 * | `missing`, `dropped`, `rejected` | its counts for this series, each only if it is not 0 |
 *
 * Temporal stages restart after an end, and also when `series` or the shape changes.
 *
 * Frames of an earlier series that never had its end do not make up for frames that `frames` finds
 * lacking. Neither do the frames from before the numbers started over, as they do when a sender is
 * restarted, unless `frames` is large enough to include them.
 *
 * An end without `source` is for the sources that its connection has carried. It includes those of
 * other connections only if the same end comes there too, or if `frames` is large enough for
 * theirs. So several senders can each end their own series. An end that proves to be for one
 * source, while another goes on, comes out with that `source`.
 */
