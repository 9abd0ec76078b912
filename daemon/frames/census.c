#include "daemon/frames/census.h"

#include <string.h>

/* How long an end that announces a number waits for the next of its frames. */
#define END_PATIENCE_NS FL_NS_PER_S
/* And one that does not, for the other connections that have carried its series. */
#define BLIND_PATIENCE_NS (200 * FL_NS_PER_MS)

_Static_assert(FL_MAX_RUNS <= 64, "an ending has a bit for each");

#define FOR_EACH_RUN(run, census) \
    for (struct fl_run * (run) = (census)->runs; (run) < (census)->runs + FL_MAX_RUNS; (run)++)

static uint64_t bit_of(struct fl_origin origin)
{
    return UINT64_C(1) << (unsigned)origin.connection % 64;
}

static bool same_name(const struct fl_optional_name *a, const struct fl_optional_name *b)
{
    return a->present == b->present && strcmp(a->value, b->value) == 0;
}

static bool is_of(const struct fl_run *run, const struct fl_optional_name *source,
                  const struct fl_optional_name *series)
{
    return same_name(&run->source, source) && same_name(&run->series, series);
}

/* An end without a name can be of any series, and so can a frame. */
static bool ends(const struct fl_ending *ending, const struct fl_optional_name *series)
{
    if (!series->present || same_name(&ending->series, series))
        return true;
    return ending->knows_its_series ? same_name(&ending->its_series, series)
                                    : !ending->series.present;
}

static void book(struct fl_census *census, struct fl_run *run, struct fl_order_tally change)
{
    if (!change.missing && !change.late && !change.repeated)
        return;
    run->tally.missing = FL_MIN(run->tally.missing + change.missing, INT64_MAX / FL_MAX_RUNS / 2);
    fl_ledger_order(census->ledger, change);
}

static int64_t give_up(struct fl_census *census, struct fl_run *run, int64_t number, int64_t now_ns)
{
    struct fl_order_tally change = {0};
    const int64_t until_ns = fl_numbering_give_up(&run->numbering, number, now_ns, &change);
    book(census, run, change);
    return until_ns;
}

static void add_tally(struct fl_series_tally *sum, struct fl_series_tally part, int sign)
{
    sum->received += sign * part.received;
    sum->dropped += sign * part.dropped;
    sum->rejected += sign * part.rejected;
    sum->missing += sign * part.missing;
}

static void add_loss(struct fl_series_tally *tally, enum fl_loss loss)
{
    tally->dropped += loss < FL_FIRST_REJECTION;
    tally->rejected += loss >= FL_FIRST_REJECTION && loss < FL_LOSS_KINDS;
}

static void settle(struct fl_census *census, struct fl_run *run)
{
    struct fl_order_tally change = {0};
    fl_numbering_settle(&run->numbering, &change);
    book(census, run, change);
}

static void forget(struct fl_run *run)
{
    run->id = run->last_used = 0;
    run->ending = NULL;
    run->over = false;
}

static bool is_open(const struct fl_run *run)
{
    return run->id && !run->ending;
}

/* An end cannot count fewer frames than have come. If it seems to, those from before the numbers
 * started over are not of its series. */
static struct fl_series_tally tally_of(struct fl_census *census, const struct fl_ending *ending,
                                       bool with_earlier)
{
    struct fl_series_tally all = ending->tally, earlier = {0};
    FOR_EACH_RUN (run, census) {
        if (run->ending == ending) {
            add_tally(&all, run->tally, 1);
            add_tally(&earlier, run->earlier, 1);
        }
    }
    if (ending->frames.present && (!with_earlier || all.received > ending->frames.value))
        add_tally(&all, earlier, -1);
    return all;
}

/* A run stays if it may yet get stragglers. Not if the one before it took some from a connection
 * that then brought no end: those may have been its own, and each series would rob the next. */
static void keep_for_stragglers(struct fl_census *census, struct fl_run *run,
                                struct fl_ending *remembered)
{
    bool stays = remembered->tally.missing > 0 && run->numbering.started;
    FOR_EACH_RUN (older, census) {
        if (older->over && is_of(older, &run->source, &run->series)) {
            stays &= !(older->straggled_on & ~older->ending->ended_on);
            forget(older);
        }
    }
    run->ending = remembered;
    run->over = true;
    run->last_used = 1; /* only what is unused makes room sooner */
    if (!stays)
        forget(run);
}

