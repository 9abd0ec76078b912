#include "clients/lib/frame_merge.h"

#include <stdlib.h>
#include <string.h>

#include "clients/lib/message.h"

enum {
    MOST_GAPS = 4096,
    REMEMBERED_RUNS = 16,
    /* A lane that was awaited in vain is awaited again only after so many frames without a gap,
     * when a new gap suggests that it is back. Each further wait in vain multiplies the number.
     */
    FIRST_BACKOFF = 64,
    BACKOFF_GROWTH = 8,
};

/* A number beyond this counts as none, so that no sum of two overflows. */
#define LARGEST (INT64_C(1) << 61)

/* A series, or as much of one as is numbered in one count. */
struct run {
    int64_t index;
    struct fl_optional_name series;
    int64_t first, next;
    int64_t count, unnumbered;        /* of the frames that were handed out */
    const struct fluorod_result *end; /* in a past run, it only tells that there was one */
    struct fl_optional_integer announced;
};

struct lane {
    int64_t run;       /* the earliest that it can still bring something of */
    int64_t fed, last; /* the run and the number of the latest frame that it brought in time */
    int64_t backoff;
    bool is_new; /* its daemon has been restarted, and has brought no frame since */
};

struct gap {
    int64_t run, start, stop;
    struct fl_optional_name series;
};

enum timeliness {
    CONSUMED,
    OVERDUE,
    CURRENT,
    AHEAD,
};

struct fl_frame_merge {
    struct fl_merge *merge;
    struct lane lanes[FL_MAX_LANES];
    struct run run, past[REMEMBERED_RUNS];
    int64_t streak; /* frames since the last gap */
    struct fluorod_gap shown;
    int gap_count;
    struct gap gaps[MOST_GAPS + 1]; /* ascending */
};

/* Of those that a lane can still bring something of, oldest first. */
#define FOR_EACH_PAST(each, order, lane)                                         \
    for (int64_t at = FL_MAX((lane)->run, (order)->run.index - REMEMBERED_RUNS); \
         at < (order)->run.index && ((each) = &(order)->past[at % REMEMBERED_RUNS]); at++)

static const struct fl_header *header_of(const struct fluorod_result *result)
{
    return &((const struct fl_client_message *)result)->header;
}

static bool is_usable(struct fl_optional_integer integer)
{
    return integer.present && integer.value > -LARGEST && integer.value < LARGEST;
}

static bool same_name(const struct fl_optional_name *a, const struct fl_optional_name *b)
{
    return a->present == b->present && strcmp(a->value, b->value) == 0;
}

static bool may_match(const struct fl_optional_name *a, const struct fl_optional_name *b)
{
    return !a->present || !b->present || same_name(a, b);
}

struct fl_frame_merge *fl_frame_merge_create(struct fl_merge *merge)
{
    struct fl_frame_merge *order = calloc(1, sizeof *order);
    if (!order)
        return NULL;
    order->merge = merge;
    for (int lane = 0; lane < merge->lanes; lane++)
        order->lanes[lane] = (struct lane){.fed = -1};
    return order;
}

void fl_frame_merge_put(struct fl_frame_merge *order, int index,
                        const struct fluorod_result *result)
{
    struct lane *lane = &order->lanes[index];
    order->merge->heads[index] = result;
    lane->backoff = 0;
    if (fl_merge_track(order->merge, index, result)) {
        order->merge->restarts++;
        lane->is_new = true;
    }
    if (lane->is_new && result->pixels) { /* such a daemon holds no old frame */
        lane->run = FL_MAX(lane->run, order->run.index);
        lane->is_new = false;
    }
}

const struct fluorod_gap *fl_frame_merge_gap(struct fl_frame_merge *order, size_t index)
{
    if (index >= (size_t)order->gap_count)
        return NULL;
    const struct gap *gap = &order->gaps[index];
    order->shown = (struct fluorod_gap){gap->series.present ? gap->series.value : NULL, gap->start,
                                        gap->stop - gap->start};
    return &order->shown;
}

static void count_missed(struct fl_frame_merge *order, int64_t frames)
{
    order->merge->missed = FL_CLAMP(order->merge->missed + frames, -LARGEST, LARGEST);
}

static void remove_gap(struct fl_frame_merge *order, int place)
{
    struct gap *gap = &order->gaps[place];
    memmove(gap, gap + 1, (size_t)(--order->gap_count - place) * sizeof *gap);
}

static void note_gap(struct fl_frame_merge *order, int64_t run,
                     const struct fl_optional_name *series, int64_t start, int64_t stop)
{
    if (start >= stop)
        return;
    count_missed(order, stop - start);
    struct gap *gap = &order->gaps[order->gap_count++];
    for (; gap > order->gaps && (gap[-1].run == run ? gap[-1].start > start : gap[-1].run > run);
         gap--)
        *gap = gap[-1];
    *gap = (struct gap){run, start, stop, *series};
    if (order->gap_count > MOST_GAPS)
        remove_gap(order, 0);
}

