/* For kernels/ops/flow.h: makes all levels of the frame and of the last result at once. */
#ifndef FL_KERNELS_OPS_FLOW_REDUCE_H
#define FL_KERNELS_OPS_FLOW_REDUCE_H

#include "kernels/ops/flow.h"

/* What a group makes of the finest level. */
enum {
    FL_FLOW_REDUCED_WIDTH = 64,
    FL_FLOW_REDUCED_HEIGHT = 16,
};

struct fl_flow_reduce_args {
    struct fl_flow_frame frame;
    const float *plane;
    size_t result; /* where in the state the last result is */
    int32_t pitch;
    struct fl_flow_level levels[FL_FLOW_LEVELS]; /* without pixels for those that there are not */
};

struct fl_flow_reduce_scratch {
    float pixels[FL_FLOW_LEVELS][2][FL_FLOW_REDUCED_HEIGHT * FL_FLOW_REDUCED_WIDTH];
};

/* The mean of those of `size` x `size` pixels that have data. `size` is a constant. */
FL_INLINE float fl_flow_mean(const float *pixels, int pitch, int size)
{
    const float weight = 1.0F / (float)(size * size);
    float sum = 0, known = 0;
    FL_UNROLL
    for (int i = 0; i < size * size; i++) {
        const float value = pixels[i / size * pitch + i % size];
        sum += fl_or_0(!isnan(value), value * weight);
        known += fl_or_0(!isnan(value), weight);
    }
    return sum / known;
}

/* Makes the group's part of a level, also in the scratch memory. `index` and `is_inside` are
 * constants. */
FL_INLINE void fl_flow_reduce_level(const struct fl_flow_reduce_args *args, struct fl_group group,
                                    struct fl_flow_reduce_scratch *scratch, int index,
                                    bool is_inside)
{
    const struct fl_flow_level level = args->levels[index];
    const int size = index ? FL_FLOW_CELL : FL_FLOW_FINEST;
    const int columns = FL_FLOW_REDUCED_WIDTH >> 2 * index,
              rows = FL_FLOW_REDUCED_HEIGHT >> 2 * index;
    const int left = group.x * columns, top = group.y * rows;
    const int pitch = index ? FL_FLOW_REDUCED_WIDTH : args->pitch,
              corner = (top * pitch + left) * size;
    const float *now = index ? scratch->pixels[index - 1][0] : args->plane + corner;
    const float *then =
        index ? scratch->pixels[index - 1][1] : args->frame.past + args->result + corner;
    FL_GROUP_FOR_GRID (group, row, rows, column, columns) {
        if (is_inside || (top + row < level.shape.height && left + column < level.shape.width)) {
            const int from = (row * pitch + column) * size,
                      own = row * FL_FLOW_REDUCED_WIDTH + column;
            const int to = (top + row) * FL_PITCH(level.shape.width) + left + column;
            const float of_then = fl_flow_mean(then + from, pitch, size);
            level.now[to] = scratch->pixels[index][0][own] = fl_flow_mean(now + from, pitch, size);
            level.then[to] = scratch->pixels[index][1][own] = of_then;
        }
    }
    FL_GROUP_BARRIER();
}

FL_INLINE void fl_flow_reduce(const struct fl_flow_reduce_args *args, struct fl_group group,
                              struct fl_flow_reduce_scratch *scratch)
{
    /* Loops without a test are those that a CPU vectorizes. */
    const bool is_inside = (group.x + 1) * FL_FLOW_REDUCED_WIDTH <= args->levels[0].shape.width &&
                           (group.y + 1) * FL_FLOW_REDUCED_HEIGHT <= args->levels[0].shape.height;
    FL_UNROLL
    for (int i = 0; i < FL_FLOW_LEVELS; i++) {
        if (is_inside && args->levels[i].scale)
            fl_flow_reduce_level(args, group, scratch, i, true);
        else
            fl_flow_reduce_level(args, group, scratch, i, false);
    }
}

#endif
