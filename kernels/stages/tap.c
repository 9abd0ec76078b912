/* It has no op: the builder keeps the image after any link that an output names. */
#include "kernels/compiler/builder.h"

static void build(const void *params, struct fl_builder *builder)
{
    (void)params, (void)builder;
}

static const struct fl_option options[] = {{0}};

const struct fl_stage fl_stage_tap = {
    .name = "tap",
    .summary = "Mark this point with name=NAME, for an output with tap=NAME",
    .options = options,
    .flags = FL_STAGE_OBSERVES | FL_STAGE_KEEPS_VALUES | FL_STAGE_KEEPS_NOISE,
    .build = build,
};
