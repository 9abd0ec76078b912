#include "daemon/accounting/ends.h"

#include <inttypes.h>

/* How long an end waits for the next of its frames, if it is known how many there are. */
#define END_PATIENCE_NS FL_NS_PER_S
/* And if not, for the other connections that have carried its series. */
#define BLIND_PATIENCE_NS (200 * FL_NS_PER_MS)

/* An end without a name can be of any series, and so can a frame. */
static bool ends(const struct fl_ending *ending, const struct fl_optional_name *source,
                 const struct fl_optional_name *series)
{
    if (ending->source.present && !fl_names_equal(&ending->source, source))
        return false;
    if (!series->present || fl_names_equal(&ending->series, series))
        return true;
    return ending->knows_its_series ? fl_names_equal(&ending->its_series, series)
                                    : !ending->series.present;
}

static bool came_with(const struct fl_ending *ending, const struct fl_run *run)
{
    return fl_fds_overlap(&run->connections, &ending->ended_on);
}

/* Messages without a readable header, which say nothing of their series. */
static bool is_debris(const struct fl_run *run)
{
    return !run->series.present && run->tally.rejected == run->tally.received;
}

/* What an ending has taken. Runs are "apart" if the end came with others and not with them: they
 * may be those of another sender. */
struct survey {
    struct fl_series_tally all, earlier;
    int64_t apart; /* frames */
    bool has_own, all_have_ended, is_announced;
};

static struct survey survey_of(struct fl_endings *endings, const struct fl_ending *ending)
{
    struct survey survey = {ending->tally, .all_have_ended = true};
    FL_EACH_RUN (run, endings->runs) {
        if (run->ending != ending)
            continue;
        fl_tally_add(&survey.all, run->tally, 1);
        fl_tally_add(&survey.earlier, run->earlier, 1);
        survey.all_have_ended &= fl_fds_within(&run->connections, &ending->ended_on);
        survey.is_announced |= run->announced > 0;
        if (came_with(ending, run))
            survey.has_own = true;
        else
            survey.apart += run->tally.received - run->earlier.received;
    }
    if (!survey.has_own)
        survey.apart = 0;
    return survey;
}

/* An end cannot count fewer frames than have come. If it seems to, those from before the numbers
 * started over are not of its series. */
static struct fl_series_tally tally_of(const struct fl_ending *ending, struct survey survey,
                                       bool with_earlier)
{
    if (ending->frames.present && (!with_earlier || survey.all.received > ending->frames.value))
        fl_tally_add(&survey.all, survey.earlier, -1);
    return survey.all;
}

static void reopen_runs_apart(struct fl_endings *endings, struct fl_ending *ending)
{
    ending->takes_no_other_source = true;
    FL_EACH_RUN (run, endings->runs)
        if (run->ending == ending && !came_with(ending, run))
            run->ending = NULL;
}

/* A run takes back no frames if the one before it took some from a connection that then brought no
 * end: those may have been its own, and each series would rob the next. */
static void remember_run(struct fl_endings *endings, struct fl_run *run,
                         struct fl_ending *remembered)
{
    run->takes_back = remembered->tally.missing > 0 && run->numbering.started;
    FL_EACH_RUN_OF (older, endings->runs, run) {
        if (older->over) {
            run->takes_back &= fl_fds_within(&older->straggled_on, &older->ending->ended_on);
            older->id = 0;
        }
    }
    run->ending = remembered;
    run->over = true;
    run->inputs = 0;
}

static void remember(struct fl_endings *endings, const struct fl_ending *ending)
{
    struct fl_ending *remembered =
        &endings->remembered[endings->remembered_count++ % FL_REMEMBERED_ENDINGS];
    FL_EACH_RUN (run, endings->runs)
        if (run->ending == remembered)
            run->id = 0;
    *remembered = *ending;
    FL_EACH_RUN (run, endings->runs)
        if (run->ending == ending)
            remember_run(endings, run, remembered);
}

