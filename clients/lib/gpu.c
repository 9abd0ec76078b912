#include "clients/lib/gpu.h"

#include <errno.h>
#include <string.h>

#include "clients/lib/library.h"
#include "proto/wire/ring.h"

/* The driver's flags. */
enum {
    STREAM_NON_BLOCKING = 1,
    EVENT_WITHOUT_TIME = 2,
    MAPPED_FOR_DEVICE = 2,
};

enum {
    IDLE = 1
};

static int checked(int status, const char *action)
{
    return fl_driver_check(status, action, fl_last_error());
}

static int enter(const struct fl_gpu *gpu)
{
    return checked(fl_driver.CtxPushCurrent(gpu->context), "start");
}

static int leave(int rc)
{
    void *context;
    fl_driver.CtxPopCurrent(&context);
    return rc;
}

static int find(const char *name)
{
    int count = 0;
    if (fl_driver_load(fl_last_error()) < 0)
        return fl_report(-ENODEV, "the daemon works on %s, but %s", name, fl_last_error()->text);
    FL_TRY(checked(fl_driver.DeviceGetCount(&count), "start"));
    for (int number = 0; number < count; number++) {
        unsigned char uuid[16];
        FL_TRY(checked(fl_driver.DeviceGetUuid(uuid, number), "name itself"));
        if (strcmp(fl_gpu_name_of(uuid).text, name) == 0)
            return number;
    }
    return fl_report(-ENODEV,
                     "the daemon works on %s, which this program cannot see: "
                     "add it to CUDA_VISIBLE_DEVICES, or leave gpu out of the endpoint",
                     name);
}

static int prepare(struct fl_gpu *gpu, void *fences)
{
    FL_TRY(checked(fl_driver.StreamCreate(&gpu->stream, STREAM_NON_BLOCKING), "create a stream"));
    FL_TRY(checked(fl_driver.EventCreate(&gpu->event, EVENT_WITHOUT_TIME), "create an event"));
    FL_TRY(checked(fl_driver.MemHostRegister(fences, FL_RING_FENCE_BYTES, MAPPED_FOR_DEVICE),
                   "pin host memory"));
    gpu->fences = fences;
    return checked(fl_driver.MemHostGetDevicePointer((void **)&gpu->fences_view, fences, 0),
                   "map host memory");
}

int fl_gpu_open(struct fl_gpu *gpu, const char *name, void *fences)
{
    FL_TRY(gpu->number = find(name));
    FL_TRY(checked(fl_driver.DevicePrimaryCtxRetain(&gpu->context, gpu->number), "start"));
    FL_TRY(enter(gpu));
    return leave(prepare(gpu, fences));
}

void fl_gpu_close(struct fl_gpu *gpu)
{
    if (!gpu->context)
        return;
    if (fl_driver.CtxPushCurrent(gpu->context) == 0) {
        if (gpu->stream) {
            fl_driver.StreamSynchronize(gpu->stream);
            fl_driver.StreamDestroy(gpu->stream);
        }
        if (gpu->event)
            fl_driver.EventDestroy(gpu->event);
        if (gpu->fences)
            fl_driver.MemHostUnregister((void *)gpu->fences);
        leave(0);
    }
    fl_driver.DevicePrimaryCtxRelease(gpu->number);
    *gpu = (struct fl_gpu){0};
}

int fl_gpu_map(const struct fl_gpu *gpu, struct fl_shared_block *block, size_t bytes, int fd)
{
    FL_TRY(enter(gpu));
    return leave(fl_driver_import(block, gpu->number, bytes, fd, fl_last_error()));
}

void fl_gpu_unmap(const struct fl_gpu *gpu, struct fl_shared_block block)
{
    if (fl_driver.CtxPushCurrent(gpu->context) != 0)
        return;
    fl_driver.CtxSynchronize();
    fl_driver_unmap(block);
    leave(0);
}

/* Has our stream wait, or returns IDLE if there is no work. Should another thread record the event
 * in between, that only takes in more. */
static int follow_all_work(const struct fl_gpu *gpu)
{
    FL_TRY(checked(fl_driver.CtxRecordEvent(gpu->context, gpu->event), "record an event"));
    if (fl_driver.EventQuery(gpu->event) == 0)
        return IDLE;
    return checked(fl_driver.StreamWaitEvent(gpu->stream, gpu->event, 0), "chain two streams");
}

int fl_gpu_set_fence(const struct fl_gpu *gpu, uint32_t cell, uint64_t ticket)
{
    FL_TRY(enter(gpu));
    int rc = follow_all_work(gpu);
    if (rc == IDLE) /* A write by the GPU would cost the daemon its turn there. */
        gpu->fences[cell] = ticket;
    else if (rc == 0)
        rc = checked(fl_driver.StreamWriteValue64(gpu->stream, &gpu->fences_view[cell], ticket, 0),
                     "write a fence");
    return leave(FL_MIN(rc, 0));
}

int fl_gpu_copy(const struct fl_gpu *gpu, void *to, const void *from, size_t bytes)
{
    FL_TRY(enter(gpu));
    int rc = follow_all_work(gpu);
    if (rc >= 0)
        rc = checked(fl_driver.MemcpyAsync(to, from, bytes, gpu->stream), "copy");
    if (rc == 0)
        rc = checked(fl_driver.StreamSynchronize(gpu->stream), "finish its work");
    return leave(rc);
}

/** reference: clients Device memory
 *
 * With the endpoint `ring://PATH,gpu`, the `pixels` of a result and the buffers of
 * `fluorod_sender_acquire` are [device memory](ring.md#device-memory). Pass them to your own
 * kernels, on any stream. Then release or commit them at once: the daemon waits for those kernels,
 * and your program does not. `fluorod_sender_send` takes pixels on the host or on that GPU, and
 * waits until it has copied them.
 *
 * ```c
 * fluorod_receiver_receive(receiver, &result, 1000);
 * cudaSetDevice(fluorod_receiver_gpu(receiver));
 * analyse<<<blocks, threads, 0, stream>>>((const float *)result->pixels);
 * fluorod_receiver_release(receiver, result);
 * ```
 *
 * `fluorod_receiver_gpu` and `fluorod_sender_gpu` give the GPU's number in your process, or -1 for
 * host memory, as on the CPU back end. Attaching fails with `-ENODEV` if your program cannot use
 * the daemon's GPU. Closing waits for your work on it.
 */
