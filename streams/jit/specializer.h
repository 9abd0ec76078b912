/* Compiles a kernel for each form of pass that a plan has, on threads of its own. Until that is
 * loaded, and wherever it cannot be had, the pass runs on a kernel that takes any list of ops. Both
 * give the same bits, so no frame waits, and the switch shows only in the time that frames take.
 *
 * Any thread may call. */
#ifndef FL_STREAMS_JIT_SPECIALIZER_H
#define FL_STREAMS_JIT_SPECIALIZER_H

#include "kernels/ops/form.h"
#include "streams/device.h"

/* What each thread adds to the process while it compiles, with the pages of the library. */
#define FL_SPECIALIZER_BYTES ((size_t)192 << 20)

struct fl_specializer_options {
    int threads;
    const char *cache; /* a directory, or NULL for none */
    /* Optional. Called on one of the threads, when the reason for a failure is a new one. */
    void (*warn)(const char *text);
};

enum fl_specialization_state {
    FL_SPECIALIZATION_QUEUED,
    FL_SPECIALIZATION_COMPILING,
    FL_SPECIALIZATION_READY,
    FL_SPECIALIZATION_FAILED,
};

/* Gives the device a `specializer`, which closing it destroys, if it can load kernels. Call it
 * before the first plan is made. A missing compiler is no failure here. */
int fl_specializer_start(struct fl_device *device, struct fl_specializer_options options,
                         struct fl_error *error);

/* Cancels what is being compiled. No kernel of it may still be running. */
void fl_specializer_destroy(struct fl_specializer *specializer);

/* Asks for the kernel of a form, and does not wait. Returns NULL for lack of memory. */
struct fl_specialization *fl_specializer_hold(struct fl_specializer *specializer,
                                              const struct fl_form *form);
/* Once no launch of its kernel is under way. */
void fl_specialization_release(struct fl_specialization *specialization);

/* These two take no lock. The module is NULL until it is ready, and then stays. */
enum fl_specialization_state
fl_specialization_state(const struct fl_specialization *specialization);
const struct fl_module *fl_specialization_module(const struct fl_specialization *specialization);

/* Waits until it is ready, or returns -ENOTSUP with the reason why it never will be. */
int fl_specialization_await(struct fl_specialization *specialization, struct fl_error *error);

#endif
