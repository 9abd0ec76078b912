#include "daemon/pipeline/sums.h"

#include <inttypes.h>

static struct fl_sum_count count_of(const struct fl_message *frame, int frames)
{
    const struct fl_program *program = frame->task.plan->program;
    return (struct fl_sum_count){frames, frame->generation, program->links[program->sum.link].key,
                                 program->input_type, program->sum.has_markers};
}

/* The key changes with all that costs the stage its state. A sum without markers cannot take over
 * pixels that have no data, while the reverse is what a module that dies brings about. */
static bool goes_on(const struct fl_sum_count *count, const struct fl_message *frame)
{
    const struct fl_sum_count now = count_of(frame, 0);
    return count->frames && !frame->task.restart && !frame->task.forgets &&
           !frame->position.straggler && now.generation == count->generation &&
           now.key == count->key && now.dtype == count->dtype &&
           (now.has_markers || !count->has_markers);
}

void fl_sum_counts_place(const struct fl_sum_counts *counts, struct fl_message *frame)
{
    const struct fl_sum_count *count = &counts->each[frame->task.history];
    const int frames = frame->task.plan->program->sum.frames;
    if (!frames)
        return;
    frame->task.begins_sum = !goes_on(count, frame);
    const int before = frame->task.begins_sum ? 0 : count->frames;
    frame->part_of_sum =
        before + 1 == frames || frame->position.straggler ? FL_COMPLETES_SUM : FL_ADDS_TO_SUM;
}

/* A sum that is over before it is whole has a result too. */
static void cut_short(struct fl_sum_counts *counts, int history)
{
    counts->seq += counts->each[history].frames > 0;
    counts->each[history].frames = 0;
}

void fl_sum_counts_note(struct fl_sum_counts *counts, const struct fl_message *frame)
{
    struct fl_sum_count *count = &counts->each[frame->task.history];
    if (frame->task.begins_sum || !frame->part_of_sum)
        cut_short(counts, frame->task.history);
    const bool stays_open = frame->part_of_sum == FL_ADDS_TO_SUM;
    *count = stays_open ? count_of(frame, count->frames + 1) : (struct fl_sum_count){0};
    counts->seq += !stays_open;
}

void fl_sum_counts_end(struct fl_sum_counts *counts, const struct fl_message *end)
{
    for (int history = 0; history < FL_MAX_HISTORIES; history++)
        if (end->ended_histories >> history & 1)
            cut_short(counts, history);
}

static void add_number(struct fl_sum_contents *contents, struct fl_optional_integer number)
{
    const bool follows =
        contents->frames++ && number.value > contents->last && number.value - 1 == contents->last;
    contents->last = number.value;
    if (!number.present)
        contents->run_count = FL_MAX_SUM_RUNS + 1;
    if (contents->run_count > FL_MAX_SUM_RUNS)
        return;
    if (!follows && contents->run_count++ < FL_MAX_SUM_RUNS)
        contents->runs[contents->run_count - 1].first = number.value;
    if (contents->run_count <= FL_MAX_SUM_RUNS)
        contents->runs[contents->run_count - 1].last = number.value;
}

static void add_lack(struct fl_header *sum, const struct fl_header *frame)
{
    if (frame->tracking.lack == FL_LACKS_PACKETS || frame->tracking.lack == FL_LACKS_COUNTED)
        sum->tracking.lack = FL_LACKS_COUNTED;
    for (size_t i = 0; i < FL_COUNT(sum->absent_tiles.words); i++)
        sum->absent_tiles.words[i] |= frame->absent_tiles.words[i];
    sum->absent_columns = FL_MAX(sum->absent_columns, frame->absent_columns);
}

void fl_open_sum_add(struct fl_open_sum *sum, struct fl_message *frame,
                     const struct fl_frame_record *record)
{
    if (!sum->last)
        sum->first = fl_message_create(&frame->header, frame->origin);
    else if (sum->first)
        add_lack(&sum->first->header, &frame->header);
    fl_message_destroy(sum->last);
    sum->last = frame;
    sum->record = *record;
    sum->lost += frame->task.lost;
    sum->non_finite += frame->task.non_finite;
    add_number(&sum->contents, frame->header.frame);
}

struct fl_message *fl_open_sum_complete(struct fl_open_sum *sum)
{
    struct fl_message *result = sum->last;
    if (sum->first)
        result->header = sum->first->header;
    result->contents = &sum->contents;
    result->position.missed_as = 0;
    result->task.lost = (uint32_t)FL_MIN(sum->lost, UINT32_MAX);
    result->task.non_finite = (uint32_t)FL_MIN(sum->non_finite, UINT32_MAX);
    return result;
}

void fl_open_sum_clear(struct fl_open_sum *sum)
{
    fl_message_destroy(sum->last);
    fl_message_destroy(sum->first);
    *sum = (struct fl_open_sum){0};
}

void fl_sum_contents_write(const struct fl_sum_contents *contents, bool is_numbered,
                           struct fl_text *text)
{
    fl_text_add(text, ",\"summed\":%d", contents->frames);
    if (is_numbered)
        fl_text_add(text, ",\"last_frame\":%" PRId64, contents->last);
    if (contents->run_count > FL_MAX_SUM_RUNS)
        return;
    for (int i = 0; i < contents->run_count; i++)
        fl_text_add(text, "%s[%" PRId64 ",%" PRId64 "]", i ? "," : ",\"summed_frames\":[",
                    contents->runs[i].first, contents->runs[i].last);
    fl_text_add(text, "]");
}
