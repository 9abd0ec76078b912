/** reference: flags Kernels compiled for the chain
 *
 * On a GPU, the daemon compiles a kernel for each pass of the chain, with NVIDIA's library NVRTC
 * (`libnvrtc.so`, of the CUDA version that the daemon was built with). That takes one to a few
 * seconds a pass, on a thread of low priority. Frames do not wait for it: they run on general
 * kernels meanwhile, which are slower and give the same bits. `kernels` in `status` shows what each
 * pass runs on.
 *
 * A kernel is compiled for the pass's operations and for the types of pixel. The values of options
 * are its arguments, so `set` compiles nothing, unless an option selects other operations, as the
 * size of a median, the radius of a Gaussian, the axis of a flip and the expression of a `formula`
 * do.
 *
 * The general kernels stay in use with `--interpret`, where the library is not installed, and where
 * it is too old to know the GPU. The last two are logged once.
 *
 * Compiled kernels are kept for the next start, in the first of `$CACHE_DIRECTORY/kernels` (which
 * systemd sets), `$XDG_CACHE_HOME/fluorod/kernels` and `~/.cache/fluorod/kernels`. The directory is
 * held to 32 MiB, and may be deleted at any time. It is not used if another user can write to it. A
 * damaged file is compiled again.
 */
#include "streams/jit/specializer.h"

#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/thread.h"
#include "streams/jit/nvrtc.h"

enum {
    /* Kernels that no plan holds stay loaded up to this many, for the chain that comes back. */
    MAX_UNUSED = 64,
    NICENESS = 10,
};

struct fl_specialization {
    struct fl_specializer *specializer;
    struct fl_specialization *next;
    int holders;
    _Atomic enum fl_specialization_state state;
    struct fl_module module;
    struct fl_error failure;
};

struct fl_specializer {
    struct fl_device *device;
    char cache[PATH_MAX];
    void (*warn)(const char *text);
    _Atomic bool stopping;

    /* The threads'. Held while the compiler is loaded, which callers must not wait for. */
    pthread_mutex_t opening;
    struct fl_nvrtc *nvrtc;

    struct fl_monitor monitor;
    struct fl_specialization *list; /* the one that was asked for last is last */
    struct fl_error last_warning;

    int thread_count;
    struct fl_thread threads[];
};

static void warn(struct fl_specializer *specializer, const struct fl_error *error)
{
    fl_monitor_enter(&specializer->monitor);
    const bool is_new = strcmp(specializer->last_warning.text, error->text) != 0;
    specializer->last_warning = *error;
    fl_monitor_leave(&specializer->monitor);
    if (is_new && specializer->warn && !specializer->stopping)
        specializer->warn(error->text);
}

/* Tried for each form, so a library that is installed later is found. */
static int open_compiler(struct fl_specializer *specializer, struct fl_error *error)
{
    pthread_mutex_lock(&specializer->opening);
    const int rc = specializer->nvrtc ? 0
                                      : fl_nvrtc_open(&specializer->nvrtc,
                                                      specializer->device->architecture, error);
    pthread_mutex_unlock(&specializer->opening);
    return rc;
}

static int load(struct fl_device *device, struct fl_cubin cubin, struct fl_module *module,
                struct fl_error *error)
{
    const int rc = device->load(device, cubin.data, module, error);
    free(cubin.data);
    return rc;
}

static int make_module(struct fl_specializer *specializer, struct fl_module *module,
                       struct fl_error *error)
{
    FL_TRY(open_compiler(specializer, error));
    char key[512 + 3 * sizeof module->form]; /* a word takes up to 12 characters */
    struct fl_text text = fl_text_over(key, sizeof key);
    fl_nvrtc_describe(specializer->nvrtc, &module->form, &text);

    struct fl_cubin cubin;
    const char *cache = specializer->cache;
    if (*cache && fl_cubin_find(cache, key, &cubin) &&
        load(specializer->device, cubin, module, error) == 0)
        return 0;

    const int rc =
        fl_nvrtc_compile(specializer->nvrtc, &module->form, &specializer->stopping, &cubin, error);
    /* The compiler has freed tens of megabytes, which malloc would keep. */
    malloc_trim(0);
    if (rc < 0)
        return rc;
    if (*cache && fl_cubin_store(cache, key, cubin, error) < 0)
        warn(specializer, error);
    return load(specializer->device, cubin, module, error);
}

static void specialize(struct fl_specialization *entry)
{
    struct fl_specializer *specializer = entry->specializer;
    const int rc = make_module(specializer, &entry->module, &entry->failure);
    if (rc < 0) {
        fl_error_prefix(&entry->failure, "passes run on the slower general kernels");
        warn(specializer, &entry->failure);
    }
    fl_monitor_enter(&specializer->monitor);
    entry->state = rc < 0 ? FL_SPECIALIZATION_FAILED : FL_SPECIALIZATION_READY;
    fl_monitor_leave_changed(&specializer->monitor);
}

static void discard(struct fl_specialization *entry)
{
    struct fl_device *device = entry->specializer->device;
    if (entry->state == FL_SPECIALIZATION_READY)
        device->unload(device, &entry->module);
    free(entry);
}

