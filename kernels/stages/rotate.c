#include "kernels/compiler/moving.h"

struct params {
    int turns;
};

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct fl_shape shape = builder->shape, turned = {shape.height, shape.width};
    const int right = shape.width - 1, bottom = shape.height - 1;
    const struct fl_mapping rotations[] = {
        {turned, {0, bottom}, {0, -1}, {1, 0}},
        {shape, {right, bottom}, {-1, 0}, {0, -1}},
        {turned, {right, 0}, {0, 1}, {-1, 0}},
    };
    const int turns = (((const struct params *)opaque)->turns + 4) % 4;
    if (turns)
        fl_move_build(builder, rotations[turns - 1]);
}

static const struct fl_option options[] = {
    {.name = "turns",
     .help = "quarter turns, clockwise with row 0 at the top",
     .type = FL_OPTION_INTEGER,
     .offset = offsetof(struct params, turns),
     .initial = "1",
     .min = -3,
     .max = 3},
    {0},
};

/** reference: stages rotate
 *
 * The pixels keep their values exactly. An odd number of turns swaps width and height, and a
 * negative number turns anticlockwise.
 */
const struct fl_stage fl_stage_rotate = {
    .name = "rotate",
    .summary = "Turn the image by quarter turns",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_MOVES | FL_STAGE_KEEPS_VALUES | FL_STAGE_KEEPS_NOISE,
    .build = build,
};
