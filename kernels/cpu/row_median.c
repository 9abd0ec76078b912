/* By the keys' bytes, from the top. Each round keeps only the keys that are still in the running.
 */
#include "kernels/ops/row_median.h"
#include "kernels/cpu/cpu.h"

static size_t scratch_bytes(const struct fl_job *job)
{
    (void)job;
    return FL_MAX_SIDE * sizeof(uint32_t);
}

static int gather(const struct fl_row_median_args *args, int row, uint32_t *keys)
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

static float median(uint32_t *keys, int count)
{
    const bool even = count % 2 == 0;
    int rank = (count - 1) / 2;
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
    const uint32_t upper = even && rank + 1 == count ? next : keys[0];
    return fl_row_median_of(fl_field_value(keys[0]), fl_field_value(upper));
}

static void run(const struct fl_job *job, int first, int last, void *scratch)
{
    struct fl_row_median_args args;
    memcpy(&args, job->args, sizeof args);
    for (int row = first; row < last; row++) {
        const int count = gather(&args, row, scratch);
        args.medians[row] = count ? median(scratch, count) : 0;
    }
}

const struct fl_cpu_kernel FL_CPU_KERNEL(row_median) = {.scratch_bytes = scratch_bytes, .run = run};
