/* For kernels/ops/shift.h: makes a level from the frame, or from a finer level. */
#ifndef FL_KERNELS_OPS_SHIFT_REDUCE_H
#define FL_KERNELS_OPS_SHIFT_REDUCE_H

#include "kernels/ops/shift_levels.h"

enum {
    FL_SHIFT_REDUCED_COLUMNS = 128, /* that one group reads */
    FL_SHIFT_REDUCED_ROWS = 8,      /* that it makes */
    FL_SHIFT_MAX_STEP = 4,
    FL_SHIFT_MAX_TAPS = 10,
};

/* A step of 1 only smooths. One of 4 is as two of 2. */
#define FL_SHIFT_TAPS(step) ((step) == 4 ? 10 : (step) + 2)
#define FL_SHIFT_REDUCED_WIDTH(step) ((FL_SHIFT_REDUCED_COLUMNS - FL_SHIFT_TAPS(step)) / (step) + 1)

FL_INLINE float fl_shift_tap(int step, int i)
{
    const int inward = FL_MIN(i, FL_SHIFT_TAPS(step) - 1 - i);
    if (step == 4)
        return (float)FL_MIN((inward + 1) * (inward + 2) / 2, 12) / 64;
    return step == 2 ? (inward ? 0.375F : 0.125F) : inward ? 0.5F : 0.25F;
}

FL_INLINE float fl_shift_filter(const float *pixels, int step)
{
    const int taps = FL_SHIFT_TAPS(step);
    float sum = taps % 2 ? pixels[taps / 2] * fl_shift_tap(step, taps / 2) : -0.0F;
    FL_UNROLL
    for (int i = 0; i < taps / 2; i++)
        sum += (pixels[i] + pixels[taps - 1 - i]) * fl_shift_tap(step, i);
    return sum;
}

/* Even rows of groups reduce the live image, and odd ones the kept. */
struct fl_shift_reduce_args {
    const float *live, *kept;
    const struct fl_stored_decision *decision; /* if not NULL, it has `kept` */
    struct fl_void_planes voids;               /* of `live` */
    struct fl_shape shape;
    int32_t pitch, step;
    struct fl_shift_level to;
};

/* Of the pixels that have data, down the columns. An odd pitch suits the GPU's banks. */
struct fl_shift_reduce_scratch {
    float sums[FL_SHIFT_REDUCED_ROWS][FL_SHIFT_REDUCED_COLUMNS + 1];
    float weights[FL_SHIFT_REDUCED_ROWS][FL_SHIFT_REDUCED_COLUMNS + 1];
};

/* `step` and `has_voids` are constants. */
FL_INLINE void fl_shift_reduce_columns(const struct fl_shift_reduce_args *args,
                                       struct fl_group group,
                                       struct fl_shift_reduce_scratch *scratch, int step,
                                       bool has_voids)
{
    const float *from = group.y % 2 == 0 ? args->live
                        : args->decision ? args->decision->image
                                         : args->kept;
    const uint8_t *fixed = args->voids.fixed ? args->voids.fixed : args->voids.of_frame;
    const uint8_t *of_frame = args->voids.of_frame ? args->voids.of_frame : fixed;
    const int taps = FL_SHIFT_TAPS(step), rim = (taps - step) / 2;
    const int left = group.x * FL_SHIFT_REDUCED_WIDTH(step) * step - rim;
    const int top = group.y / 2 * FL_SHIFT_REDUCED_ROWS * step - rim;
    FL_GROUP_FOR (group, column, FL_SHIFT_REDUCED_COLUMNS) {
        const int x = FL_CLAMP(left + column, 0, args->shape.width - 1);
        float values[FL_SHIFT_REDUCED_ROWS * FL_SHIFT_MAX_STEP + FL_SHIFT_MAX_TAPS];
        float known[FL_SHIFT_REDUCED_ROWS * FL_SHIFT_MAX_STEP + FL_SHIFT_MAX_TAPS];
        FL_IN_LANES
        for (int i = 0; i < (FL_SHIFT_REDUCED_ROWS - 1) * step + taps; i++) {
            const int y = FL_CLAMP(top + i, 0, args->shape.height - 1), index = y * args->pitch + x;
            const bool is_void = has_voids && (fixed[index] | of_frame[index]) & args->voids.voids;
            const bool has_data = !isnan(from[index]) & !is_void;
            values[i] = fl_or_0(has_data, from[index]);
            known[i] = fl_or_0(has_data, 1);
        }
        FL_UNROLL
        for (int row = 0; row < FL_SHIFT_REDUCED_ROWS; row++) {
            scratch->sums[row][column] = fl_shift_filter(values + row * step, step);
            scratch->weights[row][column] = fl_shift_filter(known + row * step, step);
        }
    }
    FL_GROUP_BARRIER();
}

/* From the pixels that have data, if they have half of the weight. Those at the edges repeat. */
FL_INLINE void fl_shift_reduce_by(const struct fl_shift_reduce_args *args, struct fl_group group,
                                  struct fl_shift_reduce_scratch *scratch, int step)
{
    const bool is_live = group.y % 2 == 0;
    if (is_live && args->voids.voids && (args->voids.fixed || args->voids.of_frame))
        fl_shift_reduce_columns(args, group, scratch, step, true);
    else
        fl_shift_reduce_columns(args, group, scratch, step, false);

    float *to = is_live ? args->to.live : args->to.kept;
    const int width = FL_SHIFT_REDUCED_WIDTH(step);
    FL_GROUP_FOR_GRID (group, row, FL_SHIFT_REDUCED_ROWS, column, width) {
        const int x = group.x * width + column, y = group.y / 2 * FL_SHIFT_REDUCED_ROWS + row;
        const float weight = fl_shift_filter(scratch->weights[row] + column * step, step);
        const float value = fl_shift_filter(scratch->sums[row] + column * step, step) *
                            fl_inverse_lane(FL_MAX(weight, 0.5F));
        /* The limit keeps sums of squares finite. */
        if (x < args->to.shape.width && y < args->to.shape.height)
            to[y * args->to.pitch + x] = weight >= 0.5F && fabsf(value) < 1e15F ? value : NAN;
    }
}

FL_INLINE void fl_shift_reduce(const struct fl_shift_reduce_args *args, struct fl_group group,
                               struct fl_shift_reduce_scratch *scratch)
{
    if (args->step == 4)
        fl_shift_reduce_by(args, group, scratch, 4);
    else if (args->step == 2)
        fl_shift_reduce_by(args, group, scratch, 2);
    else
        fl_shift_reduce_by(args, group, scratch, 1);
}

#endif
