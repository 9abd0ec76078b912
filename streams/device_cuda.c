#include "streams/device.h"

#include <errno.h>

#ifdef FL_HAVE_CUDA
#include <glob.h>
#include <limits.h>
#include <nvtx3/nvToolsExtCudaRt.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "kernels/cuda/codec.h"
#include "kernels/cuda/cuda.h"
#include "streams/jit/specializer.h"

/* Waking from sleep takes tens of microseconds, which a lone frame would add to its latency.
 * Polling is bounded, so a slow chain does not burn a core. */
#define POLL_NS FL_NS_PER_MS
/* A query takes the driver's lock from the thread that queues the next frames. */
#define CROWDED_QUERY_NS 3000
#define LEAST_SLEEP_NS 30000

#define NEEDS "this build needs CUDA %d, which came with driver %d"

enum {
    OLDEST_DRIVER = CUDART_VERSION >= 13000 ? 580 : CUDART_VERSION >= 12000 ? 525 : 450,
    PCI_VENDOR_NVIDIA = 0x10de,
    PCI_CLASS_DISPLAY = 3,
};

struct cuda_device {
    struct fl_device device;
    int index;
    bool spin;
    cudaStream_t streams[FL_STREAM_COUNT];
    /* The launcher's: a pass that waits for its sequel, if it has a `module`. */
    struct fl_job held;
};

/* The runtime keeps the current GPU for each thread. A failure here shows in the call after. */
static struct cuda_device *current(struct fl_device *device)
{
    static _Thread_local int selected = -1;
    struct cuda_device *cuda = (struct cuda_device *)device;
    if (selected != cuda->index && cudaSetDevice(cuda->index) == cudaSuccess)
        selected = cuda->index;
    return cuda;
}

static int checked(cudaError_t status, const char *action, struct fl_error *error)
{
    if (status == cudaSuccess)
        return 0;
    /* Clears a passing error, which the next launch would otherwise report as its own. */
    (void)cudaGetLastError();
    return fl_fail(error, status == cudaErrorMemoryAllocation ? -ENOMEM : -EIO,
                   "the GPU failed to %s: %s", action, cudaGetErrorString(status));
}

/* For giving things back. That fails only on a lost device, which the next real call reports. */
static void released(cudaError_t status)
{
    (void)checked(status, "release", NULL);
}

static int allocate(struct fl_device *device, size_t bytes, void **block, struct fl_error *error)
{
    current(device);
    return checked(cudaMalloc(block, bytes), "allocate memory", error);
}

static void free_block(struct fl_device *device, void *block, size_t bytes)
{
    (void)bytes;
    current(device);
    released(cudaFree(block));
}

static int share(struct fl_device *device, struct fl_shared_block *block, size_t bytes, int *fd,
                 struct fl_error *error)
{
    /* As with pinning, no cause is worth the daemon's end. A lost device shows in the next call. */
    const int gpu = current(device)->index;
    return fl_driver_load(error) || fl_driver_export(block, gpu, bytes, fd, error) ? -ENOMEM : 0;
}

static void unshare_block(struct fl_device *device, struct fl_shared_block block)
{
    current(device);
    fl_driver_unmap(block);
}

static void unpin(struct fl_device *device, void *host)
{
    current(device);
    released(cudaHostUnregister(host));
}

static int pin(struct fl_device *device, void *host, size_t bytes, void **view,
               struct fl_error *error)
{
    current(device);
    if (checked(cudaHostRegister(host, bytes, cudaHostRegisterMapped), "pin host memory", error))
        return -ENOMEM;
    const int rc = checked(cudaHostGetDevicePointer(view, host, 0), "map host memory", error);
    if (rc < 0)
        unpin(device, host);
    return rc;
}

static int copy(struct fl_device *device, enum fl_stream stream, void *to, const void *from,
                size_t bytes, struct fl_error *error)
{
    cudaStream_t queue = current(device)->streams[stream];
    return checked(from ? cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, queue)
                        : cudaMemsetAsync(to, 0, bytes, queue),
                   "copy", error);
}

#if CUDART_VERSION >= 13000
static int copy_all(struct fl_device *device, enum fl_stream stream, const struct fl_copies *copies,
                    struct fl_error *error)
{
    struct cudaMemcpyAttributes in_order = {.srcAccessOrder = cudaMemcpySrcAccessOrderStream};
    return checked(cudaMemcpyBatchAsync(copies->to, copies->from, copies->bytes, copies->count,
                                        &in_order, &(size_t){0}, 1,
                                        current(device)->streams[stream]),
                   "copy", error);
}
#endif

#define LAUNCHER(name) fl_cuda_##name,

