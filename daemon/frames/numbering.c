#include "daemon/frames/numbering.h"

#include <string.h>

#include "base/common.h"

/* A number further than this below the first is no frame that was overtaken. */
#define MOST_OVERTAKEN 256
/* Keeps a wild number from overflowing the counts. */
#define LARGEST_GAP (INT64_C(1) << 40)

static int64_t distance(int64_t from, int64_t to)
{
    return (int64_t)FL_MIN((uint64_t)to - (uint64_t)from, (uint64_t)LARGEST_GAP);
}

static int find_gap(const struct fl_count *count, int64_t number)
{
    for (int i = count->gap_count - 1; i >= 0 && number <= count->gaps[i].last; i--)
        if (number >= count->gaps[i].first)
            return i;
    return -1;
}

static bool cannot_hold(const struct fl_count *count, int64_t number)
{
    if (number > count->highest)
        return false;
    if (number < count->lowest)
        return distance(number, count->lowest) > MOST_OVERTAKEN;
    return find_gap(count, number) < 0;
}

static void give_up(struct fl_gap *gap, struct fl_order_tally *change)
{
    if (gap->awaited_until_ns != FL_NOT_AWAITED)
        change->missing += distance(gap->first, gap->last) + 1;
    gap->awaited_until_ns = FL_NOT_AWAITED;
}

static void remove_gap(struct fl_count *count, int index)
{
    struct fl_gap *gap = &count->gaps[index];
    memmove(gap, gap + 1, (--count->gap_count - index) * sizeof *gap);
}

/* When there is no room, the lowest gap is given up and forgotten. */
static void insert_gap(struct fl_count *count, int index, struct fl_gap gap,
                       struct fl_order_tally *change)
{
    struct fl_gap *place = &count->gaps[index];
    memmove(place + 1, place, (count->gap_count++ - index) * sizeof *place);
    *place = gap;
    if (count->gap_count == FL_MAX_GAPS) {
        give_up(&count->gaps[0], change);
        remove_gap(count, 0);
    }
}

static void open_gap(struct fl_count *count, int index, int64_t below, int64_t above,
                     int64_t await_until_ns, struct fl_order_tally *change)
{
    if (below + 1 == above)
        return;
    if (await_until_ns == FL_NOT_AWAITED)
        change->missing += distance(below + 1, above - 1) + 1;
    insert_gap(count, index, (struct fl_gap){below + 1, above - 1, await_until_ns}, change);
}

static void fill_gap(struct fl_count *count, int index, int64_t number,
                     struct fl_order_tally *change)
{
    const struct fl_gap gap = count->gaps[index];
    if (gap.awaited_until_ns == FL_NOT_AWAITED) {
        change->missing--;
        change->late++;
    }
    remove_gap(count, index);
    if (number < gap.last)
        insert_gap(count, index, (struct fl_gap){number + 1, gap.last, gap.awaited_until_ns},
                   change);
    if (number > gap.first)
        insert_gap(count, index, (struct fl_gap){gap.first, number - 1, gap.awaited_until_ns},
                   change);
}

static void start(struct fl_count *count, int64_t number, int64_t await_until_ns)
{
    count->lowest = count->highest = number;
    count->start_awaited_until_ns = number ? await_until_ns : FL_NOT_AWAITED;
    count->gap_count = 0;
}

/* Of a number that the count can hold. */
static void add(struct fl_count *count, int64_t number, int64_t await_until_ns,
                struct fl_order_tally *change)
{
    if (number > count->highest) {
        open_gap(count, count->gap_count, count->highest, number, await_until_ns, change);
        count->highest = number;
    } else if (number < count->lowest) {
        change->late += count->start_awaited_until_ns == FL_NOT_AWAITED;
        open_gap(count, 0, number, count->lowest, await_until_ns, change);
        count->lowest = number;
        if (number == 0)
            count->start_awaited_until_ns = FL_NOT_AWAITED;
    } else {
        fill_gap(count, find_gap(count, number), number, change);
    }
}

/* Whether the new count does not expect the number next, and the old one was still to get it. */
static bool resumes(const struct fl_numbering *numbering, int64_t number)
{
    const struct fl_count *count = &numbering->count, *before = &numbering->before;
    const bool is_next = number > count->highest && number - 1 == count->highest;
    return numbering->doubted_count && !is_next && number > before->lowest &&
           !cannot_hold(before, number);
}

