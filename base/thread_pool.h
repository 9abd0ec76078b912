/* Threads that share one piece of work with the thread that owns them. */
#ifndef FL_BASE_THREAD_POOL_H
#define FL_BASE_THREAD_POOL_H

#include "base/thread.h"

/* `member` tells which thread runs the share: 0 is the owner, and all are below the pool's size. */
typedef void fl_thread_pool_work(void *context, int share, int member);

struct fl_thread_pool {
    const char *name; /* of the threads */
    int size;         /* with the owner */
    struct fl_pool_thread *helpers;

    struct fl_monitor monitor;
    fl_thread_pool_work *work;
    void *context;
    int shares, taken, done;
    bool stopping;
};

/* Starts no thread yet. */
void fl_thread_pool_init(struct fl_thread_pool *pool, const char *name, int size, bool spin);
/* Does nothing for one that is still zeroed. */
void fl_thread_pool_destroy(struct fl_thread_pool *pool);

/* Starts the threads now, for an owner who wants to know that they are there. */
int fl_thread_pool_start(struct fl_thread_pool *pool, struct fl_error *error);
/* Returns when all shares are done. Starts the threads when they are first needed; the work of one
 * that cannot start falls to the others. */
void fl_thread_pool_run(struct fl_thread_pool *pool, int shares, fl_thread_pool_work *work,
                        void *context);

#endif
