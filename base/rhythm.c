#include "base/rhythm.h"

#include <poll.h>
#include <sched.h>
#include <stdlib.h>

#include "base/common.h"

/* Each way: enough for a timer that fires late, and a sender that does. */
#define MARGIN_NS INT64_C(600000)
#define SHORTEST_PERIOD_NS (5 * FL_NS_PER_MS)

enum {
    STEADY = 2,
    MOST_STEADY = 4, /* so that one late or lost frame does not end the rhythm */
};

void fl_rhythm_beat(struct fl_rhythm *rhythm, int64_t now_ns)
{
    const int64_t interval_ns = now_ns - rhythm->last_ns;
    rhythm->last_ns = now_ns;
    if (llabs(interval_ns - rhythm->period_ns) < MARGIN_NS) {
        rhythm->period_ns += (interval_ns - rhythm->period_ns) / 4;
        rhythm->steadiness = FL_MIN(rhythm->steadiness + 1, MOST_STEADY);
    } else if (rhythm->steadiness > 0) {
        rhythm->steadiness--;
    } else {
        rhythm->period_ns = interval_ns;
    }
}

bool fl_rhythm_is_due(const struct fl_rhythm *rhythm, int64_t now_ns, int64_t *deadline_ns)
{
    const int64_t due_ns = rhythm->last_ns + rhythm->period_ns;
    if (rhythm->steadiness < STEADY || rhythm->period_ns < SHORTEST_PERIOD_NS ||
        now_ns >= due_ns + MARGIN_NS)
        return false;
    const bool is_due = now_ns >= due_ns - MARGIN_NS;
    *deadline_ns = FL_MIN(*deadline_ns, is_due ? due_ns + MARGIN_NS : due_ns - MARGIN_NS);
    return is_due;
}

void fl_rhythm_poll(const struct fl_rhythm *rhythm, int fd, int64_t deadline_ns)
{
    const int64_t now_ns = fl_now_ns();
    if (fl_rhythm_is_due(rhythm, now_ns, &deadline_ns)) {
        sched_yield();
        return;
    }
    const int64_t left_ns = FL_CLAMP(deadline_ns - now_ns, 0, 3600 * FL_NS_PER_S);
    ppoll(&(struct pollfd){fd, POLLIN}, 1,
          &(struct timespec){left_ns / FL_NS_PER_S, left_ns % FL_NS_PER_S}, NULL);
}
