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

static int find_gap(const struct fl_numbering *numbering, int64_t number)
{
    for (int i = numbering->gap_count - 1; i >= 0 && number <= numbering->gaps[i].last; i--)
        if (number >= numbering->gaps[i].first)
            return i;
    return -1;
}

bool fl_numbering_restarts(const struct fl_numbering *numbering, int64_t number)
{
    if (!numbering->started || number > numbering->highest)
        return false;
    if (number < numbering->lowest)
        return distance(number, numbering->lowest) > MOST_OVERTAKEN;
    return find_gap(numbering, number) < 0;
}

static void give_up(struct fl_gap *gap, struct fl_order_tally *change)
{
    if (gap->awaited_until_ns != FL_NOT_AWAITED)
        change->missing += distance(gap->first, gap->last) + 1;
    gap->awaited_until_ns = FL_NOT_AWAITED;
}

static void remove_gap(struct fl_numbering *numbering, int index)
{
    struct fl_gap *gap = &numbering->gaps[index];
    memmove(gap, gap + 1, (--numbering->gap_count - index) * sizeof *gap);
}

/* When there is no room, the lowest gap is given up and forgotten. */
static void insert_gap(struct fl_numbering *numbering, int index, struct fl_gap gap,
                       struct fl_order_tally *change)
{
    struct fl_gap *place = &numbering->gaps[index];
    memmove(place + 1, place, (numbering->gap_count++ - index) * sizeof *place);
    *place = gap;
    if (numbering->gap_count == FL_MAX_GAPS) {
        give_up(&numbering->gaps[0], change);
        remove_gap(numbering, 0);
    }
}

static void open_gap(struct fl_numbering *numbering, int index, int64_t below, int64_t above,
                     int64_t await_until_ns, struct fl_order_tally *change)
{
    if (below + 1 == above)
        return;
    if (await_until_ns == FL_NOT_AWAITED)
        change->missing += distance(below + 1, above - 1) + 1;
    insert_gap(numbering, index, (struct fl_gap){below + 1, above - 1, await_until_ns}, change);
}

static void fill_gap(struct fl_numbering *numbering, int index, int64_t number,
                     struct fl_order_tally *change)
{
    const struct fl_gap gap = numbering->gaps[index];
    if (gap.awaited_until_ns == FL_NOT_AWAITED) {
        change->missing--;
        change->late++;
    }
    remove_gap(numbering, index);
    if (number < gap.last)
        insert_gap(numbering, index, (struct fl_gap){number + 1, gap.last, gap.awaited_until_ns},
                   change);
    if (number > gap.first)
        insert_gap(numbering, index, (struct fl_gap){gap.first, number - 1, gap.awaited_until_ns},
                   change);
}

static void start(struct fl_numbering *numbering, int64_t number, int64_t await_until_ns)
{
    numbering->started = true;
    numbering->lowest = numbering->highest = number;
    numbering->start_awaited_until_ns = number ? await_until_ns : FL_NOT_AWAITED;
    numbering->gap_count = 0;
}

void fl_numbering_see(struct fl_numbering *numbering, int64_t number, int64_t await_until_ns,
                      struct fl_order_tally *change)
{
    const struct fl_optional_integer before_restart = numbering->before_restart;
    numbering->before_restart.present = false;

    if (fl_numbering_restarts(numbering, number)) {
        change->repeated++;
        fl_numbering_give_up(numbering, INT64_MAX, INT64_MAX, change);
        numbering->before_restart = (struct fl_optional_integer){numbering->highest, true};
        start(numbering, number, FL_NOT_AWAITED);
    } else if (!numbering->started) {
        start(numbering, number, await_until_ns);
    } else if (number > numbering->highest) {
        /* If the old count goes on after all, the restart was one stray frame, and left no gap. */
        const bool resumes = before_restart.present && number > before_restart.value;
        open_gap(numbering, numbering->gap_count,
                 resumes ? before_restart.value : numbering->highest, number, await_until_ns,
                 change);
        numbering->highest = number;
    } else if (number < numbering->lowest) {
        change->late += numbering->start_awaited_until_ns == FL_NOT_AWAITED;
        open_gap(numbering, 0, number, numbering->lowest, await_until_ns, change);
        numbering->lowest = number;
        if (number == 0)
            numbering->start_awaited_until_ns = FL_NOT_AWAITED;
    } else {
        fill_gap(numbering, find_gap(numbering, number), number, change);
    }
}

int64_t fl_numbering_give_up(struct fl_numbering *numbering, int64_t number, int64_t now_ns,
                             struct fl_order_tally *change)
{
    if (!numbering->started || numbering->start_awaited_until_ns <= now_ns)
        numbering->start_awaited_until_ns = FL_NOT_AWAITED;

    int64_t until_ns = numbering->start_awaited_until_ns;
    for (int i = 0; i < numbering->gap_count && numbering->gaps[i].first < number; i++) {
        if (numbering->gaps[i].awaited_until_ns <= now_ns)
            give_up(&numbering->gaps[i], change);
        until_ns = FL_MAX(until_ns, numbering->gaps[i].awaited_until_ns);
    }
    return until_ns;
}
