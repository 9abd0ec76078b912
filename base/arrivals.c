#include "base/arrivals.h"

#include <poll.h>
#include <sched.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/common.h"

#define PREPARATION_NS INT64_C(350000)
/* Enough for that, after a timer that fires late. */
#define LEAST_MARGIN_NS (2 * PREPARATION_NS)
#define SHORTEST_PERIOD_NS (5 * FL_NS_PER_MS)
/* Longer than the other threads of a frame's way keep a core, and less than a time slice. */
#define LONG_YIELD_NS FL_NS_PER_MS

enum {
    BACKOFF_FACTOR = 8,
    LONGEST_BACKOFF = 4096, /* arrivals */
    BACKOFF_FADING = 64,    /* the part of it that each arrival takes off */
    WIDEST_MARGIN = 12,     /* as a part of the period */
    STEADY = 2,
    MOST_STEADY = 4, /* so that one late or lost frame does not lose the period */
};

void fl_arrivals_add(struct fl_arrivals *arrivals, int64_t now_ns)
{
    const int64_t interval_ns = now_ns - arrivals->last_ns;
    arrivals->last_ns = now_ns;
    arrivals->prepared = false;
    if (arrivals->to_sleep_through)
        arrivals->to_sleep_through--;
    else
        arrivals->backoff -= FL_DIVIDE_UP(arrivals->backoff, BACKOFF_FADING);
    const int64_t error_ns = interval_ns - arrivals->period_ns;
    if (llabs(error_ns) < arrivals->period_ns / WIDEST_MARGIN) {
        arrivals->period_ns += error_ns / 8;
        arrivals->jitter_ns =
            FL_MAX(llabs(error_ns), arrivals->jitter_ns - arrivals->jitter_ns / 32);
        arrivals->steadiness = FL_MIN(arrivals->steadiness + 1, MOST_STEADY);
    } else if (arrivals->steadiness > 0) {
        arrivals->steadiness--;
    } else {
        arrivals->period_ns = interval_ns;
        arrivals->jitter_ns = 0;
    }
}

bool fl_arrivals_is_due(const struct fl_arrivals *arrivals, int64_t now_ns, int64_t *deadline_ns)
{
    const int64_t due_ns = arrivals->last_ns + arrivals->period_ns;
    const int64_t margin_ns =
        FL_MIN(LEAST_MARGIN_NS + 2 * arrivals->jitter_ns, arrivals->period_ns / WIDEST_MARGIN);
    if (arrivals->steadiness < STEADY || arrivals->period_ns < SHORTEST_PERIOD_NS ||
        arrivals->to_sleep_through || now_ns >= due_ns + margin_ns)
        return false;
    const bool is_due = now_ns >= due_ns - margin_ns;
    *deadline_ns = FL_MIN(*deadline_ns, is_due ? due_ns + margin_ns : due_ns - margin_ns);
    return is_due;
}

bool fl_arrivals_may_prepare(struct fl_arrivals *arrivals, int64_t now_ns)
{
    if (arrivals->prepared || !fl_arrivals_is_due(arrivals, now_ns, &(int64_t){0}))
        return false;
    arrivals->prepared = true;
    return now_ns + PREPARATION_NS <= arrivals->last_ns + arrivals->period_ns;
}

void fl_arrivals_note_yield(struct fl_arrivals *arrivals, int64_t away_ns)
{
    if (away_ns < LONG_YIELD_NS)
        return;
    arrivals->backoff = FL_MIN(FL_MAX(arrivals->backoff, 1) * BACKOFF_FACTOR, LONGEST_BACKOFF);
    arrivals->to_sleep_through = arrivals->backoff;
}

void fl_arrivals_poll(struct fl_arrivals *arrivals, int fd, int64_t deadline_ns)
{
    const int64_t now_ns = fl_now_ns();
    if (fl_arrivals_is_due(arrivals, now_ns, &deadline_ns)) {
        sched_yield();
        fl_arrivals_note_yield(arrivals, fl_now_ns() - now_ns);
        return;
    }
    const struct timespec left =
        fl_timespec_of(FL_CLAMP(deadline_ns - now_ns, 0, 3600 * FL_NS_PER_S));
    ppoll(&(struct pollfd){fd, POLLIN}, 1, &left, NULL);
}
