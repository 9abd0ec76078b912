/* The CPU's kernels, compiled once for each instruction set. They start no thread: the caller
 * splits a job's items, and may run the parts at once. */
#ifndef FL_KERNELS_CPU_CPU_H
#define FL_KERNELS_CPU_CPU_H

#include "kernels/ops/job.h"

struct fl_cpu_kernel {
    /* Optional: how much 64-byte-aligned scratch memory each run() needs to itself. */
    size_t (*scratch_bytes)(const struct fl_job *job);
    void (*run)(const struct fl_job *job, int first, int last, void *scratch);
    /* Optional: once, when all parts have run. */
    void (*finish)(const struct fl_job *job);
};

struct fl_isa {
    const char *name;
    const struct fl_cpu_kernel *kernels[FL_KERNEL_COUNT];
};

/* The instruction sets that this processor has, best first, and NULL past the last. */
const struct fl_isa *fl_isa_available(int index);

/* The name of a kernel in the copy that is being compiled. */
#define FL_CPU_KERNEL(name) FL_CPU_KERNEL_FOR(name, FL_ISA)
#define FL_CPU_KERNEL_FOR(name, isa) FL_CPU_KERNEL_PASTED(name, isa)
#define FL_CPU_KERNEL_PASTED(name, isa) fl_cpu_##name##_##isa

#endif
