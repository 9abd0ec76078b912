#include "base/rhythm.h"

#include <poll.h>
#include <sched.h>
#include <stdlib.h>

#include "base/clock.h"

#define PREPARATION_NS INT64_C(350000)
/* Enough for that, behind a timer that fires late. */
#define LEAST_MARGIN_NS (2 * PREPARATION_NS)
#define SHORTEST_PERIOD_NS (5 * FL_NS_PER_MS)

enum {
    WIDEST_MARGIN = 12, /* as a part of the period */
    STEADY = 2,
    MOST_STEADY = 4, /* so that one late or lost frame does not end the rhythm */
};

void fl_rhythm_beat(struct fl_rhythm *rhythm, int64_t now_ns)
{
    const int64_t interval_ns = now_ns - rhythm->last_ns;
    rhythm->last_ns = now_ns;
    rhythm->prepared = false;
    const int64_t error_ns = interval_ns - rhythm->period_ns;
    if (llabs(error_ns) < rhythm->period_ns / WIDEST_MARGIN) {
        rhythm->period_ns += error_ns / 8;
        rhythm->jitter_ns = FL_MAX(llabs(error_ns), rhythm->jitter_ns - rhythm->jitter_ns / 32);
        rhythm->steadiness = FL_MIN(rhythm->steadiness + 1, MOST_STEADY);
    } else if (rhythm->steadiness > 0) {
        rhythm->steadiness--;
    } else {
        rhythm->period_ns = interval_ns;
        rhythm->jitter_ns = 0;
    }
}

bool fl_rhythm_is_due(const struct fl_rhythm *rhythm, int64_t now_ns, int64_t *deadline_ns)
{
    const int64_t due_ns = rhythm->last_ns + rhythm->period_ns;
    const int64_t margin_ns =
        FL_MIN(LEAST_MARGIN_NS + 2 * rhythm->jitter_ns, rhythm->period_ns / WIDEST_MARGIN);
    if (rhythm->steadiness < STEADY || rhythm->period_ns < SHORTEST_PERIOD_NS ||
        now_ns >= due_ns + margin_ns)
        return false;
    const bool is_due = now_ns >= due_ns - margin_ns;
    *deadline_ns = FL_MIN(*deadline_ns, is_due ? due_ns + margin_ns : due_ns - margin_ns);
    return is_due;
}

bool fl_rhythm_may_prepare(struct fl_rhythm *rhythm, int64_t now_ns)
{
    if (rhythm->prepared || !fl_rhythm_is_due(rhythm, now_ns, &(int64_t){0}))
        return false;
    rhythm->prepared = true;
    return now_ns + PREPARATION_NS <= rhythm->last_ns + rhythm->period_ns;
}

void fl_rhythm_poll(const struct fl_rhythm *rhythm, int fd, int64_t deadline_ns)
{
    const int64_t now_ns = fl_now_ns();
    if (fl_rhythm_is_due(rhythm, now_ns, &deadline_ns)) {
        sched_yield();
        return;
    }
    const struct timespec left =
        fl_timespec_of(FL_CLAMP(deadline_ns - now_ns, 0, 3600 * FL_NS_PER_S));
    ppoll(&(struct pollfd){fd, POLLIN}, 1, &left, NULL);
}