static void complete(struct fl_census *census, struct fl_ending *ending)
{
    struct fl_ending *remembered =
        &census->remembered[census->remembered_count++ % FL_REMEMBERED_ENDINGS];
    FOR_EACH_RUN (run, census) {
        if (run->ending == ending) {
            settle(census, run);
            ending->carried_on |= run->connections;
            ending->runs |= UINT64_C(1) << (run - census->runs);
        } else if (run->ending == remembered) {
            forget(run);
        }
    }

    ending->tally = tally_of(census, ending, true);
    const int64_t known = ending->tally.received + ending->tally.missing;
    if (ending->frames.present && ending->frames.value > known) {
        ending->shortfall = ending->frames.value - known;
        ending->tally.missing += ending->shortfall;
        fl_ledger_order(census->ledger, (struct fl_order_tally){ending->shortfall});
    }

    struct fl_ending **link = &census->endings;
    while (*link != ending)
        link = &(*link)->next;
    *link = ending->next;
    ending->complete = true;
    *remembered = *ending;
    FOR_EACH_RUN (run, census)
        if (run->ending == ending)
            keep_for_stragglers(census, run, remembered);
}

/* Completes an ending that has all it waits for, or else gives it more time. */
static void review(struct fl_census *census, struct fl_ending *ending, int64_t now_ns)
{
    uint64_t connections = 0;
    FOR_EACH_RUN (run, census)
        if (run->ending == ending)
            connections |= run->connections;
    ending->awaited_until_ns =
        now_ns + (ending->frames.present ? END_PATIENCE_NS : BLIND_PATIENCE_NS);

    /* What was rejected, or came before the numbers started over, may be a stranger's. So it counts
     * only once nothing more can come. */
    const bool all_have_ended = !(connections & ~ending->ended_on);
    const struct fl_series_tally tally = tally_of(census, ending, all_have_ended);
    const int64_t counted = tally.received - (all_have_ended ? 0 : tally.rejected);
    if (ending->frames.present ? counted >= ending->frames.value : all_have_ended)
        complete(census, ending);
}

static struct fl_run *find_run(struct fl_census *census, const struct fl_header *header,
                               const struct fl_ending *ending)
{
    FOR_EACH_RUN (run, census)
        if (run->id && run->ending == ending && is_of(run, &header->source, &header->series))
            return run;
    return NULL;
}

static struct fl_run *start_run(struct fl_census *census, const struct fl_header *header,
                                struct fl_ending *ending)
{
    struct fl_run *stalest = census->runs;
    FOR_EACH_RUN (run, census)
        if (run->last_used < stalest->last_used)
            stalest = run;
    if (stalest->id)
        settle(census, stalest);
    if (stalest->ending && !stalest->over)
        add_tally(&stalest->ending->tally, stalest->tally, 1);
    *stalest = (struct fl_run){++census->uses, 0, header->source, header->series, ending};
    stalest->first_used = census->uses;
    return stalest;
}

static bool claims(struct fl_census *census, const struct fl_ending *ending,
                   const struct fl_header *header, struct fl_origin origin)
{
    /* Behind the end on the same connection, only the series' name can say that it is a straggler.
     */
    const bool named = ending->frames.present && ending->series.present && header->series.present;
    if (!ends(ending, &header->series) || (ending->ended_on & bit_of(origin) && !named))
        return false;
    const struct fl_run *run = find_run(census, header, ending);
    return !(run && header->frame.present &&
             fl_numbering_restarts(&run->numbering, header->frame.value));
}

/* Whether a run that is over has counted this frame as missing. The next series may have the same
 * name and numbers, so behind the end on one connection, it takes what could not begin that. */
static bool lacks(const struct fl_run *run, const struct fl_run *next,
                  const struct fl_header *header, struct fl_origin origin)
{
    const int64_t number = header->frame.value, reach = fl_numbering_reach(&run->numbering, number);
    if (fl_numbering_restarts(&run->numbering, number) || reach > run->ending->shortfall)
        return false;
    if (next && next->connections & bit_of(origin))
        return false;
    if (!(run->ending->ended_on & bit_of(origin)) || origin.late)
        return true;
    return !header->counts_from_zero &&
           (reach == 0 || (header->series.present && number > run->numbering.count.highest));
}

