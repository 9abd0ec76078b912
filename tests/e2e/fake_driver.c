/* Plays libcuda.so.1 for the clients of a daemon on the simulated device; tests/e2e/gpus.py builds
 * it. The daemon's GPU has the number 1. The host crashes if it touches device memory, and work
 * that fakeLaunch() has queued runs only when somebody waits for it. For one thread at a time. */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wunused-parameter"

enum {
    INVALID = 1,
    NO_CONTEXT = 201,
    NOT_READY = 600,
    MOST = 1024,
};

static struct {
    char *address, *memory;
    size_t bytes;
} blocks[MOST];

static struct fake_work {
    char *to;
    const char *from; /* NULL to write the value */
    uint64_t value_or_bytes;
} queue[MOST];

static int queued, done, recorded, awaited, depth, block_count;
static bool is_broken;

static char *on_host(const char *address)
{
    for (int i = 0; i < MOST; i++)
        if (address >= blocks[i].address && address < blocks[i].address + blocks[i].bytes)
            return blocks[i].memory + (address - blocks[i].address);
    return (char *)address;
}

static void perform(struct fake_work work)
{
    if (work.from)
        memcpy(on_host(work.to), on_host(work.from), work.value_or_bytes);
    else
        *(_Atomic uint64_t *)work.to = work.value_or_bytes;
}

static int run_until(int end)
{
    while (done < end)
        perform(queue[done++ % MOST]);
    return 0;
}

/* The clients' stream overtakes all that it has not been told to wait for. */
static int enqueue(struct fake_work work)
{
    if (awaited > done) {
        queue[queued++ % MOST] = work;
        awaited = queued;
    } else {
        perform(work);
    }
    return 0;
}

/* With FAKE_DRIVER_BUSY, the program always has work queued. */
static int record(void)
{
    static char nothing;
    if (getenv("FAKE_DRIVER_BUSY"))
        queue[queued++ % MOST] = (struct fake_work){&nothing, &nothing, 0};
    recorded = queued;
    return is_broken;
}

static int add_block(char *address, size_t bytes, int flags, int fd)
{
    int i = 0;
    while (blocks[i].address)
        i++;
    blocks[i].address = address;
    blocks[i].memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, fd, 0);
    blocks[i].bytes = bytes;
    block_count++;
    return 0;
}

static int remove_block(const char *address)
{
    for (int i = 0; i < MOST; i++) {
        if (blocks[i].address == address) {
            munmap(blocks[i].memory, blocks[i].bytes);
            memset(&blocks[i], 0, sizeof blocks[i]);
            block_count--;
            return 0;
        }
    }
    return INVALID;
}

static int reserve(char **address, size_t bytes)
{
    *address = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return 0;
}

static int map(char *address, size_t bytes, int fd)
{
    struct stat file;
    const bool is_whole = fstat(fd, &file) == 0 && (size_t)file.st_size == bytes;
    return is_whole ? add_block(address, bytes, MAP_SHARED, fd) : INVALID;
}

/* clang-format off */
#define ANYWHERE(name, parameters, ...) int name parameters { return __VA_ARGS__; }
#define IN_CONTEXT(name, parameters, ...) \
    int name parameters { return depth ? (__VA_ARGS__) : NO_CONTEXT; }

ANYWHERE(fakeLaunch, (char *to, const char *from, size_t bytes),
         queue[queued++ % MOST] = (struct fake_work){to, from, bytes}, 0)
ANYWHERE(fakeFinish, (void), run_until(queued))
ANYWHERE(fakeBreak, (int breaks), is_broken = breaks, 0)
ANYWHERE(fakeBlocks, (void), block_count)

ANYWHERE(cuInit, (unsigned flags), 0)
ANYWHERE(cuGetErrorString, (int status, const char **text), *text = "the fake driver refuses", 0)
ANYWHERE(cuDeviceGetCount, (int *count), *count = getenv("CUDA_VISIBLE_DEVICES") ? 1 : 2, 0)
ANYWHERE(cuDeviceGetUuid_v2, (char *uuid, int gpu),
         memcpy(uuid, gpu ? "0123456789abcdef" : "another GPU's id", 16), 0)
ANYWHERE(cuDeviceGetAttribute, (void), INVALID)
ANYWHERE(cuDevicePrimaryCtxRetain, (void **context, int gpu), *context = &depth, 0)
ANYWHERE(cuDevicePrimaryCtxRelease_v2, (int gpu), 0)
ANYWHERE(cuCtxPushCurrent_v2, (void *context), depth++, 0)
ANYWHERE(cuMemCreate, (void), INVALID)
ANYWHERE(cuMemExportToShareableHandle, (void), INVALID)

IN_CONTEXT(cuCtxPopCurrent_v2, (void **context), depth--, 0)
IN_CONTEXT(cuCtxSynchronize, (void), run_until(queued))
IN_CONTEXT(cuCtxRecordEvent, (void *context, void *event), record())
IN_CONTEXT(cuEventCreate, (void **event, unsigned flags), *event = &recorded, 0)
IN_CONTEXT(cuEventQuery, (void *event), recorded > done ? NOT_READY : 0)
IN_CONTEXT(cuEventDestroy_v2, (void *event), 0)
IN_CONTEXT(cuStreamCreate, (void **stream, unsigned flags), *stream = &awaited, 0)
IN_CONTEXT(cuStreamDestroy_v2, (void *stream), 0)
IN_CONTEXT(cuStreamSynchronize, (void *stream), run_until(awaited))
IN_CONTEXT(cuStreamWaitEvent, (void *stream, void *event, unsigned flags), awaited = recorded, 0)
IN_CONTEXT(cuStreamWriteValue64_v2, (void *stream, char *to, uint64_t value, unsigned flags),
           enqueue((struct fake_work){to, NULL, value}))
IN_CONTEXT(cuMemcpyAsync, (char *to, const char *from, size_t bytes, void *stream),
           enqueue((struct fake_work){to, from, bytes}))
IN_CONTEXT(cuMemHostRegister_v2, (void *host, size_t bytes, unsigned flags), 0)
IN_CONTEXT(cuMemHostUnregister, (void *host), 0)
IN_CONTEXT(cuMemHostGetDevicePointer_v2, (void **view, void *host, unsigned flags), *view = host, 0)
IN_CONTEXT(cuMemAlloc_v2, (char **address, size_t bytes),
           reserve(address, bytes), add_block(*address, bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1))
IN_CONTEXT(cuMemFree_v2, (char *address), remove_block(address))
IN_CONTEXT(cuMemGetAllocationGranularity, (size_t *bytes, const int *kind, int option),
           *bytes = (size_t)sysconf(_SC_PAGESIZE), kind[3] == 1 ? 0 : INVALID)
IN_CONTEXT(cuMemImportFromShareableHandle, (uint64_t *handle, intptr_t fd, int type),
           *handle = (uint64_t)dup((int)fd), 0)
IN_CONTEXT(cuMemRelease, (uint64_t handle), close((int)handle))
IN_CONTEXT(cuMemAddressReserve, (char **address, size_t bytes), reserve(address, bytes))
IN_CONTEXT(cuMemAddressFree, (char *address, size_t bytes), munmap(address, bytes))
IN_CONTEXT(cuMemMap, (char *address, size_t bytes, size_t offset, uint64_t handle),
           map(address, bytes, (int)handle))
IN_CONTEXT(cuMemUnmap, (char *address, size_t bytes), remove_block(address))
IN_CONTEXT(cuMemSetAccess, (char *address, size_t bytes, const int *access, size_t count),
           access[1] == 1 ? 0 : INVALID)
/* clang-format on */
