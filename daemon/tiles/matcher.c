#include "daemon/tiles/matcher.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "daemon/tiles/doubts.h"

/* How long after an end the same one, from a connection without tiles, is taken for a copy. */
#define SAME_END_NS FL_NS_PER_S

#define FL_EACH_TILED(each, matcher) \
    for (struct fl_tiled_series * (each) = (matcher)->series; (each); (each) = (each)->next)

/* The tile that is being placed. */
struct arrival {
    const struct fl_header *header;
    struct fl_origin origin;
    int index;
    const struct fl_counters *counters; /* NULL to go by the order of series alone */
};

static bool fits(const struct fl_tiled_series *series, const struct arrival *tile)
{
    return !tile->counters || fl_counter_fits(tile->counters, series, tile->header);
}

static int64_t lead_in(const struct fl_tiled_series *series, const struct arrival *tile)
{
    return tile->counters && fits(series, tile)
               ? fl_counter_lead(tile->counters, series, tile->header)
               : 0;
}

static int64_t number_in(const struct fl_tiled_series *series, const struct arrival *tile)
{
    if (series->senders[tile->index].has_joined)
        return fl_tiled_series_number(series, tile->header);
    return (int64_t)((uint64_t)tile->header->frame.value +
                     (uint64_t)FL_MAX(lead_in(series, tile), 0));
}

static bool is_late_in(const struct fl_tiled_series *series, const struct arrival *tile)
{
    return fits(series, tile) &&
           fl_tiled_series_standing(series, tile->index, number_in(series, tile)) ==
               FL_TILE_IS_LATE;
}

static bool has_names(const struct fl_tiled_series *series, const struct fl_header *header)
{
    return !series->is_withdrawn && fl_names_equal(&series->source, &header->source) &&
           fl_names_equal(&series->name, &header->series);
}

/* A port also ends a series of which it got nothing. Until another has, that may be an earlier one.
 */
static bool has_ended_elsewhere(const struct fl_tiled_series *series, struct fl_origin origin)
{
    bool has_ended = false;
    for (const struct fl_tile_sender *each = series->senders;
         series->one_at_a_time && each < series->senders + FL_MAX_TILES; each++) {
        if (each->has_joined && each->origin.connection == origin.connection)
            return false;
        has_ended |= each->has_end;
    }
    return has_ended;
}

/* A sender for each tile may reuse the descriptor of one that has ended its own tile. */
static bool has_ended_for(const struct fl_tiled_series *series, const struct arrival *tile)
{
    const struct fl_tile_sender *sender = &series->senders[tile->index];
    const struct fl_tracking *tracking = &tile->header->tracking;
    if (sender->has_left ||
        (sender->has_joined && (tracking->starts || sender->base.value != tracking->base.value)))
        return true;
    const bool follows_end = fl_fds_have(&series->ended_on, tile->origin.connection);
    if (!sender->has_joined)
        return follows_end && (series->has_shared_end || has_ended_elsewhere(series, tile->origin));
    const int64_t number = number_in(series, tile);
    /* An end that came before its first tile was that of an earlier series. */
    return ((follows_end && sender->has_end) || series->has_sent_end) &&
           (number <= sender->highest || number > series->highest);
}

/* Of two series that the tile's sender has not joined: whether the later one is the likelier. */
static bool is_likelier(const struct fl_tiled_series *later, const struct fl_tiled_series *earlier,
                        const struct arrival *tile, bool is_behind)
{
    /* The fewer frames it would have lost, the better; that all others have is the last resort. */
    if (earlier && lead_in(later, tile) != lead_in(earlier, tile))
        return (uint64_t)lead_in(later, tile) < (uint64_t)lead_in(earlier, tile);
    return !earlier || (earlier->is_closed && !is_behind);
}

/* The order of two open series is certain once a module has been in both: see put_in_order(). */
static bool surely_precedes(const struct fl_tiled_series *earlier,
                            const struct fl_tiled_series *later)
{
    bool is_sure = earlier->is_closed;
    for (int i = 0; !is_sure && i < FL_MAX_TILES; i++)
        is_sure = earlier->senders[i].has_joined && later->senders[i].has_joined;
    return is_sure;
}

/* The series that the tile is in; or else the first that is open, or the last that is closed. Its
 * names and its counter have to fit. */
