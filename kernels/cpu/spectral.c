#include "kernels/cpu/cpu.h"
#include "kernels/ops/spectral_strip.h"

static size_t scratch_bytes(const struct fl_job *job)
{
    (void)job;
    return sizeof(struct fl_spectral_scratch);
}

static void run(const struct fl_job *job, int first, int last, void *scratch)
{
    struct fl_spectral_args args;
    memcpy(&args, job->args, sizeof args);
    for (int row = FL_DIVIDE_UP(first, FL_BLOCK_STEP); row * FL_BLOCK_STEP < last; row++)
        for (int column = 0; column < FL_SPECTRAL_BLOCKS(args.shape.width);
             column += FL_STRIP_BLOCKS)
            fl_spectral_strip(&args, column, row, scratch);
}

const struct fl_cpu_kernel FL_CPU_KERNEL(spectral) = {.scratch_bytes = scratch_bytes, .run = run};
