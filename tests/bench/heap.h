#ifndef FL_TESTS_BENCH_HEAP_H
#define FL_TESTS_BENCH_HEAP_H

#include <malloc.h>

/* libzmq's large messages are then reused from one heap, and not mapped and faulted in anew. Call
 * it before any thread starts. */
static inline void keep_freed_memory(void)
{
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_ARENA_MAX, 1);
}

#endif
