#include "daemon/sockets/codec_threads.h"

#include <sched.h>

#include "base/common.h"

enum {
    /* More would mostly wait for memory. */
    USUAL_SIZE = 8,
    /* A smaller share is done sooner than a thread wakes. */
    LEAST_SHARE_BYTES = 256 << 10,
};

void fl_codec_threads_init(struct fl_thread_pool *threads, int size)
{
    cpu_set_t cpus;
    if (size == 0)
        size = sched_getaffinity(0, sizeof cpus, &cpus) ? 1 : FL_MIN(CPU_COUNT(&cpus), USUAL_SIZE);
    fl_thread_pool_init(threads, "fl-codec", size, false);
}

/* Several shares a thread, so that one which wakes late does not hold up the frame. */
size_t fl_codec_threads_share_bytes(const struct fl_thread_pool *threads, size_t bytes)
{
    const size_t shares = (size_t)threads->size * (FL_MAX_SHARES / FL_MAX_CODEC_THREADS);
    const size_t even = FL_ROUND_UP(FL_DIVIDE_UP(bytes, shares), FL_SLICE_STEP_BYTES);
    return FL_MAX(even, (size_t)LEAST_SHARE_BYTES);
}
