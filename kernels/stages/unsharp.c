#include "kernels/compiler/blurring.h"

/* begin ops */
#include "kernels/ops/lanes.h"

#define FL_OPS_unsharp(POINT, NEAR, WIDE, EACH) POINT(unsharp, unsharp)

struct fl_unsharp_args {
    const float *sharp;
    float amount;
};

FL_INLINE fl_lanes fl_unsharp(const struct fl_unsharp_args *args, struct fl_site site,
                              fl_lanes blurred)
{
    const fl_lanes x = fl_load(args->sharp, site);
    return fl_finite(x + fl_finite(x - blurred) * args->amount);
}
/* end ops */

struct params {
    struct fl_blur_spec blur;
    double amount;
};

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    const struct fl_unsharp_args args = {fl_blur_emit(builder, &params->blur),
                                         (float)params->amount};
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_unsharp, FL_ARGS(args), .streams = true});
}

static const struct fl_option options[] = {
    FL_BLUR_SIGMA_OPTION("2"),
    {.name = "amount",
     .help = "how much of what the blur removes is added again",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, amount),
     .initial = "0.7",
     .max = 20},
    FL_BORDER_OPTION(struct fl_blur_spec),
    {0},
};

/** reference: stages unsharp
 *
 *     y = x + amount * (x - blurred)
 *
 * The blurred image is that of [`blur`](#blur) with the same `sigma` and `border`.
 */
const struct fl_stage fl_stage_unsharp = {
    .name = "unsharp",
    .summary = "Sharpen by adding the difference from a Gaussian blur",
    .example = "sigma=4 amount=1.5",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_KEEPS_MEANING,
    .build = build,
};
