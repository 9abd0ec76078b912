#include "daemon/tiles/counter.h"

enum {
    /* Modules that share a counter send a frame at about the same time, whatever each has lost. */
    MOST_SKEW = FL_REMEMBERED_FRAMES,
    MOST_EXACTLY_ANNOUNCED = 100000,
};

static int64_t difference(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a - (uint64_t)b);
}

int64_t fl_counter_lead(const struct fl_counters *counters, const struct fl_tiled_series *series,
                        const struct fl_header *tile)
{
    const struct fl_optional_integer base = tile->tracking.base;
    /* Equal counters need no offset: the user may have brought them into step since. */
    if (!base.present || !series->base.present ||
        (base.value == series->first_base.value && series->first_base.present))
        return 0;
    return difference(difference(base.value, counters->offsets[fl_tiling_index(tile->tiling)]),
                      series->base.value);
}

static bool is_near(const struct fl_tiled_series *series, int64_t lead)
{
    return lead > -MOST_SKEW && lead - MOST_SKEW < series->highest;
}

/* How far the counter has gone in it, or is to go. */
static int64_t length_of(const struct fl_tiled_series *series)
{
    const bool is_over = series->is_closed || (series->end && !fl_tiled_series_goes_on(series));
    return is_over ? FL_MIN(series->highest, INT64_MAX - 1) + 1 : series->announced;
}

bool fl_counter_fits(const struct fl_counters *counters, const struct fl_tiled_series *series,
                     const struct fl_header *tile)
{
    const struct fl_tile_sender *sender = &series->senders[fl_tiling_index(tile->tiling)];
    const int64_t lead = fl_counter_lead(counters, series, tile);
    if (lead == 0 || (sender->has_joined && sender->base.value == tile->tracking.base.value))
        return true;
    if (lead > 0)
        return lead < length_of(series) &&
               lead - MOST_SKEW < difference(series->highest, tile->frame.value);
    return lead > -MOST_SKEW && tile->tracking.starts && !series->is_closed &&
           series->highest < series->announced + lead;
}

/* Whether the module's counter has gone on since its last series. */
static bool runs_on(const struct fl_counters *counters, const struct fl_header *tile)
{
    const struct fl_optional_integer last = counters->bases[fl_tiling_index(tile->tiling)];
    return last.present && tile->tracking.base.value > last.value;
}

bool fl_counter_adjoins(const struct fl_counters *counters, const struct fl_tiled_series *series,
                        const struct fl_header *tile)
{
    const int64_t lead = fl_counter_lead(counters, series, tile);
    const int64_t length = length_of(series);
    if (!is_near(series, lead))
        return false;
    if (series->has_run_on && runs_on(counters, tile))
        return true;
    /* Either module is new or was rebooted, and may as well have a counter of its own. */
    const bool is_done = series->highest >= length - 1;
    return lead == length || lead == -tile->tracking.announced.value ||
           (is_done && lead > length && lead - length < length);
}

static void move_up(struct fl_tiled_series *series, int64_t frames)
{
    series->base.value = difference(series->base.value, frames);
    series->first_base.present = false;
    series->highest += frames;
    for (struct fl_assembly *each = series->frames; each; each = each->next)
        each->number += frames;
    for (struct fl_tile_sender *sender = series->senders; sender < series->senders + FL_MAX_TILES;
         sender++) {
        if (!sender->has_joined)
            continue;
        sender->lowest += frames;
        sender->highest += frames;
        sender->shift += frames;
        sender->is_guessed = true;
    }
}

void fl_counter_line_up(struct fl_counters *counters, struct fl_tiled_series *series,
                        const struct fl_header *tile)
{
    const int index = fl_tiling_index(tile->tiling);
    struct fl_tile_sender *sender = &series->senders[index];
    const struct fl_optional_integer base = tile->tracking.base;
    if (sender->has_joined || !base.present)
        return;
    if (!series->joined) {
        series->first_base = series->base = base;
        series->base.value = difference(base.value, counters->offsets[index]);
        series->has_run_on = runs_on(counters, tile);
    }
    counters->bases[index] = base;
    const bool fits = !counters->are_ignored && fl_counter_fits(counters, series, tile);
    const int64_t apart = fl_counter_lead(counters, series, tile), lead = fits ? apart : 0;
    if (lead < 0)
        move_up(series, -lead);
    sender->base = base;
    sender->shift = FL_MAX(lead, 0);
    sender->is_guessed |= lead > 0 || !fits;
    sender->is_unproven |= !fits && !counters->are_ignored && is_near(series, apart);
    /* An offset that leads into a series which is over may be wrong, and would do so for ever. */
    if (series->base.present)
        counters->offsets[index] =
            series->is_closed
                ? 0
                : difference(difference(base.value, sender->shift), series->base.value);
}

bool fl_counter_overruns(const struct fl_tiled_series *series, const struct fl_header *tile)
{
    const int64_t shift = series->senders[fl_tiling_index(tile->tiling)].shift;
    const int64_t frames = tile->tracking.announced.value;
    return shift && frames && frames <= MOST_EXACTLY_ANNOUNCED &&
           tile->frame.value >= frames - shift;
}

bool fl_counter_is_early(const struct fl_tiled_series *series, int tile, int64_t due_ns)
{
    const struct fl_tile_sender *sender = &series->senders[tile];
    if (!sender->shift || !sender->has_joined)
        return false;
    for (int i = 0; i < FL_MAX_TILES; i++)
        if (series->senders[i].has_joined && series->senders[i].shift < sender->shift &&
            series->senders[i].highest >= sender->lowest)
            return false;
    bool has_waited = false;
    for (const struct fl_assembly *each = series->frames; each; each = each->next) {
        if (each->writers)
            return false;
        has_waited |= each->number == sender->lowest && each->due_ns <= due_ns;
    }
    return has_waited;
}

int fl_counter_take_back(struct fl_counters *counters, struct fl_tiled_series *series, int tile)
{
    struct fl_tile_sender *sender = &series->senders[tile];
    const int64_t shift = sender->shift;
    counters->offsets[tile] = difference(counters->offsets[tile], -shift);
    sender->lowest -= shift;
    sender->highest -= shift;
    sender->shift = 0;
    series->highest = sender->highest;
    for (int i = 0; i < FL_MAX_TILES; i++)
        if (series->senders[i].has_joined)
            series->highest = FL_MAX(series->highest, series->senders[i].highest);

    int lost = 0;
    struct fl_assembly *rest = series->frames;
    series->frames = NULL;
    while (rest) {
        struct fl_assembly *each = rest;
        rest = each->next;
        if (fl_tile_set_has(&each->came, tile)) {
            const int64_t number = each->number - shift;
            const bool is_due = fl_tiled_series_standing(series, tile, number) == FL_TILE_IS_DUE;
            struct fl_assembly *to =
                is_due ? fl_tiled_series_frame(series, number, each->form) : NULL;
            if (is_due && !to && fl_tile_set_count(&each->came) == 1) {
                each->number = number;
            } else {
                fl_assembly_move_tile(each, to, tile);
                lost += !to;
            }
        }
        fl_tiled_series_insert(series, each);
    }
    return lost;
}
