#include <errno.h>

#include "kernels/compiler/builder.h"

struct params {
    struct fl_matrix a, b;
};

static int check(const void *opaque, struct fl_error *error)
{
    const struct params *params = opaque;
    if (params->a.columns != params->b.columns || params->a.columns > FL_LAG_MAX_TERMS)
        return fl_fail(error, -EINVAL,
                       "a has %d values and b %d, expected lists of the same length, up to %d",
                       params->a.columns, params->b.columns, FL_LAG_MAX_TERMS);
    return 0;
}

/* What frames that never came saw is unknown, so the ghost only fades over them. */
static void prepare(void *opaque_args, const void *opaque, const struct fl_moment *moment)
{
    const struct params *params = opaque;
    struct fl_lag_args *args = opaque_args;
    args->past = moment->past;
    args->next = moment->next;
    args->first = moment->age == 0;
    for (int term = 0; moment->age && term < args->terms; term++) {
        const double decay = exp(-params->a.values[term] * (1.0 + moment->lost));
        args->decay[term] = decay > 1e-20 ? (float)decay : 0;
    }
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    struct fl_lag_args args = {
        .plane_floats = fl_builder_plane_bytes(builder) / sizeof(float),
        .terms = params->b.columns,
        .voids = builder->voids,
    };
    double total = 1;
    for (int term = 0; term < args.terms; term++) {
        args.share[term] = (float)params->b.values[term];
        total += params->b.values[term];
    }
    args.undo = (float)(1 / total);

    fl_builder_state(builder, args.terms * fl_builder_plane_bytes(builder));
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_lag, FL_ARGS(args), .marks = args.voids,
                                               .hook = prepare});
}

static const struct fl_option options[] = {
    {.name = "a",
     .help = "each term's rate of decay per frame, such as 0.7,0.11",
     .type = FL_OPTION_LIST,
     .offset = offsetof(struct params, a),
     .required = true,
     .min = 1e-6,
     .max = 100},
    {.name = "b",
     .help = "each term's share of the signal, such as 0.003,0.0004",
     .type = FL_OPTION_LIST,
     .offset = offsetof(struct params, b),
     .required = true,
     .max = 1},
    {0},
};

const struct fl_stage fl_stage_lag = {
    .name = "lag",
    .summary = "Remove the ghost of earlier frames, given the detector's decay",
    .example = "a=0.7055,0.1141,0.0212,0.0033 b=2.911e-3,4.454e-4,7.48e-5,4.2e-6",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_NEEDS_SENSOR | FL_STAGE_KEEPS_NOISE | FL_STAGE_KEEPS_MEANING,
    .check = check,
    .build = build,
};
