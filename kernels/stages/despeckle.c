#include "kernels/compiler/builder.h"

struct params {
    int size; /* 0 or 1, for 3 or 5 */
    double k, least;
    int border;
};

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    const struct fl_despeckle_args args = {(float)params->k, (float)params->least};
    const struct fl_op_spec plain = {params->size ? FL_OP_despeckle5 : FL_OP_despeckle3,
                                     FL_ARGS(args), .rx = params->size + 1, .ry = params->size + 1,
                                     .border = params->border};
    fl_builder_filter(builder, plain, FL_OP_despeckle_sparse);
}

static const char *const sizes[] = {"3", "5", NULL};

static const struct fl_option options[] = {
    {.name = "size",
     .help = "the side of the window",
     .type = FL_OPTION_CHOICE,
     .offset = offsetof(struct params, size),
     .initial = "3",
     .choices = sizes},
    {.name = "k",
     .help = "a speck is this many of the window's standard deviations from its median; a lone one "
             "reaches 3.18 in 3 x 3, and 5.1 in 5 x 5",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, k),
     .initial = "2.8",
     .max = 5},
    {.name = "least",
     .help = "and more than this many counts",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, least),
     .initial = "0",
     .max = 1e15},
    FL_NONLINEAR_BORDER_OPTION(struct params),
    {0},
};

const struct fl_stage fl_stage_despeckle = {
    .name = "despeckle",
    .summary = "Replace only the outliers by the median, such as blinking pixels and direct hits",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_NEEDS_SENSOR | FL_STAGE_KEEPS_NOISE | FL_STAGE_KEEPS_MEANING,
    .build = build,
};
