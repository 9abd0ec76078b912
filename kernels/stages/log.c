#include <errno.h>

#include "kernels/compiler/builder.h"

/* begin ops */
#include "kernels/ops/logarithm.h"

#define FL_OPS_log(POINT, NEAR, WIDE, EACH) POINT(attenuation, attenuation)

struct fl_attenuation_args {
    float per_i0, least_ratio, factor;
};

FL_INLINE fl_lanes fl_attenuation(const struct fl_attenuation_args *args, struct fl_site site,
                                  fl_lanes x)
{
    (void)site;
    return fl_ln(fl_clamp(x * args->per_i0, args->least_ratio, FLT_MAX)) * args->factor + 0.0F;
}
/* end ops */

/* Half a count of 16 bits. */
#define USUAL_LEAST_RATIO (0.5 / 65535)

struct params {
    double i0, floor, scale;
};

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    if (builder->lacks_flat && params->i0 == 1 && builder->status == 0)
        builder->status =
            fl_fail(builder->error, -EINVAL,
                    "log i0=1, as in ct, needs a flat: a gain map does not tell the open beam's "
                    "level. For line integrals, use 'offset | gain | defect | log i0=LEVEL'");
    const struct fl_attenuation_args args = {
        .per_i0 = (float)(1 / params->i0),
        .least_ratio =
            (float)(isnan(params->floor) ? USUAL_LEAST_RATIO : params->floor / params->i0),
        .factor = (float)-params->scale,
    };
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_attenuation, FL_ARGS(args),
                                               .symmetry = FL_SYMMETRY_ALL});
}

static const struct fl_option options[] = {
    {.name = "i0",
     .help = "the level that gives 0; 1 for transmission",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, i0),
     .initial = "65535",
     .min = 1e-18,
     .max = 1e18},
    {.name = "floor",
     .help = "lower values are raised to this; by default i0 / 131070",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, floor),
     .min = 1e-18,
     .max = 1e18},
    {.name = "scale",
     .help = "multiplies the result; a negative one keeps bright pixels bright",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, scale),
     .initial = "1",
     .min = -1e9,
     .max = 1e9},
    {0},
};

/** reference: stages log
 *
 *     y = scale * ln(i0 / max(x, floor))
 *
 * Dense objects become bright.
 */
const struct fl_stage fl_stage_log = {
    .name = "log",
    .summary = "Turn intensity into attenuation: ln(i0 / x)",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_NONLINEAR | FL_STAGE_FILLS,
    .build = build,
};