static struct fl_tiled_series *likely_series(const struct fl_matcher *matcher,
                                             const struct arrival *tile)
{
    struct fl_tiled_series *own = NULL, *other = NULL;
    bool is_behind = false;
    FL_EACH_TILED (series, matcher) {
        if (!has_names(series, tile->header))
            continue;
        const struct fl_tile_sender *sender = &series->senders[tile->index];
        if (sender->has_joined && other && surely_precedes(other, series))
            other = NULL;
        if (!fits(series, tile))
            continue;
        const bool has_ended = has_ended_for(series, tile);
        if (sender->has_joined || has_ended) {
            own = has_ended ? NULL : series;
            other = NULL;
            /* Then it goes through every series, however long the others have left it. */
            is_behind = sender->is_late && matcher->now_ns - sender->heard_ns < matcher->wait_ns;
        } else if (is_likelier(series, other, tile, is_behind)) {
            other = series;
        }
    }
    /* A module that was away has missed the end. */
    const bool has_jumped = own && own->is_closed &&
                            (uint64_t)number_in(own, tile) - own->senders[tile->index].highest != 1;
    return own && !(has_jumped && other) ? own : other;
}

static struct fl_tiled_series *latest_series(const struct fl_matcher *matcher,
                                             const struct fl_header *header, bool of_its_name)
{
    struct fl_tiled_series *latest = NULL;
    FL_EACH_TILED (series, matcher)
        if (of_its_name ? has_names(series, header)
                        : !series->is_withdrawn && fl_names_equal(&series->source, &header->source))
            latest = series;
    return latest;
}

static void withdraw(struct fl_matcher *matcher, struct fl_tiled_series *doubted)
{
    doubted->is_withdrawn = true;
    fl_message_destroy(doubted->end);
    doubted->end = NULL;
    FL_EACH_TILED (series, matcher) {
        if (series != doubted->doubted_from)
            continue;
        struct fl_tile_sender *sender = &series->senders[doubted->first_tile];
        sender->has_left = false;
        if (sender->has_joined) {
            fl_doubts_note_surplus(matcher, series, doubted->first_tile);
            continue;
        }
        sender->base = doubted->first_base;
        fl_tiled_series_note(series, doubted->first_tile, doubted->highest,
                             doubted->senders[doubted->first_tile].origin, matcher->now_ns);
    }
}

static bool forget_oldest(struct fl_matcher *matcher)
{
    struct fl_tiled_series **oldest = NULL;
    for (struct fl_tiled_series **link = &matcher->series; *link; link = &(*link)->next)
        if (!(*link)->frames && !(*link)->end &&
            (!oldest || (fl_tiled_series_is_over(*link) && !fl_tiled_series_is_over(*oldest))))
            oldest = link;
    if (!oldest)
        return false;

    struct fl_tiled_series *forgotten = *oldest;
    *oldest = forgotten->next;
    matcher->series_count--;
    FL_EACH_TILED (series, matcher)
        if (series->doubted_from == forgotten)
            series->doubted_from = NULL;
    free(forgotten);
    return true;
}

/* With `doubted_from`, the tile may as well be a late or repeated one of that series. */
static int begin_series(struct fl_matcher *matcher, const struct arrival *tile,
                        struct fl_tiled_series *doubted_from, struct fl_tiled_series **out,
                        struct fl_error *why)
{
    struct fl_tiled_series *series = calloc(1, sizeof *series), **link = &matcher->series;
    if (!series)
        return fl_fail(why, -ENOMEM, "there is no memory");
    const struct fl_tiled_series *before = latest_series(matcher, tile->header, false);
    series->source = tile->header->source;
    series->name = tile->header->series;
    series->doubted_from = doubted_from;
    series->first_tile = tile->index;
    series->one_at_a_time = tile->header->tracking.one_at_a_time;
    series->announced = tile->header->tracking.announced.value;
    series->began_ns = matcher->now_ns;
    series->form = fl_tile_form_of(tile->header);
    series->origin = before ? before->origin : tile->origin;
    series->has_fixed_origin = before && before->has_fixed_origin;
    if (!before) /* from the top of what a set of descriptors tells apart */
        series->origin.connection = FL_FD_WORDS * 64 - 1 - (int)(matcher->sources++ % 1024);
    for (int i = 0; before && i < FL_MAX_TILES; i++)
        series->senders[i] = (struct fl_tile_sender){.origin = before->senders[i].origin,
                                                     .has_origin = before->senders[i].has_origin};

