#include "kernels/chain/region.h"
#include "kernels/compiler/builder.h"

struct params {
    struct fl_region region;
    double fill;
};

/* The outside is marked as masked, which keeps it out of all filters and statistics from here on.
 */
static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    const struct fl_shape shape = builder->shape;
    uint8_t *marks = fl_builder_mask(builder);
    for (int y = 0; y < shape.height; y++) {
        const struct fl_chord open = fl_region_chord(&params->region, shape, y);
        for (int x = 0; x < shape.width; x++)
            if (x < open.left || x >= open.right)
                marks[y * shape.width + x] |= FL_MARK_MASKED;
    }
    builder->fill.masked = (float)params->fill;
}

static const struct fl_option options[] = {
    FL_REGION_OPTIONS(struct params),
    {.name = "fill",
     .help = "the value of pixels outside the region, and of all masked pixels",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, fill),
     .initial = "0",
     .min = -1e38,
     .max = 1e38},
    {0},
};

/** reference: stages shutter
 *
 * Everything outside the [region](#regions) counts as masked from here on, so later filters and
 * statistics leave it out.
 */
const struct fl_stage fl_stage_shutter = {
    .name = "shutter",
    .summary = "Blank what lies outside a rectangle or circle, and keep it out of statistics",
    .example = "central=0.9",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_KEEPS_NOISE | FL_STAGE_KEEPS_MEANING,
    .build = build,
};
