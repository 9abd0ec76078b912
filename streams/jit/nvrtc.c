#include "streams/jit/nvrtc.h"

#include <errno.h>

#ifdef FL_HAVE_CUDA
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/sources.h"

/* clang-format off */
#define FUNCTIONS(X) \
    X(Version) X(GetNumSupportedArchs) X(GetSupportedArchs) X(CreateProgram) \
    X(DestroyProgram) X(CompileProgram) X(GetProgramLogSize) X(GetProgramLog) \
    X(GetCUBINSize) X(GetCUBIN)
/* clang-format on */

#define MEMBER(name) __typeof__(nvrtc##name) *(name);

struct fl_nvrtc {
    void *library;
    FUNCTIONS(MEMBER)
    /* From version 12.8 on. Without it, a compilation cannot be cancelled. */
    nvrtcResult (*SetFlowCallback)(nvrtcProgram program, int (*callback)(void *, void *),
                                   void *payload);
    int major, minor;
    char architecture[32]; /* as an option */
};

static bool knows(const struct fl_nvrtc *nvrtc, int architecture)
{
    int count = 0, known[64];
    if (nvrtc->GetNumSupportedArchs(&count) || count > (int)FL_COUNT(known) ||
        nvrtc->GetSupportedArchs(known))
        return false;
    while (count && known[count - 1] != architecture)
        count--;
    return count > 0;
}

#define FIND(name) found &= (nvrtc->name = dlsym(nvrtc->library, "nvrtc" #name)) != NULL;

static int load(struct fl_nvrtc *nvrtc, int architecture, struct fl_error *error)
{
    /* Of the major version that the driver is known to take. */
    char name[32];
    snprintf(name, sizeof name, "libnvrtc.so.%d", CUDART_VERSION / 1000);
    nvrtc->library = dlopen(name, RTLD_NOW);
    if (!nvrtc->library)
        return fl_fail(error, -ENOTSUP, "%s", dlerror());
    bool found = true;
    FUNCTIONS(FIND)
    if (!found || nvrtc->Version(&nvrtc->major, &nvrtc->minor))
        return fl_fail(error, -ENOTSUP, "%s lacks a function", name);
    nvrtc->SetFlowCallback = dlsym(nvrtc->library, "nvrtcSetFlowCallback");

    if (!knows(nvrtc, architecture))
        return fl_fail(error, -ENOTSUP, "NVRTC %d.%d does not know compute capability %d.%d",
                       nvrtc->major, nvrtc->minor, architecture / 10, architecture % 10);
    snprintf(nvrtc->architecture, sizeof nvrtc->architecture, "-arch=sm_%d", architecture);
    return 0;
}

int fl_nvrtc_open(struct fl_nvrtc **out, int architecture, struct fl_error *error)
{
    struct fl_nvrtc *nvrtc = calloc(1, sizeof *nvrtc);
    if (!nvrtc)
        return fl_fail(error, -ENOMEM, "no memory for the compiler");
    const int rc = load(nvrtc, architecture, error);
    if (rc < 0)
        fl_nvrtc_close(nvrtc);
    else
        *out = nvrtc;
    return rc;
}

void fl_nvrtc_close(struct fl_nvrtc *nvrtc)
{
    if (nvrtc && nvrtc->library)
        dlclose(nvrtc->library);
    free(nvrtc);
}

struct nvrtc_options {
    char form[16 + 12 * sizeof(struct fl_form) / sizeof(int32_t)];
    const char *list[8];
    int count;
};

static void make_options(const struct fl_nvrtc *nvrtc, const struct fl_form *form,
                         struct nvrtc_options *options)
{
    int32_t words[sizeof *form / sizeof(int32_t)];
    memcpy(words, form, sizeof words);
    struct fl_text text = fl_text_over(options->form, sizeof options->form);
    /* Most of it is room for code, and zeros at the end go without saying. */
    size_t count = FL_COUNT(words);
    while (count > 1 && !words[count - 1])
        count--;
    for (size_t i = 0; i < count; i++)
        fl_text_add(&text, "%s%d", i ? "," : "-DFL_FORM=", words[i]);

