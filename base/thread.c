#include "base/thread.h"

#include <sched.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"

int fl_thread_start(struct fl_thread *thread, const char *name, void *(*run)(void *), void *context,
                    struct fl_error *error)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int failure = pthread_create(&thread->id, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        return fl_fail(error, -failure, "cannot start the thread %s: %s", name, strerror(failure));

    thread->started = true;
    pthread_setname_np(thread->id, name);
    return 0;
}

void fl_thread_join(struct fl_thread *thread)
{
    if (thread->started)
        pthread_join(thread->id, NULL);
    thread->started = false;
}

int fl_core_count(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

void fl_monitor_init(struct fl_monitor *monitor, bool spin)
{
    *monitor = (struct fl_monitor){.mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP, .spin = spin};
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&monitor->changed, &attributes);
    pthread_condattr_destroy(&attributes);
}

void fl_monitor_destroy(struct fl_monitor *monitor)
{
    pthread_cond_destroy(&monitor->changed);
    pthread_mutex_destroy(&monitor->mutex);
}

void fl_monitor_enter(struct fl_monitor *monitor)
{
    pthread_mutex_lock(&monitor->mutex);
}

void fl_monitor_leave(struct fl_monitor *monitor)
{
    pthread_mutex_unlock(&monitor->mutex);
}

void fl_monitor_leave_changed(struct fl_monitor *monitor)
{
    /* From inside, so that a waiter who then frees the monitor cannot be ahead of this call. */
    monitor->changes++;
    pthread_cond_broadcast(&monitor->changed);
    pthread_mutex_unlock(&monitor->mutex);
}

/* Returns how long its last yield took. */
static int64_t spin(struct fl_monitor *monitor, int64_t deadline_ns)
{
    const unsigned seen = monitor->changes;
    pthread_mutex_unlock(&monitor->mutex);
    /* Yielding costs little on a core of its own, and on a shared one lets the awaited work run. */
    int64_t now_ns = fl_now_ns(), before_ns = now_ns;
    while (monitor->changes == seen && now_ns < deadline_ns) {
        before_ns = now_ns;
        sched_yield();
        now_ns = fl_now_ns();
    }
    pthread_mutex_lock(&monitor->mutex);
    return now_ns - before_ns;
}

bool fl_monitor_wait(struct fl_monitor *monitor, int64_t deadline_ns)
{
    if (fl_now_ns() >= deadline_ns)
        return false;

    const struct timespec deadline = fl_timespec_of(deadline_ns);
    if (monitor->spin)
        spin(monitor, deadline_ns);
    else if (deadline_ns == FL_FOREVER)
        pthread_cond_wait(&monitor->changed, &monitor->mutex);
    else
        pthread_cond_timedwait(&monitor->changed, &monitor->mutex, &deadline);
    return true;
}

void fl_monitor_await(struct fl_monitor *monitor, struct fl_arrivals *arrivals, int64_t deadline_ns)
{
    if (fl_arrivals_is_due(arrivals, fl_now_ns(), &deadline_ns))
        fl_arrivals_note_yield(arrivals, spin(monitor, deadline_ns));
    else
        fl_monitor_wait(monitor, deadline_ns);
}
