/* Threads, and the one way in which they wait for each other. */
#ifndef FL_BASE_THREAD_H
#define FL_BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/arrivals.h"
#include "base/error.h"

#define FL_FOREVER INT64_MAX

struct fl_thread {
    pthread_t id;
    bool started;
};

/* Starts a thread that takes no signals. `name` has at most 15 bytes. */
int fl_thread_start(struct fl_thread *thread, const char *name, void *(*run)(void *), void *context,
                    struct fl_error *error);
/* Does nothing for one that never started. */
void fl_thread_join(struct fl_thread *thread);

/* How many cores the calling thread may run on. */
int fl_core_count(void);

/* A lock, and a way to wait until what it guards has changed. */
struct fl_monitor {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    _Atomic unsigned changes;
    bool spin; /* waiters keep their core, which saves them the time to wake up */
};

void fl_monitor_init(struct fl_monitor *monitor, bool spin);
void fl_monitor_destroy(struct fl_monitor *monitor);
void fl_monitor_enter(struct fl_monitor *monitor);
void fl_monitor_leave(struct fl_monitor *monitor);
/* Leaves, and wakes all who wait. */
void fl_monitor_leave_changed(struct fl_monitor *monitor);
/* From inside. May return early; returns false once the deadline, on fl_now_ns(), has passed. */
bool fl_monitor_wait(struct fl_monitor *monitor, int64_t deadline_ns);
/* The same for the next frame of a stream, which the caller gets up for when it is due. */
void fl_monitor_await(struct fl_monitor *monitor, struct fl_arrivals *arrivals,
                      int64_t deadline_ns);

#endif
