/* Copies a caller's frame into a transport's buffer. One thread moves a fifth of what the link to a
 * GPU carries, so several share a large frame. */
#ifndef FL_CLIENTS_LIB_COPIER_H
#define FL_CLIENTS_LIB_COPIER_H

#include <sys/types.h>

#include "base/thread_pool.h"

/* Starts zeroed, and gets its threads with the first large frame. */
struct fl_copier {
    struct fl_thread_pool pool;
    pid_t process; /* that has the threads: a forked child needs its own */
};

void fl_copier_copy(struct fl_copier *copier, void *to, const void *from, size_t bytes);
void fl_copier_destroy(struct fl_copier *copier);

#endif
