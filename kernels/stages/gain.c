#include "kernels/compiler/builder.h"

/* begin ops */
#include "kernels/ops/lanes.h"

#define FL_OPS_gain(POINT, NEAR, WIDE, EACH) POINT(gain_curve, gain_curve) POINT(whiten, whiten)

enum {
    FL_GAIN_MAX_KNOTS = 8
};

/* Each pixel's line from 0 through its response at each level, dimmest first, to that level's mean.
 * A pixel whose knots are all 0 has no response. */
struct fl_gain_curve_args {
    const float *knots; /* a plane for each */
    uint32_t plane_floats;
    int32_t count;
    float means[FL_GAIN_MAX_KNOTS];
};

FL_INLINE fl_lanes fl_gain_curve(const struct fl_gain_curve_args *args, struct fl_site site,
                                 fl_lanes x)
{
    fl_lanes from = fl_splat(0), to = fl_load(args->knots, site);
    fl_lanes from_mean = fl_splat(0), to_mean = fl_splat(args->means[0]);
    for (int knot = 1; knot < args->count; knot++) {
        const fl_mask beyond = x >= to;
        from = fl_select(beyond, to, from);
        from_mean = fl_select(beyond, to_mean, from_mean);
        to = fl_select(beyond, fl_load(args->knots + (size_t)knot * args->plane_floats, site), to);
        to_mean = fl_select(beyond, fl_splat(args->means[knot]), to_mean);
    }

    const fl_mask responds = to > from;
    const fl_lanes slope =
        fl_finite((to_mean - from_mean) / fl_select(responds, to - from, fl_splat(1)));
    const fl_lanes y = fl_finite(from_mean + fl_finite(fl_finite(x - from) * slope));
    return fl_select(responds, y, fl_splat(0));
}

struct fl_whiten_args {
    float value;
};

FL_INLINE fl_lanes fl_whiten(const struct fl_whiten_args *args, struct fl_site site, fl_lanes x)
{
    return fl_select(fl_marked(site, FL_MARK_SATURATED), fl_splat(args->value), x);
}
/* end ops */

struct params {
    double scale, saturated;
};

/* What the means are taken over: the whole sensor, also for a frame that is a part of it. */
struct area {
    const struct fl_calibration *calibration;
    const uint8_t *marks;
    size_t pixels;
};

static struct area calibrated_area(struct fl_builder *builder)
{
    const struct fl_calibration *whole = builder->recipe->whole;
    if (!whole)
        return (struct area){&builder->recipe->calibration, builder->marks,
                             fl_shape_pixels(builder->shape)};
    const struct fl_shape shape = fl_calibration_shape(whole);
    uint8_t *marks = fl_builder_temporary(builder, fl_shape_pixels(shape));
    if (marks)
        fl_calibration_mark(whole, shape, marks);
    return (struct area){whole, marks, marks ? fl_shape_pixels(shape) : 0};
}

static double mean_response(struct area area)
{
    double sum = 0;
    size_t good = 0;
    for (size_t i = 0; i < area.pixels; i++) {
        if (!area.marks[i]) {
            sum += fl_calibration_response(area.calibration, i);
            good++;
        }
    }
    return good ? sum / (double)good : 0;
}

static void build_factors(double scale, struct fl_builder *builder)
{
    const struct fl_calibration *calibration = &builder->recipe->calibration;
    const bool from_flat = calibration->references[FL_FLAT];
    if (isnan(scale))
        scale = from_flat ? mean_response(calibrated_area(builder)) : 1;

    const size_t pixels = fl_shape_pixels(builder->shape);
    float *factors = fl_builder_temporary(builder, pixels * sizeof *factors);
    for (size_t i = 0; factors && i < pixels; i++) {
        const double response = fl_calibration_response(calibration, i);
        if (response > 0 && isfinite(response))
            factors[i] = (float)FL_MIN(from_flat ? scale / response : scale * response, FLT_MAX);
    }

    const struct fl_gain_args args = {.factors = fl_builder_plane(builder, factors)};
    fl_builder_op(builder,
                  (struct fl_op_spec){FL_OP_gain, FL_ARGS(args), .streams = 1, .pixels = factors});
}

/* Sums each level over the good pixels, and returns how many those are. */
static size_t sum_knots(struct area area, int count, double *sums)
{
    size_t good = 0;
    for (size_t pixel = 0; pixel < area.pixels; pixel++) {
        float curve[FL_MAX_FLATS];
        if (area.marks[pixel] || !fl_calibration_curve(area.calibration, pixel, curve))
            continue;
        for (int knot = 0; knot < count; knot++)
            sums[knot] += curve[knot];
        good++;
    }
    return good;
}

