/* The sums stay below 2^53, so doubles hold them exactly, and every instruction set multiplies
 * those faster than 64-bit integers. */
#include "kernels/ops/blur.h"
#include "kernels/cpu/cpu.h"

enum {
    DOUBLES = FL_LANES / 2,
    SUMS = 4, /* at once, to hide the latency of an addition */
    SPAN = SUMS * DOUBLES,
};

typedef double doubles __attribute__((vector_size(DOUBLES * sizeof(double)), aligned(1)));

static int padded_width(const struct fl_blur_args *args)
{
    return FL_ROUND_UP(args->shape.width, SPAN);
}

static size_t scratch_bytes(const struct fl_job *job)
{
    struct fl_blur_args args;
    memcpy(&args, job->args, sizeof args);
    const size_t across = padded_width(&args) + 2 * args.radius;
    const size_t down = (size_t)SPAN * (args.shape.height + 2 * args.radius);
    return FL_MAX(across, down) * sizeof(double);
}

static void measure(const struct fl_blur_args *args, int first, int last)
{
    uint32_t peak = 0;
    for (int y = first; y < last; y++) {
        const float *row = args->from + (size_t)y * FL_PITCH(args->shape.width);
        for (int x = 0; x < args->shape.width; x++) {
            uint32_t bits;
            memcpy(&bits, &row[x], sizeof bits);
            peak = FL_MAX(peak, bits & INT32_MAX);
        }
    }
    uint32_t seen = 0;
    while (seen < peak && !__atomic_compare_exchange_n(&args->peak->sought, &seen, peak, true,
                                                       __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
}

/* The codes of SPAN results, whose taps lie `step` apart. */
FL_INLINE void weigh(const struct fl_blur_args *args, const double *centre, ptrdiff_t step,
                     int32_t *codes)
{
    const double total = 1 << args->shift;
    doubles sums[SUMS];
    for (int i = 0; i < SUMS; i++)
        sums[i] = ((const doubles *)centre)[i] * (double)args->weights[0] + total / 2;

    for (int distance = 1; distance <= args->radius; distance++) {
        const doubles *before = (const doubles *)(centre - distance * step);
        const doubles *after = (const doubles *)(centre + distance * step);
        const double weight = args->weights[distance];
        for (int i = 0; i < SUMS; i++)
            sums[i] += (before[i] + after[i]) * weight;
    }

    double values[SPAN];
    memcpy(values, sums, sizeof values);
    for (int i = 0; i < SPAN; i++)
        codes[i] = (int32_t)(values[i] * (1 / total));
}

static void sweep_across(const struct fl_blur_args *args, int y, double *scratch)
{
    const int width = args->shape.width, pitch = FL_PITCH(width);
    const float per_unit = fl_blur_unit(args->peak->sought, -1);
    double *line = scratch + args->radius;
    for (int x = 0; x < width; x += FL_LANES) {
        const struct fl_site site = {.index = (size_t)y * pitch + x};
        const fl_ints codes = fl_blur_encode(fl_load(args->from, site), per_unit);
        for (int i = 0; i < FL_LANES; i++)
            line[x + i] = codes[i];
    }
    for (int x = -args->radius; x < 0; x++)
        line[x] = args->zero_border ? FL_BLUR_ZERO : line[0];
    for (int x = width; x < padded_width(args) + args->radius; x++)
        line[x] = args->zero_border ? FL_BLUR_ZERO : line[width - 1];

    for (int x = 0; x < width; x += SPAN) {
        int32_t codes[SPAN];
        weigh(args, line + x, 1, codes);
        memcpy(args->codes + (size_t)y * pitch + x, codes, FL_MIN(SPAN, pitch - x) * sizeof *codes);
    }
}

/* A strip of columns is gathered first: rows of a plane would evict each other from the cache. */
static void sweep_down(const struct fl_blur_args *args, int x, int first, int last, double *scratch)
{
    const int pitch = FL_PITCH(args->shape.width), count = FL_MIN(SPAN, pitch - x);
    double *line = scratch;
    for (int y = first - args->radius; y < last + args->radius; y++, line += SPAN) {
        const int inside = FL_CLAMP(y, 0, args->shape.height - 1);
        const int32_t *codes = args->codes + (size_t)inside * pitch + x;
        const int known = args->zero_border && y != inside ? 0 : count;
        for (int i = 0; i < known; i++)
            line[i] = codes[i];
        for (int i = known; i < SPAN; i++)
            line[i] = FL_BLUR_ZERO;
    }

    const float unit = fl_blur_unit(args->peak->sought, 1);
    line = scratch + (size_t)args->radius * SPAN;
    for (int y = first; y < last; y++, line += SPAN) {
        int32_t codes[SPAN];
        weigh(args, line, SPAN, codes);
        float *to = args->to + (size_t)y * pitch + x;
        for (int i = 0; i < count; i++)
            to[i] = (float)(codes[i] - FL_BLUR_ZERO) * unit;
    }
}

static void run(const struct fl_job *job, int first, int last, void *scratch)
{
    struct fl_blur_args args;
    memcpy(&args, job->args, sizeof args);
    if (args.phase == FL_BLUR_MEASURE)
        measure(&args, first, last);
    else if (args.phase == FL_BLUR_ACROSS)
        for (int y = first; y < last; y++)
            sweep_across(&args, y, scratch);
    else
        for (int x = 0; x < args.shape.width; x += SPAN)
            sweep_down(&args, x, first, last, scratch);
}

static void finish(const struct fl_job *job)
{
    struct fl_blur_args args;
    memcpy(&args, job->args, sizeof args);
    if (args.phase == FL_BLUR_DOWN)
        args.peak->sought = 0;
}

const struct fl_cpu_kernel FL_CPU_KERNEL(blur) = {scratch_bytes, run, finish};