/* Returns how many of the frames that its start announced would have followed its last. */
static int64_t report_if_aborted(struct fl_ledger *ledger, const struct fl_ending *ending,
                                 const struct fl_run *run)
{
    const int64_t shortfall = FL_MAX(run->announced - run->reached, 0);
    /* Of several daemons, only one gets the end. */
    const bool had_no_end = ending->tracking.interrupted && came_with(ending, run) &&
                            run->origin.address && !run->origin.share;
    if (shortfall)
        fl_ledger_error(ledger, "series %s on %s ended after %" PRId64 " of %" PRId64 " frames",
                        run->series.value, run->origin.address, run->reached, run->announced);
    else if (had_no_end)
        fl_ledger_error(ledger, "series %s on %s had no end before the next began",
                        run->series.value, run->origin.address);
    if (shortfall || had_no_end)
        fl_ledger_input(ledger, run->origin.input, FL_SERIES_ABORTED, 1);
    return shortfall;
}

/* An end that is for one source while others go on has to name it, or it would pass for theirs. */
static struct fl_optional_name source_of(struct fl_endings *endings, const struct fl_ending *ending)
{
    const struct fl_run *own = NULL;
    FL_EACH_RUN (run, endings->runs) {
        if (run->ending != ending || is_debris(run))
            continue;
        if (own && !fl_names_equal(&own->source, &run->source))
            return ending->source;
        own = run;
    }
    if (!own || ending->tracking.one_at_a_time)
        return ending->source;
    FL_EACH_RUN (run, endings->runs)
        if ((!run->ending || run->ending->id > ending->id) && !run->superseded && !is_debris(run) &&
            !fl_names_equal(&own->source, &run->source))
            return own->source;
    return ending->source;
}

void fl_endings_complete(struct fl_endings *endings, struct fl_ending *ending)
{
    struct fl_ledger *ledger = endings->runs->ledger;
    if (!ending->frames.present && survey_of(endings, ending).has_own)
        reopen_runs_apart(endings, ending);

    bool all_are_announced = true;
    FL_EACH_RUN (run, endings->runs) {
        if (run->ending != ending)
            continue;
        fl_runs_settle(endings->runs, run);
        fl_fds_join(&ending->carried_on, &run->connections);
        ending->shortfall += report_if_aborted(ledger, ending, run);
        ending->announced += run->announced;
        all_are_announced &= run->announced && run->from_zero;
    }
    if (!all_are_announced)
        ending->announced = 0;

    ending->its_source = source_of(endings, ending);
    ending->tally = tally_of(ending, survey_of(endings, ending), true);
    const int64_t known = ending->tally.received + ending->tally.missing;
    if (ending->frames.present)
        ending->shortfall = FL_MAX(ending->shortfall, ending->frames.value - known);
    ending->tally.missing += ending->shortfall;
    fl_ledger_order(ledger, (struct fl_order_tally){ending->shortfall});
    ending->shortfall_mark = ledger->losses;

    struct fl_ending **link = &endings->pending;
    while (*link != ending)
        link = &(*link)->next;
    *link = ending->next;
    ending->complete = true;
    remember(endings, ending);
}

/* Completes an ending that has all it waits for, or else gives it more time. */
static void review(struct fl_endings *endings, struct fl_ending *ending, int64_t now_ns)
{
    const struct fl_optional_integer frames = ending->frames;
    struct survey survey = survey_of(endings, ending);
    if (frames.present && survey.apart && tally_of(ending, survey, false).received > frames.value) {
        reopen_runs_apart(endings, ending);
        survey = survey_of(endings, ending);
    }
    ending->awaited_until_ns =
        now_ns + (frames.present || survey.is_announced ? END_PATIENCE_NS : BLIND_PATIENCE_NS);

    /* What was rejected, came apart, or came before the numbers started over, may be a stranger's.
     * So it counts only once nothing more can come. */
    const struct fl_series_tally tally = tally_of(ending, survey, survey.all_have_ended);
    const int64_t doubtful = survey.all_have_ended ? 0 : tally.rejected + survey.apart;
    /* A connection that is still in an earlier series of the detector may have a part in this. */
    const bool is_next = !ending->tracking.one_at_a_time || endings->pending == ending;
    if (frames.present ? tally.received - doubtful >= frames.value
                       : survey.all_have_ended && is_next)
        fl_endings_complete(endings, ending);
}

