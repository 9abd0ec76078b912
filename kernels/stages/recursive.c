#include "kernels/builder.h"

struct params {
    double weight;
};

static void prepare(void *args, const void *opaque, const struct fl_moment *moment)
{
    const struct params *params = opaque;
    *(struct fl_recursive_args *)args = (struct fl_recursive_args){
        .past = moment->past,
        .next = moment->next,
        .weight = (float)params->weight,
        .first = moment->age == 0,
    };
}

static void build(const void *params, struct fl_builder *builder)
{
    (void)params;
    fl_builder_state(builder, fl_builder_plane_bytes(builder));
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_recursive, .streams = true, .hook = prepare});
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
    .build = build,
};