    while (*link)
        link = &(*link)->next;
    *link = *out = series;
    matcher->series_count++;
    return 0;
}

static int discard(struct fl_matcher *matcher, const struct arrival *tile, int64_t number,
                   bool is_repeated, struct fl_error *why)
{
    fl_error_set(why, "tile [%d, %d] of frame %" PRId64 " on %s came %s, and was discarded",
                 tile->header->tiling.row, tile->header->tiling.column, number,
                 fl_origin_name(tile->origin), is_repeated ? "twice" : "too late");
    fl_ledger_count(matcher->ledger, FL_TILES_DISCARDED, 1);
    fl_ledger_error(matcher->ledger, "%s", why->text);
    return -EALREADY;
}

/* Whether a tile whose series is in doubt goes on with the numbers of the one before. */
static bool resumes(const struct fl_tiled_series *series, const struct arrival *tile)
{
    const struct fl_tiled_series *before = series->doubted_from;
    if (!before || before->is_closed || tile->index != series->first_tile)
        return false;
    const struct fl_tile_sender *now = &series->senders[tile->index],
                                *then = &before->senders[tile->index];
    return now->has_joined && number_in(before, tile) > then->highest &&
           (number_in(series, tile) - 1 != now->highest || now->lowest > then->lowest);
}

/* For a tile that fits no series: the open one that its port has yet to join, unless its counter is
 * that of another acquisition. */
static struct fl_tiled_series *series_by_order(const struct fl_matcher *matcher,
                                               const struct arrival *tile)
{
    FL_EACH_TILED (series, matcher)
        if (has_names(series, tile->header) && !series->senders[tile->index].has_joined &&
            fl_counter_adjoins(tile->counters, series, tile->header))
            return NULL;
    struct fl_tiled_series *series =
        likely_series(matcher, &(struct arrival){tile->header, tile->origin, tile->index});
    return series && !series->is_closed && !series->senders[tile->index].has_joined ? series : NULL;
}

/* A module that missed a series may begin the next before the others have begun the first. That
 * shows when one of them joins the next: what it has been in comes before. */
static void put_in_order(struct fl_matcher *matcher, struct fl_tiled_series *joined, int tile)
{
    struct fl_tiled_series **place = &matcher->series;
    while (*place != joined)
        place = &(*place)->next;
    for (struct fl_tiled_series **link = &joined->next; *link;) {
        struct fl_tiled_series *each = *link;
        if (!each->senders[tile].has_joined || !fl_names_equal(&each->source, &joined->source)) {
            link = &each->next;
            continue;
        }
        *link = each->next;
        each->next = joined;
        *place = each;
        place = &each->next;
    }
}

static void take_back_shift(struct fl_matcher *matcher, struct fl_tiled_series *series, int tile)
{
    fl_doubts_note_lead(matcher, series, tile, series->senders[tile].shift);
    fl_ledger_count(matcher->ledger, FL_TILES_DISCARDED,
                    fl_counter_take_back(&matcher->counters, series, tile));
}

static int choose_series(struct fl_matcher *matcher, const struct arrival *tile,
                         struct fl_tiled_series **out, struct fl_error *why)
{
    struct fl_tiled_series *series = likely_series(matcher, tile);
    if (series && resumes(series, tile)) {
        withdraw(matcher, series);
        series = likely_series(matcher, tile);
    }

    struct fl_tiled_series *left = NULL;
    if (series && fl_tiled_series_starts_over(series, tile->index, number_in(series, tile))) {
        left = series;
        left->senders[tile->index].has_left = true;
        series = likely_series(matcher, tile);
    }
    if (!series && tile->counters && tile->header->tracking.base.present)
        series = series_by_order(matcher, tile);
    /* A module that missed the last series may be the first to begin the next. */
    const bool may_be_next =
        series && series->is_closed && !series->senders[tile->index].has_joined &&
        series == latest_series(matcher, tile->header, false) &&
        (is_late_in(series, tile) || matcher->now_ns - series->heard_ns > matcher->wait_ns);
    if (series && !may_be_next) {
        *out = series;
        return 0;
    }

