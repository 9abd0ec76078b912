/* Detectors keep time, so a thread can be awake when the next frame is due. Waking one from sleep
 * takes up to a tenth of a millisecond, and a frame passes through several.
 *
 * A thread that has seen steady arrivals gets up just before the next and polls until just after.
 * At 30 frames/s that costs it 2 % of a core, and up to 8 % if they jitter by a millisecond. At
 * high rates, or without a period, it only sleeps.
 *
 * On a busy host, polling does harm: the scheduler lets a thread that wakes go first, but one that
 * has yielded waits for milliseconds. After such a wait it sleeps through some arrivals, and
 * through many more if that happens again. */
#ifndef FL_BASE_ARRIVALS_H
#define FL_BASE_ARRIVALS_H

#include <stdbool.h>
#include <stdint.h>

/* Starts zeroed, and belongs to one thread. */
struct fl_arrivals {
    int64_t last_ns, period_ns, jitter_ns;
    int steadiness;
    bool prepared;        /* for the next arrival */
    int to_sleep_through; /* arrivals */
    int backoff;          /* what that was set to last, and fades while polling goes well */
};

void fl_arrivals_add(struct fl_arrivals *arrivals, int64_t now_ns);

/* Returns true to poll, or false to sleep, until the deadline, which it may bring forward. */
bool fl_arrivals_is_due(const struct fl_arrivals *arrivals, int64_t now_ns, int64_t *deadline_ns);

/* Returns true once before an arrival: when awake for it, with time left for a little work. */
bool fl_arrivals_may_prepare(struct fl_arrivals *arrivals, int64_t now_ns);

/* Tells how long the thread was away when it yielded between two polls. */
void fl_arrivals_note_yield(struct fl_arrivals *arrivals, int64_t away_ns);

/* Waits like that for a descriptor to be readable. May return early. */
void fl_arrivals_poll(struct fl_arrivals *arrivals, int fd, int64_t deadline_ns);

#endif
