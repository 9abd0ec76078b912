#include "kernels/compiler/measure.h"

/* begin ops */
#include "kernels/ops/beam.h"
#include "kernels/ops/field.h"

#define FL_OPS_normalize(POINT, NEAR, WIDE, EACH) EACH(normalize_measure, normalize_measure)

struct fl_normalize_measure_args {
    const struct fl_field_result *field;
    const struct fl_beam *beam;
    double level, least;
    float *factor;
    double *air; /* the report; NaN if the region has no usable pixel */
};

/* For one pixel. Without a beam there is nothing to go by, and the frame passes as it is. */
FL_INLINE void fl_normalize_measure(const struct fl_normalize_measure_args *args, int x, int y)
{
    (void)x, (void)y;
    const struct fl_field_totals totals = args->field->totals;
    const double air = totals.count ? totals.sum / totals.count : NAN;
    *args->air = air;
    const bool lit = air > args->least && (args->least > 0 || args->beam->state != FL_BEAM_OFF);
    *args->factor = lit ? (float)FL_MIN(args->level / air, FLT_MAX) : 1;
}
/* end ops */

struct params {
    struct fl_rect roi;
    double level, least;
};

static void bind_report(void *args, const void *params, const struct fl_moment *moment)
{
    (void)params;
    ((struct fl_normalize_measure_args *)args)->air = moment->report;
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    fl_builder_report_beam(builder, NAN);
    const struct fl_field_result *field = fl_measure_now(builder, params->roi);
    if (!field)
        return;

    const struct fl_normalize_measure_args measure = {
        field, params->least > 0 ? NULL : fl_builder_beam(builder), params->level, params->least,
        fl_builder_memory(builder, NULL, sizeof(float))};
    fl_builder_report(builder, sizeof *measure.air);
    fl_builder_job(builder, (struct fl_job_spec){FL_KERNEL_each,
                                                 FL_OP_normalize_measure,
                                                 {1, 1},
                                                 FL_ARGS(measure),
                                                 .ahead = true,
                                                 .hook = bind_report});

    const struct fl_multiply_args args = {measure.factor};
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_multiply, FL_ARGS(args)});
}

static void report(const void *params, const void *report, struct fl_reporter *reporter)
{
    (void)params;
    reporter->number(reporter, "air", report ? *(const double *)report : NAN);
}

static const struct fl_option options[] = {
    {.name = "roi",
     .help = "a rectangle X,Y,W,H that the sample never covers",
     .type = FL_OPTION_RECT,
     .offset = offsetof(struct params, roi),
     .required = true},
    {.name = "level",
     .help = "the mean that this rectangle is scaled to",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, level),
     .initial = "1",
     .min = 1e-30,
     .max = 1e30},
    {.name = "least",
     .help = "at or below this mean the beam is off, and the frame passes as it is",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, least),
     .initial = "0",
     .max = 1e30},
    {0},
};

/** reference: stages normalize
 *
 * The frame is multiplied by `level` / air, where air is the mean of the good, unsaturated
 * pixels in `roi`. `stats` has it as `air`.
 *
 * An [unlit frame](#the-beam) passes unchanged. If `least` is given, a frame counts as unlit
 * when its air is at most that. A frame also passes unchanged if `roi` has no usable pixel, and
 * `air` is then null.
 */
const struct fl_stage fl_stage_normalize = {
    .name = "normalize",
    .summary = "Steady a drifting beam by scaling each frame to its own air region",
    .example = "roi=0,0,8,8 level=1000",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_ONCE | FL_STAGE_NEEDS_SENSOR | FL_STAGE_NONLINEAR | FL_STAGE_FOLLOWS_BEAM,
    .build = build,
    .report = report,
};
