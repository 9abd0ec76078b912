#include "daemon/accounting/numbering.h"

#include <string.h>

#include "base/common.h"

enum {
    /* A number further than this below the first is no frame that was overtaken. */
    MOST_OVERTAKEN = 256,
    /* The first frame to come is its connection's first, so in a count from 0 it is no higher. */
    MOST_CONNECTIONS = 16,
    /* How many frames may be lost across a wrap; fewer if it could be a restart at 0 or 1. */
    MOST_LOST_IN_WRAP = 4096,
    MOST_LOST_BEFORE_FIRST = 256,
};

static int64_t distance(int64_t from, int64_t to)
{
    return (int64_t)FL_MIN((uint64_t)to - (uint64_t)from, (uint64_t)FL_LARGEST_GAP);
}

static bool is_first(int64_t number)
{
    return number == 0 || number == 1;
}

/* Whether a counter with that period, unsigned or signed, can show both numbers. */
static bool shows_both(int64_t period, int64_t low, int64_t high)
{
    return (low >= 0 && high < period) || (low >= -period / 2 && high < period / 2);
}

/* Returns the period if the counter has wrapped before this number, its negative if this number is
 * from before the last wrap, and else 0. */
static int64_t wrap_of(const struct fl_numbering *numbering, int64_t number)
{
    if (!numbering->started)
        return 0;
    const int64_t highest = (int64_t)((uint64_t)numbering->count.highest - numbering->wrapped);
    if (number > highest) {
        const int64_t period = numbering->period;
        return shows_both(period, highest, number) &&
                       period - (number - highest) <= MOST_LOST_IN_WRAP
                   ? -period
                   : 0;
    }
    for (int bits = 16; bits <= 32; bits += 16) {
        const int64_t period = INT64_C(1) << bits;
        const int64_t most_lost =
            (int64_t)(is_first(number) ? MOST_LOST_BEFORE_FIRST : MOST_LOST_IN_WRAP)
            << (bits - 16) / 2;
        if (shows_both(period, number, highest) && period - (highest - number) - 1 <= most_lost)
            return period;
    }
    return 0;
}

