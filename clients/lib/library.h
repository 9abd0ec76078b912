/* What all parts of the library share: the error that callers read, deadlines and endpoints. */
#ifndef FL_CLIENTS_LIB_LIBRARY_H
#define FL_CLIENTS_LIB_LIBRARY_H

#include <stddef.h>

#include "base/common.h"
#include "proto/wire/endpoint.h"

enum {
    FL_MAX_LANES = 32 /* connections that make one stream */
};

struct fl_lanes {
    struct fl_endpoint endpoints[FL_MAX_LANES];
    int count;
    bool spin, lossless;
};

/* This thread's error, which fluorod_last_error() shows. */
struct fl_error *fl_last_error(void);

#define fl_report(code, ...) fl_fail(fl_last_error(), code, __VA_ARGS__)

/* Checks the arguments that open a sender or a receiver. Returns 0 or -EINVAL. */
int fl_lanes_parse(struct fl_lanes *lanes, const char *const *texts, size_t count, unsigned flags,
                   enum fl_direction direction);

/* A deadline is a time of fl_now_ns(). */
#define FL_NEVER INT64_MAX

static inline int64_t fl_deadline_in(int timeout_ms)
{
    return timeout_ms < 0 ? FL_NEVER : fl_now_ns() + timeout_ms * FL_NS_PER_MS;
}

/* What is left, as poll() and ZeroMQ take it: rounded up, and -1 for never. */
static inline int fl_deadline_left_ms(int64_t deadline)
{
    if (deadline == FL_NEVER)
        return -1;
    const int64_t left_ns = deadline - fl_now_ns();
    return left_ns > 0 ? (int)FL_DIVIDE_UP(left_ns, FL_NS_PER_MS) : 0;
}

void fl_sleep_ms(int ms);

#endif
