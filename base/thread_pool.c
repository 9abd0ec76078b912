#include "base/thread_pool.h"

#include <errno.h>
#include <stdlib.h>

struct fl_pool_thread {
    struct fl_thread_pool *pool;
    struct fl_thread thread;
};

void fl_thread_pool_init(struct fl_thread_pool *pool, const char *name, int size, bool spin)
{
    *pool = (struct fl_thread_pool){.name = name, .size = size};
    fl_monitor_init(&pool->monitor, spin);
}

void fl_thread_pool_destroy(struct fl_thread_pool *pool)
{
    if (pool->size == 0)
        return;
    fl_monitor_enter(&pool->monitor);
    pool->stopping = true;
    fl_monitor_leave_changed(&pool->monitor);
    for (int member = 1; pool->helpers && member < pool->size; member++)
        fl_thread_join(&pool->helpers[member].thread);
    free(pool->helpers);
    fl_monitor_destroy(&pool->monitor);
}

/* Called and left inside the monitor. */
static void take_shares(struct fl_thread_pool *pool, int member)
{
    while (pool->taken < pool->shares) {
        const int share = pool->taken++;
        fl_monitor_leave(&pool->monitor);
        pool->work(pool->context, share, member);
        fl_monitor_enter(&pool->monitor);
        pool->done++;
    }
}

static void *help(void *context)
{
    const struct fl_pool_thread *helper = context;
    struct fl_thread_pool *pool = helper->pool;

    fl_monitor_enter(&pool->monitor);
    while (!pool->stopping) {
        if (pool->taken == pool->shares) {
            fl_monitor_wait(&pool->monitor, FL_FOREVER);
            continue;
        }
        take_shares(pool, (int)(helper - pool->helpers));
        if (pool->done == pool->shares) {
            fl_monitor_leave_changed(&pool->monitor);
            fl_monitor_enter(&pool->monitor);
        }
    }
    fl_monitor_leave(&pool->monitor);
    return NULL;
}

int fl_thread_pool_start(struct fl_thread_pool *pool, struct fl_error *error)
{
    if (pool->helpers)
        return 0;
    pool->helpers = calloc(pool->size, sizeof *pool->helpers);
    if (!pool->helpers)
        return fl_fail(error, -ENOMEM, "no memory for the threads %s", pool->name);

    int rc = 0;
    for (int member = 1; rc == 0 && member < pool->size; member++) {
        struct fl_pool_thread *helper = &pool->helpers[member];
        helper->pool = pool;
        rc = fl_thread_start(&helper->thread, pool->name, help, helper, error);
    }
    return rc;
}

void fl_thread_pool_run(struct fl_thread_pool *pool, int shares, fl_thread_pool_work *work,
                        void *context)
{
    if (shares == 1) {
        work(context, 0, 0);
        return;
    }
    (void)fl_thread_pool_start(pool, NULL);

    fl_monitor_enter(&pool->monitor);
    pool->work = work;
    pool->context = context;
    pool->shares = shares;
    pool->taken = pool->done = 0;
    fl_monitor_leave_changed(&pool->monitor);

    fl_monitor_enter(&pool->monitor);
    take_shares(pool, 0);
    while (pool->done < shares)
        fl_monitor_wait(&pool->monitor, FL_FOREVER);
    fl_monitor_leave(&pool->monitor);
}
