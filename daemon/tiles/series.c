#include "daemon/tiles/series.h"

static bool have_same_grid(struct fl_tile_form a, struct fl_tile_form b)
{
    return a.rows == b.rows && a.columns == b.columns;
}

static bool forms_equal(struct fl_tile_form a, struct fl_tile_form b)
{
    return have_same_grid(a, b) && fl_shape_equal(a.shape, b.shape) && a.dtype == b.dtype;
}

static bool is_far_below(int64_t number, int64_t other)
{
    return number < other && (uint64_t)other - (uint64_t)number >= FL_REMEMBERED_FRAMES;
}

static size_t place_of(int64_t number)
{
    return (uint64_t)number % FL_REMEMBERED_FRAMES;
}

int64_t fl_tiled_series_number(const struct fl_tiled_series *series, const struct fl_header *tile)
{
    return (int64_t)((uint64_t)tile->frame.value +
                     (uint64_t)series->senders[fl_tiling_index(tile->tiling)].shift);
}

void fl_tiled_series_insert(struct fl_tiled_series *series, struct fl_assembly *assembly)
{
    struct fl_assembly **link = &series->frames;
    while (*link && (*link)->number <= assembly->number)
        link = &(*link)->next;
    assembly->next = *link;
    *link = assembly;
}

struct fl_assembly *fl_tiled_series_frame(const struct fl_tiled_series *series, int64_t number,
                                          struct fl_tile_form form)
{
    struct fl_assembly *each = series->frames;
    while (each && !(each->number == number && forms_equal(each->form, form)))
        each = each->next;
    return each;
}

bool fl_tiled_series_has_released(const struct fl_tiled_series *series, int64_t number)
{
    const struct fl_released_frame *frame = &series->remembered[place_of(number)];
    return frame->opened_ns && frame->number == number;
}

enum fl_tile_standing fl_tiled_series_standing(const struct fl_tiled_series *series, int tile,
                                               int64_t number)
{
    if (fl_tiled_series_has_released(series, number))
        return fl_tile_set_has(&series->remembered[place_of(number)].came, tile)
                   ? FL_TILE_IS_REPEATED
                   : FL_TILE_IS_LATE;
    for (const struct fl_assembly *each = series->frames; each; each = each->next)
        if (each->number == number)
            return fl_tile_set_has(&each->came, tile) ? FL_TILE_IS_REPEATED : FL_TILE_IS_DUE;
    return series->released && is_far_below(number, series->highest_released) ? FL_TILE_IS_LATE
                                                                              : FL_TILE_IS_DUE;
}

bool fl_tiled_series_starts_over(const struct fl_tiled_series *series, int tile, int64_t number)
{
    const struct fl_tile_sender *sender = &series->senders[tile];
    if (!sender->has_joined || number >= sender->highest)
        return false;
    return is_far_below(number, sender->highest) || (sender->is_late && number == sender->lowest) ||
           fl_tiled_series_standing(series, tile, number) == FL_TILE_IS_REPEATED;
}

bool fl_tiled_series_has_others(const struct fl_tiled_series *series, int tile)
{
    for (int i = 0; i < FL_MAX_TILES; i++)
        if (i != tile && series->senders[i].has_joined && !series->senders[i].is_given_up)
            return true;
    return false;
}

bool fl_tiled_series_is_next(const struct fl_tiled_series *series, int64_t number)
{
    return series->frames ? number <= series->frames->number : series->next != NULL;
}

void fl_tiled_series_note(struct fl_tiled_series *series, int tile, int64_t number,
                          struct fl_origin origin, int64_t now_ns)
{
    struct fl_tile_sender *sender = &series->senders[tile];
    series->highest = series->joined ? FL_MAX(series->highest, number) : number;
    sender->came_behind |= series->ends || (!sender->has_joined && series->highest > number);
    if (!sender->has_joined) {
        sender->lowest = sender->highest = number;
        sender->has_joined = true;
        series->joined++;
    }
    sender->is_steady = number > sender->highest && number - 1 == sender->highest;
    sender->lowest = FL_MIN(sender->lowest, number);
    sender->highest = FL_MAX(sender->highest, number);
    series->heard_ns = sender->heard_ns = now_ns;
    sender->origin = origin;
    sender->has_origin = true;
    fl_fds_add(&series->open_on, origin.connection);
}

void fl_tiled_series_note_late(struct fl_tiled_series *series, int tile, int64_t number,
                               struct fl_origin origin, int64_t now_ns, int64_t wait_ns)
{
    struct fl_tile_sender *sender = &series->senders[tile];
    fl_tiled_series_note(series, tile, number, origin, now_ns);
    sender->is_late = true;
    if (fl_tiled_series_has_released(series, number) &&
        sender->heard_ns - series->remembered[place_of(number)].opened_ns < wait_ns / 2)
        sender->is_given_up = false;
}

