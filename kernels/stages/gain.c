#include "kernels/builder.h"

struct params {
    double scale;
};

static double mean_response(const struct fl_builder *builder)
{
    double sum = 0;
    size_t good = 0;
    for (size_t i = 0; i < fl_shape_pixels(builder->shape); i++) {
        if (!builder->marks[i]) {
            sum += fl_calibration_response(&builder->recipe->calibration, i);
            good++;
        }
    }
    return good ? sum / (double)good : 0;
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    const struct fl_calibration *calibration = &builder->recipe->calibration;
    const bool from_flat = calibration->references[FL_FLAT];
    if (!from_flat && !calibration->references[FL_GAIN]) {
        fl_builder_uncalibrated(builder);
        return;
    }

    double scale = params->scale;
    if (isnan(scale))
        scale = from_flat ? mean_response(builder) : 1;

    const size_t pixels = fl_shape_pixels(builder->shape);
    float *factors = fl_builder_temporary(builder, pixels * sizeof *factors);
    for (size_t i = 0; factors && i < pixels; i++) {
        const double response = fl_calibration_response(calibration, i);
        if (response > 0 && isfinite(response))
            factors[i] = (float)FL_MIN(from_flat ? scale / response : scale * response, FLT_MAX);
    }

    const struct fl_gain_args args = {.factors = fl_builder_plane(builder, factors)};
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_gain, FL_ARGS(args), .marks = FL_MARKS_VOID,
                                               .streams = true});
}

static const struct fl_option options[] = {
    {.name = "scale",
     .help = "the level that the flat comes out at; by default its mean. 1 gives transmission",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, scale),
     .min = 1e-30,
     .max = 1e38},
    {0},
};

const struct fl_stage fl_stage_gain = {
    .name = "gain",
    .summary = "Even out the pixels' response, by the flat or the gain map",
    .example = "scale=1",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_CALIBRATED,
    .build = build,
};