    if (matcher->series_count == FL_MAX_TILED_SERIES && !forget_oldest(matcher))
        return -EAGAIN;
    struct fl_tiled_series *before = latest_series(matcher, tile->header, true);
    /* A module that has got through a series before any other began it is catching up. */
    if (before && before->doubted_from && before->doubted_from->is_closed &&
        before->first_tile == tile->index) {
        withdraw(matcher, before);
        before = left = before->doubted_from;
    }
    const bool is_doubted = before && fl_tiled_series_has_others(before, tile->index) &&
                            (before == left || is_late_in(before, tile));
    return begin_series(matcher, tile, is_doubted ? before : NULL, out, why);
}

int fl_matcher_find(struct fl_matcher *matcher, const struct fl_header *header,
                    struct fl_origin origin, struct fl_tiled_series **series,
                    struct fl_assembly **assembly, struct fl_error *why)
{
    const struct arrival tile = {header, origin, fl_tiling_index(header->tiling),
                                 matcher->counters.are_ignored ? NULL : &matcher->counters};
    if (header->tracking.one_at_a_time) {
        matcher->may_have_one_port &= !matcher->port.present || matcher->port.value == tile.index;
        matcher->port = (struct fl_optional_integer){tile.index, true};
    }
    FL_TRY(choose_series(matcher, &tile, series, why));
    if (!(*series)->senders[tile.index].has_joined && !(*series)->released && !(*series)->is_closed)
        put_in_order(matcher, *series, tile.index);
    fl_counter_line_up(&matcher->counters, *series, header);
    if (fl_counter_overruns(*series, header))
        take_back_shift(matcher, *series, tile.index);
    const int64_t number = fl_tiled_series_number(*series, header);
    *assembly = fl_tiled_series_frame(*series, number, fl_tile_form_of(header));

    const enum fl_tile_standing standing =
        *assembly && !fl_tile_set_has(&(*assembly)->came, tile.index)
            ? FL_TILE_IS_DUE
            : fl_tiled_series_standing(*series, tile.index, number);
    if (standing == FL_TILE_IS_DUE)
        return 0;
    if (standing == FL_TILE_IS_LATE)
        fl_tiled_series_note_late(*series, tile.index, number, origin, matcher->now_ns,
                                  matcher->wait_ns);
    return discard(matcher, &tile, number, standing == FL_TILE_IS_REPEATED, why);
}

void fl_matcher_open(struct fl_matcher *matcher, struct fl_tiled_series *series,
                     struct fl_assembly *assembly, const struct fl_header *header)
{
    assembly->series = series;
    assembly->number = fl_tiled_series_number(series, header);
    assembly->form = fl_tile_form_of(header);
    assembly->opened_ns = matcher->now_ns;
    assembly->due_ns = matcher->clock_ns + matcher->wait_ns;
    fl_tiled_series_insert(series, assembly);
    matcher->open++;
}

void fl_matcher_add(struct fl_matcher *matcher, struct fl_assembly *assembly,
                    const struct fl_header *header, struct fl_origin origin)
{
    struct fl_tiled_series *series = assembly->series;
    const int index = fl_tiling_index(header->tiling);
    fl_tile_set_add(&assembly->came, index);
    fl_tiled_series_note(series, index, assembly->number, origin, matcher->now_ns);
    series->senders[index].is_late = series->senders[index].is_given_up = false;
    series->announced = FL_MAX(series->announced, header->tracking.announced.value);
    series->end_due_ns = matcher->clock_ns + matcher->wait_ns;
    if (series->joined > 1)
        series->doubted_from = NULL;
    if (origin.input < series->origin.input && !series->has_fixed_origin) {
        origin.connection = series->origin.connection;
        series->origin = origin;
    }
}

static bool is_ended_by(const struct fl_tiled_series *series, const struct fl_header *end)
{
    return !series->is_withdrawn &&
           (!end->source.present || fl_names_equal(&series->source, &end->source)) &&
           (!end->series.present || !series->name.present ||
            fl_names_equal(&series->name, &end->series));
}

