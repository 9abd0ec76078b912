/* Compiled kernels, and a directory that keeps them from one start to the next.
 *
 * The cache only saves time, so nothing fails for it: a file that is damaged, or a directory that
 * cannot be written or that others could write, is as good as none. Any thread, and any number of
 * processes at once. */
#ifndef FL_STREAMS_JIT_CUBIN_H
#define FL_STREAMS_JIT_CUBIN_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

#define FL_CUBIN_CACHE_BYTES ((size_t)32 << 20)

struct fl_cubin {
    char *data; /* from malloc */
    size_t bytes;
};

/* Where systemd or the XDG specification has the cache. Returns false if neither says. */
bool fl_cubin_cache_path(char *path, size_t size);

/* `key` is all that the cubin depends on. */
bool fl_cubin_find(const char *directory, const char *key, struct fl_cubin *cubin);

/* Makes the directory if need be, and then removes the files that were used longest ago until all
 * fit in FL_CUBIN_CACHE_BYTES. */
int fl_cubin_store(const char *directory, const char *key, struct fl_cubin cubin,
                   struct fl_error *error);

#endif
