/* Takes pixels to other places: see kernels/compiler/moving.h. */
#ifndef FL_KERNELS_OPS_MOVE_H
#define FL_KERNELS_OPS_MOVE_H

#include "kernels/ops/voids.h"

#define FL_OPS_move(POINT, NEAR, WIDE, EACH) EACH(move, move)

struct fl_move_args {
    const float *from;
    float *to;
    struct fl_void_planes voids;
    uint8_t *to_marks;           /* NULL if frames have none of their own */
    int32_t origin, along, down; /* in `from` */
    int32_t pitch;               /* of `to` */
};

FL_INLINE void fl_move(const struct fl_move_args *args, int x, int y)
{
    const int from = args->origin + x * args->along + y * args->down, to = y * args->pitch + x;
    args->to[to] = args->from[from];
    if (args->to_marks)
        args->to_marks[to] = fl_void_at(args->voids, from) & FL_MARKS_SCANNED;
}

#endif