static int launch(struct fl_device *device, enum fl_stream stream, const struct fl_job *given,
                  struct fl_error *error)
{
    static cudaError_t (*const launchers[])(const struct fl_job *,
                                            cudaStream_t) = {FL_KERNELS(LAUNCHER)};
    struct cuda_device *cuda = current(device);
    struct fl_job job = *given;
    job.module = fl_specialization_module(job.specialization);
    if (job.is_sequel && cuda->held.module) {
        job = cuda->held;
        job.sequel = &given->pass;
        job.closes_frame = given->closes_frame;
        cuda->held.module = NULL;
    } else if (job.is_sequel) {
        job.module = NULL; /* it came too late for the pass before */
    } else if (job.module && job.module->form.kernel != (int)job.kernel) {
        return 0; /* a repair that its pass will do */
    } else if (job.module && job.module->form.sequel.exists) {
        cuda->held = job;
        return 0;
    }
    return checked(launchers[job.kernel](&job, cuda->streams[stream]), "launch a kernel", error);
}

static int load(struct fl_device *device, const void *cubin, struct fl_module *module,
                struct fl_error *error)
{
    current(device);
    module->starts_early = device->architecture >= 90;
    return checked(fl_cuda_load(cubin, module), "load a compiled kernel", error);
}

static void unload(struct fl_device *device, struct fl_module *module)
{
    current(device);
    released(fl_cuda_unload(module));
}

static int decode(struct fl_device *device, enum fl_stream stream, const struct fl_decode_job *job,
                  struct fl_error *error)
{
    return checked(fl_cuda_decode(job, current(device)->streams[stream]), "decode a frame", error);
}

static int encode(struct fl_device *device, enum fl_stream stream, const struct fl_encode_job *job,
                  struct fl_error *error)
{
    return checked(fl_cuda_encode(job, current(device)->streams[stream]), "encode a frame", error);
}

static int create_event(struct fl_device *device, unsigned uses, struct fl_event **event,
                        struct fl_error *error)
{
    current(device);
    const unsigned flags = uses & FL_EVENT_TIMED ? 0 : cudaEventDisableTiming;
    return checked(cudaEventCreateWithFlags((cudaEvent_t *)event, flags), "create an event", error);
}

static void destroy_event(struct fl_device *device, struct fl_event *event)
{
    current(device);
    released(cudaEventDestroy((cudaEvent_t)event));
}

static int record(struct fl_device *device, enum fl_stream stream, struct fl_event *event,
                  struct fl_error *error)
{
    return checked(cudaEventRecord((cudaEvent_t)event, current(device)->streams[stream]),
                   "record an event", error);
}

static int wait_for(struct fl_device *device, enum fl_stream stream, struct fl_event *event,
                    struct fl_error *error)
{
    return checked(cudaStreamWaitEvent(current(device)->streams[stream], (cudaEvent_t)event, 0),
                   "chain two streams", error);
}

/* Sleeps by the clock, since an event that wakes a thread idles the link for its interrupt. The
 * longer the wait has been, the longer it sleeps. */
static int synchronize(struct fl_device *device, struct fl_event *event, bool soon,
                       struct fl_error *error)
{
    const bool spin = current(device)->spin;
    const int64_t start_ns = fl_now_ns();
    cudaError_t status;
    while ((status = cudaEventQuery((cudaEvent_t)event)) == cudaErrorNotReady) {
        const int64_t now_ns = fl_now_ns(), waited_ns = now_ns - start_ns;
        if (spin || (soon && waited_ns < POLL_NS)) {
            while (device->crowded && fl_now_ns() < now_ns + CROWDED_QUERY_NS)
                continue;
        } else {
            const struct timespec pause =
                fl_timespec_of(FL_CLAMP(waited_ns / 64, LEAST_SLEEP_NS, FL_NS_PER_MS));
            nanosleep(&pause, NULL);
        }
    }
    return checked(status, "finish its work", error);
}

static int elapsed(struct fl_device *device, struct fl_event *from, struct fl_event *to,
                   int64_t *ns, struct fl_error *error)
{
    current(device);
    float ms = 0;
    const cudaError_t status = cudaEventElapsedTime(&ms, (cudaEvent_t)from, (cudaEvent_t)to);
    *ns = (int64_t)((double)ms * FL_NS_PER_MS);
    return checked(status, "time its work", error);
}

static void close_device(struct fl_device *device)
{
    struct cuda_device *cuda = current(device);
    fl_specializer_destroy(device->specializer);
    for (int i = 0; i < FL_STREAM_COUNT; i++)
        if (cuda->streams[i])
            released(cudaStreamDestroy(cuda->streams[i]));
    free(cuda);
}

static long pci_attribute(const char *device, const char *name)
{
    char path[PATH_MAX], text[16] = "";
    snprintf(path, sizeof path, "%s/%s", device, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    const long value = fgets(text, sizeof text, file) ? strtol(text, NULL, 16) : 0;
    fclose(file);
    return value;
}

/* CUDA reports no device also when its kernel module is not loaded, or its files are out of reach.
 */
static bool bus_has_gpu(void)
{
    glob_t devices = {0};
    bool found = false;
    glob("/sys/bus/pci/devices/*", 0, NULL, &devices);
    for (size_t i = 0; i < devices.gl_pathc; i++)
        found |= pci_attribute(devices.gl_pathv[i], "vendor") == PCI_VENDOR_NVIDIA &&
                 pci_attribute(devices.gl_pathv[i], "class") >> 16 == PCI_CLASS_DISPLAY;
    globfree(&devices);
    return found;
}

static bool gpus_are_hidden(void)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible && (!*visible || *visible == '-');
}

