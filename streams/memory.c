#include "streams/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"

/* Spare blocks are freed once they exceed those in use by this much, as when shapes change. */
#define SPARE_BYTES ((size_t)64 << 20)

struct block {
    struct block *next;
    void *address;
    size_t bytes;
    bool spare;
};

struct cache {
    struct fl_memory memory;
    struct fl_device *device;

    struct fl_monitor monitor;
    struct block *blocks;
    bool lost;
    struct fl_error fault;
};

static void free_blocks(struct fl_device *device, struct block *block)
{
    for (struct block *next; block; block = next) {
        next = block->next;
        device->free(device, block->address, block->bytes);
        device->device_bytes -= block->bytes;
        free(block);
    }
}

static void trim(struct cache *cache, bool all)
{
    fl_monitor_enter(&cache->monitor);
    size_t used = 0, spare = 0;
    for (const struct block *block = cache->blocks; block; block = block->next)
        *(block->spare ? &spare : &used) += block->bytes;

    struct block *unwanted = NULL;
    for (struct block **link = &cache->blocks; *link && (all || spare > used + SPARE_BYTES);) {
        struct block *block = *link;
        if (block->spare) {
            *link = block->next;
            block->next = unwanted;
            unwanted = block;
        } else {
            link = &block->next;
        }
    }
    fl_monitor_leave(&cache->monitor);
    free_blocks(cache->device, unwanted);
}

static void *reuse(struct cache *cache, size_t bytes)
{
    fl_monitor_enter(&cache->monitor);
    struct block *block = cache->blocks;
    while (block && !(block->spare && block->bytes == bytes))
        block = block->next;
    if (block)
        block->spare = false;
    fl_monitor_leave(&cache->monitor);
    return block ? block->address : NULL;
}

static int allocate(struct cache *cache, size_t bytes, void **address, struct fl_error *error)
{
    struct fl_device *device = cache->device;
    struct block *block = malloc(sizeof *block);
    if (!block)
        return -ENOMEM;

    trim(cache, false);
    int rc = device->allocate(device, bytes, address, error);
    if (rc == -ENOMEM) {
        trim(cache, true);
        rc = device->allocate(device, bytes, address, error);
    }
    if (rc < 0) {
        *address = NULL;
        free(block);
        return rc;
    }
    device->device_bytes += bytes;

    fl_monitor_enter(&cache->monitor);
    *block = (struct block){cache->blocks, *address, bytes};
    cache->blocks = block;
    fl_monitor_leave(&cache->monitor);
    return 0;
}

/* Afterwards the source may go, and any stream may use the copy. A GPU serves the side stream only
 * in the frames' pauses, so while they leave none, the copy queues among them on `theirs`. */
static int copy_and_wait(struct fl_device *device, enum fl_stream theirs, void *to,
                         const void *from, size_t bytes, struct fl_error *error)
{
    const enum fl_stream stream = device->crowded ? theirs : FL_STREAM_SIDE;
    struct fl_event *copied;
    int rc = device->create_event(device, 0, &copied, error);
    if (rc < 0)
        return rc;
    rc = device->copy(device, stream, to, from, bytes, error);
    if (rc == 0)
        rc = device->record(device, stream, copied, error);
    if (rc == 0)
        rc = device->synchronize(device, copied, false, error);
    device->destroy_event(device, copied);
    return rc;
}

static void give_back(struct fl_memory *memory, void *address)
{
    struct cache *cache = (struct cache *)memory;
    fl_monitor_enter(&cache->monitor);
    for (struct block *block = cache->blocks; block; block = block->next)
        block->spare |= block->address == address;
    fl_monitor_leave(&cache->monitor);
}

static void *take(struct fl_memory *memory, const void *contents, size_t bytes)
{
    struct cache *cache = (struct cache *)memory;
    struct fl_error error;

    void *address = reuse(cache, bytes);
    int rc = address ? 0 : allocate(cache, bytes, &address, &error);
    if (rc == 0)
        rc = copy_and_wait(cache->device, FL_STREAM_UPLOAD, address, contents, bytes, &error);
    if (rc == 0)
        return address;

    give_back(memory, address);
    if (rc == -EIO) {
        fl_monitor_enter(&cache->monitor);
        cache->lost = true;
        cache->fault = error;
        fl_monitor_leave(&cache->monitor);
    }
    return NULL;
}

int fl_memory_read(struct fl_memory *memory, void *to, const void *block, size_t bytes,
                   struct fl_error *error)
{
    return copy_and_wait(((struct cache *)memory)->device, FL_STREAM_DOWNLOAD, to, block, bytes,
                         error);
}

int fl_memory_read_plane(struct fl_memory *memory, const void *plane, struct fl_shape shape,
                         float **pixels, struct fl_error *error)
{
    const size_t width = shape.width, pitch = FL_PITCH(width);
    const size_t bytes = pitch * shape.height * sizeof(float);
    float *copy = malloc(bytes);
    const int rc = copy ? fl_memory_read(memory, copy, plane, bytes, error)
                        : fl_fail(error, -ENOMEM, "no memory for the image");
    if (rc < 0) {
        free(copy);
        return rc;
    }
    for (int y = 1; y < shape.height; y++)
        memmove(copy + y * width, copy + y * pitch, width * sizeof *copy);
    *pixels = copy;
    return 0;
}

int fl_memory_fault(struct fl_memory *memory, struct fl_error *error)
{
    struct cache *cache = (struct cache *)memory;
    fl_monitor_enter(&cache->monitor);
    const int rc = cache->lost ? fl_fail(error, -EIO, "%s", cache->fault.text) : 0;
    fl_monitor_leave(&cache->monitor);
    return rc;
}

struct fl_device *fl_memory_device(struct fl_memory *memory)
{
    return ((struct cache *)memory)->device;
}

int fl_memory_create(struct fl_memory **out, struct fl_device *device, struct fl_error *error)
{
    struct cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return fl_fail(error, -ENOMEM, "no memory for the device's blocks");
    cache->memory = (struct fl_memory){take, give_back, .specializes = device->specializer != NULL};
    cache->device = device;
    fl_monitor_init(&cache->monitor, false);
    *out = &cache->memory;
    return 0;
}

void fl_memory_destroy(struct fl_memory *memory)
{
    struct cache *cache = (struct cache *)memory;
    if (!cache)
        return;
    free_blocks(cache->device, cache->blocks);
    fl_monitor_destroy(&cache->monitor);
    free(cache);
}
