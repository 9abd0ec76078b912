#include "kernels/compiler/builder.h"

static void build(const void *params, struct fl_builder *builder)
{
    (void)params;
    fl_builder_need_counts(builder);
    const struct fl_reference *dark = builder->recipe->calibration.references[FL_DARK];
    builder->lacks_dark = !dark;
    if (!dark) {
        fl_builder_uncalibrated(builder);
        return;
    }

    const size_t pixels = fl_shape_pixels(builder->shape);
    float *finite = fl_builder_temporary(builder, pixels * sizeof *finite);
    for (size_t i = 0; finite && i < pixels; i++)
        finite[i] = isfinite(dark->values[i]) ? dark->values[i] : 0;

    const struct fl_offset_args args = {.dark = fl_builder_plane(builder, finite)};
    fl_builder_op(builder,
                  (struct fl_op_spec){FL_OP_offset, FL_ARGS(args), .streams = 1, .pixels = finite});
}

static const struct fl_option options[] = {{0}};

/** reference: stages offset
 *
 *     y = x - dark
 *
 * Without a dark, the frame passes unchanged and the result has `calibrated: false`.
 */
const struct fl_stage fl_stage_offset = {
    .name = "offset",
    .summary = "Subtract the dark frame, keeping negative values",
    .options = options,
    .flags = FL_STAGE_CALIBRATED | FL_STAGE_NEEDS_SENSOR | FL_STAGE_KEEPS_NOISE,
    .build = build,
};
