#include "kernels/compiler/denoising.h"

extern const struct fl_stage fl_stage_temporal;

struct params {
    struct fl_noise_spec noise;
    double range;
    int radius, border;
};

static bool follows_temporal(const struct fl_builder *builder)
{
    const struct fl_link *links = builder->recipe->chain.links;
    int link = builder->link - 1;
    while (link >= 0 && links[link].flags & FL_STAGE_OBSERVES)
        link--;
    return link >= 0 && links[link].stage == &fl_stage_temporal;
}

static struct fl_temporal_args *temporal_in(struct fl_job *job)
{
    if (job->kernel != FL_KERNEL_pass || job->pass.wide_op < 0)
        return NULL;
    struct fl_op *op = &job->pass.ops[job->pass.wide_op];
    return op->kind == FL_OP_temporal ? (struct fl_temporal_args *)op->args : NULL;
}

/* Makes the last `temporal` say how much noise it leaves in each pixel. */
static const float *ask_for_variances(struct fl_builder *builder)
{
    float *plane = fl_builder_plane(builder, NULL);
    struct fl_temporal_args *temporal = temporal_in(&builder->open.job);
    for (int i = builder->program->step_count - 1; !temporal && i >= 0; i--)
        temporal = temporal_in(&builder->program->steps[i].job);
    if (temporal)
        temporal->variances = plane;
    return plane;
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    struct fl_bilateral_args args = {.closeness = (float)(0.5 / (params->range * params->range))};
    if (isnan(params->noise.gain) && isnan(params->noise.read_noise) && follows_temporal(builder))
        args.variances = ask_for_variances(builder);
    else
        args.noise = fl_noise_choose(builder, params->noise, NULL);
    const struct fl_op_spec plain = {FL_OP_bilateral1 + params->radius - 1, FL_ARGS(args),
                                     .rx = params->radius, .ry = params->radius,
                                     .border = params->border};
    fl_builder_filter(builder, plain, FL_OP_bilateral_sparse);
}

static const struct fl_option options[] = {
    {.name = "range",
     .help = "neighbours that differ by this many standard deviations are left out",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, range),
     .initial = "2",
     .min = 0.1,
     .max = 100},
    {.name = "radius",
     .help = "of the round window",
     .type = FL_OPTION_INTEGER,
     .offset = offsetof(struct params, radius),
     .initial = "3",
     .min = 1,
     .max = FL_BILATERAL_MAX_RADIUS},
    FL_NOISE_GAIN_OPTION,
    FL_READ_NOISE_OPTION,
    FL_NONLINEAR_BORDER_OPTION(struct params),
    {0},
};

const struct fl_stage fl_stage_bilateral = {
    .name = "bilateral",
    .summary = "Smooth among neighbours that differ by no more than the noise",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_CALIBRATED | FL_STAGE_KEEPS_MEANING,
    .build = build,
};
