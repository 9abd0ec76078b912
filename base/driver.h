/* The calls of NVIDIA's driver with which two processes share device memory. They are declared here
 * and loaded when first asked for, so that the library builds and runs without CUDA. Any thread. */
#ifndef FL_BASE_DRIVER_H
#define FL_BASE_DRIVER_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct fl_driver_memory_kind;
struct fl_driver_access;

/* Each is a member's name, the version that its symbol has, and its parameters. Contexts, streams
 * and events are `void *`, and so are addresses on the device. */
/* clang-format off */
#define FL_DRIVER_CALLS(CALL)                                                                      \
    CALL(Init, "", (unsigned flags))                                                               \
    CALL(GetErrorString, "", (int status, const char **text))                                      \
    CALL(DeviceGetCount, "", (int *count))                                                         \
    CALL(DeviceGetUuid, "_v2", (unsigned char *uuid, int gpu))                                     \
    CALL(DeviceGetAttribute, "", (int *value, int attribute, int gpu))                             \
    CALL(DevicePrimaryCtxRetain, "", (void **context, int gpu))                                    \
    CALL(DevicePrimaryCtxRelease, "_v2", (int gpu))                                                \
    CALL(CtxPushCurrent, "_v2", (void *context))                                                   \
    CALL(CtxPopCurrent, "_v2", (void **context))                                                   \
    CALL(CtxSynchronize, "", (void))                                                               \
    CALL(CtxRecordEvent, "", (void *context, void *event))                                         \
    CALL(EventCreate, "", (void **event, unsigned flags))                                          \
    CALL(EventQuery, "", (void *event))                                                            \
    CALL(EventDestroy, "_v2", (void *event))                                                       \
    CALL(StreamCreate, "", (void **stream, unsigned flags))                                        \
    CALL(StreamDestroy, "_v2", (void *stream))                                                     \
    CALL(StreamSynchronize, "", (void *stream))                                                    \
    CALL(StreamWaitEvent, "", (void *stream, void *event, unsigned flags))                         \
    CALL(StreamWriteValue64, "_v2", (void *stream, void *address, uint64_t value, unsigned flags)) \
    CALL(MemcpyAsync, "", (void *to, const void *from, size_t bytes, void *stream))                \
    CALL(MemHostRegister, "_v2", (void *host, size_t bytes, unsigned flags))                       \
    CALL(MemHostUnregister, "", (void *host))                                                      \
    CALL(MemHostGetDevicePointer, "_v2", (void **address, void *host, unsigned flags))             \
    CALL(MemGetAllocationGranularity, "",                                                          \
         (size_t *bytes, const struct fl_driver_memory_kind *kind, int option))                    \
    CALL(MemCreate, "",                                                                            \
         (uint64_t *handle, size_t bytes, const struct fl_driver_memory_kind *kind,                \
          uint64_t flags))                                                                         \
    CALL(MemExportToShareableHandle, "", (void *fd, uint64_t handle, int type, uint64_t flags))    \
    CALL(MemImportFromShareableHandle, "", (uint64_t *handle, intptr_t fd, int type))              \
    CALL(MemRelease, "", (uint64_t handle))                                                        \
    CALL(MemAddressReserve, "",                                                                    \
         (void **address, size_t bytes, size_t alignment, void *wish, uint64_t flags))             \
    CALL(MemAddressFree, "", (void *address, size_t bytes))                                        \
    CALL(MemMap, "",                                                                               \
         (void *address, size_t bytes, size_t offset, uint64_t handle, uint64_t flags))            \
    CALL(MemUnmap, "", (void *address, size_t bytes))                                              \
    CALL(MemSetAccess, "",                                                                         \
         (void *address, size_t bytes, const struct fl_driver_access *access, size_t count))
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define FL_DRIVER_MEMBER(name, version, parameters) int(*name) parameters;

struct fl_driver {
    FL_DRIVER_CALLS(FL_DRIVER_MEMBER)
};

/* Complete once fl_driver_load() has succeeded. That returns 0, -ENOTSUP or -EIO. */
extern struct fl_driver fl_driver;
int fl_driver_load(struct fl_error *error);

/* Turns what a call has returned into 0, -ENOMEM or -EIO. */
int fl_driver_check(int status, const char *action, struct fl_error *error);

/* A GPU's UUID as nvidia-smi shows it. Unlike its number, it is the same in every process. */
struct fl_gpu_name {
    char text[sizeof "GPU-01234567-0123-0123-0123-0123456789ab"];
};
struct fl_gpu_name fl_gpu_name_of(const unsigned char uuid[16]);

/* Memory that lasts as long as any process maps it or has its file descriptor. */
struct fl_shared_block {
    char *address; /* NULL for none */
    size_t size;
};

/* These map at least `bytes` on the GPU with that number, for reading and writing. The first makes
 * new memory, and the caller closes its `fd`. The second has to be given the same `bytes`. */
int fl_driver_export(struct fl_shared_block *block, int gpu, size_t bytes, int *fd,
                     struct fl_error *error);
int fl_driver_import(struct fl_shared_block *block, int gpu, size_t bytes, int fd,
                     struct fl_error *error);
/* Does not wait for work that uses the block. */
void fl_driver_unmap(struct fl_shared_block block);

#endif
