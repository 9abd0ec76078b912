#include "daemon/accounting/series.h"

#include <string.h>

#include "base/fnv.h"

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

static uint32_t key_of(const struct fl_optional_name *source, const struct fl_optional_name *name)
{
    return (uint32_t)fl_fnv_text(fl_fnv_text(FL_FNV_START, source->value), name->value);
}

static int index_after(const struct fl_series_table *table, const struct fl_series *series)
{
    return series ? (int)(series - table->each) + 1 : 0;
}

struct fl_series *fl_series_next(struct fl_series_table *table, const struct fl_series *series)
{
    for (int i = index_after(table, series); i < table->count; i++)
        if (table->each[i].id)
            return &table->each[i];
    return NULL;
}

struct fl_series *fl_series_next_named(struct fl_series_table *table,
                                       const struct fl_series *series,
                                       const struct fl_optional_name *source,
                                       const struct fl_optional_name *name)
{
    const uint32_t key = key_of(source, name);
    for (int i = index_after(table, series); i < table->count; i++) {
        struct fl_series *next = &table->each[i];
        if (table->keys[i] == key && next->id && fl_names_equal(&next->source, source) &&
            fl_names_equal(&next->name, name))
            return next;
    }
    return NULL;
}

struct fl_series *fl_series_find(struct fl_series_table *table, const struct fl_header *header,
                                 const struct fl_series_end *end)
{
    FL_EACH_SERIES_OF (series, table, &header->source, &header->series)
        if (series->end == end)
            return series;
    return NULL;
}

struct fl_series *fl_series_latest(struct fl_series_table *table,
                                   const struct fl_optional_name *source)
{
    struct fl_series *latest = NULL;
    FL_EACH_SERIES (series, table)
        if ((!latest || series->last_used > latest->last_used) &&
            fl_names_equal(&series->source, source))
            latest = series;
    return latest;
}

enum need {
    FOR_STRAGGLERS,
    FOR_A_TALLY,
    FOR_GAPS,
};

static enum need need_of(const struct fl_series *series)
{
    if (series->over)
        return FOR_STRAGGLERS;
    return series->superseded || !series->numbering.started ? FOR_A_TALLY : FOR_GAPS;
}

struct fl_series *fl_series_make_room(struct fl_series_table *table)
{
    struct fl_series *least = table->each;
    for (struct fl_series *series = table->each; series < table->each + table->count; series++) {
        if (!series->id)
            return series;
        if (need_of(series) == need_of(least) ? series->last_used < least->last_used
                                              : need_of(series) < need_of(least))
            least = series;
    }
    if (table->count < FL_MAX_SERIES)
        return memset(&table->each[table->count++], 0, sizeof *table->each);

    if (need_of(least) == FOR_GAPS)
        fl_ledger_error(table->ledger,
                        "there are more than %d sources, so a loss can go unnoticed: the numbers "
                        "of '%s' are no longer followed",
                        FL_MAX_FOLLOWED_SOURCES, least->source.value);
    fl_series_settle(table, least);
    return least;
}

void fl_series_start(struct fl_series_table *table, struct fl_series *room,
                     const struct fl_header *header, struct fl_origin origin)
{
    struct fl_series *latest = fl_series_latest(table, &header->source);
    if (latest)
        latest->superseded = true;

    const uint64_t id = ++table->uses;
    *room = (struct fl_series){id, id, id, id, .origin = origin, header->source, header->series};
    table->keys[room - table->each] = key_of(&header->source, &header->series);
}

void fl_series_count(struct fl_series_table *table, struct fl_series *series,
                     struct fl_order_tally change)
{
    if (!change.missing && !change.late && !change.repeated)
        return;
    series->tally.missing =
        FL_MIN(series->tally.missing + change.missing, INT64_MAX / FL_MAX_SERIES / 2);
    fl_ledger_order(table->ledger, change);
    if (change.missing > 0)
        fl_numbering_note_missed(&series->numbering, table->ledger->losses);
}

void fl_series_settle(struct fl_series_table *table, struct fl_series *series)
{
    struct fl_order_tally change = {0};
    if (fl_numbering_settle(&series->numbering, &change) == FL_COUNT_RESUMES)
        series->earlier = series->earlier_until_repeat;
    fl_series_count(table, series, change);
}