/* Returns an entry to compile, or one to discard, which it has taken off the list; or NULL. */
static struct fl_specialization *take_work(struct fl_specializer *specializer)
{
    int unused = 0;
    for (const struct fl_specialization *entry = specializer->list; entry; entry = entry->next)
        unused += !entry->holders;

    for (struct fl_specialization **link = &specializer->list; *link; link = &(*link)->next) {
        struct fl_specialization *entry = *link;
        if (entry->holders && entry->state == FL_SPECIALIZATION_QUEUED) {
            entry->state = FL_SPECIALIZATION_COMPILING;
            return entry;
        }
        if (!entry->holders && entry->state != FL_SPECIALIZATION_COMPILING &&
            (entry->state != FL_SPECIALIZATION_READY || unused > MAX_UNUSED)) {
            *link = entry->next;
            return entry;
        }
    }
    return NULL;
}

static void *run(void *context)
{
    struct fl_specializer *specializer = context;
    /* It may have inherited SCHED_FIFO, under which it would keep frames from its core. */
    pthread_setschedparam(pthread_self(), SCHED_OTHER, &(struct sched_param){0});
    setpriority(PRIO_PROCESS, gettid(), NICENESS);
    for (;;) {
        struct fl_specialization *entry = NULL;
        fl_monitor_enter(&specializer->monitor);
        while (!specializer->stopping && !(entry = take_work(specializer)))
            fl_monitor_wait(&specializer->monitor, FL_FOREVER);
        fl_monitor_leave(&specializer->monitor);
        if (!entry)
            return NULL;
        (entry->state == FL_SPECIALIZATION_COMPILING ? specialize : discard)(entry);
    }
}

int fl_specializer_start(struct fl_device *device, struct fl_specializer_options options,
                         struct fl_error *error)
{
    if (!device->load)
        return 0;
    struct fl_specializer *specializer =
        calloc(1, sizeof *specializer + options.threads * sizeof(struct fl_thread));
    if (!specializer)
        return fl_fail(error, -ENOMEM, "no memory for the compiler's threads");
    specializer->device = device;
    specializer->warn = options.warn;
    specializer->thread_count = options.threads;
    snprintf(specializer->cache, sizeof specializer->cache, "%s",
             options.cache ? options.cache : "");
    pthread_mutex_init(&specializer->opening, NULL);
    fl_monitor_init(&specializer->monitor, false);

    int rc = 0;
    for (int i = 0; rc == 0 && i < options.threads; i++)
        rc = fl_thread_start(&specializer->threads[i], "fl-compile", run, specializer, error);
    if (rc < 0)
        fl_specializer_destroy(specializer);
    else
        device->specializer = specializer;
    return rc;
}

void fl_specializer_destroy(struct fl_specializer *specializer)
{
    if (!specializer)
        return;
    fl_monitor_enter(&specializer->monitor);
    specializer->stopping = true;
    fl_monitor_leave_changed(&specializer->monitor);
    for (int i = 0; i < specializer->thread_count; i++)
        fl_thread_join(&specializer->threads[i]);

    for (struct fl_specialization *entry = specializer->list, *next; entry; entry = next) {
        next = entry->next;
        discard(entry);
    }
    fl_nvrtc_close(specializer->nvrtc);
    fl_monitor_destroy(&specializer->monitor);
    pthread_mutex_destroy(&specializer->opening);
    free(specializer);
}

struct fl_specialization *fl_specializer_hold(struct fl_specializer *specializer,
                                              const struct fl_form *form)
{
    struct fl_specialization *entry = NULL, **link = &specializer->list;
    fl_monitor_enter(&specializer->monitor);
    while (*link) {
        if (memcmp(&(*link)->module.form, form, sizeof *form) == 0) {
            entry = *link;
            *link = entry->next;
        } else {
            link = &(*link)->next;
        }
    }
    if (!entry && (entry = malloc(sizeof *entry)))
        *entry = (struct fl_specialization){specializer, .module.form = *form};
    if (entry) {
        entry->holders++;
        entry->next = NULL;
        *link = entry;
    }
    fl_monitor_leave_changed(&specializer->monitor);
    return entry;
}

void fl_specialization_release(struct fl_specialization *specialization)
{
    if (!specialization)
        return;
    struct fl_monitor *monitor = &specialization->specializer->monitor;
    fl_monitor_enter(monitor);
    specialization->holders--;
    fl_monitor_leave_changed(monitor);
}

enum fl_specialization_state fl_specialization_state(const struct fl_specialization *specialization)
{
    return specialization->state;
}

const struct fl_module *fl_specialization_module(const struct fl_specialization *specialization)
{
    return specialization && specialization->state == FL_SPECIALIZATION_READY
               ? &specialization->module
               : NULL;
}

int fl_specialization_await(struct fl_specialization *specialization, struct fl_error *error)
{
    struct fl_monitor *monitor = &specialization->specializer->monitor;
    fl_monitor_enter(monitor);
    while (specialization->state < FL_SPECIALIZATION_READY)
        fl_monitor_wait(monitor, FL_FOREVER);
    fl_monitor_leave(monitor);
    if (specialization->state == FL_SPECIALIZATION_FAILED)
        return fl_fail(error, -ENOTSUP, "%s", specialization->failure.text);
    return 0;
}