/* Returns the run that is over and has taken the frame, or NULL. */
static struct fl_run *take_straggler(struct fl_census *census, const struct fl_header *header,
                                     struct fl_origin origin, const struct fl_run *next)
{
    FOR_EACH_RUN (run, census) {
        if (!run->over || !header->frame.present || !is_of(run, &header->source, &header->series) ||
            !lacks(run, next, header, origin))
            continue;
        run->ending->shortfall -= fl_numbering_reach(&run->numbering, header->frame.value);
        run->ending->carried_on |= bit_of(origin);
        run->straggled_on |= bit_of(origin);
        /* A gap that this opens has been counted, in the shortfall. */
        fl_numbering_see(&run->numbering, header->frame.value, FL_NOT_AWAITED,
                         &(struct fl_order_tally){0});
        book(census, run, (struct fl_order_tally){.missing = -1, .late = 1});
        return run;
    }
    return NULL;
}

static void follow_number(struct fl_census *census, struct fl_run *run,
                          const struct fl_header *header, int64_t now_ns,
                          struct fl_order_tally *change)
{
    if (header->counts_from_zero && !run->numbering.started && header->frame.value >= 0)
        fl_numbering_see(&run->numbering, -1, FL_NOT_AWAITED, change);
    const bool was_in_doubt = run->numbering.doubted_count;
    const enum fl_turn turn =
        fl_numbering_see(&run->numbering, header->frame.value,
                         census->reorder_ns ? now_ns + census->reorder_ns : FL_NOT_AWAITED, change);
    if (turn == FL_COUNT_GOES_ON)
        return;

    run->id = census->uses;
    if (!was_in_doubt)
        run->earlier_until_repeat = run->earlier;
    if (turn == FL_COUNT_RESUMES)
        run->earlier = run->earlier_until_repeat;
    if (turn == FL_COUNT_STARTS_OVER) {
        run->earlier = run->tally;
        run->earlier.missing += change->missing;
    }
}

struct fl_place fl_census_frame(struct fl_census *census, const struct fl_header *header,
                                struct fl_origin origin, enum fl_loss loss, int64_t now_ns)
{
    struct fl_ending *ending = census->endings;
    while (ending && !claims(census, ending, header, origin))
        ending = ending->next;
    struct fl_run *run = find_run(census, header, ending);
    const struct fl_run *over = take_straggler(census, header, origin, run);
    if (over)
        return (struct fl_place){over->id, FL_MAX_RUNS};
    if (!run)
        run = start_run(census, header, ending);

    run->last_used = ++census->uses;
    run->passed_over = false;
    struct fl_order_tally change = {0};
    if (header->frame.present)
        follow_number(census, run, header, now_ns, &change);
    change.late = FL_MAX(change.late, origin.late);
    book(census, run, change);
    run->connections |= bit_of(origin);
    run->tally.received++;
    add_loss(&run->tally, loss);

    const struct fl_place place = {run->id, (int)(run - census->runs), ending};
    if (ending)
        review(census, ending, now_ns);
    return place;
}

void fl_census_lose(struct fl_census *census, const struct fl_item *frame,
                    const struct fl_item *queued, enum fl_loss loss)
{
    if (frame->run == FL_MAX_RUNS)
        return;
    struct fl_run *run = &census->runs[frame->run];
    if (run->id && !run->over && run->first_used <= frame->numbering) {
        add_loss(&run->tally, loss);
        return;
    }
    while (queued && !(queued->ending && queued->ending->runs >> frame->run & 1))
        queued = queued->next;
    if (queued)
        add_loss(&queued->ending->tally, loss);
}

static bool repeats(const struct fl_ending *ending, const struct fl_ending *earlier)
{
    return earlier->ended_on && !(earlier->ended_on & ending->ended_on) &&
           same_name(&earlier->series, &ending->series) &&
           earlier->frames.present == ending->frames.present &&
           (!ending->frames.present || earlier->frames.value == ending->frames.value);
}

static struct fl_ending *find_twin(struct fl_census *census, const struct fl_ending *ending)
{
    /* A connection with frames that it has not ended is ending those, and no series that is over.
     */
    bool has_frames = false;
    FOR_EACH_RUN (run, census) {
        const uint64_t unended = run->connections & ~(run->ending ? run->ending->ended_on : 0);
        has_frames |=
            run->id && !run->over && unended & ending->ended_on && ends(ending, &run->series);
    }

