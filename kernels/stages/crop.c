#include "kernels/compiler/moving.h"

struct params {
    struct fl_rect roi;
};

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct fl_rect roi = ((const struct params *)opaque)->roi;
    const struct fl_shape shape = {FL_MIN(roi.width, builder->shape.width - roi.x),
                                   FL_MIN(roi.height, builder->shape.height - roi.y)};
    if (shape.width <= 0 || shape.height <= 0)
        fl_builder_refuse(builder, "roi lies outside");
    else
        fl_move_build(builder, (struct fl_mapping){shape, {roi.x, roi.y}, {1, 0}, {0, 1}});
}

static const struct fl_option options[] = {
    {.name = "roi",
     .help = "the rectangle X,Y,W,H that is kept; it may reach beyond the frame",
     .type = FL_OPTION_RECT,
     .offset = offsetof(struct params, roi),
     .required = true},
    {0},
};

/** reference: stages crop
 *
 * A chain that would leave nothing of the present frames is refused. If a frame that lies
 * outside the rectangle comes later, it is rejected.
 */
const struct fl_stage fl_stage_crop = {
    .name = "crop",
    .summary = "Keep a rectangle",
    .example = "roi=0,0,100,30",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_MOVES | FL_STAGE_KEEPS_VALUES | FL_STAGE_KEEPS_NOISE,
    .build = build,
};