static bool take_back(struct fl_frame_merge *order, const struct lane *lane,
                      const struct fl_optional_name *series, int64_t number)
{
    for (int place = 0; place < order->gap_count; place++) {
        const struct gap *gap = &order->gaps[place];
        const int64_t run = gap->run, start = gap->start, stop = gap->stop;
        const bool has_passed = run == lane->fed && run < order->run.index && number < lane->last;
        if (run < lane->run || number < start || number >= stop || has_passed ||
            !same_name(&gap->series, series))
            continue;
        remove_gap(order, place);
        count_missed(order, start - stop);
        note_gap(order, run, series, start, number);
        note_gap(order, run, series, number + 1, stop);
        order->run.count += run == order->run.index;
        return true;
    }
    return false;
}

/* Whether the frame lies just outside what was seen of its run, which then grows. */
static bool straggles(struct fl_frame_merge *order, const struct lane *lane,
                      const struct fl_optional_name *series, int64_t number)
{
    struct run *run = &order->run, *past;
    if (!run->count)
        return false;
    if (same_name(series, &run->series)) {
        if (number >= run->first || lane->fed == run->index)
            return false;
        note_gap(order, run->index, series, number + 1, run->first);
        run->first = number;
        run->count++;
        return true;
    }
    FOR_EACH_PAST (past, order, lane) {
        if (same_name(&past->series, series) && number >= past->next) {
            note_gap(order, past->index, series, past->next, number);
            past->next = number + 1;
            return true;
        }
    }
    return false;
}

/* Where the next series begins, if numbers run on and only the count can tell; else INT64_MAX. */
static int64_t limit_of(const struct run *run)
{
    const bool is_known = !run->series.present && run->count && run->announced.value;
    return is_known ? run->first + run->announced.value : INT64_MAX;
}

static enum timeliness classify_frame(struct fl_frame_merge *order, const struct lane *lane,
                                      const struct fluorod_result *result)
{
    const struct fl_header *frame = header_of(result);
    const int64_t summed = ((const struct fl_client_message *)result)->summed;
    struct run *run = &order->run;
    const int64_t number = frame->frame.value;
    if (lane->run > run->index)
        return AHEAD;
    if (!is_usable(frame->frame) || summed > 0) {
        run->unnumbered += FL_CLAMP(summed, 1, INT32_MAX);
        return OVERDUE;
    }

    const bool goes_on =
        !run->count || (same_name(&frame->series, &run->series) && number >= run->next);
    if (goes_on && number >= limit_of(run))
        return AHEAD;
    if (goes_on && lane->run == run->index)
        return CURRENT;
    if (take_back(order, lane, &frame->series, number) ||
        straggles(order, lane, &frame->series, number)) {
        order->merge->late++;
        return OVERDUE;
    }
    return goes_on ? CURRENT : AHEAD;
}

/* Returns the first of the usual starts of a run that lies within these bounds, else `otherwise`.
 */
static int64_t usual_start(const struct fl_frame_merge *order, const struct run *run, int64_t least,
                           int64_t most, int64_t otherwise)
{
    const struct run *last = &order->past[(run->index + REMEMBERED_RUNS - 1) % REMEMBERED_RUNS];
    const bool is_remembered = last->index == run->index - 1;
    const int64_t starts[] = {is_remembered ? last->first : 0, is_remembered ? last->next : 0, 0};
    for (size_t i = 0; i < FL_COUNT(starts); i++)
        if (starts[i] >= least && starts[i] <= most)
            return starts[i];
    return otherwise;
}

/* What is missing before the first frame that came, and after the last. */
static void note_edges(struct fl_frame_merge *order, struct run *run)
{
    const int64_t announced = run->announced.value;
    if (!announced)
        return;
    if (run->unnumbered) {
        count_missed(order, FL_MAX(announced - run->count - run->unnumbered, 0));
        return;
    }
    const int64_t start = usual_start(order, run, run->next - announced, run->first, run->first);
    const int64_t stop = FL_MIN(start + announced, LARGEST);
    note_gap(order, run->index, &run->series, start, run->first);
    note_gap(order, run->index, &run->series, run->next, stop);
    run->first = start;
    run->next = FL_MAX(run->next, stop);
}

static bool same_count(struct fl_optional_integer a, struct fl_optional_integer b)
{
    return a.present == b.present && a.value == b.value;
}

/* Whether it is the lane's last end again. A plain PUSH that sends one for each daemon gives them
 * all to those that are left. */
static bool repeats(const struct fl_frame_merge *order, const struct lane *lane,
                    const struct fl_optional_name *series, struct fl_optional_integer announced)
{
    const struct run *past = &order->past[(lane->run + REMEMBERED_RUNS - 1) % REMEMBERED_RUNS];
    return series->present && !same_name(series, &order->run.series) && past->count &&
           past->index == lane->run - 1 && same_name(series, &past->series) &&
           same_count(past->announced, announced);
}