    for (unsigned i = 0; !has_frames && i < FL_REMEMBERED_ENDINGS; i++) {
        struct fl_ending *earlier =
            &census->remembered[(census->remembered_count + i) % FL_REMEMBERED_ENDINGS];
        if (repeats(ending, earlier))
            return earlier;
    }
    struct fl_ending *earlier = census->endings;
    while (earlier && !repeats(ending, earlier))
        earlier = earlier->next;
    return earlier;
}

/* Messages without a readable header, which say nothing of their series. */
static bool is_debris(const struct fl_run *run)
{
    return !run->series.present && run->tally.rejected == run->tally.received;
}

/* How well a run's series would suit an end that counts frames; 0 for not at all. */
static int suitability(const struct fl_ending *ending, const struct fl_run *run)
{
    if (!is_open(run) || !ends(ending, &run->series) || is_debris(run))
        return 0;
    const bool is_namesake = same_name(&ending->series, &run->series);
    if (ending->series.present && is_namesake)
        return 3;
    if (run->passed_over && !is_namesake)
        return 0;
    return run->connections & ending->ended_on ? 2 : 1;
}

/* An end that counts frames is of one series: that of its name, or else the latest. */
static void choose_series(struct fl_census *census, struct fl_ending *ending)
{
    int best = 0;
    uint64_t latest = 0;
    FOR_EACH_RUN (run, census) {
        const int suits = suitability(ending, run);
        if (suits > best || (suits && suits == best && run->last_used > latest)) {
            best = suits;
            latest = run->last_used;
            ending->its_series = run->series;
        }
    }
    ending->knows_its_series = best > 0;
}

/* Another series stays open, since its own end may follow. Frames without a name count if they
 * came in the midst of this one. */
static void take_runs(struct fl_census *census, struct fl_ending *ending)
{
    uint64_t first_used = UINT64_MAX, connections = 0;
    FOR_EACH_RUN (run, census) {
        if (ending->knows_its_series && is_open(run) &&
            same_name(&run->series, &ending->its_series)) {
            run->ending = ending;
            first_used = FL_MIN(first_used, run->first_used);
            connections |= run->connections;
        }
    }
    FOR_EACH_RUN (run, census) {
        if (!is_open(run))
            continue;
        const bool in_its_midst = run->last_used > first_used && run->connections & connections;
        if (ends(ending, &run->series) &&
            (!ending->frames.present || is_debris(run) || in_its_midst))
            run->ending = ending;
        else
            run->passed_over = true;
    }
}

bool fl_census_end(struct fl_census *census, struct fl_ending *ending,
                   const struct fl_header *header, struct fl_origin origin, int64_t now_ns)
{
    *ending = (struct fl_ending){NULL, header->series, header->frames, bit_of(origin)};

    struct fl_ending *twin = find_twin(census, ending);
    /* An end that comes long after its like is one of its own, of a series that was empty, unless
     * its connection has carried that series. */
    if (twin && (!twin->complete || twin->carried_on & ending->ended_on ||
                 now_ns < twin->awaited_until_ns + END_PATIENCE_NS)) {
        twin->ended_on |= ending->ended_on;
        if (!twin->complete)
            review(census, twin, now_ns);
        return false;
    }

    if (ending->frames.present)
        choose_series(census, ending);
    take_runs(census, ending);
    struct fl_ending **link = &census->endings;
    while (*link)
        link = &(*link)->next;
    *link = ending;
    review(census, ending, now_ns);
    return true;
}

int64_t fl_census_hold(struct fl_census *census, const struct fl_item *item, int64_t now_ns)
{
    if (item->ending) {
        if (!item->ending->complete && item->ending->awaited_until_ns <= now_ns)
            complete(census, item->ending);
        return item->ending->complete ? FL_NOT_AWAITED : item->ending->awaited_until_ns;
    }
    if (census->reorder_ns && item->header.frame.present)
        FOR_EACH_RUN (run, census)
            if (run->id == item->numbering)
                return give_up(census, run, item->header.frame.value, now_ns);
    return FL_NOT_AWAITED;
}
