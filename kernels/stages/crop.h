#ifndef FL_KERNELS_STAGES_CROP_H
#define FL_KERNELS_STAGES_CROP_H

#include "kernels/lanes.h"

#define FL_OPS_crop(POINT, NEAR, WIDE, EACH) EACH(move, move)

/* See kernels/moving.h. */
struct fl_move_args {
    const float *from;
    float *to;
    int32_t origin, along, down; /* in `from` */
    int32_t pitch;               /* of `to` */
};

FL_INLINE void fl_move(const struct fl_move_args *args, int x, int y)
{
    args->to[y * args->pitch + x] = args->from[args->origin + x * args->along + y * args->down];
}

#endif
