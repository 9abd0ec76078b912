#include "kernels/compiler/moving.h"

enum axis {
    AXIS_X,
    AXIS_Y
};

struct params {
    int axis;
};

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct fl_shape shape = builder->shape;
    const struct fl_mapping flips[] = {
        [AXIS_X] = {shape, {shape.width - 1, 0}, {-1, 0}, {0, 1}},
        [AXIS_Y] = {shape, {0, shape.height - 1}, {1, 0}, {0, -1}},
    };
    fl_move_build(builder, flips[((const struct params *)opaque)->axis]);
}

static const struct fl_option options[] = {
    {.name = "axis",
     .help = "x swaps left and right, y top and bottom",
     .type = FL_OPTION_CHOICE,
     .offset = offsetof(struct params, axis),
     .initial = "x",
     .choices = (const char *const[]){"x", "y", NULL}},
    {0},
};

/** reference: stages flip
 *
 * The pixels keep their values exactly. `flip axis=x | flip axis=y` is the same as `rotate
 * turns=2`.
 */
const struct fl_stage fl_stage_flip = {
    .name = "flip",
    .summary = "Mirror the image",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_MOVES | FL_STAGE_KEEPS_VALUES | FL_STAGE_KEEPS_NOISE,
    .build = build,
};
