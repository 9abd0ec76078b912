#include "kernels/cpu/cpu.h"
#include "kernels/ops/beam_detect.h"

static size_t scratch_bytes(const struct fl_job *job)
{
    (void)job;
    return FL_BEAM_CELLS * sizeof(struct fl_beam_sums);
}

static void run(const struct fl_job *job, int first, int last, void *scratch)
{
    (void)first, (void)last;
    struct fl_beam_args args;
    memcpy(&args, job->args, sizeof args);

    struct fl_beam_sums *sums = scratch;
    for (int i = 0; i < FL_BEAM_CELLS; i++)
        sums[i] = fl_beam_read(&args, i);
    for (int count = FL_BEAM_CELLS / 2; count; count /= 2)
        for (int i = 0; i < count; i++)
            sums[i] = fl_beam_add(sums[2 * i], sums[2 * i + 1]);
    fl_beam_detect(&args, sums[0]);
}

const struct fl_cpu_kernel FL_CPU_KERNEL(beam) = {.scratch_bytes = scratch_bytes, .run = run};