static enum timeliness classify_end(struct fl_frame_merge *order, struct lane *lane,
                                    const struct fluorod_result *result)
{
    const struct fl_header *end = header_of(result);
    const struct fl_optional_integer announced =
        is_usable(end->frames) ? end->frames : (struct fl_optional_integer){0};
    struct run *run = &order->run, *past;
    FOR_EACH_PAST (past, order, lane) {
        const bool is_its_end = !past->end || same_count(past->announced, announced);
        if (!is_its_end || !may_match(&past->series, &end->series))
            continue;
        if (!past->end) { /* it is too late to be handed out, but its count still tells */
            past->end = result;
            past->announced = announced;
            note_edges(order, past);
        }
        lane->run = past->index + 1;
        return CONSUMED;
    }
    if (repeats(order, lane, &end->series, announced))
        return CONSUMED;
    if (lane->run > run->index || !may_match(&run->series, &end->series))
        return AHEAD;
    if (!run->end) {
        run->end = result;
        run->announced = announced;
    }
    lane->run = run->index + 1;
    return CONSUMED;
}

/* For the lanes that may still bring something of this run, until the gap timeout. Before a series
 * ends short, a lane that has failed only once gets another chance. */
static bool waits(struct fl_frame_merge *order, bool backs_off, bool is_short)
{
    const int64_t credit = FL_MAX(order->streak, is_short ? FIRST_BACKOFF : 0);
    struct fl_merge *merge = order->merge;
    for (int index = 0; index < merge->lanes; index++) {
        struct lane *lane = &order->lanes[index];
        if (merge->heads[index] || lane->run > order->run.index || lane->backoff > credit)
            continue;
        if (fl_merge_may_wait(merge))
            return true;
        if (backs_off)
            lane->backoff = lane->backoff ? lane->backoff * BACKOFF_GROWTH : FIRST_BACKOFF;
    }
    return false;
}

static const struct fluorod_result *advance(struct fl_frame_merge *order, int index)
{
    struct run *run = &order->run;
    struct lane *lane = &order->lanes[index];
    const struct fluorod_result *frame = order->merge->heads[index];
    const int64_t number = frame->header->frame;
    const int64_t due =
        run->count ? run->next : usual_start(order, run, number, number, number - 1);
    if (number != due && waits(order, run->count > 0, false))
        return NULL;

    order->merge->heads[index] = NULL;
    order->merge->give_up = FL_NEVER;
    if (!run->count) {
        run->series = header_of(frame)->series;
        run->first = run->next = number;
    }
    order->streak = number == run->next ? order->streak + 1 : 0;
    note_gap(order, run->index, &run->series, run->next, number);
    run->next = number + 1;
    run->count++;
    lane->run = lane->fed = run->index;
    lane->last = number;
    return frame;
}

/* The frames of this run that overtook the end of the last on other lanes. */
static void carry_over(struct fl_frame_merge *order, const struct run *last)
{
    struct run *run = &order->run;
    if (last->next <= limit_of(last))
        return;
    run->first = limit_of(last);
    run->next = last->next;
    run->count = run->next - run->first;
    for (int index = 0; index < order->merge->lanes; index++)
        order->lanes[index].fed = run->index;
}

static bool close_run(struct fl_frame_merge *order)
{
    struct run *run = &order->run;
    const bool next_has_begun =
        __builtin_popcount(fl_merge_empty_lanes(order->merge)) < order->merge->lanes;
    if (!run->end && !next_has_begun)
        return false;
    const bool is_whole =
        run->announced.present && run->count + run->unnumbered >= run->announced.value;
    const bool is_short = run->announced.present && !is_whole;
    /* An end alone says nothing against a lane: a plain PUSH sends it on only one. */
    if (!is_whole && waits(order, next_has_begun || is_short, is_short))
        return false;

    if (run->end && !run->count)
        run->series = header_of(run->end)->series;
    note_edges(order, run);
    if (is_short)
        order->streak = 0;
    order->merge->give_up = FL_NEVER;
    struct run *last = &order->past[run->index % REMEMBERED_RUNS];
    *last = *run;
    *run = (struct run){.index = last->index + 1};
    carry_over(order, last);
    return true;
}

const struct fluorod_result *fl_frame_merge_pop(struct fl_frame_merge *order,
                                                const struct fluorod_result **spent)
{
    struct fl_merge *merge = order->merge;
    *spent = NULL;
    for (;;) {
        int best = -1;
        for (int index = 0; index < merge->lanes; index++) {
            struct lane *lane = &order->lanes[index];
            const struct fluorod_result *head = merge->heads[index];
            if (!head)
                continue;
            switch (head->pixels ? classify_frame(order, lane, head)
                                 : classify_end(order, lane, head)) {
            case CURRENT:
                if (best < 0 || head->header->frame < merge->heads[best]->header->frame)
                    best = index;
                break;
            case AHEAD:
                lane->run = order->run.index + 1;
                break;
            case OVERDUE:
                merge->heads[index] = NULL;
                merge->give_up = FL_NEVER;
                return head;
            case CONSUMED:
                merge->heads[index] = NULL;
                *spent = head == order->run.end ? NULL : head;
                return NULL;
            }
        }
        if (best >= 0)
            return advance(order, best);

        const struct fluorod_result *end = order->run.end;
        if (!close_run(order))
            return NULL;
        if (end)
            return end;
    }
}
