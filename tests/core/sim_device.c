#include "tests/core/sim_device.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "kernels/codec/job.h"
#include "tests/core/samples.h"

struct operation {
    struct operation *next, *older; /* in its stream, and among all */
    enum {
        COPY,
        LAUNCH,
        DECODE,
        ENCODE,
        RECORD,
        WAIT
    } kind;
    bool done;
    int64_t queued_ns, done_ns;

    void *to;
    const void *from;
    size_t bytes;
    union {
        struct fl_job job;
        struct fl_decode_job decode;
        struct fl_encode_job encode;
    };
    struct fl_event *recorded;
    const struct operation *awaited;
};

/* As in CUDA, a wait is for the record that was the event's last when the wait was queued. */
struct fl_event {
    const struct operation *record;
    bool timed;
};

struct sim {
    struct fl_device device;
    struct sim_options options;
    struct fl_device *cpu;
    struct random random;
    int64_t calls, host_ns, skipped_ns;
    int holdings;
    bool lost;
    int key; /* that protects its memory from the host; -1 on a processor without such keys */

    struct operation *newest;
    struct {
        struct operation *first, *last;
        int64_t ns;
    } streams[FL_STREAM_COUNT];
};

static void enter(struct fl_device *device)
{
    struct sim *sim = (struct sim *)device;
    const int64_t skipped_ns = sim->options.host ? sim->options.host->enter() : 0;
    sim->host_ns += skipped_ns - sim->skipped_ns;
    sim->skipped_ns = skipped_ns;
}

static int leave(struct fl_device *device, int rc)
{
    const struct sim *sim = (struct sim *)device;
    if (sim->options.host)
        sim->options.host->leave();
    return rc;
}

static int may_fail(struct sim *sim, int code, struct fl_error *error)
{
    int rc = ++sim->calls == sim->options.failing_call ? code : 0;
    if (sim->options.host && !sim->lost)
        rc = sim->options.host->fault(code == -ENOMEM);
    sim->lost |= rc == -EIO;
    if (sim->lost || rc < 0)
        return fl_fail(error, sim->lost ? -EIO : rc, "the simulated device failed");
    return 0;
}

static bool can_run(const struct operation *operation)
{
    return operation && (!operation->awaited || operation->awaited->done);
}

static void run_first(struct sim *sim, int stream)
{
    struct operation *operation = sim->streams[stream].first;
    int64_t ns = FL_MAX(sim->streams[stream].ns, operation->queued_ns);
    struct fl_error error;

    pkey_set(sim->key, 0);
    if (operation->kind == COPY) {
        sim->cpu->copy(sim->cpu, stream, operation->to, operation->from, operation->bytes, &error);
        ns += (int64_t)operation->bytes;
    } else if (operation->kind == LAUNCH) {
        require(sim->cpu->launch(sim->cpu, stream, &operation->job, &error), &error);
        ns += sim->options.ns_per_row * (operation->job.last - operation->job.first);
    } else if (operation->kind == DECODE) {
        fl_serial_decode(&operation->decode);
    } else if (operation->kind == ENCODE) {
        fl_serial_encode(&operation->encode);
    } else if (operation->awaited) {
        ns = FL_MAX(ns, operation->awaited->done_ns);
    }
    pkey_set(sim->key, PKEY_DISABLE_ACCESS);
    operation->done = true;
    operation->done_ns = sim->streams[stream].ns = ns;
    sim->streams[stream].first = operation->next;
}

/* Runs a few operations of a random stream. Returns false if none can run on any. */
static bool progress(struct sim *sim)
{
    int ready[FL_STREAM_COUNT], count = 0;
    for (int stream = 0; stream < FL_STREAM_COUNT && !sim->lost; stream++)
        if (can_run(sim->streams[stream].first))
            ready[count++] = stream;
    if (count == 0)
        return false;
    const int stream = ready[random_below(&sim->random, count)];
    for (int n = random_below(&sim->random, 8); n >= 0 && can_run(sim->streams[stream].first); n--)
        run_first(sim, stream);
    return true;
}

