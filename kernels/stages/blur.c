#include "kernels/compiler/blurring.h"

static void build(const void *params, struct fl_builder *builder)
{
    fl_blur_emit(builder, params);
}

static const char *const engine_names[] = {"auto", "tensor", "plain", NULL};

static const struct fl_option options[] = {
    FL_BLUR_SIGMA_OPTION("8"),
    FL_BORDER_OPTION(struct fl_blur_spec),
    {.name = "engine",
     .help = "whether a GPU uses its tensor cores; the result is the same",
     .type = FL_OPTION_CHOICE,
     .offset = offsetof(struct fl_blur_spec, engine),
     .initial = "auto",
     .choices = engine_names},
    {0},
};

const struct fl_stage fl_stage_blur = {
    .name = "blur",
    .summary = "Smooth with a large Gaussian, in fixed point",
    .example = "sigma=12",
    .options = options,
    .params_size = sizeof(struct fl_blur_spec),
    .flags = FL_STAGE_KEEPS_MEANING,
    .build = build,
};
