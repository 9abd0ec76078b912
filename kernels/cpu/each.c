#include <string.h>

#include "kernels/cpu/cpu.h"
#include "kernels/ops/ops.h"

#define DEFINE(function, args_type)                                              \
    static void function##_rows(const struct fl_each *each, int first, int last) \
    {                                                                            \
        const int width = each->width;                                           \
        struct fl_##args_type##_args args;                                       \
        memcpy(&args, each->args, sizeof args);                                  \
        for (int y = first; y < last; y++)                                       \
            for (int x = 0; x < width; x++)                                      \
                fl_##function(&args, x, y);                                      \
    }
FL_OPS(FL_SKIP, FL_SKIP, FL_SKIP, DEFINE)

#define ENTRY(function, args_type) [FL_OP_##function] = function##_rows,

static void run(const struct fl_job *job, int first, int last, void *scratch)
{
    static void (*const loops[FL_OP_COUNT])(const struct fl_each *, int,
                                            int) = {FL_OPS(FL_SKIP, FL_SKIP, FL_SKIP, ENTRY)};
    (void)scratch;
    loops[job->each.kind](&job->each, first, last);
}

const struct fl_cpu_kernel FL_CPU_KERNEL(each) = {.run = run};