static void fill_knots(const struct fl_builder *builder, const struct fl_gain_curve_args *args,
                       float *knots)
{
    const struct fl_calibration *calibration = &builder->recipe->calibration;
    const struct fl_shape shape = builder->shape;
    for (size_t pixel = 0; pixel < fl_shape_pixels(shape); pixel++) {
        float curve[FL_MAX_FLATS];
        if (!fl_calibration_curve(calibration, pixel, curve))
            continue;
        float *first = knots + pixel / shape.width * FL_PITCH(shape.width) + pixel % shape.width;
        for (int knot = 0; knot < args->count; knot++)
            first[(size_t)knot * args->plane_floats] = curve[knot];
    }
}

static void build_curve(double scale, struct fl_builder *builder)
{
    _Static_assert((int)FL_GAIN_MAX_KNOTS == FL_MAX_FLATS, "each flat gives a knot");
    struct fl_gain_curve_args args = {
        .plane_floats = fl_builder_plane_bytes(builder) / sizeof(float),
        .count = fl_calibration_flat_count(&builder->recipe->calibration),
    };
    const size_t bytes = args.count * fl_builder_plane_bytes(builder);
    float *knots = fl_builder_temporary(builder, bytes);
    if (knots)
        fill_knots(builder, &args, knots);
    double sums[FL_MAX_FLATS] = {0};
    const size_t good = sum_knots(calibrated_area(builder), args.count, sums);
    for (int knot = 0; good && knot < args.count; knot++)
        args.means[knot] = (float)(isnan(scale) ? sums[knot] / (double)good
                                                : scale * (sums[knot] / sums[args.count - 1]));

    args.knots = fl_builder_memory(builder, knots, bytes);
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_gain_curve, FL_ARGS(args), .streams = 1});
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    const struct fl_calibration *calibration = &builder->recipe->calibration;
    const int flats = fl_calibration_flat_count(calibration);
    fl_builder_need_counts(builder);
    if (!flats && !calibration->references[FL_GAIN]) {
        fl_builder_uncalibrated(builder);
        return;
    }
    builder->lacks_flat = !flats && params->scale == 1;
    (flats > 1 ? build_curve : build_factors)(params->scale, builder);

    const struct fl_whiten_args args = {(float)params->saturated};
    if (!isnan(params->saturated))
        fl_builder_op(builder,
                      (struct fl_op_spec){FL_OP_whiten, FL_ARGS(args), .marks = FL_MARK_SATURATED});
}

static unsigned adjust_flags(const void *params, unsigned flags)
{
    return isnan(((const struct params *)params)->scale) ? flags : flags & ~FL_STAGE_KEEPS_NOISE;
}

static const struct fl_option options[] = {
    {.name = "scale",
     .help = "the level that the flat comes out at; by default its mean. 1 gives transmission",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, scale),
     .min = 1e-30,
     .max = 1e38},
    {.name = "saturated",
     .help = "one value for all saturated pixels, which would otherwise show the inverse gain",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, saturated),
     .min = -1e38,
     .max = 1e38},
    {0},
};

/** reference: stages gain
 *
 *     y = x * scale / (flat - dark)
 *
 * By default, `scale` is the mean of flat - dark over the good pixels, which keeps the level of
 * the image. `scale=1` gives transmission. A pixel whose flat - dark is not finite and positive is
 * a defect, and becomes 0 here.
 *
 * With several flats, each pixel is corrected by a piecewise linear curve. The curve passes
 * through (0, 0) and one point for each flat, which maps the pixel's flat - dark to the mean of
 * flat - dark over the good pixels. Its first and last segments are extended. `scale` multiplies
 * the whole curve so that the brightest flat comes out at that value.
 *
 * With a gain map instead of a flat, the result is x * `scale` * factor, and `scale` is 1 by
 * default. That is not a transmission, so a chain that goes on with `log i0=1`, as `ct` does, is
 * refused. With neither a flat nor a gain map, the frame passes unchanged and the result has
 * `calibrated: false`.
 *
 * `saturated=V` gives the value V to every pixel that was saturated in the raw frame. Without it,
 * saturated areas show the inverse of the flat.
 */
const struct fl_stage fl_stage_gain = {
    .name = "gain",
    .summary = "Even out the pixels' response, by the flats or the gain map",
    .example = "scale=1 saturated=2",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_CALIBRATED | FL_STAGE_NEEDS_SENSOR | FL_STAGE_KEEPS_NOISE,
    .adjust_flags = adjust_flags,
    .build = build,
};
