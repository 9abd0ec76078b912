#include "daemon/frames/census.h"

#include <string.h>

/* How long an end that announces a number waits for the next of its frames. */
#define END_PATIENCE_NS FL_NS_PER_S
/* And one that does not, for the other connections that have carried its series. */
#define BLIND_PATIENCE_NS (200 * FL_NS_PER_MS)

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

/* An end without a name ends every series, and a frame without one can be of any. */
static bool ends(const struct fl_ending *ending, const struct fl_optional_name *series)
{
    return !ending->series.present || !series->present || same_name(&ending->series, series);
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

static void retire(struct fl_census *census, struct fl_run *run)
{
    give_up(census, run, INT64_MAX, INT64_MAX);
    if (run->ending) {
        struct fl_series_tally *tally = &run->ending->tally;
        tally->received += run->tally.received;
        tally->dropped += run->tally.dropped;
        tally->rejected += run->tally.rejected;
        tally->missing += run->tally.missing;
    }
    run->id = run->last_used = 0;
    run->ending = NULL;
}

static void complete(struct fl_census *census, struct fl_ending *ending)
{
    FOR_EACH_RUN (run, census)
        if (run->ending == ending)
            retire(census, run);

    struct fl_series_tally *tally = &ending->tally;
    const int64_t known = tally->received + tally->missing;
    if (ending->frames.present && ending->frames.value > known) {
        fl_ledger_order(census->ledger, (struct fl_order_tally){ending->frames.value - known});
        tally->missing += ending->frames.value - known;
    }

    struct fl_ending **link = &census->endings;
    while (*link != ending)
        link = &(*link)->next;
    *link = ending->next;
    ending->complete = true;
    census->remembered[census->remembered_count++ % FL_REMEMBERED_ENDINGS] = *ending;
}

/* Completes an ending that has all it waits for, or else gives it more time. */
static void review(struct fl_census *census, struct fl_ending *ending, int64_t now_ns)
{
    int64_t received = ending->tally.received, rejected = ending->tally.rejected;
    uint64_t connections = 0;
    FOR_EACH_RUN (run, census) {
        if (run->ending == ending) {
            received += run->tally.received;
            rejected += run->tally.rejected;
            connections |= run->connections;
        }
    }
    ending->awaited_until_ns =
        now_ns + (ending->frames.present ? END_PATIENCE_NS : BLIND_PATIENCE_NS);

    /* What was rejected may be a stranger's, so it counts only once nothing more can come. */
    const bool all_have_ended = !(connections & ~ending->ended_on);
    const int64_t counted = all_have_ended ? received : received - rejected;
    if (ending->frames.present ? counted >= ending->frames.value : all_have_ended)
        complete(census, ending);
}

static struct fl_run *find_run(struct fl_census *census, const struct fl_header *header,
                               const struct fl_ending *ending)
{
    FOR_EACH_RUN (run, census)
        if (run->id && run->ending == ending && same_name(&run->source, &header->source) &&
            same_name(&run->series, &header->series))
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
        retire(census, stalest);
    *stalest = (struct fl_run){++census->uses, 0, header->source, header->series, ending};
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

struct fl_place fl_census_frame(struct fl_census *census, const struct fl_header *header,
                                struct fl_origin origin, enum fl_loss loss, int64_t now_ns)
{
    struct fl_ending *ending = census->endings;
    while (ending && !claims(census, ending, header, origin))
        ending = ending->next;
    struct fl_run *run = find_run(census, header, ending);
    if (!run)
        run = start_run(census, header, ending);

    run->last_used = ++census->uses;
    run->connections |= bit_of(origin);
    run->tally.received++;
    run->tally.dropped += loss < FL_FIRST_REJECTION;
    run->tally.rejected += loss >= FL_FIRST_REJECTION && loss < FL_LOSS_KINDS;
    if (header->frame.present) {
        struct fl_order_tally change = {0};
        if (header->counts_from_zero && !run->numbering.started && header->frame.value >= 0)
            fl_numbering_see(&run->numbering, -1, FL_NOT_AWAITED, &change);
        fl_numbering_see(&run->numbering, header->frame.value,
                         census->reorder_ns ? now_ns + census->reorder_ns : FL_NOT_AWAITED,
                         &change);
        book(census, run, change);
        if (change.repeated)
            run->id = census->uses;
    }

    const struct fl_place place = {run->id, ending};
    if (ending)
        review(census, ending, now_ns);
    return place;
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
        has_frames |= run->id && unended & ending->ended_on && ends(ending, &run->series);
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

bool fl_census_end(struct fl_census *census, struct fl_ending *ending,
                   const struct fl_header *header, struct fl_origin origin, int64_t now_ns)
{
    *ending = (struct fl_ending){NULL, header->series, header->frames, bit_of(origin)};

    struct fl_ending *twin = find_twin(census, ending);
    /* An end that comes long after its like is one of its own, of a series that was empty. */
    if (twin && (!twin->complete || now_ns < twin->awaited_until_ns + END_PATIENCE_NS)) {
        twin->ended_on |= ending->ended_on;
        if (!twin->complete)
            review(census, twin, now_ns);
        return false;
    }

    FOR_EACH_RUN (run, census)
        if (run->id && !run->ending && ends(ending, &run->series))
            run->ending = ending;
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
