#include "streams/workers.h"

#include <errno.h>
#include <stdlib.h>

#include "base/thread.h"

enum {
    /* Smaller shares cost more in aprons and wake-ups than they gain. */
    LEAST_SHARE = 32,
    /* More than one, so that a worker whose core is taken away does not hold up the frame. */
    SHARES_PER_WORKER = 4,
};

struct worker {
    struct fl_workers *all;
    struct fl_thread thread;
    void *scratch;
};

struct fl_workers {
    struct fl_monitor monitor;
    const struct fl_cpu_kernel *kernel;
    const struct fl_job *job;
    int next, last, share; /* items */
    int busy;              /* workers that have a share in hand */
    bool stopping;

    size_t scratch_bytes;
    int count;
    struct worker each[];
};

/* Called and left inside the monitor. */
static void take_shares(struct worker *worker)
{
    struct fl_workers *all = worker->all;
    while (all->next < all->last) {
        const int first = all->next, last = FL_MIN(first + all->share, all->last);
        all->next = last;
        all->busy++;
        fl_monitor_leave(&all->monitor);
        all->kernel->run(all->job, first, last, worker->scratch);
        fl_monitor_enter(&all->monitor);
        all->busy--;
    }
}

static void *work(void *context)
{
    struct worker *worker = context;
    struct fl_workers *all = worker->all;

    fl_monitor_enter(&all->monitor);
    while (!all->stopping) {
        if (all->next == all->last) {
            fl_monitor_wait(&all->monitor, FL_FOREVER);
            continue;
        }
        take_shares(worker);
        if (all->busy == 0) {
            fl_monitor_leave_changed(&all->monitor);
            fl_monitor_enter(&all->monitor);
        }
    }
    fl_monitor_leave(&all->monitor);
    return NULL;
}

int fl_workers_create(struct fl_workers **out, int count, bool spin, struct fl_error *error)
{
    struct fl_workers *all = calloc(1, sizeof *all + count * sizeof *all->each);
    if (!all)
        return fl_fail(error, -ENOMEM, "no memory for the workers");
    fl_monitor_init(&all->monitor, spin);
    all->count = count;

    int rc = 0;
    for (int i = 0; rc == 0 && i < count; i++) {
        all->each[i].all = all;
        if (i > 0)
            rc = fl_thread_start(&all->each[i].thread, "fl-worker", work, &all->each[i], error);
    }
    if (rc < 0)
        fl_workers_destroy(all);
    else
        *out = all;
    return rc;
}

void fl_workers_destroy(struct fl_workers *all)
{
    if (!all)
        return;
    fl_monitor_enter(&all->monitor);
    all->stopping = true;
    fl_monitor_leave_changed(&all->monitor);
    for (int i = 0; i < all->count; i++) {
        fl_thread_join(&all->each[i].thread);
        free(all->each[i].scratch);
    }
    fl_monitor_destroy(&all->monitor);
    free(all);
}

static int grow_scratch(struct fl_workers *all, size_t bytes, struct fl_error *error)
{
    if (bytes <= all->scratch_bytes)
        return 0;
    all->scratch_bytes = 0;
    for (int i = 0; i < all->count; i++) {
        free(all->each[i].scratch);
        all->each[i].scratch = aligned_alloc(64, FL_ROUND_UP(bytes, 64));
        if (!all->each[i].scratch)
            return fl_fail(error, -ENOMEM, "no memory for the workers' rows");
    }
    all->scratch_bytes = bytes;
    return 0;
}

int fl_workers_run(struct fl_workers *all, const struct fl_cpu_kernel *kernel,
                   const struct fl_job *job, struct fl_error *error)
{
    const int rc = grow_scratch(all, kernel->scratch_bytes ? kernel->scratch_bytes(job) : 0, error);
    if (rc < 0)
        return rc;

    const int items = job->last - job->first;
    if (all->count == 1 || items <= LEAST_SHARE) {
        kernel->run(job, job->first, job->last, all->each[0].scratch);
    } else {
        fl_monitor_enter(&all->monitor);
        all->kernel = kernel;
        all->job = job;
        all->next = job->first;
        all->last = job->last;
        all->share = FL_MAX(FL_DIVIDE_UP(items, all->count * SHARES_PER_WORKER), LEAST_SHARE);
        fl_monitor_leave_changed(&all->monitor);

        fl_monitor_enter(&all->monitor);
        take_shares(&all->each[0]);
        while (all->busy)
            fl_monitor_wait(&all->monitor, FL_FOREVER);
        fl_monitor_leave(&all->monitor);
    }
    if (kernel->finish)
        kernel->finish(job);
    return 0;
}