static int enqueue(struct fl_device *device, enum fl_stream stream, struct operation what,
                   struct fl_error *error)
{
    struct sim *sim = (struct sim *)device;
    enter(device);
    const int rc = may_fail(sim, -EIO, error);
    if (rc < 0)
        return leave(device, rc);

    struct operation *operation = require_memory(sizeof *operation);
    *operation = what;
    operation->queued_ns = sim->host_ns;
    operation->older = sim->newest;
    sim->newest = operation;
    *(sim->streams[stream].first ? &sim->streams[stream].last->next : &sim->streams[stream].first) =
        operation;
    sim->streams[stream].last = operation;
    if (what.recorded)
        what.recorded->record = operation;
    if (random_below(&sim->random, 16) == 0)
        progress(sim);
    return leave(device, 0);
}

/* Gives so many zeroed bytes too, unless `memory` is NULL. */
static int hold(struct fl_device *device, void **memory, size_t bytes, struct fl_error *error)
{
    struct sim *sim = (struct sim *)device;
    enter(device);
    const int rc = may_fail(sim, -ENOMEM, error);
    sim->holdings += rc == 0;
    if (rc == 0 && memory)
        *memory = require_memory(bytes);
    return leave(device, rc);
}

/* Like cudaFree, giving memory back first waits for all work. */
static void let_go(struct fl_device *device)
{
    struct sim *sim = (struct sim *)device;
    enter(device);
    while (progress(sim))
        continue;
    sim->holdings--;
    leave(device, 0);
}

static int allocate(struct fl_device *device, size_t bytes, void **block, struct fl_error *error)
{
    FL_TRY(hold(device, NULL, 0, error));
    enter(device);
    *block = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (*block == MAP_FAILED)
        require(-ENOMEM, &(struct fl_error){"no memory for the simulated device"});
    memset(*block, 0xa5, bytes);
    pkey_mprotect(*block, bytes, PROT_READ | PROT_WRITE, ((struct sim *)device)->key);
    return leave(device, 0);
}

static void free_block(struct fl_device *device, void *block, size_t bytes)
{
    let_go(device);
    munmap(block, bytes);
}

/* Other processes map it as host memory. */
static int share(struct fl_device *device, struct fl_shared_block *block, size_t bytes, int *fd,
                 struct fl_error *error)
{
    struct sim *sim = (struct sim *)device;
    FL_TRY(hold(device, NULL, 0, error));
    enter(device);
    require(sim->cpu->share(sim->cpu, block, bytes, fd, error), error);
    pkey_mprotect(block->address, block->size, PROT_READ | PROT_WRITE, sim->key);
    return leave(device, 0);
}

/* Unlike free_block(), it waits for no work. */
static void unshare_block(struct fl_device *device, struct fl_shared_block block)
{
    enter(device);
    ((struct sim *)device)->holdings--;
    munmap(block.address, block.size);
    leave(device, 0);
}

static int pin(struct fl_device *device, void *host, size_t bytes, void **view,
               struct fl_error *error)
{
    (void)bytes;
    *view = host;
    return hold(device, NULL, 0, error);
}

static void unpin(struct fl_device *device, void *host)
{
    (void)host;
    let_go(device);
}

static int copy(struct fl_device *device, enum fl_stream stream, void *to, const void *from,
                size_t bytes, struct fl_error *error)
{
    return enqueue(device, stream,
                   (struct operation){.kind = COPY, .to = to, .from = from, .bytes = bytes}, error);
}

static int launch(struct fl_device *device, enum fl_stream stream, const struct fl_job *job,
                  struct fl_error *error)
{
    return enqueue(device, stream, (struct operation){.kind = LAUNCH, .job = *job}, error);
}

static int decode(struct fl_device *device, enum fl_stream stream, const struct fl_decode_job *job,
                  struct fl_error *error)
{
    return enqueue(device, stream, (struct operation){.kind = DECODE, .decode = *job}, error);
}

static int encode(struct fl_device *device, enum fl_stream stream, const struct fl_encode_job *job,
                  struct fl_error *error)
{
    return enqueue(device, stream, (struct operation){.kind = ENCODE, .encode = *job}, error);
}

