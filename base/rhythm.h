/* Detectors keep time, so a thread can be awake when the next frame is due. Waking one from sleep
 * takes up to a tenth of a millisecond, and a frame passes through several.
 *
 * A thread that has seen a steady beat gets up just before the next and polls until just after. At
 * 30 frames/s that costs it 2 % of a core, and up to 8 % if the beat jitters by a millisecond. At
 * high rates, or without a beat, it only sleeps. */
#ifndef FL_BASE_RHYTHM_H
#define FL_BASE_RHYTHM_H

#include <stdbool.h>
#include <stdint.h>

/* Starts zeroed, and belongs to one thread. */
struct fl_rhythm {
    int64_t last_ns, period_ns, jitter_ns;
    int steadiness;
    bool prepared; /* for the next beat */
};

void fl_rhythm_beat(struct fl_rhythm *rhythm, int64_t now_ns);

/* Returns true to poll, or false to sleep, until the deadline, which it may bring forward. */
bool fl_rhythm_is_due(const struct fl_rhythm *rhythm, int64_t now_ns, int64_t *deadline_ns);

/* Returns true once before a beat: when awake for it, with time left for a little work. */
bool fl_rhythm_may_prepare(struct fl_rhythm *rhythm, int64_t now_ns);

/* Waits like that for a descriptor to be readable. May return early. */
void fl_rhythm_poll(const struct fl_rhythm *rhythm, int fd, int64_t deadline_ns);

#endif
