/* The clocks beside that of fl_now_ns(), in nanoseconds like it. */
#ifndef FL_BASE_CLOCK_H
#define FL_BASE_CLOCK_H

#include "base/common.h"

/* 0 for a clock that is gone, as that of a thread which has ended. */
static inline int64_t fl_clock_ns(clockid_t clock)
{
    struct timespec now;
    return clock_gettime(clock, &now) == 0 ? now.tv_sec * FL_NS_PER_S + now.tv_nsec : 0;
}

/* Since 1970. It may jump, so it dates things and times none. */
static inline int64_t fl_date_ns(void)
{
    return fl_clock_ns(CLOCK_REALTIME);
}

static inline struct timespec fl_timespec_of(int64_t ns)
{
    return (struct timespec){ns / FL_NS_PER_S, ns % FL_NS_PER_S};
}

#endif
