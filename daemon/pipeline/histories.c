#include "daemon/pipeline/histories.h"

#include <errno.h>
#include <string.h>

#include "daemon/accounting/coverage.h"

/* A source without an end that has been silent so long gives way to a new one. */
#define IDLE_NS (10 * FL_NS_PER_S)

static bool same(const struct fl_optional_name *a, const struct fl_optional_name *b)
{
    return strcmp(a->value, b->value) == 0;
}

static bool is_at_work(const struct fl_source_history *source, int64_t now_ns)
{
    return source->seen_ns && !source->ended && now_ns - source->seen_ns < IDLE_NS;
}

static bool is_of_source(const struct fl_source_history *place, const struct fl_message *frame)
{
    return place->seen_ns && same(&place->name, &frame->header.source);
}

static bool is_own(const struct fl_source_history *place, const struct fl_message *frame)
{
    return is_of_source(place, frame) && same(&place->mode, &frame->header.mode);
}

static const struct fl_source_history *find_latest(const struct fl_histories *histories,
                                                   const struct fl_message *frame)
{
    for (int i = 0; i < FL_MAX_HISTORIES; i++)
        if (histories->each[i].is_latest && is_of_source(&histories->each[i], frame))
            return &histories->each[i];
    return NULL;
}

enum need {
    NEED_NONE,
    NEED_LATER, /* for a mode that its source has left, or is leaving with this frame */
    NEED_NOW,
};

static enum need need_of(const struct fl_source_history *place, const struct fl_message *frame)
{
    if (!is_at_work(place, frame->received_ns))
        return NEED_NONE;
    return place->is_latest && !is_of_source(place, frame) ? NEED_NOW : NEED_LATER;
}

/* The frame's own place; or else a free one, or the one that is needed least. */
static const struct fl_source_history *find_place(const struct fl_histories *histories,
                                                  const struct fl_message *frame)
{
    const struct fl_source_history *best = histories->each;
    for (const struct fl_source_history *s = histories->each;
         s < histories->each + FL_MAX_HISTORIES; s++) {
        if (is_own(s, frame))
            return s;
        const enum need need = need_of(s, frame), least = need_of(best, frame);
        if (need == least ? s->seen_ns < best->seen_ns : need < least)
            best = s;
    }
    return best;
}

static bool are_numbered(const struct fl_source_history *latest, const struct fl_message *frame)
{
    return frame->header.frame.present && latest->newest.present;
}

static bool starts_count(const struct fl_source_history *latest, const struct fl_message *frame)
{
    /* In a share, which may get no end, a lower number begins a new count. */
    return are_numbered(latest, frame) &&
           (frame->position.numbering != latest->numbering ||
            (frame->origin.share && frame->position.number < latest->newest.value));
}

static bool starts_series(const struct fl_source_history *latest, const struct fl_message *frame)
{
    return !latest || latest->ended || !same(&latest->series, &frame->header.series) ||
           starts_count(latest, frame);
}

static void relate_numbers(const struct fl_source_history *latest, struct fl_message *frame)
{
    const int64_t number = frame->position.number, newest = latest->newest.value;
    if (number > newest)
        frame->task.lost = frame->freshness.lost =
            (uint32_t)FL_MIN((uint64_t)number - newest - 1, (uint64_t)UINT32_MAX);
    frame->freshness.overtaken = number < newest;
}

int fl_histories_relate(const struct fl_histories *histories, struct fl_message *frame,
                        struct fl_error *error)
{
    struct fl_task *task = &frame->task;
    const struct fl_source_history *place = find_place(histories, frame);
    task->history = (int)(place - histories->each);
    task->forgets = !is_own(place, frame);

    const char *stage = task->forgets ? fl_remembering_stage(task->plan->program) : "";
    if (*stage && need_of(place, frame) == NEED_NOW)
        return fl_fail(error, -EUSERS,
                       "the stage '%s' remembers frames of up to %d sources, and so many are "
                       "sending already",
                       stage, FL_MAX_HISTORIES);

    frame->freshness.overtaken = frame->position.straggler;
    if (frame->position.straggler)
        return 0;
    const struct fl_source_history *latest = find_latest(histories, frame);
    task->restart = !task->forgets && (place->ended || starts_series(latest, frame));
    if (latest && are_numbered(latest, frame) && !starts_count(latest, frame))
        relate_numbers(latest, frame);
    return 0;
}

void fl_histories_note(struct fl_histories *histories, const struct fl_message *frame)
{
    struct fl_source_history *place = &histories->each[frame->task.history];
    const struct fl_source_history *latest = find_latest(histories, frame);
    const struct fl_optional_integer newest =
        latest ? latest->newest : (struct fl_optional_integer){0};
    const bool ends_others = starts_series(latest, frame);
    if (frame->task.forgets)
        *place = (struct fl_source_history){.name = frame->header.source,
                                            .mode = frame->header.mode,
                                            .ended = frame->position.straggler};
    place->seen_ns = frame->received_ns;
    if (frame->position.straggler)
        return;

    for (int i = 0; (ends_others || place != latest) && i < FL_MAX_HISTORIES; i++) {
        if (is_of_source(&histories->each[i], frame)) {
            histories->each[i].is_latest = false;
            histories->each[i].ended |= ends_others;
        }
    }
    place->is_latest = true;
    place->series = frame->header.series;
    place->input = frame->origin.input;
    place->ended = false;
    place->numbering = frame->position.numbering;
    place->newest =
        frame->freshness.overtaken
            ? newest
            : (struct fl_optional_integer){frame->position.number, frame->header.frame.present};
}

int fl_histories_newest_first(const struct fl_histories *histories, int order[FL_MAX_HISTORIES])
{
    int count = 0;
    for (int i = 0; i < FL_MAX_HISTORIES; i++) {
        const int64_t seen_ns = histories->each[i].seen_ns;
        if (!seen_ns)
            continue;
        int at = count++;
        for (; at > 0 && histories->each[order[at - 1]].seen_ns < seen_ns; at--)
            order[at] = order[at - 1];
        order[at] = i;
    }
    return count;
}

static bool is_ended_by(const struct fl_source_history *source, const struct fl_message *end)
{
    const struct fl_header *header = &end->header;
    if (header->series.present && source->series.present && !same(&header->series, &source->series))
        return false;
    if (header->source.present)
        return same(&header->source, &source->name);
    /* A detector ends only its own series, while those on other inputs may go on. */
    return !header->tracking.one_at_a_time || end->origin.input == source->input;
}

uint32_t fl_histories_end(struct fl_histories *histories, const struct fl_message *end)
{
    _Static_assert(FL_MAX_HISTORIES <= 32, "each has a bit");
    uint32_t over = 0;
    for (int i = 0; i < FL_MAX_HISTORIES; i++) {
        struct fl_source_history *place = &histories->each[i];
        place->ended |= is_ended_by(place, end);
        over |= (uint32_t)(place->ended || !place->seen_ns) << i;
    }
    return over;
}
