/* The CPU as a device. Work is done by the time its call returns, so streams need no queue, and an
 * event is a reading of the clock. */
#include "streams/device.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "kernels/codec/job.h"
#include "streams/buffer.h"
#include "streams/workers.h"

enum {
    HUGE_PAGE_BYTES = 2 << 20
};

struct cpu_device {
    struct fl_device device;
    const struct fl_isa *isa;
    struct fl_workers *workers;
};

struct fl_event {
    int64_t ns;
};

static int allocate(struct fl_device *device, size_t bytes, void **block, struct fl_error *error)
{
    (void)device;
    const bool huge = bytes >= HUGE_PAGE_BYTES;
    if (posix_memalign(block, huge ? HUGE_PAGE_BYTES : 64, bytes) != 0)
        return fl_fail(error, -ENOMEM, "no memory for %zu bytes", bytes);
    /* Only a hint: it spares the row loops a TLB miss and a prefetcher restart every 4 KiB. */
    if (huge)
        madvise(*block, bytes / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    return 0;
}

static void free_block(struct fl_device *device, void *block, size_t bytes)
{
    (void)device, (void)bytes;
    free(block);
}

static int share(struct fl_device *device, struct fl_shared_block *block, size_t bytes, int *fd,
                 struct fl_error *error)
{
    (void)device;
    return fl_shared_map(block, bytes, fd, error);
}

static void unshare_block(struct fl_device *device, struct fl_shared_block block)
{
    (void)device;
    munmap(block.address, block.size);
}

static int pin(struct fl_device *device, void *host, size_t bytes, void **view,
               struct fl_error *error)
{
    (void)device, (void)bytes, (void)error;
    *view = host;
    return 0;
}

static void unpin(struct fl_device *device, void *host)
{
    (void)device, (void)host;
}

static int copy(struct fl_device *device, enum fl_stream stream, void *to, const void *from,
                size_t bytes, struct fl_error *error)
{
    (void)device, (void)stream, (void)error;
    if (from)
        memcpy(to, from, bytes);
    else
        memset(to, 0, bytes);
    return 0;
}

static int reserve(struct fl_device *device, const struct fl_job *job, struct fl_error *error)
{
    const struct cpu_device *cpu = (struct cpu_device *)device;
    return fl_workers_reserve(cpu->workers, cpu->isa->kernels[job->kernel], job, error);
}

static int launch(struct fl_device *device, enum fl_stream stream, const struct fl_job *job,
                  struct fl_error *error)
{
    (void)stream;
    const struct cpu_device *cpu = (struct cpu_device *)device;
    return fl_workers_run(cpu->workers, cpu->isa->kernels[job->kernel], job, error);
}

static int decode(struct fl_device *device, enum fl_stream stream, const struct fl_decode_job *job,
                  struct fl_error *error)
{
    (void)device, (void)stream, (void)error;
    fl_serial_decode(job);
    return 0;
}

static int encode(struct fl_device *device, enum fl_stream stream, const struct fl_encode_job *job,
                  struct fl_error *error)
{
    (void)device, (void)stream, (void)error;
    fl_serial_encode(job);
    return 0;
}

static int create_event(struct fl_device *device, unsigned uses, struct fl_event **event,
                        struct fl_error *error)
{
    (void)device, (void)uses;
    *event = calloc(1, sizeof **event);
    return *event ? 0 : fl_fail(error, -ENOMEM, "no memory for an event");
}

static void destroy_event(struct fl_device *device, struct fl_event *event)
{
    (void)device;
    free(event);
}

static int record(struct fl_device *device, enum fl_stream stream, struct fl_event *event,
                  struct fl_error *error)
{
    (void)device, (void)stream, (void)error;
    event->ns = fl_now_ns();
    return 0;
}

static int wait_for(struct fl_device *device, enum fl_stream stream, struct fl_event *event,
                    struct fl_error *error)
{
    (void)device, (void)stream, (void)event, (void)error;
    return 0;
}

static int synchronize(struct fl_device *device, struct fl_event *event, bool soon,
                       struct fl_error *error)
{
    (void)device, (void)event, (void)soon, (void)error;
    return 0;
}

static int elapsed(struct fl_device *device, struct fl_event *from, struct fl_event *to,
                   int64_t *ns, struct fl_error *error)
{
    (void)device, (void)error;
    *ns = to->ns - from->ns;
    return 0;
}

static void close_device(struct fl_device *device)
{
    fl_workers_destroy(((struct cpu_device *)device)->workers);
    free(device);
}

static int usable_cores(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

int fl_device_open_cpu(struct fl_device **out, int threads, const char *isa_name, bool spin,
                       struct fl_error *error)
{
    const struct fl_isa *isa = fl_isa_available(0);
    for (int i = 1; isa && isa_name && strcmp(isa->name, isa_name) != 0; i++)
        isa = fl_isa_available(i);
    if (!isa)
        return fl_fail(error, -ENODEV, "this processor lacks the instruction set %s", isa_name);

    struct cpu_device *cpu = malloc(sizeof *cpu);
    if (!cpu)
        return fl_fail(error, -ENOMEM, "no memory for the device");
    *cpu = (struct cpu_device){
        .device = {.backend = "cpu",
                   .shares_memory = true,
                   .decode_work_bytes = FL_CODEC_SHARED_BYTES,
                   .close = close_device,
                   .allocate = allocate,
                   .free = free_block,
                   .share = share,
                   .unshare = unshare_block,
                   .pin = pin,
                   .unpin = unpin,
                   .copy = copy,
                   .launch = launch,
                   .create_event = create_event,
                   .destroy_event = destroy_event,
                   .record = record,
                   .wait = wait_for,
                   .synchronize = synchronize,
                   .elapsed = elapsed,
                   .decode = decode,
                   .encode = encode,
                   .reserve = reserve},
        .isa = isa,
    };
    threads = threads ? threads : usable_cores();
    snprintf(cpu->device.description, sizeof cpu->device.description, "%s, %d thread%s", isa->name,
             threads, threads == 1 ? "" : "s");

    const int rc = fl_workers_create(&cpu->workers, threads, spin, error);
    if (rc < 0)
        close_device(&cpu->device);
    else
        *out = &cpu->device;
    return rc;
}
