/* For the stages that move pixels. */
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

/* The result's middle shows the place (x, y). A step along its rows is one of (cosine, -sine) in
 * the old image, and a step down one of (sine, cosine). Neither may be longer than 10. */
struct fl_viewport {
    double x, y, cosine, sine;
};

/* The one that changes nothing. */
struct fl_viewport fl_viewport_of(struct fl_shape shape);

/* Interpolates bilinearly, into the same shape. What comes from outside the frame is masked. */
void fl_resample_build(struct fl_builder *builder, struct fl_viewport view);

#endif