static void resume(struct fl_numbering *numbering, struct fl_order_tally *change)
{
    struct fl_count *count = &numbering->count;
    *count = numbering->before;
    change->missing -= numbering->doubted_missing;
    for (int i = 0; i < numbering->doubted_count; i++)
        if (numbering->doubted[i] > count->lowest && !cannot_hold(count, numbering->doubted[i]))
            add(count, numbering->doubted[i], FL_NOT_AWAITED, change);
    numbering->doubted_count = 0;
}

/* Duplicates are few, and do not begin with two numbers in a row where the old count began. */
static void weigh_doubt(struct fl_numbering *numbering, int64_t number)
{
    const struct fl_count *count = &numbering->count;
    const bool has_started_over = count->lowest <= numbering->before.lowest &&
                                  count->highest > count->lowest &&
                                  find_gap(count, count->lowest + 1) < 0;
    if (has_started_over || numbering->doubted_count == FL_MAX_DOUBTED)
        numbering->doubted_count = 0;
    else
        numbering->doubted[numbering->doubted_count++] = number;
}

static enum fl_turn restart(struct fl_numbering *numbering, int64_t number,
                            struct fl_order_tally *change)
{
    change->repeated++;
    fl_numbering_give_up(numbering, INT64_MAX, INT64_MAX, change);
    if (!numbering->doubted_count) {
        numbering->before = numbering->count;
        numbering->doubted_missing = 0;
    }
    start(&numbering->count, number, FL_NOT_AWAITED);
    weigh_doubt(numbering, number);
    return number <= FL_MAX(numbering->before.lowest, 0) ? FL_COUNT_STARTS_OVER : FL_COUNT_REPEATS;
}

bool fl_numbering_restarts(const struct fl_numbering *numbering, int64_t number)
{
    return numbering->started && !resumes(numbering, number) &&
           cannot_hold(&numbering->count, number);
}

int64_t fl_numbering_reach(const struct fl_numbering *numbering, int64_t number)
{
    const struct fl_count *count = &numbering->count;
    if (number < count->lowest)
        return distance(number, count->lowest);
    return number > count->highest ? distance(count->highest, number) : 0;
}

enum fl_turn fl_numbering_see(struct fl_numbering *numbering, int64_t number,
                              int64_t await_until_ns, struct fl_order_tally *change)
{
    if (!numbering->started) {
        numbering->started = true;
        start(&numbering->count, number, await_until_ns);
        return FL_COUNT_GOES_ON;
    }
    const bool resumed = resumes(numbering, number);
    if (resumed)
        resume(numbering, change);
    if (cannot_hold(&numbering->count, number))
        return restart(numbering, number, change);

    const int64_t missing_before = change->missing;
    add(&numbering->count, number, await_until_ns, change);
    if (numbering->doubted_count) {
        numbering->doubted_missing += change->missing - missing_before;
        weigh_doubt(numbering, number);
    }
    return resumed ? FL_COUNT_RESUMES : FL_COUNT_GOES_ON;
}

int64_t fl_numbering_give_up(struct fl_numbering *numbering, int64_t number, int64_t now_ns,
                             struct fl_order_tally *change)
{
    struct fl_count *count = &numbering->count;
    if (!numbering->started || count->start_awaited_until_ns <= now_ns)
        count->start_awaited_until_ns = FL_NOT_AWAITED;

    const int64_t missing_before = change->missing;
    int64_t until_ns = count->start_awaited_until_ns;
    for (int i = 0; i < count->gap_count && count->gaps[i].first < number; i++) {
        if (count->gaps[i].awaited_until_ns <= now_ns)
            give_up(&count->gaps[i], change);
        until_ns = FL_MAX(until_ns, count->gaps[i].awaited_until_ns);
    }
    if (numbering->doubted_count)
        numbering->doubted_missing += change->missing - missing_before;
    return until_ns;
}

void fl_numbering_settle(struct fl_numbering *numbering, struct fl_order_tally *change)
{
    fl_numbering_give_up(numbering, INT64_MAX, INT64_MAX, change);
    numbering->doubted_count = 0;
}
