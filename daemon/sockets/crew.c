#include "daemon/sockets/crew.h"

#include <sched.h>

#include "base/common.h"

enum {
    /* More would mostly wait for memory. */
    USUAL_SIZE = 8,
    /* A smaller share is done sooner than a thread wakes. */
    LEAST_SHARE_BYTES = 256 << 10,
};

void fl_crew_init(struct fl_crew *crew, int size)
{
    cpu_set_t cpus;
    if (size == 0)
        size = sched_getaffinity(0, sizeof cpus, &cpus) ? 1 : FL_MIN(CPU_COUNT(&cpus), USUAL_SIZE);
    *crew = (struct fl_crew){.size = size};
    fl_monitor_init(&crew->monitor, false);
}

void fl_crew_destroy(struct fl_crew *crew)
{
    if (crew->size == 0)
        return;
    fl_monitor_enter(&crew->monitor);
    crew->stopping = true;
    fl_monitor_leave_changed(&crew->monitor);
    for (int i = 0; i < crew->size - 1; i++)
        fl_thread_join(&crew->helpers[i]);
    fl_monitor_destroy(&crew->monitor);
}

/* Several shares a thread, so that one which wakes late does not hold up the frame. */
size_t fl_crew_share_bytes(const struct fl_crew *crew, size_t bytes)
{
    const size_t shares = (size_t)crew->size * (FL_MAX_SHARES / FL_MAX_CODEC_THREADS);
    const size_t even = FL_ROUND_UP(FL_DIVIDE_UP(bytes, shares), FL_SLICE_STEP_BYTES);
    return FL_MAX(even, (size_t)LEAST_SHARE_BYTES);
}

/* Called and left inside the monitor. */
static void take_shares(struct fl_crew *crew)
{
    while (crew->taken < crew->shares) {
        const int share = crew->taken++;
        fl_monitor_leave(&crew->monitor);
        crew->work(crew->context, share);
        fl_monitor_enter(&crew->monitor);
        crew->done++;
    }
}

static void *help(void *context)
{
    struct fl_crew *crew = context;
    fl_monitor_enter(&crew->monitor);
    while (!crew->stopping) {
        if (crew->taken == crew->shares) {
            fl_monitor_wait(&crew->monitor, FL_FOREVER);
            continue;
        }
        take_shares(crew);
        if (crew->done == crew->shares) {
            fl_monitor_leave_changed(&crew->monitor);
            fl_monitor_enter(&crew->monitor);
        }
    }
    fl_monitor_leave(&crew->monitor);
    return NULL;
}

void fl_crew_run(struct fl_crew *crew, int shares, fl_crew_work *work, void *context)
{
    if (shares == 1) {
        work(context, 0);
        return;
    }
    /* The work of a helper that cannot start falls to the others. */
    for (int i = 0; !crew->started && i < crew->size - 1; i++)
        (void)fl_thread_start(&crew->helpers[i], "fl-codec", help, crew, NULL);
    crew->started = true;

    fl_monitor_enter(&crew->monitor);
    crew->work = work;
    crew->context = context;
    crew->shares = shares;
    crew->taken = crew->done = 0;
    fl_monitor_leave_changed(&crew->monitor);

    fl_monitor_enter(&crew->monitor);
    take_shares(crew);
    while (crew->done < shares)
        fl_monitor_wait(&crew->monitor, FL_FOREVER);
    fl_monitor_leave(&crew->monitor);
}