void fl_endings_note_frame(struct fl_endings *endings, const struct fl_run *run, int64_t now_ns)
{
    struct fl_ending *ending = run->ending;
    /* Or another sender that never pauses would hold the end back for ever. */
    if (ending->frames.present || came_with(ending, run) ||
        (ending->tracking.one_at_a_time && run->inputs) || !survey_of(endings, ending).has_own)
        review(endings, ending, now_ns);
}

static bool claims(struct fl_endings *endings, const struct fl_ending *ending,
                   const struct fl_header *header, struct fl_origin origin)
{
    /* Behind the end on one connection, only the series' name can say that it is a straggler. */
    const bool named = ending->frames.present && ending->series.present && header->series.present;
    if (!ends(ending, &header->source, &header->series) ||
        (fl_fds_have(&ending->ended_on, origin.connection) && !named))
        return false;
    const struct fl_run *run = fl_runs_find(endings->runs, header, ending);
    if (!run)
        return !ending->takes_no_other_source;
    return !(header->frame.present && fl_numbering_restarts(&run->numbering, header->frame.value));
}

struct fl_ending *fl_endings_claimant(struct fl_endings *endings, const struct fl_header *header,
                                      struct fl_origin origin)
{
    struct fl_ending *ending = endings->pending;
    while (ending && !claims(endings, ending, header, origin))
        ending = ending->next;
    return ending;
}

static bool repeats(const struct fl_header *end, struct fl_origin origin,
                    const struct fl_ending *earlier)
{
    return earlier->id && !fl_fds_have(&earlier->ended_on, origin.connection) &&
           fl_names_equal(&earlier->source, &end->source) &&
           fl_names_equal(&earlier->series, &end->series) &&
           earlier->frames.present == end->frames.present &&
           (!end->frames.present || earlier->frames.value == end->frames.value);
}

static bool has_frames_to_end(struct fl_endings *endings, const struct fl_header *end,
                              struct fl_origin origin)
{
    const struct fl_ending ending = {.source = end->source, end->series};
    FL_EACH_RUN (run, endings->runs)
        if (!run->over && fl_fds_have(&run->connections, origin.connection) &&
            !(run->ending && fl_fds_have(&run->ending->ended_on, origin.connection)) &&
            ends(&ending, &run->source, &run->series))
            return true;
    return false;
}

struct fl_ending *fl_endings_find_twin(struct fl_endings *endings, const struct fl_header *end,
                                       struct fl_origin origin, int64_t now_ns)
{
    /* A connection with frames that it has not ended is ending those, and no series that is over.
     */
    const bool has_frames = has_frames_to_end(endings, end, origin);
    for (unsigned i = 0; !has_frames && i < FL_REMEMBERED_ENDINGS; i++) {
        struct fl_ending *earlier =
            &endings->remembered[(endings->remembered_count + i) % FL_REMEMBERED_ENDINGS];
        /* An end that comes long after its like is one of its own, of a series that was empty,
         * unless its connection has carried that series. */
        if (repeats(end, origin, earlier) &&
            (fl_fds_have(&earlier->carried_on, origin.connection) ||
             now_ns < earlier->awaited_until_ns + END_PATIENCE_NS))
            return earlier;
    }
    for (struct fl_ending *earlier = endings->pending; earlier; earlier = earlier->next) {
        bool is_its_own = !has_frames || !earlier->takes_no_other_source;
        FL_EACH_RUN (run, endings->runs)
            is_its_own |=
                run->ending == earlier && fl_fds_have(&run->connections, origin.connection);
        if (is_its_own && repeats(end, origin, earlier))
            return earlier;
    }
    return NULL;
}

