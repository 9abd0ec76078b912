/* By the keys' bytes, from the top. Each round keeps only the keys that are still in the running.
 */
#include "kernels/ops/row_quantile.h"
#include "kernels/cpu/cpu.h"

static size_t scratch_bytes(const struct fl_job *job)
{
    (void)job;
    return FL_MAX_SIDE * sizeof(uint32_t);
}

static int gather(const struct fl_row_quantile_args *args, int row, uint32_t *keys)
{
    const float *samples = args->samples + (size_t)row * args->pitch;
    int count = 0;
    for (int span = 0; span < args->span_count; span++) {
        for (int x = args->spans[span].start; x < args->spans[span].end; x++) {
            keys[count] = fl_field_key(args->of_magnitudes ? fabsf(samples[x]) : samples[x]);
            count += fabsf(samples[x]) < INFINITY;
        }
    }
    return count;
}

static float select_rank(uint32_t *keys, int count, int rank, bool takes_two)
{
    uint32_t next = UINT32_MAX; /* the least key that was too large */

    for (int shift = 24; shift >= 0; shift -= 8) {
        int bins[256] = {0}, kept = 0;
        for (int i = 0; i < count; i++)
            bins[keys[i] >> shift & 0xff]++;
        uint32_t digit = 0;
        for (; rank >= bins[digit]; digit++)
            rank -= bins[digit];

        for (int i = 0; i < count; i++) {
            const uint32_t key = keys[i], own = key >> shift & 0xff;
            next = FL_MIN(next, own > digit ? key : UINT32_MAX);
            keys[kept] = key;
            kept += own == digit;
        }
        count = kept;
    }
    const uint32_t upper = takes_two && rank + 1 == count ? next : keys[0];
    return fl_row_quantile_of(keys[0], upper);
}

static void run(const struct fl_job *job, int first, int last, void *scratch)
{
    struct fl_row_quantile_args args;
    memcpy(&args, job->args, sizeof args);
    for (int row = first; row < last; row++) {
        const int count = gather(&args, row, scratch);
        args.results[row] =
            count ? select_rank(scratch, count, (int)fl_row_quantile_rank(&args, row, count),
                                fl_row_quantile_takes_two(&args, count))
                  : fl_row_quantile_of_none(&args);
    }
}

const struct fl_cpu_kernel FL_CPU_KERNEL(row_quantile) = {.scratch_bytes = scratch_bytes,
                                                          .run = run};
