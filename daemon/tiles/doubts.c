#include "daemon/tiles/doubts.h"

#include <inttypes.h>

#define SAME_COUNTER "give all modules one nextframenumber"

static void doubt(struct fl_matcher *matcher, const struct fl_tiled_series *series, int tile,
                  int64_t tiles, const char *why)
{
    if (!tiles)
        return;
    fl_ledger_count(matcher->ledger, FL_TILES_DOUBTFUL, tiles);
    fl_ledger_error(matcher->ledger,
                    "the last %" PRId64 " tile(s) [%d, %d] on %s may be in the wrong %s", tiles,
                    tile / series->form.columns, tile % series->form.columns,
                    fl_origin_name(series->senders[tile].origin), why);
}

void fl_doubts_note_lead(struct fl_matcher *matcher, struct fl_tiled_series *series, int tile,
                         int64_t lead)
{
    struct fl_tile_sender *sender = &series->senders[tile];
    fl_ledger_error(matcher->ledger,
                    "the frameNumber on %s runs %" PRId64
                    " ahead of another module's; " SAME_COUNTER,
                    fl_origin_name(sender->origin), lead);
    doubt(matcher, series, tile, sender->released,
          "frames, since their frameNumber runs ahead; " SAME_COUNTER);
    sender->released = 0;
}

void fl_doubts_note_surplus(struct fl_matcher *matcher, struct fl_tiled_series *series, int tile)
{
    struct fl_tile_sender *sender = &series->senders[tile];
    sender->has_surplus = true;
    if (!series->is_closed)
        return;
    doubt(matcher, series, tile, sender->since_missed,
          "series: that module missed one, and now has one too many; name each series");
    sender->since_missed = 0;
}

/* A wrong shift shows at the end. That may come before the announced one, for all modules alike. */
static bool ends_in_step(const struct fl_tiled_series *series, const struct fl_tile_sender *sender)
{
    for (const struct fl_tile_sender *other = series->senders;
         other < series->senders + FL_MAX_TILES; other++)
        if (other->has_joined && !other->is_guessed && other->highest == sender->highest)
            return true;
    return sender->highest == series->announced - 1;
}

void fl_doubts_review(struct fl_matcher *matcher, struct fl_tiled_series *series,
                      const struct fl_tiled_series *before)
{
    const bool is_namesake = before && fl_names_equal(&series->name, &before->name);
    const bool follows = is_namesake && series->began_ns - before->heard_ns < matcher->wait_ns;
    const bool counts_on = is_namesake && series->base.present && before->base.present &&
                           series->base.value != before->base.value;
    const int tiles = fl_tile_form_count(series->form);

    bool lacks_one = false, all_have_missed = true;
    for (int tile = 0; tile < tiles; tile++) {
        static const struct fl_tile_sender nobody = {0};
        struct fl_tile_sender *sender = &series->senders[tile];
        const struct fl_tile_sender *earlier = is_namesake ? &before->senders[tile] : &nobody;
        const bool may_be_ahead = follows && (!counts_on || matcher->counters.offsets[tile]);
        const int64_t since_behind = may_be_ahead ? earlier->since_behind : 0;
        if (!sender->has_joined) {
            doubt(matcher, before, tile, since_behind,
                  "series: that module came after the others, and now has one too few; name each "
                  "series");
            sender->has_missed = true;
            sender->since_missed = earlier->since_missed;
            lacks_one |= earlier->has_joined;
            continue;
        }
        if (sender->is_unproven || (sender->is_guessed && !ends_in_step(series, sender)))
            doubt(matcher, series, tile, sender->released,
                  "frames, since their frameNumber is not that of the others");
        sender->since_behind = sender->came_behind ? since_behind + sender->released : 0;
        sender->has_missed = earlier->has_missed && (follows || !counts_on);
        sender->since_missed = sender->has_missed ? earlier->since_missed + sender->released : 0;
        all_have_missed &= sender->has_missed;
    }
    matcher->counters.are_ignored &= series->joined < tiles;

    for (int tile = 0; tile < tiles; tile++) {
        struct fl_tile_sender *sender = &series->senders[tile];
        const bool is_alone = lacks_one && all_have_missed && sender->has_joined;
        if (is_alone && counts_on) {
            matcher->counters.are_ignored = true;
            doubt(matcher, series, tile, sender->since_missed,
                  "series, since their frameNumber is that of another; " SAME_COUNTER);
            sender->since_missed = 0;
        } else if (is_alone || sender->has_surplus) {
            fl_doubts_note_surplus(matcher, series, tile);
        }
    }
}
