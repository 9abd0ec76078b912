/* What the scheduler needs of a GPU, or of the CPU standing in for one.
 *
 * Work on one stream runs in order; streams are ordered only by events. Calls return 0, -ENOMEM,
 * which can be survived, or -EIO, after which the device is lost for good. Any thread may call,
 * but only one at a time may launch. */
#ifndef FL_STREAMS_DEVICE_H
#define FL_STREAMS_DEVICE_H

#include "base/driver.h"
#include "base/error.h"
#include "kernels/ops/form.h"

enum {
    FL_DECODE_STREAMS = 8,
    FL_ENCODE_STREAMS = 4,
};

enum fl_stream {
    FL_STREAM_UPLOAD,
    FL_STREAM_COMPUTE,
    FL_STREAM_DOWNLOAD,
    FL_STREAM_SIDE, /* references, and whatever else is not a frame */
    /* The first of several each, since a frame alone does not fill a GPU with this work. */
    FL_STREAM_DECODE,
    FL_STREAM_ENCODE = FL_STREAM_DECODE + FL_DECODE_STREAMS,
    FL_STREAM_COUNT = FL_STREAM_ENCODE + FL_ENCODE_STREAMS,
};

struct fl_event;
struct fl_decode_job;
struct fl_encode_job;

/* What an event is for, beyond chaining streams. Each use makes it dearer to record. */
enum fl_event_use {
    FL_EVENT_TIMED = 1,
};

enum {
    FL_MAX_COPIES = 72
};

/* Copies that may run in any order. */
struct fl_copies {
    int count;
    void *to[FL_MAX_COPIES];
    const void *from[FL_MAX_COPIES];
    size_t bytes[FL_MAX_COPIES];
};

struct fl_device {
    const char *backend; /* "cuda" or "cpu" */
    char description[320];
    struct fl_gpu_name gpu;   /* empty if other processes map its blocks as host memory */
    bool shares_memory;       /* with the host, so that copying a frame would gain nothing */
    size_t decode_work_bytes; /* the most that it has for a block without scratch */
    _Atomic size_t pinned_bytes, device_bytes; /* kept by those who take them */
    _Atomic bool crowded; /* the last frame did not come alone; kept by the pipeline */

    void (*close)(struct fl_device *device);

    int (*allocate)(struct fl_device *device, size_t bytes, void **block, struct fl_error *error);
    void (*free)(struct fl_device *device, void *block, size_t bytes);
    /* Readies host memory for copies, and gives its address for kernels. */
    int (*pin)(struct fl_device *device, void *host, size_t bytes, void **view,
               struct fl_error *error);
    void (*unpin)(struct fl_device *device, void *host);

    /* Writes zeros if `from` is NULL. */
    int (*copy)(struct fl_device *device, enum fl_stream stream, void *to, const void *from,
                size_t bytes, struct fl_error *error);
    int (*launch)(struct fl_device *device, enum fl_stream stream, const struct fl_job *job,
                  struct fl_error *error);

    int (*create_event)(struct fl_device *device, unsigned uses, struct fl_event **event,
                        struct fl_error *error);
    void (*destroy_event)(struct fl_device *device, struct fl_event *event);
    int (*record)(struct fl_device *device, enum fl_stream stream, struct fl_event *event,
                  struct fl_error *error);
    /* Holds back the stream's later work, not the caller. */
    int (*wait)(struct fl_device *device, enum fl_stream stream, struct fl_event *event,
                struct fl_error *error);
    /* Holds back the caller. With `soon`, the answer is worth a busy core for a moment. */
    int (*synchronize)(struct fl_device *device, struct fl_event *event, bool soon,
                       struct fl_error *error);
    /* Between two events that have happened. Precise only for events seconds apart or less. */
    int (*elapsed)(struct fl_device *device, struct fl_event *from, struct fl_event *to,
                   int64_t *ns, struct fl_error *error);

    /* Unlike `launch`, for any number of threads at a time. */
    int (*decode)(struct fl_device *device, enum fl_stream stream, const struct fl_decode_job *job,
                  struct fl_error *error);
    int (*encode)(struct fl_device *device, enum fl_stream stream, const struct fl_encode_job *job,
                  struct fl_error *error);

    /* Memory that another process can map by `fd`, which the caller closes. The work that uses it
     * must have finished before it is given back. */
    int (*share)(struct fl_device *device, struct fl_shared_block *block, size_t bytes, int *fd,
                 struct fl_error *error);
    void (*unshare)(struct fl_device *device, struct fl_shared_block block);

    /* Optional: queues them sooner than a call for each. */
    int (*copy_all)(struct fl_device *device, enum fl_stream stream, const struct fl_copies *copies,
                    struct fl_error *error);
    /* Optional, for the thread that launches: takes the memory that a launch of the job needs. */
    int (*reserve)(struct fl_device *device, const struct fl_job *job, struct fl_error *error);

    /* Optional, for kernels that are compiled at run time: see streams/jit/specializer.h. */
    int architecture; /* the compute capability, as 90 for 9.0 */
    int (*load)(struct fl_device *device, const void *cubin, struct fl_module *module,
                struct fl_error *error);
    void (*unload)(struct fl_device *device, struct fl_module *module);
    struct fl_specializer *specializer; /* NULL unless it was started */
};

/* Copies beside the frames' streams, and waits for it. The event is the calling thread's. */
static inline int fl_copy_aside(struct fl_device *device, void *to, const void *from, size_t bytes,
                                struct fl_event *copied, struct fl_error *error)
{
    FL_TRY(device->copy(device, FL_STREAM_SIDE, to, from, bytes, error));
    FL_TRY(device->record(device, FL_STREAM_SIDE, copied, error));
    return device->synchronize(device, copied, true, error);
}

/* Returns -ENODEV where there is no GPU or this build has no CUDA, and another error for a GPU that
 * is there but cannot be used. With `spin`, waiting threads keep their core. */
int fl_device_open_cuda(struct fl_device **out, int index, bool spin, struct fl_error *error);

/* `threads` may be 0 for one a core, and `isa` NULL for the best instruction set. */
int fl_device_open_cpu(struct fl_device **out, int threads, const char *isa, bool spin,
                       struct fl_error *error);

#endif
