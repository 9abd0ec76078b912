/* Plain loops over rows, which the compiler vectorises. */
#include <string.h>

#include "kernels/cpu/cpu.h"
#include "kernels/ops/pyramid.h"

enum {
    MARGIN = 16,
    LINE = FL_MAX_SIDE + 2 * MARGIN
};

/* Rows that have been filtered down the columns, and rows filtered both ways. */
struct scratch {
    float halfway[2][LINE];
    float smooth[2][LINE], change[2][LINE];
};

static size_t scratch_bytes(const struct fl_job *job)
{
    (void)job;
    return sizeof(struct scratch);
}

static float *row_of(float *plane, struct fl_shape shape, int y)
{
    return plane + (size_t)FL_CLAMP(y, 0, shape.height - 1) * FL_PITCH(shape.width);
}

static void repeat_edges(float *line, int width)
{
    line[-2] = line[-1] = line[0];
    line[width + 1] = line[width] = line[width - 1];
}

FL_INLINE void reduce(const struct fl_pyramid_args *args, bool sparse, int y, float *restrict line)
{
    const struct fl_pyramid_level fine = args->levels[0], coarse = args->levels[1];
    const float *rows[5];
    for (int i = 0; i < 5; i++)
        rows[i] = row_of(fine.pixels, fine.shape, 2 * y + i - 2);
    for (int x = 0; x < fine.shape.width; x++)
        line[x] = fl_pyramid_reduce(sparse, false, rows[0][x], rows[1][x], rows[2][x], rows[3][x],
                                    rows[4][x]);
    repeat_edges(line, fine.shape.width);

    float *to = row_of(coarse.pixels, coarse.shape, y);
    for (int x = 0; x < coarse.shape.width; x++, line += 2)
        to[x] = fl_pyramid_reduce(sparse, true, line[-2], line[-1], line[0], line[1], line[2]);
}

static void compress(const struct fl_pyramid_args *args)
{
    const struct fl_pyramid_level top = args->levels[0];
    double sums[FL_PYRAMID_PARTIALS] = {0};
    int count = 0;
    for (int y = 0, i = 0; y < top.shape.height; y++) {
        for (int x = 0; x < top.shape.width; x++, i++) {
            const float pixel = row_of(top.pixels, top.shape, y)[x];
            sums[i % FL_PYRAMID_PARTIALS] += isnan(pixel) ? 0 : pixel;
            count += !isnan(pixel);
        }
    }
    for (int half = FL_PYRAMID_PARTIALS / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            sums[i] = sums[2 * i] + sums[2 * i + 1];
    const float mean = (float)(sums[0] / count);

    for (int y = 0; y < top.shape.height; y++)
        for (int x = 0; x < top.shape.width; x++)
            row_of(top.change, top.shape, y)[x] =
                fl_pyramid_compress(args, row_of(top.pixels, top.shape, y)[x], mean);
}

static void expand_line(float *restrict line, int width, float *restrict to)
{
    repeat_edges(line, width);
    for (int x = 0; x < width; x++, to += 2) {
        const struct fl_pyramid_pair pair = fl_pyramid_expand(line[x - 1], line[x], line[x + 1]);
        to[0] = pair.even;
        to[1] = pair.odd;
    }
}

/* Makes the two fine rows that a coarse one stands for. */
static void expand_row(float *plane, struct fl_shape shape, int y, struct scratch *scratch,
                       float to[2][LINE])
{
    const float *above = row_of(plane, shape, y - 1), *own = row_of(plane, shape, y),
                *below = row_of(plane, shape, y + 1);
    float *even = scratch->halfway[0] + MARGIN, *odd = scratch->halfway[1] + MARGIN;
    for (int x = 0; x < shape.width; x++) {
        const struct fl_pyramid_pair pair = fl_pyramid_expand(above[x], own[x], below[x]);
        even[x] = pair.even;
        odd[x] = pair.odd;
    }
    expand_line(even, shape.width, to[0]);
    expand_line(odd, shape.width, to[1]);
}

/* The args are a copy, so that the compiler knows that no store changes them. */
static void expand(struct fl_pyramid_args args, int y, struct scratch *scratch)
{
    const struct fl_pyramid_level fine = args.levels[0], coarse = args.levels[1];
    expand_row(coarse.pixels, coarse.shape, y, scratch, scratch->smooth);
    expand_row(coarse.change, coarse.shape, y, scratch, scratch->change);
    for (int i = 0; i < 2 && 2 * y + i < fine.shape.height; i++) {
        const float *pixels = row_of(fine.pixels, fine.shape, 2 * y + i);
        float *to = row_of(fine.change, fine.shape, 2 * y + i);
        for (int x = 0; x < fine.shape.width; x++)
            to[x] = fl_pyramid_amplify(&args, fine.lift, pixels[x], scratch->smooth[i][x],
                                       scratch->change[i][x]);
    }
}

static void run(const struct fl_job *job, int first, int last, void *memory)
{
    struct scratch *scratch = memory;
    struct fl_pyramid_args args;
    memcpy(&args, job->args, sizeof args);
    for (int y = first; y < last; y++) {
        if (args.step == FL_PYRAMID_REDUCE && args.sparse)
            reduce(&args, true, y, scratch->halfway[0] + MARGIN);
        else if (args.step == FL_PYRAMID_REDUCE)
            reduce(&args, false, y, scratch->halfway[0] + MARGIN);
        else if (args.step == FL_PYRAMID_COMPRESS)
            compress(&args);
        else
            expand(args, y, scratch);
    }
}

const struct fl_cpu_kernel FL_CPU_KERNEL(pyramid) = {.scratch_bytes = scratch_bytes, .run = run};
