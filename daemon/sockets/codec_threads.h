/* How one frame's compression is shared among a socket's threads. Plain streams start none. */
#ifndef FL_DAEMON_SOCKETS_CODEC_THREADS_H
#define FL_DAEMON_SOCKETS_CODEC_THREADS_H

#include "base/thread_pool.h"
#include "proto/wire/endpoint.h"

enum {
    FL_MAX_SHARES = 4 * FL_MAX_CODEC_THREADS
};

/* A size of 0 goes by the number of cores. */
void fl_codec_threads_init(struct fl_thread_pool *threads, int size);

/* A multiple of FL_SLICE_STEP_BYTES that cuts `bytes` into at most FL_MAX_SHARES. */
size_t fl_codec_threads_share_bytes(const struct fl_thread_pool *threads, size_t bytes);

#endif