static void take_end(struct fl_matcher *matcher, struct fl_tiled_series *series,
                     const struct fl_header *header, struct fl_origin origin)
{
    fl_fds_add(&series->ended_on, origin.connection);
    int tiles_ended = 0;
    for (int i = 0; i < FL_MAX_TILES; i++) {
        struct fl_tile_sender *sender = &series->senders[i];
        const bool ends = sender->has_joined && !sender->has_end &&
                          sender->origin.connection == origin.connection;
        sender->has_end |= ends;
        tiles_ended += ends;
    }
    series->has_shared_end |= tiles_ended > 1;
    series->ends++;
    series->ended_ns = matcher->now_ns;
    series->end_due_ns = matcher->clock_ns + matcher->wait_ns;
    /* The tracker has ended a detector's series itself when the next one began. */
    if (series->has_sent_end || (series->is_closed && series->one_at_a_time))
        return;
    /* A module that stopped early counts too few. */
    if (series->end && header->frames.value <= series->end->header.frames.value)
        return;
    struct fl_message *end = fl_message_create(header, origin);
    if (!end) {
        fl_ledger_error(matcher->ledger, "an end of series was lost for want of memory");
        return;
    }
    fl_message_destroy(series->end);
    series->end = end;
}

static bool is_open_on(const struct fl_tiled_series *series, const struct fl_header *end,
                       struct fl_origin origin)
{
    return is_ended_by(series, end) && fl_fds_have(&series->open_on, origin.connection);
}

bool fl_matcher_end(struct fl_matcher *matcher, const struct fl_header *header,
                    struct fl_origin origin)
{
    FL_EACH_TILED (series, matcher)
        if (series->doubted_from && !series->doubted_from->is_closed &&
            is_open_on(series, header, origin))
            withdraw(matcher, series);

    /* Of each source that the connection has carried, the latest series gets it. */
    bool is_taken = false;
    struct fl_tiled_series *latest = NULL;
    FL_EACH_TILED (series, matcher) {
        /* A port ends each series in turn, also one of which it got nothing. */
        const bool is_owed = latest && latest->one_at_a_time && !latest->is_closed &&
                             !fl_fds_have(&latest->ended_on, origin.connection);
        latest = is_ended_by(series, header) && !series->doubted_from && !is_owed ? series : latest;
        if (!is_open_on(series, header, origin))
            continue;
        bool has_later = false;
        for (const struct fl_tiled_series *later = series->next; later; later = later->next)
            has_later |= is_open_on(later, header, origin) &&
                         fl_names_equal(&later->source, &series->source);
        fl_fds_remove(&series->open_on, origin.connection);
        if (!has_later)
            take_end(matcher, series, header, origin);
        is_taken = true;
    }
    if (is_taken || !latest || latest->one_at_a_time != header->tracking.one_at_a_time)
        return is_taken;

    /* It is from a module that sent nothing, or is one of several on a connection. */
    const bool is_copy = latest->one_at_a_time
                             ? !header->series.present
                             : fl_names_equal(&latest->name, &header->series) &&
                                   latest->ends < fl_tile_form_count(latest->form) &&
                                   matcher->now_ns - latest->ended_ns < SAME_END_NS &&
                                   (!fl_fds_have(&latest->ended_on, origin.connection) ||
                                    header->frames.value == latest->released);
    if (latest->is_closed && !is_copy)
        return false;
    take_end(matcher, latest, header, origin);
    return true;
}

/* The link to the first of the series' frames that is to leave, or NULL. */
static struct fl_assembly **due_frame(struct fl_matcher *matcher, struct fl_tiled_series *series,
                                      bool all)
{
    if (!series->frames)
        return NULL;
    for (int tile = 0; series->base.present && tile < fl_tile_form_count(series->form); tile++)
        if (fl_counter_is_early(series, tile, matcher->clock_ns + matcher->wait_ns / 2))
            take_back_shift(matcher, series, tile);

    const struct fl_assembly *first = series->frames;
    const bool is_overdue = all || first->due_ns <= matcher->clock_ns;
    if (series->doubted_from && is_overdue && !series->is_withdrawn)
        withdraw(matcher, series);
    if (series->is_withdrawn || !fl_tile_set_count(&first->came))
        return first->writers ? NULL : &series->frames;
    return fl_tiled_series_choose(series, is_overdue, matcher->is_full);
}

