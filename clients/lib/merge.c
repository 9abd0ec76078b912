#include "clients/lib/merge.h"

#include <string.h>

enum {
    PATIENCE_MS = 500
};

struct fl_merge fl_merge_of(int lanes)
{
    return (struct fl_merge){.lanes = lanes, .patience_ms = PATIENCE_MS, .give_up = FL_NEVER};
}

uint32_t fl_merge_empty_lanes(const struct fl_merge *merge)
{
    uint32_t lanes = 0;
    for (int lane = 0; lane < merge->lanes; lane++)
        lanes |= (uint32_t)!merge->heads[lane] << lane;
    return lanes;
}

bool fl_merge_has_patience(struct fl_merge *merge)
{
    if (merge->give_up == FL_NEVER)
        merge->give_up = fl_deadline_in(merge->patience_ms);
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

void fl_merge_put(struct fl_merge *merge, int lane, const struct fluorod_result *result)
{
    merge->heads[lane] = result;
    if (!has_place(result))
        return;
    if (result->seq < merge->reached[lane]) { /* the daemon has been restarted */
        memset(merge->reached, 0, sizeof merge->reached);
        merge->started = false;
        merge->next = 0;
    }
    merge->reached[lane] = seq_after(result);
}

/* An end has the `seq` of the frame behind it. */
static bool precedes(const struct fluorod_result *a, const struct fluorod_result *b)
{
    return a->seq != b->seq ? a->seq < b->seq : !a->pixels;
}

static void count(struct fl_merge *merge, const struct fluorod_result *result)
{
    if (!merge->started)
        merge->first = merge->next = result->seq;
    merge->started = true;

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
        if (merge->heads[lane] && (best < 0 || precedes(merge->heads[lane], merge->heads[best])))
            best = lane;
    if (best < 0)
        return NULL;

    const struct fluorod_result *result = merge->heads[best];
    if (result->seq > merge->next && fl_merge_empty_lanes(merge) && fl_merge_has_patience(merge))
        return NULL;
    merge->give_up = FL_NEVER;
    merge->heads[best] = NULL;
    if (has_place(result))
        count(merge, result);
    return result;
}
