/* Linked into the daemon, this makes `fluorod-faulty`: its GPU is the simulated device, and calls
 * fail as the file named by FLUOROD_FAULTS says. tests/e2e/faulty.py is the other side of that.
 *
 * Threads make the order of calls differ from run to run. So a call is known by its stack, and the
 * file keeps those that have had their turn, from one process to the next. */
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zmq.h>

#include "daemon/accounting/ledger.h"
#include "daemon/pipeline/modes.h"
#include "tests/core/sim_device.h"

enum kind {
    ALLOCATIONS = 1,
    DEVICE_CALLS = 2,
    ALL_MEMORY = 4,    /* every allocation fails, for as long as this is set */
    SHARED_MEMORY = 8, /* likewise, but only what the device would share with other processes */
};

enum {
    MAX_STACKS = 1 << 14,
    MAX_DEPTH = 48,
};

struct faults {
    _Atomic int64_t kinds;       /* that are to fail */
    _Atomic int64_t failed;      /* calls so far */
    _Atomic int64_t skipped_ns;  /* by the monotonic clock */
    _Atomic int64_t first_count; /* of frames, as if so many had been processed before the start */
    _Atomic int64_t plans;       /* made so far */
    _Atomic int64_t set_reads;   /* begun so far */
    _Atomic int64_t disk_stalls; /* no set is read while this is not 0 */
    struct {
        uint64_t hash, calls;
    } stacks[MAX_STACKS];
};

static struct faults *faults; /* NULL while constructors that come before ours run */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* What the simulated device allocates for itself is not the daemon's. */
static _Thread_local bool in_device;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
extern const char __executable_start[], etext[];

static uint64_t hash_stack(void)
{
    void *frames[MAX_DEPTH];
    uint64_t hash = 1;
    for (int i = 0, depth = backtrace(frames, MAX_DEPTH); i < depth; i++) {
        const uintptr_t place = (uintptr_t)frames[i] - (uintptr_t)__executable_start;
        if (place < (uintptr_t)etext - (uintptr_t)__executable_start)
            hash = (hash ^ place) * UINT64_C(0x100000001b3);
    }
    return hash | 1;
}

/* An allocation also fails the third time, which leaves a loop with half of its work to undo. */
static bool has_turn(enum kind kind)
{
    if (!faults || in_device)
        return false;
    if (!(faults->kinds & kind))
        return kind == ALLOCATIONS && faults->kinds & ALL_MEMORY;
    const uint64_t hash = hash_stack();
    pthread_mutex_lock(&lock);
    size_t at = (hash >> 20) % MAX_STACKS;
    while (faults->stacks[at].hash && faults->stacks[at].hash != hash)
        at = (at + 1) % MAX_STACKS;
    faults->stacks[at].hash = hash;
    const uint64_t call = ++faults->stacks[at].calls;
    pthread_mutex_unlock(&lock);

    const bool fails = call == 1 || (call == 3 && kind == ALLOCATIONS);
    faults->failed += fails;
    return fails;
}

#define WRAP(type, name, parameters) \
    type __real_##name parameters;   \
    type __wrap_##name parameters;   \
    type __wrap_##name parameters

#define ALLOCATOR(type, name, parameters, arguments, failure) \
    WRAP(type, name, parameters)                              \
    {                                                         \
        if (!has_turn(ALLOCATIONS))                           \
            return __real_##name arguments;                   \
        errno = ENOMEM;                                       \
        return failure;                                       \
    }

// clang-format off
ALLOCATOR(void *, malloc, (size_t bytes), (bytes), NULL)
ALLOCATOR(void *, calloc, (size_t count, size_t bytes), (count, bytes), NULL)
ALLOCATOR(void *, realloc, (void *old, size_t bytes), (old, bytes), NULL)
ALLOCATOR(void *, aligned_alloc, (size_t unit, size_t bytes), (unit, bytes), NULL)
ALLOCATOR(int, posix_memalign, (void **out, size_t unit, size_t bytes), (out, unit, bytes), ENOMEM)
ALLOCATOR(char *, strdup, (const char *text), (text), NULL)
ALLOCATOR(char *, strndup, (const char *text, size_t most), (text, most), NULL)
ALLOCATOR(int, memfd_create, (const char *name, unsigned flags), (name, flags), -1)
ALLOCATOR(void *, mmap64, (void *at, size_t bytes, int access, int flags, int fd, off64_t offset),
          (at, bytes, access, flags, fd, offset), MAP_FAILED)
