/* Compiles the kernel for a form with NVIDIA's run-time compiler, which needs no GPU. The library
 * is large and optional, so it is loaded only when it is wanted. */
#ifndef FL_STREAMS_JIT_NVRTC_H
#define FL_STREAMS_JIT_NVRTC_H

#include "base/text.h"
#include "kernels/ops/form.h"
#include "streams/jit/cubin.h"

struct fl_nvrtc;

/* `architecture` is the compute capability, as 90 for 9.0. Returns -ENOTSUP if there is no library,
 * or if that does not know the architecture. */
int fl_nvrtc_open(struct fl_nvrtc **out, int architecture, struct fl_error *error);
void fl_nvrtc_close(struct fl_nvrtc *nvrtc);

/* Adds all that the cubin depends on: sources, options, compiler, architecture and form. */
void fl_nvrtc_describe(const struct fl_nvrtc *nvrtc, const struct fl_form *form,
                       struct fl_text *key);

/* Takes seconds; returns -ECANCELED soon after `*cancelled` is set. Any thread. */
int fl_nvrtc_compile(const struct fl_nvrtc *nvrtc, const struct fl_form *form,
                     const _Atomic bool *cancelled, struct fl_cubin *cubin, struct fl_error *error);

#endif
