/* Small things that every folder needs. */
#ifndef FL_BASE_COMMON_H
#define FL_BASE_COMMON_H

#include <stdint.h>
#include <time.h>

#define FL_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define FL_MIN(a, b) ((a) < (b) ? (a) : (b))
#define FL_MAX(a, b) ((a) > (b) ? (a) : (b))
#define FL_CLAMP(value, low, high) FL_MIN(FL_MAX(value, low), high)
#define FL_DIVIDE_UP(value, divisor) (((value) + (divisor)-1) / (divisor))
#define FL_ROUND_UP(value, step) (FL_DIVIDE_UP(value, step) * (step))

#define FL_NS_PER_MS INT64_C(1000000)
#define FL_NS_PER_S INT64_C(1000000000)

/* The monotonic clock, which all processes of a host share. */
static inline int64_t fl_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * FL_NS_PER_S + now.tv_nsec;
}

#endif