ALLOCATOR(int, pthread_create,
          (pthread_t *id, const pthread_attr_t *how, void *(*run)(void *), void *context),
          (id, how, run, context), EAGAIN)
ALLOCATOR(int, zmq_msg_init_size, (zmq_msg_t *part, size_t bytes), (part, bytes), -1)
ALLOCATOR(int, zmq_msg_init_data,
          (zmq_msg_t *part, void *data, size_t bytes, zmq_free_fn *done, void *hint),
          (part, data, bytes, done, hint), -1)
// clang-format on

static struct timespec shifted(struct timespec time, int64_t by_ns)
{
    const int64_t ns = time.tv_sec * FL_NS_PER_S + time.tv_nsec + by_ns;
    return (struct timespec){ns / FL_NS_PER_S, ns % FL_NS_PER_S};
}

WRAP(int, clock_gettime, (clockid_t clock, struct timespec *now))
{
    const int rc = __real_clock_gettime(clock, now);
    if (faults && clock == CLOCK_MONOTONIC)
        *now = shifted(*now, faults->skipped_ns);
    return rc;
}

WRAP(int, pthread_cond_timedwait,
     (pthread_cond_t * condition, pthread_mutex_t *mutex, const struct timespec *deadline))
{
    const struct timespec real = shifted(*deadline, -faults->skipped_ns);
    return __real_pthread_cond_timedwait(condition, mutex, &real);
}

WRAP(void, fl_ledger_init, (struct fl_ledger * ledger))
{
    __real_fl_ledger_init(ledger);
    ledger->accounts.received = ledger->accounts.processed = faults->first_count;
}

WRAP(int, fl_plan_create,
     (struct fl_plan * *out, struct fl_settings *settings, struct fl_shape shape,
      enum fl_dtype dtype, struct fl_memory *memory, struct fl_error *error))
{
    faults->plans++;
    return __real_fl_plan_create(out, settings, shape, dtype, memory, error);
}

WRAP(int, fl_store_read,
     (const struct fl_store *store, const char *name, struct fl_set *set, struct fl_error *error))
{
    faults->set_reads++;
    while (faults->disk_stalls)
        usleep(1000);
    return __real_fl_store_read(store, name, set, error);
}

static pthread_mutex_t device_lock = PTHREAD_MUTEX_INITIALIZER;

static int64_t enter_device(void)
{
    pthread_mutex_lock(&device_lock);
    in_device = true;
    return faults->skipped_ns;
}

static void leave_device(void)
{
    in_device = false;
    pthread_mutex_unlock(&device_lock);
}

static int device_fault(bool allocates)
{
    in_device = false;
    const int rc = has_turn(DEVICE_CALLS) ? -EIO : allocates && has_turn(ALLOCATIONS) ? -ENOMEM : 0;
    in_device = true;
    return rc;
}

static __typeof__(((struct fl_device *)0)->share) real_share;

static int share(struct fl_device *device, struct fl_shared_block *block, size_t bytes, int *fd,
                 struct fl_error *error)
{
    return faults->kinds & SHARED_MEMORY ? fl_fail(error, -ENOMEM, "the device is full")
                                         : real_share(device, block, bytes, fd, error);
}

WRAP(int, fl_device_open_cuda,
     (struct fl_device * *out, int index, bool spin, struct fl_error *error))
{
    (void)index, (void)spin, (void)error;
    static const struct sim_host host = {enter_device, leave_device, device_fault};
    in_device = true;
    *out = sim_device_open((struct sim_options){.ns_per_row = 25, .host = &host});
    in_device = false;
    real_share = (*out)->share;
    (*out)->share = share;
    /* With a name, it sends clients to their driver, which tests/e2e/fake_driver.c plays. */
    if (getenv("FLUOROD_FAKE_GPU"))
        (*out)->gpu = fl_gpu_name_of((const unsigned char *)"0123456789abcdef");
    return 0;
}

__attribute__((constructor)) static void open_faults(void)
{
    const char *path = getenv("FLUOROD_FAULTS");
    const int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    faults = fd < 0 || ftruncate(fd, sizeof *faults) < 0
                 ? MAP_FAILED
                 : __real_mmap64(NULL, sizeof *faults, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (faults == MAP_FAILED) {
        perror("the file that FLUOROD_FAULTS names");
        _exit(2);
    }
    close(fd);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
