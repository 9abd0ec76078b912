#include "streams/workers.h"

#include <errno.h>
#include <stdlib.h>

#include "base/thread_pool.h"

enum {
    /* Smaller shares cost more in aprons and wake-ups than they gain. */
    LEAST_SHARE = 32,
    /* More than one, so that a worker whose core is taken away does not hold up the frame. */
    SHARES_PER_WORKER = 4,
};

struct fl_workers {
    struct fl_thread_pool threads;
    size_t scratch_bytes;
    void *scratch[]; /* of each member */
};

struct task {
    const struct fl_cpu_kernel *kernel;
    const struct fl_job *job;
    int share_items;
    void *const *scratch;
};

int fl_workers_create(struct fl_workers **out, int count, bool spin, struct fl_error *error)
{
    struct fl_workers *all = calloc(1, sizeof *all + count * sizeof *all->scratch);
    if (!all)
        return fl_fail(error, -ENOMEM, "no memory for the workers");
    fl_thread_pool_init(&all->threads, "fl-worker", count, spin);

    const int rc = fl_thread_pool_start(&all->threads, error);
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
    for (int i = 0; i < all->threads.size; i++)
        free(all->scratch[i]);
    fl_thread_pool_destroy(&all->threads);
    free(all);
}

int fl_workers_reserve(struct fl_workers *all, const struct fl_cpu_kernel *kernel,
                       const struct fl_job *job, struct fl_error *error)
{
    const size_t bytes = kernel->scratch_bytes ? kernel->scratch_bytes(job) : 0;
    if (bytes <= all->scratch_bytes)
        return 0;
    all->scratch_bytes = 0;
    for (int i = 0; i < all->threads.size; i++) {
        free(all->scratch[i]);
        all->scratch[i] = aligned_alloc(64, FL_ROUND_UP(bytes, 64));
        if (!all->scratch[i])
            return fl_fail(error, -ENOMEM, "no memory for the workers' rows");
    }
    all->scratch_bytes = bytes;
    return 0;
}

static void run_share(void *context, int share, int member)
{
    const struct task *task = context;
    const int first = task->job->first + share * task->share_items;
    task->kernel->run(task->job, first, FL_MIN(first + task->share_items, task->job->last),
                      task->scratch[member]);
}

int fl_workers_run(struct fl_workers *all, const struct fl_cpu_kernel *kernel,
                   const struct fl_job *job, struct fl_error *error)
{
    if (job->only_if && !*job->only_if)
        return 0;
    FL_TRY(fl_workers_reserve(all, kernel, job, error));

    const int items = job->last - job->first, count = all->threads.size;
    const int even = FL_DIVIDE_UP(items, count == 1 ? 1 : count * SHARES_PER_WORKER);
    struct task task = {kernel, job, FL_MAX(even, LEAST_SHARE), all->scratch};
    fl_thread_pool_run(&all->threads, FL_MAX(FL_DIVIDE_UP(items, task.share_items), 1), run_share,
                       &task);
    if (kernel->finish)
        kernel->finish(job);
    return 0;
}
