#include "streams/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

static void *map_private(size_t size)
{
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data != MAP_FAILED)
        madvise(data, size, MADV_HUGEPAGE);
    return data;
}

static void *map_shared(size_t size, enum fl_sharing sharing, int *fd)
{
    *fd = memfd_create("fluorod-cell", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    /* Not ftruncate, which would leave running out of memory to a SIGBUS at first touch. */
    if (*fd < 0 || fallocate(*fd, 0, 0, (off_t)size) < 0)
        return MAP_FAILED;
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, *fd, 0);
    if (data == MAP_FAILED)
        return data;

    /* Our own mapping stays writable. Kernels before 5.1 lack this seal, and go without. */
    if (sharing == FL_SHARED_READABLE)
        fcntl(*fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
    if (fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        return data;
    munmap(data, size);
    return MAP_FAILED;
}

int fl_shared_map(struct fl_shared_block *block, size_t bytes, int *fd, struct fl_error *error)
{
    const size_t size = FL_ROUND_UP(bytes, (size_t)sysconf(_SC_PAGESIZE));
    void *data = map_shared(size, FL_SHARED_WRITABLE, fd);
    if (data != MAP_FAILED) {
        *block = (struct fl_shared_block){data, size};
        return 0;
    }
    fl_error_set(error, "no shared memory of %zu bytes: %s", size, strerror(errno));
    if (*fd >= 0)
        close(*fd);
    return -ENOMEM;
}

int fl_buffer_map(struct fl_buffer *buffer, struct fl_device *device, size_t bytes,
                  enum fl_sharing sharing, struct fl_error *error)
{
    static _Atomic uint64_t identities;
    const size_t size = FL_ROUND_UP(bytes, (size_t)sysconf(_SC_PAGESIZE));

    int fd = -1;
    void *view = NULL;
    void *data = sharing == FL_PRIVATE ? map_private(size) : map_shared(size, sharing, &fd);
    const int rc = data == MAP_FAILED ? fl_fail(error, -ENOMEM, "no buffer of %zu bytes: %s", size,
                                                strerror(errno))
                                      : device->pin(device, data, size, &view, error);
    if (rc < 0) {
        if (data != MAP_FAILED)
            munmap(data, size);
        if (fd >= 0)
            close(fd);
        return rc;
    }

    buffer->data = data;
    buffer->view = view;
    buffer->size = size;
    buffer->fd = fd;
    buffer->identity = ++identities;
    buffer->device = device;
    device->pinned_bytes += size;
    return 0;
}

int fl_buffer_add_block(struct fl_buffer *buffer, struct fl_error *error)
{
    if (buffer->block)
        return 0;
    void *block;
    FL_TRY(buffer->device->allocate(buffer->device, buffer->size, &block, error));
    buffer->block = block;
    buffer->device->device_bytes += buffer->size;
    return 0;
}

void fl_buffer_unmap(struct fl_buffer *buffer)
{
    if (!buffer->data)
        return;
    if (buffer->block) {
        buffer->device->free(buffer->device, buffer->block, buffer->size);
        buffer->device->device_bytes -= buffer->size;
    }
    buffer->device->unpin(buffer->device, buffer->data);
    buffer->device->pinned_bytes -= buffer->size;
    munmap(buffer->data, buffer->size);
    if (buffer->fd >= 0)
        close(buffer->fd);
    buffer->data = buffer->block = NULL;
    buffer->size = 0;
}

/* What only the GPU reads is written past the cache, which also spares reading what it held. */
static void copy_row(char *to, const char *from, size_t bytes, bool past_cache)
{
    size_t streamed = 0;
#ifdef __SSE2__
    if (past_cache && (uintptr_t)to % sizeof(__m128i) == 0) {
        streamed = bytes / sizeof(__m128i) * sizeof(__m128i);
#pragma GCC unroll 4
        for (size_t i = 0; i < bytes / sizeof(__m128i); i++)
            _mm_stream_si128((__m128i *)to + i, _mm_loadu_si128((const __m128i_u *)from + i));
    }
#else
    (void)past_cache;
#endif
    memcpy(to + streamed, from + streamed, bytes - streamed);
}

void fl_area_fill(struct fl_area area, const void *from)
{
    if (area.pitch == area.row_bytes) {
        area.row_bytes *= (size_t)area.rows;
        area.rows = 1;
    }
    const bool past_cache = !area.buffer->device->shares_memory;
    for (int y = 0; y < area.rows; y++)
        copy_row(fl_area_row(area, y), (const char *)from + y * area.row_bytes, area.row_bytes,
                 past_cache);
#ifdef __SSE2__
    if (past_cache)
        _mm_sfence();
#endif
}

void fl_buffer_fill(struct fl_buffer *buffer, const void *from, size_t bytes)
{
    fl_area_fill((struct fl_area){buffer, 0, bytes, bytes, 1}, from);
}

struct fl_buffer *fl_buffer_hold(struct fl_buffer *buffer)
{
    buffer->holders++;
    return buffer;
}

void fl_buffer_release(struct fl_buffer *buffer)
{
    if (buffer && atomic_fetch_sub(&buffer->holders, 1) == 1)
        buffer->returned(buffer);
}
