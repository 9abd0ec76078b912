#include <errno.h>

#include "kernels/compiler/moving.h"

struct params {
    int turns;
    double degrees;
};

static int check(const void *opaque, struct fl_error *error)
{
    const struct params *params = opaque;
    if (!isnan(params->degrees) && params->turns != 1)
        return fl_fail(error, -EINVAL, "degrees takes the place of turns: leave that at 1");
    return 0;
}

static unsigned adjust_flags(const void *params, unsigned flags)
{
    return isnan(((const struct params *)params)->degrees) ? flags : FL_STAGE_MOVES;
}

static void turn_by_degrees(struct fl_builder *builder, double degrees)
{
    struct fl_viewport view = fl_viewport_of(builder->shape);
    view.cosine = cos(degrees * (M_PI / 180));
    view.sine = sin(degrees * (M_PI / 180));
    fl_resample_build(builder, view);
}

static void turn_by_quarters(struct fl_builder *builder, int turns)
{
    const struct fl_shape shape = builder->shape, turned = {shape.height, shape.width};
    const int right = shape.width - 1, bottom = shape.height - 1;
    const struct fl_mapping rotations[] = {
        {turned, {0, bottom}, {0, -1}, {1, 0}},
        {shape, {right, bottom}, {-1, 0}, {0, -1}},
        {turned, {right, 0}, {0, 1}, {-1, 0}},
    };
    if (turns)
        fl_move_build(builder, rotations[turns - 1]);
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    if (isnan(params->degrees))
        turn_by_quarters(builder, (params->turns + 4) % 4);
    else
        turn_by_degrees(builder, params->degrees);
}

static const struct fl_option options[] = {
    {.name = "turns",
     .help = "quarter turns, clockwise with row 0 at the top",
     .type = FL_OPTION_INTEGER,
     .offset = offsetof(struct params, turns),
     .initial = "1",
     .min = -3,
     .max = 3},
    FL_NUMBER_OPTION(struct params, degrees, "in place of turns: any angle, clockwise",
                     .min = -3600, .max = 3600),
    {0},
};

/** reference: stages rotate
 *
 * With `turns` the pixels keep their values exactly. An odd number of turns swaps width and height,
 * and a negative number turns anticlockwise.
 *
 * With `degrees` the image turns about its middle and keeps its shape at every angle, as on a
 * C-arm's screen. The corners that come from outside the frame are
 * [masked](#pixels-without-data). Pixels are interpolated bilinearly. One has no data if the
 * nearest pixel has none, and otherwise those without data are left out. To turn a picture that is
 * held, put the stage after `hold`, as in `fluoro | rotate degrees=30`.
 */
const struct fl_stage fl_stage_rotate = {
    .name = "rotate",
    .summary = "Turn the image by quarter turns, or by any angle",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_MOVES | FL_STAGE_KEEPS_VALUES | FL_STAGE_KEEPS_NOISE,
    .adjust_flags = adjust_flags,
    .check = check,
    .build = build,
};