static void release_frame(struct fl_matcher *matcher, struct fl_assembly **link,
                          struct fl_release *release)
{
    struct fl_assembly *assembly = *link;
    struct fl_tiled_series *series = assembly->series;
    *link = assembly->next;
    matcher->open--;
    *release = (struct fl_release){
        .assembly = assembly,
        .is_discarded = series->is_withdrawn || !fl_tile_set_count(&assembly->came) ||
                        fl_tiled_series_has_released(series, assembly->number),
        .is_lone_port = series->one_at_a_time && matcher->may_have_one_port,
        .is_first = !series->released,
        .lacked_before = series->has_lacked,
        .origin = series->origin,
        .absent_origin = series->origin,
    };
    if (release->is_discarded) {
        const struct fl_tile_place tiling = assembly->frame->header.tiling;
        fl_ledger_count(matcher->ledger, FL_TILES_DISCARDED, fl_tile_set_count(&assembly->came));
        if (series->is_withdrawn)
            fl_ledger_error(matcher->ledger,
                            "tile [%d, %d] of frame %" PRId64
                            " on %s came too late or twice, and was discarded",
                            tiling.row, tiling.column, assembly->number,
                            fl_origin_name(assembly->frame->origin));
        return;
    }

    if (release->is_lone_port && !matcher->has_told_of_port) {
        const struct fl_tile_place tiling = assembly->frame->header.tiling;
        fl_ledger_error(matcher->ledger,
                        "of %d x %d tiles only [%d, %d] has come on %s, so it is taken as the "
                        "frame; give each port an input, or this input the option untiled",
                        tiling.rows, tiling.columns, tiling.row, tiling.column,
                        fl_origin_name(assembly->frame->origin));
        matcher->has_told_of_port = true;
    }
    release->knows_absent_origin =
        fl_tiled_series_release(series, assembly, &release->absent_origin);
    FL_EACH_TILED (other, matcher) {
        if (!fl_names_equal(&other->source, &series->source))
            continue;
        other->origin = series->origin;
        other->has_fixed_origin = true;
    }
}

/* Closes the series of its source up to this one, and with `inclusive` that too. */
static void close_up_to(struct fl_matcher *matcher, const struct fl_tiled_series *last,
                        bool inclusive)
{
    const struct fl_tiled_series *before = NULL, *stop = inclusive ? last->next : last;
    for (struct fl_tiled_series *each = matcher->series; each != stop; each = each->next) {
        if (each->is_withdrawn || !fl_names_equal(&each->source, &last->source))
            continue;
        if (each->doubted_from) {
            withdraw(matcher, each);
            continue;
        }
        const bool is_new = !each->is_closed;
        each->is_closed = true;
        if (is_new)
            fl_doubts_review(matcher, each, before);
        before = each;
    }
}

static bool release_from(struct fl_matcher *matcher, struct fl_tiled_series *series, bool all,
                         struct fl_release *release)
{
    /* A source's series leave in order. The end of an earlier one gives way to a frame that is
     * due. */
    struct fl_tiled_series *unsent = NULL;
    for (struct fl_tiled_series *before = matcher->series; before != series;
         before = before->next) {
        if (series->is_withdrawn || before->is_withdrawn || before->doubted_from ||
            !fl_names_equal(&before->source, &series->source))
            continue;
        if (before->frames)
            return false;
        unsent = unsent || !before->end ? unsent : before;
    }

    struct fl_assembly **due = due_frame(matcher, series, all);
    const bool ends = !series->frames && series->end &&
                      (all || fl_tiled_series_end_is_due(series, matcher->clock_ns));
    if (!due && !ends)
        return false;
    if (due && (!unsent || series->is_withdrawn)) {
        if (!series->is_withdrawn)
            close_up_to(matcher, series, false);
        release_frame(matcher, due, release);
        return true;
    }

    struct fl_tiled_series *ended = unsent ? unsent : series;
    *release = (struct fl_release){.end = ended->end, .origin = ended->origin};
    ended->end = NULL;
    ended->has_sent_end = true;
    close_up_to(matcher, ended, true);
    return true;
}

bool fl_matcher_release(struct fl_matcher *matcher, bool all, struct fl_release *release)
{
    FL_EACH_TILED (series, matcher)
        if ((series->frames || series->end) && release_from(matcher, series, all, release))
            return true;
    return false;
}

int64_t fl_matcher_waiting_since(const struct fl_matcher *matcher)
{
    int64_t since_ns = FL_FOREVER;
    FL_EACH_TILED (series, matcher) {
        for (const struct fl_assembly *each = series->frames; each; each = each->next)
            since_ns = FL_MIN(since_ns, each->opened_ns);
        if (series->end && !fl_tiled_series_goes_on(series))
            since_ns = FL_MIN(since_ns, series->end->received_ns);
    }
    return since_ns;
}

void fl_matcher_destroy(struct fl_matcher *matcher)
{
    while (forget_oldest(matcher))
        continue;
}