    const char *const list[] = {options->form,  nvrtc->architecture, "-std=c++17",
                                "--fmad=false", "-default-device",   "-w",
                                "-minimal",     "-no-cache"};
    memcpy(options->list, list, sizeof list);
    /* The last but one came with 12.4. The last came with 12.9, from which on NVRTC would keep a
     * cache of its own, and start the driver for that. */
    const int version = nvrtc->major * 100 + nvrtc->minor;
    options->count = (int)FL_COUNT(list) - (version < 1209) - (version < 1204);
}

void fl_nvrtc_describe(const struct fl_nvrtc *nvrtc, const struct fl_form *form,
                       struct fl_text *key)
{
    struct nvrtc_options options;
    make_options(nvrtc, form, &options);
    fl_text_add(key, "%s NVRTC %d.%d", fl_cuda_sources.digest, nvrtc->major, nvrtc->minor);
    for (int i = 0; i < options.count; i++)
        fl_text_add(key, " %s", options.list[i]);
}

static int is_cancelled(void *flag, void *unused)
{
    (void)unused;
    return *(const _Atomic bool *)flag;
}

static int fail_with_log(const struct fl_nvrtc *nvrtc, nvrtcProgram program, nvrtcResult result,
                         struct fl_error *error)
{
    size_t bytes = 0;
    nvrtc->GetProgramLogSize(program, &bytes);
    char *log = calloc(1, bytes + 1);
    if (log)
        nvrtc->GetProgramLog(program, log);
    fl_error_set(error, "NVRTC failed with error %d: %s", (int)result, log ? log : "");
    free(log);
    return -EINVAL;
}

static int take_cubin(const struct fl_nvrtc *nvrtc, nvrtcProgram program, struct fl_cubin *cubin,
                      struct fl_error *error)
{
    cubin->data = nvrtc->GetCUBINSize(program, &cubin->bytes) ? NULL : malloc(cubin->bytes);
    if (cubin->data && nvrtc->GetCUBIN(program, cubin->data) == NVRTC_SUCCESS)
        return 0;
    free(cubin->data);
    cubin->data = NULL;
    return fl_fail(error, -ENOMEM, "no memory for a compiled kernel");
}

int fl_nvrtc_compile(const struct fl_nvrtc *nvrtc, const struct fl_form *form,
                     const _Atomic bool *cancelled, struct fl_cubin *cubin, struct fl_error *error)
{
    /* The first of the sources is the one that includes the others. */
    const struct fl_cuda_sources *sources = &fl_cuda_sources;
    nvrtcProgram program;
    if (nvrtc->CreateProgram(&program, sources->texts[0], sources->names[0], sources->count - 1,
                             sources->texts + 1, sources->names + 1))
        return fl_fail(error, -ENOMEM, "no memory to compile a kernel");
    if (nvrtc->SetFlowCallback)
        nvrtc->SetFlowCallback(program, is_cancelled, (void *)cancelled);

    struct nvrtc_options options;
    make_options(nvrtc, form, &options);
    const nvrtcResult result = nvrtc->CompileProgram(program, options.count, options.list);
    const int rc = *cancelled ? fl_fail(error, -ECANCELED, "the compilation was cancelled")
                   : result   ? fail_with_log(nvrtc, program, result, error)
                              : take_cubin(nvrtc, program, cubin, error);
    nvrtc->DestroyProgram(&program);
    return rc;
}

#else

int fl_nvrtc_open(struct fl_nvrtc **out, int architecture, struct fl_error *error)
{
    (void)out, (void)architecture;
    return fl_fail(error, -ENOTSUP, "this build has no CUDA");
}

void fl_nvrtc_close(struct fl_nvrtc *nvrtc)
{
    (void)nvrtc;
}

void fl_nvrtc_describe(const struct fl_nvrtc *nvrtc, const struct fl_form *form,
                       struct fl_text *key)
{
    (void)nvrtc, (void)form, (void)key;
}

int fl_nvrtc_compile(const struct fl_nvrtc *nvrtc, const struct fl_form *form,
                     const _Atomic bool *cancelled, struct fl_cubin *cubin, struct fl_error *error)
{
    (void)nvrtc, (void)form, (void)cancelled, (void)cubin;
    return fl_fail(error, -ENOTSUP, "this build has no CUDA");
}

#endif
