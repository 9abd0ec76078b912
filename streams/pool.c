#include "streams/pool.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/thread.h"

struct fl_pool {
    struct fl_device *device;
    enum fl_sharing sharing;
    int usual;

    struct fl_monitor monitor;
    int limit;
    _Atomic int scale; /* only the taker writes it */
    /* A stack, so that the buffers in use stay few and warm, and the rest never get memory. */
    int free_count;
    struct fl_buffer *free[FL_MAX_POOL_BUFFERS];
    struct fl_buffer buffers[FL_MAX_POOL_BUFFERS];
};

static void put_back(struct fl_buffer *buffer)
{
    struct fl_pool *pool = buffer->owner;
    fl_monitor_enter(&pool->monitor);
    pool->free[pool->free_count++] = buffer;
    fl_monitor_leave_changed(&pool->monitor);
}

int fl_pool_create(struct fl_pool **out, struct fl_device *device, int usual, int limit,
                   enum fl_sharing sharing, struct fl_error *error)
{
    struct fl_pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return fl_fail(error, -ENOMEM, "no memory for a pool");
    pool->device = device;
    pool->sharing = sharing;
    pool->usual = usual;
    pool->limit = limit;
    pool->scale = 1;
    fl_monitor_init(&pool->monitor, false);
    for (int i = FL_MAX_POOL_BUFFERS - 1; i >= 0; i--) {
        pool->buffers[i] = (struct fl_buffer){.returned = put_back, .owner = pool, .index = i};
        pool->free[pool->free_count++] = &pool->buffers[i];
    }
    *out = pool;
    return 0;
}

void fl_pool_destroy(struct fl_pool *pool)
{
    if (!pool)
        return;
    for (int i = 0; i < FL_MAX_POOL_BUFFERS; i++)
        fl_buffer_unmap(&pool->buffers[i]);
    fl_monitor_destroy(&pool->monitor);
    free(pool);
}

void fl_pool_extend(struct fl_pool *pool, int more)
{
    fl_monitor_enter(&pool->monitor);
    pool->limit += more;
    fl_monitor_leave_changed(&pool->monitor);
}

/* Inside the monitor. */
static bool has_spare(const struct fl_pool *pool)
{
    return pool->free_count > FL_MAX(FL_MAX_POOL_BUFFERS - pool->limit * pool->scale, 0);
}

bool fl_pool_is_exhausted(struct fl_pool *pool)
{
    fl_monitor_enter(&pool->monitor);
    const bool exhausted = !has_spare(pool);
    fl_monitor_leave(&pool->monitor);
    return exhausted;
}

/* Inside the monitor. Takes the topmost buffer that is large enough, or else the largest. So no
 * more buffers grow to a size than may be taken at once for it, and none ever has to shrink. */
static struct fl_buffer *pick(struct fl_pool *pool, size_t bytes)
{
    const int top = --pool->free_count;
    int best = top;
    for (int i = top - 1; i >= 0 && pool->free[best]->size < bytes; i--)
        if (pool->free[i]->size > pool->free[best]->size)
            best = i;
    struct fl_buffer *buffer = pool->free[best];
    for (int i = best; i < top; i++)
        pool->free[i] = pool->free[i + 1];
    return buffer;
}

static struct fl_buffer *pop(struct fl_pool *pool, size_t bytes, int64_t deadline_ns)
{
    struct fl_buffer *buffer = NULL;
    fl_monitor_enter(&pool->monitor);
    do {
        if (has_spare(pool))
            buffer = pick(pool, bytes);
    } while (!buffer && fl_monitor_wait(&pool->monitor, deadline_ns));
    fl_monitor_leave(&pool->monitor);
    return buffer;
}

void fl_pool_scale(struct fl_pool *pool, int scale)
{
    atomic_store_explicit(&pool->scale, scale, memory_order_relaxed);
}

static int fit(struct fl_pool *pool, struct fl_buffer *buffer, size_t bytes, struct fl_error *error)
{
    if (buffer->size >= bytes)
        return 0;
    fl_buffer_unmap(buffer);
    return fl_buffer_map(buffer, pool->device, bytes, pool->sharing, error);
}

/* A lack of memory is left for the frame that needs the buffer. Returns 0 or -EIO. */
static int fit_the_usual(struct fl_pool *pool, size_t bytes, struct fl_error *error)
{
    struct fl_buffer *taken[FL_MAX_POOL_BUFFERS];
    int count = 0, rc = 0, lacking = pool->usual * pool->scale;
    for (int i = 0; i < FL_MAX_POOL_BUFFERS; i++)
        lacking -= pool->buffers[i].size >= bytes;
    for (; rc == 0 && lacking > 0 && (taken[count] = pop(pool, bytes, 0)); count++) {
        lacking -= taken[count]->size < bytes;
        rc = fit(pool, taken[count], bytes, error);
    }
    while (count)
        put_back(taken[--count]);
    return rc == -EIO ? rc : 0;
}

int fl_pool_take(struct fl_pool *pool, size_t bytes, int64_t deadline_ns, struct fl_buffer **out,
                 struct fl_error *error)
{
    struct fl_buffer *buffer = pop(pool, bytes, deadline_ns);
    if (!buffer)
        return -EAGAIN;

    const bool grows = buffer->size < bytes;
    int rc = fit(pool, buffer, bytes, error);
    if (rc == 0 && grows)
        rc = fit_the_usual(pool, bytes, error);
    if (rc < 0) {
        put_back(buffer);
        return rc;
    }
    *out = fl_buffer_hold(buffer);
    return 0;
}
