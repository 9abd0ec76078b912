#include "base/driver.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "base/common.h"

/* The driver's own constants, and its CUmemAllocationProp and CUmemAccessDesc. */
enum {
    OUT_OF_MEMORY = 2,
    PINNED = 1,
    FILE_DESCRIPTOR = 1,
    ON_DEVICE = 1,
    READ_AND_WRITE = 3,
    SUPPORTS_RDMA = 110,
};

struct fl_driver_memory_kind {
    int type, handle_type, place, gpu;
    void *for_windows;
    unsigned char compression, for_rdma, reserved[6];
};

struct fl_driver_access {
    int place, gpu, rights;
};

struct fl_driver fl_driver;

static struct fl_error why_not_loaded;

#define FIND(name, version, parameters)                         \
    if (!(fl_driver.name = dlsym(library, "cu" #name version))) \
        lacking = "cu" #name;

static void load(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) {
        fl_error_set(&why_not_loaded, "device memory needs NVIDIA's driver: %s", dlerror());
        return;
    }
    const char *lacking = NULL;
    FL_DRIVER_CALLS(FIND)
    if (lacking)
        fl_error_set(&why_not_loaded,
                     "device memory needs NVIDIA's driver 555 or later: this one lacks %s",
                     lacking);
}

int fl_driver_load(struct fl_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (*why_not_loaded.text)
        return fl_fail(error, -ENOTSUP, "%s", why_not_loaded.text);
    return fl_driver_check(fl_driver.Init(0), "start", error);
}

int fl_driver_check(int status, const char *action, struct fl_error *error)
{
    if (status == 0)
        return 0;
    const char *text = NULL;
    fl_driver.GetErrorString(status, &text);
    return fl_fail(error, status == OUT_OF_MEMORY ? -ENOMEM : -EIO, "the GPU failed to %s: %s",
                   action, text ? text : "an unknown error");
}

struct fl_gpu_name fl_gpu_name_of(const unsigned char uuid[16])
{
    struct fl_gpu_name name = {"GPU"};
    for (size_t i = 0, at = 3; i < 16; i++)
        at += (size_t)snprintf(name.text + at, sizeof name.text - at, "%s%02x",
                               i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "", uuid[i]);
    return name;
}

static struct fl_driver_memory_kind kind_on(int gpu)
{
    return (struct fl_driver_memory_kind){PINNED, FILE_DESCRIPTOR, ON_DEVICE, gpu};
}

static int round_up(size_t *bytes, int gpu, struct fl_error *error)
{
    const struct fl_driver_memory_kind kind = kind_on(gpu);
    size_t unit = 1;
    const int status = fl_driver.MemGetAllocationGranularity(&unit, &kind, 0);
    *bytes = FL_ROUND_UP(*bytes, unit);
    return fl_driver_check(status, "share memory", error);
}

static int map(struct fl_shared_block *block, int gpu, size_t size, uint64_t handle,
               struct fl_error *error)
{
    const struct fl_driver_access access = {ON_DEVICE, gpu, READ_AND_WRITE};
    void *address;
    FL_TRY(fl_driver_check(fl_driver.MemAddressReserve(&address, size, 0, NULL, 0),
                           "reserve addresses", error));
    int status = fl_driver.MemMap(address, size, 0, handle, 0);
    if (status == 0)
        status = fl_driver.MemSetAccess(address, size, &access, 1);
    const struct fl_shared_block mapped = {address, size};
    if (status == 0)
        *block = mapped;
    else
        fl_driver_unmap(mapped);
    return fl_driver_check(status, "map shared memory", error);
}

int fl_driver_export(struct fl_shared_block *block, int gpu, size_t bytes, int *fd,
                     struct fl_error *error)
{
    /* So that a frame grabber or a network card can write to it, where the GPU allows that. */
    int has_rdma = 0;
    fl_driver.DeviceGetAttribute(&has_rdma, SUPPORTS_RDMA, gpu);
    struct fl_driver_memory_kind kind = kind_on(gpu);
    kind.for_rdma = has_rdma != 0;

    uint64_t handle;
    FL_TRY(round_up(&bytes, gpu, error));
    FL_TRY(fl_driver_check(fl_driver.MemCreate(&handle, bytes, &kind, 0), "allocate shared memory",
                           error));
    int rc = map(block, gpu, bytes, handle, error);
    if (rc == 0) {
        rc = fl_driver_check(fl_driver.MemExportToShareableHandle(fd, handle, FILE_DESCRIPTOR, 0),
                             "share memory", error);
        if (rc < 0)
            fl_driver_unmap(*block);
    }
    fl_driver.MemRelease(handle);
    return rc;
}

int fl_driver_import(struct fl_shared_block *block, int gpu, size_t bytes, int fd,
                     struct fl_error *error)
{
    uint64_t handle;
    FL_TRY(round_up(&bytes, gpu, error));
    FL_TRY(fl_driver_check(fl_driver.MemImportFromShareableHandle(&handle, fd, FILE_DESCRIPTOR),
                           "take shared memory", error));
    const int rc = map(block, gpu, bytes, handle, error);
    fl_driver.MemRelease(handle);
    return rc;
}

void fl_driver_unmap(struct fl_shared_block block)
{
    fl_driver.MemUnmap(block.address, block.size);
    fl_driver.MemAddressFree(block.address, block.size);
}