/* Whether the tile has come to the frame, or to a rival. */
static bool has_come(const struct fl_assembly *first, const struct fl_assembly *assembly, int tile)
{
    for (const struct fl_assembly *each = first; each && each->number == assembly->number;
         each = each->next)
        if (have_same_grid(each->form, assembly->form) && fl_tile_set_has(&each->came, tile))
            return true;
    return false;
}

static bool has_gone_past(const struct fl_tile_sender *sender, int64_t number)
{
    return sender->has_joined && sender->highest > number;
}

static bool waits(const struct fl_tiled_series *series, const struct fl_assembly *assembly,
                  bool is_urgent)
{
    for (int tile = 0; tile < fl_tile_form_count(assembly->form); tile++) {
        const struct fl_tile_sender *sender = &series->senders[tile];
        const bool is_lost =
            is_urgent && sender->is_steady && has_gone_past(sender, assembly->number);
        if (!sender->is_given_up && !is_lost && !has_come(series->frames, assembly, tile))
            return true;
    }
    return false;
}

/* Among equals, the form that the series has had so far wins. */
static int weight_of(const struct fl_tiled_series *series, const struct fl_assembly *assembly)
{
    return 2 * fl_tile_set_count(&assembly->filled) + forms_equal(assembly->form, series->form);
}

static void blame(struct fl_assembly *chosen, const struct fl_assembly *rival)
{
    const struct fl_tile_place tiling = rival->frame->header.tiling;
    fl_error_set(&chosen->why,
                 "tile [%d, %d] of [%d, %d] is " FL_SHAPE_FORMAT " of %s, unlike the others",
                 tiling.row, tiling.column, tiling.rows, tiling.columns,
                 FL_SHAPE_ARGS(rival->form.shape), fl_dtype_names[rival->form.dtype]);
}

struct fl_assembly **fl_tiled_series_choose(struct fl_tiled_series *series, bool is_overdue,
                                            bool is_urgent)
{
    const int64_t number = series->frames->number;
    struct fl_assembly **best = &series->frames, *rival = NULL;
    for (struct fl_assembly **link = best; *link && (*link)->number == number;
         link = &(*link)->next) {
        if ((*link)->writers)
            return NULL;
        if (weight_of(series, *link) > weight_of(series, *best)) {
            rival = *best;
            best = link;
        } else if (link != best) {
            rival = *link;
        }
    }
    if (fl_tiled_series_has_released(series, number))
        return best;
    if (!is_overdue && waits(series, *best, is_urgent))
        return NULL;

    for (int tile = 0; is_overdue && tile < fl_tile_form_count((*best)->form); tile++) {
        struct fl_tile_sender *sender = &series->senders[tile];
        sender->is_given_up |=
            !has_come(series->frames, *best, tile) && !has_gone_past(sender, number);
    }
    if (rival)
        blame(*best, rival);
    return best;
}

bool fl_tiled_series_release(struct fl_tiled_series *series, const struct fl_assembly *assembly,
                             struct fl_origin *absent_origin)
{
    const int64_t number = assembly->number;
    series->highest_released =
        series->released++ ? FL_MAX(series->highest_released, number) : number;
    series->remembered[place_of(number)] =
        (struct fl_released_frame){number, assembly->opened_ns, assembly->came};
    series->form = assembly->form;

    bool is_known = false;
    for (int tile = 0; tile < fl_tile_form_count(assembly->form); tile++) {
        if (fl_tile_set_has(&assembly->filled, tile)) {
            series->senders[tile].released++;
            continue;
        }
        series->has_lacked |= assembly->buffer != NULL;
        if (!is_known && (is_known = series->senders[tile].has_origin))
            *absent_origin = series->senders[tile].origin;
    }
    return is_known;
}

/* How many of the tiles that are still coming have had no end on their connection. */
static int count_unended(const struct fl_tiled_series *series)
{
    int count = 0;
    for (const struct fl_tile_sender *sender = series->senders;
         sender < series->senders + FL_MAX_TILES; sender++)
        count += sender->has_joined && !sender->is_given_up &&
                 fl_fds_have(&series->open_on, sender->origin.connection);
    return count;
}

bool fl_tiled_series_goes_on(const struct fl_tiled_series *series)
{
    return series->announced && series->highest < series->announced - 1 &&
           count_unended(series) > series->ends;
}

bool fl_tiled_series_end_is_due(const struct fl_tiled_series *series, int64_t clock_ns)
{
    if (!count_unended(series) && series->released >= series->end->header.frames.value)
        return true;
    return series->end_due_ns <= clock_ns && !fl_tiled_series_goes_on(series);
}
