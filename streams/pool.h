/* A bounded set of buffers, sized for the frames actually seen. One thread takes; any returns. */
#ifndef FL_STREAMS_POOL_H
#define FL_STREAMS_POOL_H

#include "streams/buffer.h"

enum {
    FL_MAX_POOL_BUFFERS = 1024
};

struct fl_pool;

/* `usual` buffers get their memory together, when frames first come or grow, so that later frames
 * do not wait for it. The rest, up to `limit`, get theirs when a backlog first needs them. */
int fl_pool_create(struct fl_pool **out, struct fl_device *device, int usual, int limit,
                   enum fl_sharing sharing, struct fl_error *error);
/* All buffers must be back. */
void fl_pool_destroy(struct fl_pool *pool);

/* Raises or lowers the limit, for a borrower who comes or goes. Any thread. */
void fl_pool_extend(struct fl_pool *pool, int more);
/* For the taker, before each frame: so many buffers of its size count as one. Buffers keep
 * their memory, so a return to an earlier size pins nothing. */
void fl_pool_scale(struct fl_pool *pool, int scale);
/* Whether a taker would have to wait. Any thread. */
bool fl_pool_is_exhausted(struct fl_pool *pool);

/* Gives a buffer of at least `bytes`, with one hold on it. Returns 0, -EAGAIN if none came back by
 * the deadline, or an error of the device. */
int fl_pool_take(struct fl_pool *pool, size_t bytes, int64_t deadline_ns, struct fl_buffer **out,
                 struct fl_error *error);

#endif
