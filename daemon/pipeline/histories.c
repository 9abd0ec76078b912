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

/* The source's own place; or else a free one, or that of the source that needs it least. */
static const struct fl_source_history *find_place(const struct fl_histories *histories,
                                                  const struct fl_message *frame)
{
    const struct fl_source_history *best = histories->each;
    for (const struct fl_source_history *s = histories->each;
         s < histories->each + FL_MAX_HISTORIES; s++) {
        if (s->seen_ns && same(&s->name, &frame->header.source))
            return s;
        const bool works = is_at_work(s, frame->received_ns);
        if (works == is_at_work(best, frame->received_ns) ? s->seen_ns < best->seen_ns : !works)
            best = s;
    }
    return best;
}

static void relate_numbers(const struct fl_source_history *source, struct fl_message *frame)
{
    const int64_t number = frame->position.number, newest = source->newest.value;
    if (frame->position.numbering != source->numbering) {
        frame->task.restart = true;
    } else if (number > newest) {
        frame->task.lost = frame->freshness.lost =
            (uint32_t)FL_MIN((uint64_t)number - newest - 1, (uint64_t)UINT32_MAX);
    } else if (number < newest) {
        /* In a share, which may get no end, a lower number begins a new count. */
        *(frame->origin.share ? &frame->task.restart : &frame->freshness.overtaken) = true;
    }
}

int fl_histories_relate(const struct fl_histories *histories, struct fl_message *frame,
                        struct fl_error *error)
{
    struct fl_task *task = &frame->task;
    const struct fl_source_history *source = find_place(histories, frame);
    task->history = (int)(source - histories->each);
    task->forgets = !source->seen_ns || !same(&source->name, &frame->header.source);

    const char *stage = task->forgets ? fl_remembering_stage(task->plan->program) : "";
    if (*stage && is_at_work(source, frame->received_ns))
        return fl_fail(error, -EUSERS,
                       "the stage '%s' remembers frames of up to %d sources, and so many are "
                       "sending already",
                       stage, FL_MAX_HISTORIES);

    frame->freshness.overtaken = frame->position.straggler;
    if (task->forgets || frame->position.straggler)
        return 0;
    task->restart = source->ended || !same(&source->series, &frame->header.series);
    if (frame->header.frame.present && source->newest.present)
        relate_numbers(source, frame);
    return 0;
}

void fl_histories_note(struct fl_histories *histories, const struct fl_message *frame)
{
    struct fl_source_history *source = &histories->each[frame->task.history];
    if (frame->task.forgets)
        *source = (struct fl_source_history){.name = frame->header.source,
                                             .ended = frame->position.straggler};
    source->seen_ns = frame->received_ns;
    if (frame->position.straggler)
        return;
    source->series = frame->header.series;
    source->input = frame->origin.input;
    source->ended = false;
    source->numbering = frame->position.numbering;
    if (!frame->freshness.overtaken)
        source->newest =
            (struct fl_optional_integer){frame->position.number, frame->header.frame.present};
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

void fl_histories_end(struct fl_histories *histories, const struct fl_message *end)
{
    for (int i = 0; i < FL_MAX_HISTORIES; i++)
        histories->each[i].ended |= is_ended_by(&histories->each[i], end);
}
