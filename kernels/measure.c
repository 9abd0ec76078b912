#include "kernels/measure.h"

bool fl_measure_sample(struct fl_builder *builder, struct fl_rect roi, struct fl_field_args *field)
{
    const struct fl_shape shape = builder->shape;
    roi.width = FL_MIN(roi.width ? roi.width : shape.width, shape.width - roi.x);
    roi.height = FL_MIN(roi.height ? roi.height : shape.height, shape.height - roi.y);
    if (roi.width <= 0 || roi.height <= 0)
        return false;

    const struct fl_sample_args sample = {fl_builder_plane(builder, NULL), roi};
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_sample, FL_ARGS(sample),
                                               .marks = FL_MARKS_BAD | FL_MARK_SATURATED});
    *field = (struct fl_field_args){
        .samples = sample.samples,
        .pitch = FL_PITCH(shape.width),
        .region = roi,
        .k = 1,
        .rows = fl_builder_memory(builder, NULL, roi.height * sizeof *field->rows),
        .peaks =
            fl_builder_memory(builder, NULL, roi.height * sizeof *field->peaks * FL_FIELD_PARTIALS),
        .search = fl_builder_memory(builder, NULL, sizeof *field->search),
    };
    return true;
}

void fl_measure_field(struct fl_builder *builder, const struct fl_field_args *field, bool aside,
                      fl_frame_hook *hook)
{
    fl_builder_job(builder,
                   (struct fl_job_spec){FL_KERNEL_field, FL_ARGS(*field),
                                        .extent = {field->region.width, field->region.height},
                                        .aside = aside, .hook = hook});
}
