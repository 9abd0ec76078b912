#include "clients/lib/merge.h"

enum {
    GAP_TIMEOUT_MS = 500
};

struct fl_merge fl_merge_of(int lanes)
{
    return (struct fl_merge){.lanes = lanes, .gap_timeout_ms = GAP_TIMEOUT_MS, .give_up = FL_NEVER};
}

uint32_t fl_merge_empty_lanes(const struct fl_merge *merge)
{
    uint32_t lanes = 0;
    for (int lane = 0; lane < merge->lanes; lane++)
        lanes |= (uint32_t)!merge->heads[lane] << lane;
    return lanes;
}

bool fl_merge_may_wait(struct fl_merge *merge)
{
    if (merge->give_up == FL_NEVER)
        merge->give_up = fl_deadline_in(merge->gap_timeout_ms);
    return fl_now_ns() < merge->give_up;
}

static bool has_place(const struct fluorod_result *result)
{
    return result->seq >= 0 && result->seq < INT64_MAX;
}

static int64_t seq_after(const struct fluorod_result *result)
{
    return result->seq + (result->pixels != NULL);
}

bool fl_merge_track(struct fl_merge *merge, int lane, const struct fluorod_result *result)
{
    if (!has_place(result))
        return false;
    const bool goes_back = result->seq < merge->reached[lane];
    merge->reached[lane] = seq_after(result);
    return goes_back;
}

void fl_merge_put(struct fl_merge *merge, int lane, const struct fluorod_result *result)
{
    merge->heads[lane] = result;
    merge->restarted |= (uint32_t)fl_merge_track(merge, lane, result) << lane;
}

/* Once no lane has anything left of the daemon before. */
static void follow_restart(struct fl_merge *merge)
{
    for (int lane = 0; lane < merge->lanes; lane++)
        if (!merge->heads[lane])
            merge->reached[lane] = 0;
    merge->restarted = 0;
    merge->restarts++;
    merge->first = merge->next = 0;
}

/* An end has the `seq` of the frame after it. */
static bool precedes(const struct fl_merge *merge, int lane, int other)
{
    const struct fluorod_result *a = merge->heads[lane], *b = merge->heads[other];
    if ((merge->restarted >> lane ^ merge->restarted >> other) & 1)
        return merge->restarted >> other & 1;
    return a->seq != b->seq ? a->seq < b->seq : !a->pixels;
}

void fl_merge_start_at(struct fl_merge *merge, int64_t seq)
{
    if (!merge->started)
        merge->first = merge->next = seq;
    merge->started = true;
}

static void count(struct fl_merge *merge, const struct fluorod_result *result)
{
    fl_merge_start_at(merge, result->seq);
    if (result->seq >= merge->next) {
        merge->missed += result->seq - merge->next;
        merge->next = seq_after(result);
    } else if (result->pixels && result->seq >= merge->first && merge->missed) {
        merge->missed--; /* it came after all */
        merge->late++;
    }
}

const struct fluorod_result *fl_merge_pop(struct fl_merge *merge)
{
    int best = -1;
    for (int lane = 0; lane < merge->lanes; lane++)
        if (merge->heads[lane] && (best < 0 || precedes(merge, lane, best)))
            best = lane;
    if (best < 0)
        return NULL;
    if (merge->restarted >> best & 1)
        follow_restart(merge);

    const struct fluorod_result *result = merge->heads[best];
    if (result->seq > merge->next && fl_merge_empty_lanes(merge) && fl_merge_may_wait(merge))
        return NULL;
    merge->give_up = FL_NEVER;
    merge->heads[best] = NULL;
    if (has_place(result))
        count(merge, result);
    return result;
}