static int create_event(struct fl_device *device, unsigned uses, struct fl_event **event,
                        struct fl_error *error)
{
    void *memory = NULL;
    FL_TRY(hold(device, &memory, sizeof **event, error));
    *event = memory;
    (*event)->timed = uses & FL_EVENT_TIMED;
    return 0;
}

static void destroy_event(struct fl_device *device, struct fl_event *event)
{
    enter(device);
    ((struct sim *)device)->holdings--;
    leave(device, 0);
    free(event);
}

static int record(struct fl_device *device, enum fl_stream stream, struct fl_event *event,
                  struct fl_error *error)
{
    return enqueue(device, stream, (struct operation){.kind = RECORD, .recorded = event}, error);
}

static int wait_for(struct fl_device *device, enum fl_stream stream, struct fl_event *event,
                    struct fl_error *error)
{
    const bool ignored = ((struct sim *)device)->options.ignored_waits >> stream & 1;
    return enqueue(device, stream,
                   (struct operation){.kind = WAIT, .awaited = ignored ? NULL : event->record},
                   error);
}

static int synchronize(struct fl_device *device, struct fl_event *event, bool soon,
                       struct fl_error *error)
{
    (void)soon;
    struct sim *sim = (struct sim *)device;
    enter(device);
    int rc = may_fail(sim, -EIO, error);
    while (rc == 0 && !event->record->done)
        if (!progress(sim))
            rc = fl_fail(error, -EIO, "the streams wait for each other");
    if (rc == 0)
        sim->host_ns = FL_MAX(sim->host_ns, event->record->done_ns);
    return leave(device, rc);
}

static int elapsed(struct fl_device *device, struct fl_event *from, struct fl_event *to,
                   int64_t *ns, struct fl_error *error)
{
    enter(device);
    FL_TRY(leave(device, may_fail((struct sim *)device, -EIO, error)));
    if (!from->record || !from->record->done || !to->record || !to->record->done)
        return fl_fail(error, -EIO, "an event was timed before it had happened");
    if (!from->timed || !to->timed)
        return fl_fail(error, -EIO, "an event was timed that keeps no time");
    /* CUDA gives milliseconds, as a float. */
    const float ms = (float)((double)(to->record->done_ns - from->record->done_ns) / FL_NS_PER_MS);
    *ns = llround((double)ms * FL_NS_PER_MS);
    return 0;
}

static void close_device(struct fl_device *device)
{
    struct sim *sim = (struct sim *)device;
    /* No leak checker knows of pinned pages. */
    if (sim->options.host && sim->holdings)
        require(-EBUSY, &(struct fl_error){"the simulated device was not given everything back"});
    for (struct operation *older; sim->newest; sim->newest = older) {
        older = sim->newest->older;
        free(sim->newest);
    }
    sim->cpu->close(sim->cpu);
    pkey_free(sim->key);
    free(sim);
}

struct fl_device *sim_device_open(struct sim_options options)
{
    struct sim *sim = require_memory(sizeof *sim);
    *sim = (struct sim){
        .device = {"sim",
                   "the simulated device",
                   .decode_work_bytes = FL_CODEC_SHARED_BYTES,
                   .close = close_device,
                   allocate,
                   free_block,
                   pin,
                   unpin,
                   copy,
                   launch,
                   create_event,
                   destroy_event,
                   record,
                   wait_for,
                   synchronize,
                   elapsed,
                   .decode = decode,
                   encode,
                   share,
                   unshare_block},
        .options = options,
        .random = {options.seed},
        .key = pkey_alloc(0, PKEY_DISABLE_ACCESS),
    };
    struct fl_error error;
    require(fl_device_open_cpu(&sim->cpu, 1, NULL, false, &error), &error);
    return &sim->device;
}

void sim_device_pause(struct fl_device *device, int64_t ns)
{
    ((struct sim *)device)->host_ns += ns;
}

int64_t sim_device_calls(const struct fl_device *device)
{
    return ((const struct sim *)device)->calls;
}

int sim_device_holdings(const struct fl_device *device)
{
    return ((const struct sim *)device)->holdings;
}
