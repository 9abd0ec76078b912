/* The CPU device's threads. The caller is one of them. */
#ifndef FL_STREAMS_WORKERS_H
#define FL_STREAMS_WORKERS_H

#include "base/error.h"
#include "kernels/cpu/cpu.h"

struct fl_workers;

int fl_workers_create(struct fl_workers **out, int count, bool spin, struct fl_error *error);
void fl_workers_destroy(struct fl_workers *all);

/* Runs the job, shared out in bands, and returns when it is done. One caller at a time. */
int fl_workers_run(struct fl_workers *all, const struct fl_cpu_kernel *kernel,
                   const struct fl_job *job, struct fl_error *error);
/* Takes the memory for that beforehand, so that it cannot fail. */
int fl_workers_reserve(struct fl_workers *all, const struct fl_cpu_kernel *kernel,
                       const struct fl_job *job, struct fl_error *error);

#endif
