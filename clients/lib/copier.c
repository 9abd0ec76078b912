#include "clients/lib/copier.h"

#include <string.h>
#include <unistd.h>

#include "base/common.h"

enum {
    /* A smaller frame is copied in the time that threads take to wake. */
    LEAST_SHARED_BYTES = 1 << 20,
    SHARE_BYTES = 256 << 10,
    MOST_THREADS = 8,
};

struct copy {
    char *to;
    const char *from;
    size_t bytes;
};

/* Not with streaming stores: those are faster by themselves, but the GPU then reads the frame from
 * memory and not from the cache, which slows the upload by a quarter. */
static void copy_share(void *context, int share, int member)
{
    (void)member;
    const struct copy *copy = context;
    const size_t first = (size_t)share * SHARE_BYTES;
    memcpy(copy->to + first, copy->from + first, FL_MIN(copy->bytes - first, SHARE_BYTES));
}

void fl_copier_copy(struct fl_copier *copier, void *to, const void *from, size_t bytes)
{
    if (bytes < LEAST_SHARED_BYTES) {
        memcpy(to, from, bytes);
        return;
    }
    if (copier->process != getpid()) {
        /* Half of the cores are left to the daemon, but even of two both are worth having. */
        const int cores = fl_core_count();
        const int threads = FL_CLAMP(cores / 2, FL_MIN(cores, 2), MOST_THREADS);
        fl_thread_pool_init(&copier->pool, "fluorod-copy", threads, false);
        copier->process = getpid();
    }
    fl_thread_pool_run(&copier->pool, (int)FL_DIVIDE_UP(bytes, SHARE_BYTES), copy_share,
                       &(struct copy){to, from, bytes});
}

void fl_copier_destroy(struct fl_copier *copier)
{
    if (copier->process == getpid())
        fl_thread_pool_destroy(&copier->pool);
}
