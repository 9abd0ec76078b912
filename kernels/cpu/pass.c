/* A pass on the CPU streams rows through its ops. Each window op keeps just the rows that it needs
 * in a ring, so that between the frame and the result everything stays in the cache. */
#include <string.h>

#include "kernels/cpu/rows.h"
#include "kernels/ops/pixel.h"

/* The source or a window op, and the point ops after it. */
struct segment {
    const struct fl_op *window; /* NULL for the source */
    const struct fl_op *points, *points_end;
    int apron; /* rows beyond the band that later segments need of it */

    float *ring; /* its results, for the next segment; at column 0 of the first row */
    int ring_rows;
};

struct row_band {
    const struct fl_pass *pass;
    int first, last;
    int count;
    struct segment segments[FL_MAX_PASS_OPS + 1];
    size_t stride; /* of the rings, in floats */
    float *zeros;
    uint8_t *marks;
};

static int margin(const struct fl_pass *pass)
{
    return FL_PITCH(pass->apron_x);
}

static size_t ring_stride(const struct fl_pass *pass)
{
    return FL_PITCH(pass->shape.width) + 2 * margin(pass) + 16;
}

static size_t scratch_bytes(const struct fl_job *job)
{
    const struct fl_pass *pass = &job->pass;
    const size_t rows = 2 * pass->apron_y + pass->op_count + 4;
    return rows * ring_stride(pass) * sizeof(float);
}

#define IS_POINT(function, ...) case FL_OP_##function:

static bool is_point(const struct fl_op *op)
{
    switch (op->kind) {
        FL_OPS(IS_POINT, FL_SKIP, FL_SKIP, FL_SKIP)
        return true;
    default:
        return false;
    }
}

static void lay_out(struct row_band *band, float *scratch)
{
    const struct fl_pass *pass = band->pass;
    const struct fl_op *op = pass->ops, *end = op + pass->op_count;

    band->stride = ring_stride(pass);
    band->marks = (uint8_t *)scratch;
    band->zeros = scratch + band->stride + margin(pass);
    memset(scratch + band->stride, 0, band->stride * sizeof *scratch);

    float *ring = band->zeros + band->stride;
    int apron = pass->apron_y;
    for (const struct fl_op *window = NULL;; window = op++) {
        struct segment *segment = &band->segments[band->count++];
        apron -= window ? window->ry : 0;
        *segment = (struct segment){.window = window, .points = op, .apron = apron, .ring = ring};
        while (op < end && is_point(op))
            op++;
        segment->points_end = op;
        segment->ring_rows = op < end ? 2 * op->ry + 1 : 2;
        ring += segment->ring_rows * band->stride;
        if (op == end)
            return;
    }
}

static float *ring_row(const struct row_band *band, const struct segment *segment, int y)
{
    return segment->ring + (y % segment->ring_rows) * band->stride;
}

static void run_window(const struct row_band *band, const struct segment *segment,
                       struct fl_run run, float *values)
{
    const struct fl_op *op = segment->window;
    const float *rows[2 * FL_MAX_RADIUS + 1];
    for (int dy = -op->ry; dy <= op->ry; dy++) {
        const int y = FL_CLAMP(run.y + dy, 0, band->pass->shape.height - 1);
        const bool zero = y != run.y + dy && op->border == FL_BORDER_ZERO;
        rows[op->ry + dy] = zero ? band->zeros : ring_row(band, segment - 1, y);
    }
    fl_row_window(band->pass, op, run, rows + op->ry, values);
}

/* Also fills the last lanes, so that nothing slow, such as a denormal, lingers there. */
static void extend(float *values, int width, const struct fl_op *reader)
{
    const bool zero = reader->border == FL_BORDER_ZERO;
    for (int x = -reader->rx; x < 0; x++)
        values[x] = zero ? 0 : values[0];
    for (int x = width; x < FL_ROUND_UP(width, FL_LANES) + reader->rx; x++)
        values[x] = zero ? 0 : values[width - 1];
}

static void write_bins(const struct fl_pass *pass, int y, const float *upper, const float *lower)
{
    const int width = pass->shape.width / 2;
    const float factor = pass->bin_factor;
    float *row = pass->to + (size_t)y * FL_PITCH(width);
    for (int x = 0; x < width; x++)
        row[x] = fl_pixel_bin(upper + 2 * x, lower + 2 * x, factor);
}

static void make_row(const struct row_band *band, const struct segment *segment, int y)
{
    const struct fl_pass *pass = band->pass;
    struct fl_run run = {y, 0, pass->shape.width, .owned = y >= band->first && y < band->last};
    float *values = ring_row(band, segment, y);

    run.marks = fl_row_marks(pass, run, band->marks);
    if (segment->window)
        run_window(band, segment, run, values);
    else
        fl_row_read(pass, run, values);
    for (const struct fl_op *op = segment->points; op < segment->points_end; op++)
        fl_row_point(pass, op, run, values);

    if (segment + 1 < band->segments + band->count)
        extend(values, pass->shape.width, segment[1].window);
    else if (!pass->bin_factor)
        fl_row_write(pass, y, values);
    else if (y % 2)
        write_bins(pass, y / 2, ring_row(band, segment, y - 1), values);
}

static void run(const struct fl_job *job, int first, int last, void *scratch)
{
    const struct fl_pass *pass = &job->pass;
    if (pass->bin_factor) {
        first = FL_ROUND_UP(first, 2);
        last = FL_MIN(FL_ROUND_UP(last, 2), pass->shape.height);
        if (first >= last)
            return;
    }
    struct row_band band = {pass, first, last};
    lay_out(&band, scratch);

    /* When the result is at row y, each segment is as far ahead as its apron is deep. */
    for (int y = first - 2 * pass->apron_y; y < last; y++) {
        for (const struct segment *s = band.segments; s < band.segments + band.count; s++) {
            const int row = y + s->apron;
            if (row >= FL_MAX(first - s->apron, 0) && row < pass->shape.height)
                make_row(&band, s, row);
        }
    }
}

const struct fl_cpu_kernel FL_CPU_KERNEL(pass) = {.scratch_bytes = scratch_bytes, .run = run};
