/* For the stages that move pixels without changing them. */
#ifndef FL_KERNELS_COMPILER_MOVING_H
#define FL_KERNELS_COMPILER_MOVING_H

#include "kernels/compiler/builder.h"

struct fl_xy {
    int32_t x, y;
};

/* Pixel (x, y) of the new shape is the old one at `origin` + x * `along` + y * `down`. */
struct fl_mapping {
    struct fl_shape shape;
    struct fl_xy origin, along, down;
};

void fl_move_build(struct fl_builder *builder, struct fl_mapping move);

#endif
