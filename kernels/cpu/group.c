#include <string.h>

#include "kernels/cpu/cpu.h"
#include "kernels/ops/directional.h"
#include "kernels/ops/flow_reduce.h"
#include "kernels/ops/shift.h"

#define DEFINE(function, args_type, scratch_type, threads)                                      \
    static void function##_groups(const struct fl_job *job, int first, int last, void *scratch) \
    {                                                                                           \
        const int width = job->each.width;                                                      \
        struct fl_##args_type##_args args;                                                      \
        memcpy(&args, job->each.args, sizeof args);                                             \
        for (int i = first; i < last; i++)                                                      \
            fl_##function(&args, (struct fl_group){i % width, i / width, i, job->last, 1},      \
                          scratch);                                                             \
    }
FL_GROUP_OPS(DEFINE)

#define ENTRY(function, args_type, scratch_type, threads) \
    {function##_groups, sizeof(struct fl_##scratch_type##_scratch)},

static const struct {
    void (*run)(const struct fl_job *job, int first, int last, void *scratch);
    size_t scratch_bytes;
} kinds[] = {FL_GROUP_OPS(ENTRY)};

static size_t scratch_bytes(const struct fl_job *job)
{
    return kinds[job->each.kind].scratch_bytes;
}

static void run(const struct fl_job *job, int first, int last, void *scratch)
{
    kinds[job->each.kind].run(job, first, last, scratch);
}

const struct fl_cpu_kernel FL_CPU_KERNEL(group) = {.scratch_bytes = scratch_bytes, .run = run};
