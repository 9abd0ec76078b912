#include "kernels/compiler/builder.h"

struct params {
    double weight;
};

static void prepare(void *opaque, const void *params, const struct fl_moment *moment)
{
    (void)params;
    struct fl_recursive_args *args = opaque;
    args->past = moment->past;
    args->next = moment->next;
    args->first = moment->age == 0;
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    const struct fl_recursive_args args = {.weight = (float)params->weight,
                                           .voids = builder->voids};
    fl_builder_state(builder, fl_builder_plane_bytes(builder));
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_recursive, FL_ARGS(args), .marks = args.voids,
                                               .streams = true, .hook = prepare});
}

static const struct fl_option options[] = {
    {.name = "weight",
     .help = "the new frame's share of the result",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, weight),
     .initial = "0.25",
     .min = 0.0001,
     .max = 1},
    {0},
};

const struct fl_stage fl_stage_recursive = {
    .name = "recursive",
    .summary = "Reduce noise by blending each frame into a running average",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_DELAYS | FL_STAGE_KEEPS_MEANING,
    .build = build,
};