static int count_gpus(int *count, struct fl_error *error)
{
    if (gpus_are_hidden())
        return fl_fail(error, -ENODEV, "CUDA_VISIBLE_DEVICES hides every GPU");
    int driver = 0;
    const cudaError_t status = cudaGetDeviceCount(count);
    released(cudaDriverGetVersion(&driver));

    if (driver == 0 || status == cudaErrorStubLibrary)
        return bus_has_gpu()
                   ? fl_fail(error, -ENOTSUP,
                             "there is an NVIDIA GPU, but not its driver's libcuda.so.1; " NEEDS,
                             CUDART_VERSION / 1000, OLDEST_DRIVER)
                   : fl_fail(error, -ENODEV, "there is no NVIDIA driver");
    if (status == cudaErrorInsufficientDriver)
        return fl_fail(error, -ENOTSUP, "the NVIDIA driver has CUDA %d.%d; " NEEDS, driver / 1000,
                       driver % 1000 / 10, CUDART_VERSION / 1000, OLDEST_DRIVER);
    if (status == cudaErrorNoDevice)
        return bus_has_gpu() ? fl_fail(error, -ENOTSUP,
                                       "there is an NVIDIA GPU, but its driver does not find it; "
                                       "see nvidia-smi, /dev/nvidia* and CUDA_VISIBLE_DEVICES")
                             : fl_fail(error, -ENODEV, "the NVIDIA driver finds no GPU");
    return checked(status, "start", error);
}

static int find_gpu(int index, struct cudaDeviceProp *properties, struct fl_error *error)
{
    int count = 0;
    FL_TRY(count_gpus(&count, error));
    if (index >= count)
        return fl_fail(error, -ENOTSUP, "there is no GPU %d: the driver has %d", index, count);
    FL_TRY(checked(cudaGetDeviceProperties(properties, index), "describe itself", error));
    if (!fl_cuda_has_code(index))
        return fl_fail(error, -ENOTSUP,
                       "this build has no code for the %s (compute capability %d.%d)",
                       properties->name, properties->major, properties->minor);
    return 0;
}

int fl_device_open_cuda(struct fl_device **out, int index, bool spin, struct fl_error *error)
{
    /* A kernel that loads on first use would delay the frame that follows a change of chain. */
    setenv("CUDA_MODULE_LOADING", "EAGER", 0);
    /* Streams beyond the usual 8 would share a queue with others, and wait for their work. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "16", 0);

    struct cudaDeviceProp properties;
    int rc = find_gpu(index, &properties, error);
    if (rc < 0)
        return rc;

    struct cuda_device *cuda = malloc(sizeof *cuda);
    if (!cuda)
        return fl_fail(error, -ENOMEM, "no memory for the device");
    *cuda = (struct cuda_device){
        .device = {.backend = "cuda",
                   .gpu = fl_gpu_name_of((const unsigned char *)properties.uuid.bytes),
                   .architecture = 10 * properties.major + properties.minor,
                   .load = load,
                   .unload = unload,
                   .decode_work_bytes = properties.sharedMemPerBlockOptin,
                   .close = close_device,
                   .allocate = allocate,
                   .free = free_block,
                   .share = share,
                   .unshare = unshare_block,
                   .pin = pin,
                   .unpin = unpin,
                   .copy = copy,
#if CUDART_VERSION >= 13000
                   .copy_all = copy_all,
#endif
                   .launch = launch,
                   .create_event = create_event,
                   .destroy_event = destroy_event,
                   .record = record,
                   .wait = wait_for,
                   .synchronize = synchronize,
                   .elapsed = elapsed,
                   .decode = decode,
                   .encode = encode},
        .index = index,
        .spin = spin,
    };
    snprintf(cuda->device.description, sizeof cuda->device.description,
             "%s, compute capability %d.%d, %d copy engines", properties.name, properties.major,
             properties.minor, properties.asyncEngineCount);

    rc = checked(cudaSetDevice(index), "start", error);
    if (rc == 0)
        rc = checked(fl_cuda_allow_decoding(cuda->device.decode_work_bytes), "start", error);
    /* Non-blocking, or they would all wait for the default stream. */
    for (int i = 0; rc == 0 && i < FL_STREAM_COUNT; i++)
        rc = checked(cudaStreamCreateWithFlags(&cuda->streams[i], cudaStreamNonBlocking),
                     "create a stream", error);
    if (rc < 0) {
        close_device(&cuda->device);
        return rc;
    }
    static const char *const names[] = {"upload", "compute", "download", "side", "codec"};
    for (int i = 0; i < FL_STREAM_COUNT; i++)
        nvtxNameCudaStreamA(cuda->streams[i], names[FL_MIN(i, FL_STREAM_DECODE)]);
    *out = &cuda->device;
    return 0;
}

#else

int fl_device_open_cuda(struct fl_device **out, int index, bool spin, struct fl_error *error)
{
    (void)out, (void)index, (void)spin;
    return fl_fail(error, -ENODEV, "this build has no CUDA");
}

#endif
