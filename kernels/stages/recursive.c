#include "kernels/compiler/builder.h"

/* begin ops */
#include "kernels/ops/voids.h"

#define FL_OPS_recursive(POINT, NEAR, WIDE, EACH) POINT(recursive, recursive)

struct fl_recursive_args {
    const float *past; /* NaN for a pixel that has had no data */
    float *next;
    float weight;
    int32_t voids;
    bool first;
};

FL_INLINE fl_lanes fl_recursive(const struct fl_recursive_args *args, struct fl_site site,
                                fl_lanes x)
{
    const fl_lanes past = fl_stream(args->past, site, 0);
    const fl_mask is_new = fl_is_nan(past) | (fl_splat_int(args->first) != 0);
    const fl_lanes y = fl_select(is_new, x, fl_blend(past, x, fl_splat(args->weight)));
    const fl_lanes unchanged = fl_select(is_new, fl_splat(NAN), past);
    fl_store(args->next, site, fl_select(fl_voids(site, args->voids), unchanged, fl_settle(y)));
    return y;
}
/* end ops */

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
                                               .streams = 1, .hook = prepare});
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

/** reference: stages recursive
 *
 *     y = y + weight * (x - y)
 *
 * The first frame passes unchanged. In a still scene the noise falls to
 * sqrt(weight / (2 - weight)) of what it was. Whatever moves leaves a trail, which `temporal`
 * avoids.
 */
const struct fl_stage fl_stage_recursive = {
    .name = "recursive",
    .summary = "Reduce noise by blending each frame into a running average",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_DELAYS | FL_STAGE_KEEPS_MEANING,
    .build = build,
};
