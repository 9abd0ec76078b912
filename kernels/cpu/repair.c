#include "kernels/cpu/rows.h"

enum {
    SIDE = 2 * FL_MAX_REPAIR_RADIUS + 1,
    AHEAD = 8, /* defects: time enough for their pixels to come from memory */
};

static size_t scratch_bytes(const struct fl_job *job)
{
    return FL_PITCH(job->repair.before.shape.width) * (sizeof(float) + sizeof(uint8_t));
}

/* Every defect is a dozen cache misses, which would otherwise be waited for one by one. */
static void prefetch(const struct fl_pass *pass, struct fl_defect defect)
{
    const size_t pixel_size = fl_dtype_size(pass->raw.dtype);
    for (int y = FL_MAX(defect.y - 1, 0); y <= FL_MIN(defect.y + 1, pass->shape.height - 1); y++) {
        const size_t index = (size_t)y * FL_PITCH(pass->shape.width) + defect.x;
        __builtin_prefetch(pass->fixed_marks + index);
        if (pass->from)
            __builtin_prefetch(pass->from + index);
        else
            __builtin_prefetch((const char *)pass->raw.pixels +
                               ((size_t)y * pass->shape.width + defect.x) * pixel_size);
        for (int i = 0; i < pass->op_count; i++)
            if (pass->ops[i].streams)
                __builtin_prefetch(fl_op_stream(&pass->ops[i], 0) + index);
    }
}

/* Fills `row`, which points at the defect's column, with the good pixels of row y. */
static void look_along(const struct fl_pass *pass, struct fl_defect defect, int y, float *row,
                       float *values)
{
    const int radius = (int)defect.radius;
    const int left = FL_MAX(defect.x - radius, 0);
    const int right = FL_MIN(defect.x + radius + 1, pass->shape.width);
    struct fl_run run = {y, left / FL_LANES * FL_LANES, right};

    run.marks = fl_row_marks(pass, run, (uint8_t *)(values + FL_PITCH(pass->shape.width)));
    fl_row_read(pass, run, values);
    for (int i = 0; i < pass->op_count; i++)
        fl_row_point(pass, &pass->ops[i], run, values);
    for (int x = left; x < right; x++)
        if (!(run.marks[x] & FL_MARKS_BAD))
            row[x - defect.x] = values[x];
}

static void repair_one(const struct fl_repair *repair, struct fl_defect defect, void *scratch)
{
    const struct fl_pass *pass = &repair->before;
    const int radius = (int)defect.radius;
    float window[SIDE * SIDE], *centre = &window[SIDE * SIDE / 2];
    for (int j = 0; j < SIDE * SIDE; j++)
        window[j] = NAN;
    for (int y = FL_MAX(defect.y - radius, 0);
         y <= FL_MIN(defect.y + radius, pass->shape.height - 1); y++)
        look_along(pass, defect, y, centre + (y - defect.y) * SIDE, scratch);

    repair->repairs.plane[(size_t)defect.y * FL_PITCH(pass->shape.width) + defect.x] =
        fl_defect_repair(&repair->repairs, (struct fl_surroundings){centre, SIDE, radius});
}

static void run(const struct fl_job *job, int first, int last, void *scratch)
{
    const struct fl_repair *repair = &job->repair;
    if (repair->count) {
        for (uint32_t i = 0; i < *repair->count; i++)
            if (repair->defects[i].y >= first && repair->defects[i].y < last)
                repair_one(repair, repair->defects[i], scratch);
        return;
    }
    for (int i = first; i < last; i++) {
        if (i + AHEAD < last)
            prefetch(&repair->before, repair->defects[i + AHEAD]);
        repair_one(repair, repair->defects[i], scratch);
    }
}

const struct fl_cpu_kernel FL_CPU_KERNEL(repair) = {.scratch_bytes = scratch_bytes, .run = run};
