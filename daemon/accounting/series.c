#include "daemon/accounting/series.h"

#include <string.h>

bool fl_names_equal(const struct fl_optional_name *a, const struct fl_optional_name *b)
{
    return a->present == b->present && strcmp(a->value, b->value) == 0;
}

void fl_tally_add(struct fl_series_tally *sum, struct fl_series_tally part, int sign)
{
    sum->received += sign * part.received;
    sum->dropped += sign * part.dropped;
    sum->rejected += sign * part.rejected;
    sum->missing += sign * part.missing;
}

/* FNV-1a. */
static uint32_t hash(uint32_t key, const char *text)
{
    do
        key = (key ^ (uint8_t)*text) * 16777619U;
    while (*text++);
    return key;
}

static uint32_t key_of(const struct fl_optional_name *source, const struct fl_optional_name *series)
{
    return hash(hash(2166136261U, source->value), series->value);
}

static int index_after(const struct fl_runs *runs, const struct fl_run *run)
{
    return run ? (int)(run - runs->each) + 1 : 0;
}

struct fl_run *fl_runs_next(struct fl_runs *runs, const struct fl_run *run)
{
    for (int i = index_after(runs, run); i < runs->count; i++)
        if (runs->each[i].id)
            return &runs->each[i];
    return NULL;
}

struct fl_run *fl_runs_next_named(struct fl_runs *runs, const struct fl_run *run,
                                  const struct fl_optional_name *source,
                                  const struct fl_optional_name *series)
{
    const uint32_t key = key_of(source, series);
    for (int i = index_after(runs, run); i < runs->count; i++) {
        struct fl_run *next = &runs->each[i];
        if (runs->keys[i] == key && next->id && fl_names_equal(&next->source, source) &&
            fl_names_equal(&next->series, series))
            return next;
    }
    return NULL;
}

struct fl_run *fl_runs_find(struct fl_runs *runs, const struct fl_header *header,
                            const struct fl_ending *ending)
{
    FL_EACH_RUN_OF (run, runs, header)
        if (run->ending == ending)
            return run;
    return NULL;
}

struct fl_run *fl_runs_latest(struct fl_runs *runs, const struct fl_optional_name *source)
{
    struct fl_run *latest = NULL;
    FL_EACH_RUN (run, runs)
        if ((!latest || run->last_used > latest->last_used) && fl_names_equal(&run->source, source))
            latest = run;
    return latest;
}

enum need {
    FOR_STRAGGLERS,
    FOR_A_TALLY,
    FOR_GAPS,
};

static enum need need_of(const struct fl_run *run)
{
    if (run->over)
        return FOR_STRAGGLERS;
    return run->superseded || !run->numbering.started ? FOR_A_TALLY : FOR_GAPS;
}

struct fl_run *fl_runs_make_room(struct fl_runs *runs)
{
    struct fl_run *least = runs->each;
    for (struct fl_run *run = runs->each; run < runs->each + runs->count; run++) {
        if (!run->id)
            return run;
        if (need_of(run) == need_of(least) ? run->last_used < least->last_used
                                           : need_of(run) < need_of(least))
            least = run;
    }
    if (runs->count < FL_MAX_RUNS)
        return &runs->each[runs->count++];

    if (need_of(least) == FOR_GAPS)
        fl_ledger_error(runs->ledger,
                        "there are more than %d sources, so a loss can go unnoticed: the numbers "
                        "of '%s' are no longer followed",
                        FL_MAX_FOLLOWED_SOURCES, least->source.value);
    fl_runs_settle(runs, least);
    return least;
}

void fl_runs_start(struct fl_runs *runs, struct fl_run *room, const struct fl_header *header,
                   struct fl_origin origin)
{
    struct fl_run *latest = fl_runs_latest(runs, &header->source);
    if (latest)
        latest->superseded = true;

    const uint64_t id = ++runs->uses;
    *room = (struct fl_run){id, id, id, id, .origin = origin, header->source, header->series};
    runs->keys[room - runs->each] = key_of(&header->source, &header->series);
}

void fl_runs_book(struct fl_runs *runs, struct fl_run *run, struct fl_order_tally change)
{
    if (!change.missing && !change.late && !change.repeated)
        return;
    run->tally.missing = FL_MIN(run->tally.missing + change.missing, INT64_MAX / FL_MAX_RUNS / 2);
    fl_ledger_order(runs->ledger, change);
    if (change.missing > 0)
        fl_numbering_mark(&run->numbering, runs->ledger->losses);
}

void fl_runs_settle(struct fl_runs *runs, struct fl_run *run)
{
    struct fl_order_tally change = {0};
    if (fl_numbering_settle(&run->numbering, &change) == FL_COUNT_RESUMES)
        run->earlier = run->earlier_until_repeat;
    fl_runs_book(runs, run, change);
}