static bool is_later_namesake(const struct fl_ending *ending, const struct fl_ending *found,
                              const struct fl_header *end)
{
    return ending->tracking.one_at_a_time && (!found || ending->id > found->id) &&
           (!end->series.present || fl_names_equal(&ending->series, &end->series));
}

struct fl_ending *fl_endings_find_namesake(struct fl_endings *endings, const struct fl_header *end)
{
    struct fl_ending *found = NULL;
    for (int i = 0; i < FL_REMEMBERED_ENDINGS; i++)
        if (is_later_namesake(&endings->remembered[i], found, end))
            found = &endings->remembered[i];
    for (struct fl_ending *ending = endings->pending; ending; ending = ending->next)
        if (is_later_namesake(ending, found, end))
            found = ending;
    return found;
}

void fl_endings_repeat(struct fl_endings *endings, struct fl_ending *ending,
                       struct fl_origin origin, int64_t now_ns)
{
    fl_fds_add(&ending->ended_on, origin.connection);
    if (!ending->complete)
        review(endings, ending, now_ns);
}

/* How well a run's series would suit an end that counts frames; 0 for not at all. */
static int suitability(const struct fl_ending *ending, const struct fl_run *run)
{
    if (run->ending || !ends(ending, &run->source, &run->series) || is_debris(run))
        return 0;
    const bool is_namesake = fl_names_equal(&ending->series, &run->series);
    if (ending->series.present && is_namesake)
        return 3;
    if (run->passed_over && !is_namesake)
        return 0;
    return came_with(ending, run) ? 2 : 1;
}

/* An end that counts frames is of one series: that of its name, or else the latest. */
static void choose_series(struct fl_endings *endings, struct fl_ending *ending)
{
    int best = 0;
    uint64_t latest = 0;
    FL_EACH_RUN (run, endings->runs) {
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
static void take_runs(struct fl_endings *endings, struct fl_ending *ending)
{
    uint64_t first_used = UINT64_MAX;
    struct fl_fds connections = {0};
    FL_EACH_RUN (run, endings->runs) {
        if (ending->knows_its_series && !run->ending && ends(ending, &run->source, &run->series) &&
            fl_names_equal(&run->series, &ending->its_series)) {
            run->ending = ending;
            first_used = FL_MIN(first_used, run->id);
            fl_fds_join(&connections, &run->connections);
        }
    }
    FL_EACH_RUN (run, endings->runs) {
        if (run->ending)
            continue;
        const bool in_its_midst =
            run->last_used > first_used && fl_fds_overlap(&run->connections, &connections);
        if (ends(ending, &run->source, &run->series) &&
            (!ending->frames.present || is_debris(run) || in_its_midst))
            run->ending = ending;
        else
            run->passed_over = true;
    }
}

/* An end of their own shows that runs which came apart from an earlier end are another sender's. */
static void reclaim_runs(struct fl_endings *endings, const struct fl_ending *ending)
{
    FL_EACH_RUN (run, endings->runs)
        if (run->ending && !run->over && came_with(ending, run) && !came_with(run->ending, run) &&
            survey_of(endings, run->ending).has_own)
            reopen_runs_apart(endings, run->ending);
}

void fl_endings_add(struct fl_endings *endings, struct fl_ending *ending,
                    const struct fl_header *end, struct fl_origin origin, int64_t now_ns)
{
    *ending = (struct fl_ending){.id = ++endings->runs->uses,
                                 .source = end->source,
                                 .series = end->series,
                                 .frames = end->frames,
                                 .tracking = end->tracking};
    fl_fds_add(&ending->ended_on, origin.connection);

    reclaim_runs(endings, ending);
    if (ending->frames.present)
        choose_series(endings, ending);
    take_runs(endings, ending);
    struct fl_ending **link = &endings->pending;
    while (*link)
        link = &(*link)->next;
    *link = ending;
    review(endings, ending, now_ns);
}