int64_t fl_numbering_unwrap(const struct fl_numbering *numbering, int64_t number)
{
    return (int64_t)((uint64_t)number + numbering->wrapped + wrap_of(numbering, number));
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
        insert_gap(count, index,
                   (struct fl_gap){number + 1, gap.last, gap.awaited_until_ns, gap.missed_as},
                   change);
    if (number > gap.first)
        insert_gap(count, index,
                   (struct fl_gap){gap.first, number - 1, gap.awaited_until_ns, gap.missed_as},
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
        if (!cannot_hold(count, numbering->doubted[i]))
            add(count, numbering->doubted[i], FL_NOT_AWAITED, change);
    numbering->doubted_count = 0;
    numbering->first = count->lowest;
}

/* How many numbers in a row the count begins with. */
static int64_t unbroken_start(const struct fl_count *count)
{
    return distance(count->lowest, count->gap_count ? count->gaps[0].first - 1 : count->highest) +
           1;
}

/* Duplicates are few, and do not begin with two numbers in a row where the old count began. */
static void weigh_doubt(struct fl_numbering *numbering, int64_t number)
{
    const struct fl_count *count = &numbering->count, *before = &numbering->before;
    const bool is_certain = count->lowest <= before->lowest && count->highest >= before->lowest &&
                            unbroken_start(count) > 1;
    if (is_certain || numbering->doubted_count == FL_MAX_DOUBTED)
        numbering->doubted_count = 0;
    else
        numbering->doubted[numbering->doubted_count++] = number;
}

/* Whether a 0 or 1 below the count is a restarted sender's, and no frame that was overtaken. */
static bool begins_anew(const struct fl_count *count, int64_t number)
{
    if (number >= count->lowest || count->start_awaited_until_ns != FL_NOT_AWAITED)
        return false;
    const int64_t below = distance(number, count->lowest);
    return below > MOST_CONNECTIONS || unbroken_start(count) > (below > 1 ? 2 : MOST_CONNECTIONS);
}

static void restart(struct fl_numbering *numbering, int64_t number, bool starts_over,
                    struct fl_order_tally *change)
{
    change->repeated += cannot_hold(&numbering->count, number);
    fl_numbering_give_up(numbering, INT64_MAX, INT64_MAX, change);
    if (!numbering->doubted_count) {
        numbering->before = numbering->count;
        numbering->doubted_missing = 0;
        numbering->has_started_over = false;
    }
    numbering->has_started_over |= starts_over;
    if (starts_over)
        numbering->first = number;
    start(&numbering->count, number, FL_NOT_AWAITED);
    weigh_doubt(numbering, number);
}

/* Of a count in doubt that has just grown. Duplicates would soon be back at the old count's top. */
static bool proves_to_be_new(struct fl_numbering *numbering)
{
    const int64_t highest = numbering->count.highest, old = numbering->before.highest;
    if (numbering->has_started_over || highest >= old || distance(highest, old) <= FL_MAX_DOUBTED)
        return false;
    numbering->first = numbering->count.lowest;
    return numbering->has_started_over = true;
}

void fl_numbering_expect_zero(struct fl_numbering *numbering)
{
    fl_numbering_see(numbering, -1, FL_NOT_AWAITED, &(struct fl_order_tally){0});
}

bool fl_numbering_restarts(const struct fl_numbering *numbering, int64_t number)
{
    number = fl_numbering_unwrap(numbering, number);
    return numbering->started && !resumes(numbering, number) &&
           cannot_hold(&numbering->count, number);
}

int64_t fl_numbering_reach(const struct fl_numbering *numbering, int64_t number)
{
    const struct fl_count *count = &numbering->count;
    number = fl_numbering_unwrap(numbering, number);
    if (number < count->lowest)
        return distance(number, count->lowest);
    return number > count->highest ? distance(count->highest, number) : 0;
}

enum fl_count_step fl_numbering_see(struct fl_numbering *numbering, int64_t number,
                                    int64_t await_until_ns, struct fl_order_tally *change)
{
    struct fl_count *count = &numbering->count;
    const int64_t sent = number, wrap = wrap_of(numbering, sent);
    number = fl_numbering_unwrap(numbering, sent);
    if (wrap > 0) {
        numbering->wrapped += wrap;
        numbering->period = wrap;
    }
    if (!numbering->started) {
        numbering->started = true;
        numbering->first = number;
        start(count, number, await_until_ns);
        return FL_COUNT_GOES_ON;
    }

    const bool resumed = resumes(numbering, number);
    if (resumed)
        resume(numbering, change);
    const bool goes_back_to_first = is_first(sent) && number < count->highest;
    const bool is_second = numbering->after_late_first && sent == 2;
    numbering->after_late_first = false;
    if (cannot_hold(count, number) || (is_first(sent) && begins_anew(count, number))) {
        const bool starts_over = goes_back_to_first || is_second || number <= numbering->first;
        restart(numbering, number, starts_over, change);
        return starts_over ? FL_COUNT_STARTS_OVER : FL_COUNT_REPEATS;
    }

    const int64_t missing_before = change->missing;
    add(count, number, await_until_ns, change);
    numbering->first = FL_MIN(numbering->first, number);
    numbering->after_late_first = goes_back_to_first;
    if (!numbering->doubted_count)
        return resumed ? FL_COUNT_RESUMES : FL_COUNT_GOES_ON;
    numbering->doubted_missing += change->missing - missing_before;
    weigh_doubt(numbering, number);
    return proves_to_be_new(numbering) ? FL_COUNT_HAD_STARTED_OVER : FL_COUNT_GOES_ON;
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

void fl_numbering_note_missed(struct fl_numbering *numbering, uint64_t missed_as)
{
    struct fl_count *count = &numbering->count;
    for (struct fl_gap *gap = count->gaps; gap < count->gaps + count->gap_count; gap++)
        if (gap->awaited_until_ns == FL_NOT_AWAITED && !gap->missed_as)
            gap->missed_as = missed_as;
}

uint64_t fl_numbering_missed_as(const struct fl_numbering *numbering, int64_t number)
{
    const int index = find_gap(&numbering->count, fl_numbering_unwrap(numbering, number));
    return index < 0 ? 0 : numbering->count.gaps[index].missed_as;
}

enum fl_count_step fl_numbering_settle(struct fl_numbering *numbering,
                                       struct fl_order_tally *change)
{
    fl_numbering_give_up(numbering, INT64_MAX, INT64_MAX, change);
    const bool were_duplicates = numbering->doubted_count && !numbering->has_started_over;
    if (were_duplicates)
        resume(numbering, change);
    numbering->doubted_count = 0;
    return were_duplicates ? FL_COUNT_RESUMES : FL_COUNT_GOES_ON;
}

/** reference: protocol Frame numbers and gaps
 *
 * The daemon follows the `frame` numbers of each `source` and `series` separately, in the same way
 * for every format. A number that is skipped counts as `missing`. If that frame comes after all,
 * even after the end of its series, it is processed, taken off `missing` and counted as `late`.
 * Results keep the sender's numbers.
 *
 * | A number that is | Means |
 * |---|---|
 * | 0 or 1 again, or otherwise no higher than the first one | the sender has started over: a new series begins |
 * | 0 or 1, and well below the first one of a series that the daemon joined midway | the same |
 * | one that has come before | a duplicate, if the old numbers go on within 64 frames or the series ends; what seemed missing meanwhile is taken back. If the numbers instead rise from more than 64 back, the sender has started over |
 * | low, after one near the top of 16 or 32 bits, signed or not | the sender's counter has wrapped; the numbers in between are `missing` |
 *
 * A number that has come before also counts as `repeated`. A 16-bit counter may lose 4096 frames
 * across its wrap, or 256 if it then shows 0 or 1. A 32-bit counter may lose 256 times as many. A
 * longer jump is taken for a sender that has started over.
 *
 * The daemon follows 1024 sources, and 2048 open series among them. Beyond that it forgets the
 * oldest series that a later one has replaced. If it has to forget a source, it says so in
 * `last_error` and in the log, and still processes the frames.
 */
