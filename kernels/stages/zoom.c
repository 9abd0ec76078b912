#include <errno.h>

#include "kernels/compiler/moving.h"

struct params {
    double factor;
    struct fl_matrix centre;
};

static int check(const void *opaque, struct fl_error *error)
{
    const struct params *params = opaque;
    if (params->centre.rows && params->centre.columns != 2)
        return fl_fail(error, -EINVAL, "centre must be two numbers, X,Y");
    return 0;
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    struct fl_viewport view = fl_viewport_of(builder->shape);
    view.cosine = 1 / params->factor;
    if (params->centre.rows) {
        view.x = params->centre.values[0];
        view.y = params->centre.values[1];
    }
    fl_resample_build(builder, view);
}

static const struct fl_option options[] = {
    FL_NUMBER_OPTION(struct params, factor, "how many times larger things become", .initial = "2",
                     .min = 0.1, .max = 100),
    {.name = "centre",
     .help = "X,Y of the place that comes to the middle; by default the middle stays",
     .type = FL_OPTION_LIST,
     .offset = offsetof(struct params, centre),
     .max = FL_MAX_SIDE},
    {0},
};

/** reference: stages zoom
 *
 * The result has the frame's shape, so a screen needs no change. Its pixel at (x, y) is taken from
 *
 *     X + (x - (width - 1) / 2) / factor,  Y + (y - (height - 1) / 2) / factor
 *
 * where whole numbers are the middles of pixels. It is interpolated as by [`rotate`](#rotate), and
 * masked if it comes from outside the frame. A factor below 0.5 skips pixels, so use
 * [`bin`](#bin) to make an image much smaller.
 *
 * To magnify a picture that is held, put the stage after `hold`, as in `fluoro | zoom`.
 */
const struct fl_stage fl_stage_zoom = {
    .name = "zoom",
    .summary = "Magnify a part of the image to the size of the whole",
    .example = "factor=1.5 centre=20,10.5",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_MOVES,
    .check = check,
    .build = build,
};
