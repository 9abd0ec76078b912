#include "kernels/compiler/measure.h"

static struct fl_field_args field_over(struct fl_builder *builder, const float *samples, int pitch,
                                       struct fl_rect region)
{
    struct fl_field_args field = {.samples = samples, .pitch = pitch, .region = region, .k = 1};
    const size_t rows = region.height;
    field.rows = fl_builder_memory(builder, NULL, rows * sizeof *field.rows);
    field.peaks = fl_builder_memory(builder, NULL, rows * sizeof *field.peaks * FL_FIELD_PARTIALS);
    field.search = fl_builder_memory(builder, NULL, sizeof *field.search);
    return field;
}

static const int32_t *chords_of(struct fl_builder *builder, const struct fl_region *region)
{
    const size_t bytes = builder->shape.height * sizeof(struct fl_chord);
    struct fl_chord *chords = fl_builder_temporary(builder, bytes);
    for (int y = 0; chords && y < builder->shape.height; y++)
        chords[y] = fl_region_chord(region, builder->shape, y);
    return fl_builder_memory(builder, chords, bytes);
}

static const int SAMPLED_MARKS = FL_MARKS_BAD | FL_MARK_SATURATED;

bool fl_measure_region(struct fl_builder *builder, const struct fl_region *region, float *open,
                       double least, struct fl_field_args *field)
{
    const struct fl_rect bounds = fl_region_bounds(region, builder->shape);
    if (!bounds.width)
        return false;

    const bool round = fl_region_is_round(region);
    struct fl_sample_chords_args args = {
        {fl_builder_plane(builder, NULL), bounds, open, (float)least}};
    args.chords = round ? chords_of(builder, region) : NULL;
    fl_builder_op(builder, (struct fl_op_spec){round ? FL_OP_sample_chords : FL_OP_sample,
                                               FL_ARGS(args), .marks = SAMPLED_MARKS});
    *field = field_over(builder, args.sample.samples, FL_PITCH(builder->shape.width), bounds);
    return true;
}

const struct fl_field_result *fl_measure_now(struct fl_builder *builder, struct fl_rect roi)
{
    const struct fl_rect bounds =
        fl_region_bounds(&(struct fl_region){roi, .central = NAN}, builder->shape);
    if (!bounds.width)
        return NULL;

    const struct fl_sample_args args = {fl_builder_plane(builder, NULL), bounds};
    fl_builder_op_ahead(builder,
                        (struct fl_op_spec){FL_OP_sample, FL_ARGS(args), .marks = SAMPLED_MARKS},
                        bounds.y, bounds.y + bounds.height);
    struct fl_field_args field =
        field_over(builder, args.samples, FL_PITCH(builder->shape.width), bounds);
    field.result = fl_builder_memory(builder, NULL, sizeof *field.result);
    fl_builder_job(builder,
                   (struct fl_job_spec){FL_KERNEL_field, FL_ARGS(field),
                                        .extent = {bounds.width, bounds.height}, .ahead = true});
    return field.result;
}

void fl_measure_field(struct fl_builder *builder, const struct fl_field_args *field, bool aside,
                      fl_frame_hook *hook)
{
    fl_builder_job(builder,
                   (struct fl_job_spec){FL_KERNEL_field, FL_ARGS(*field),
                                        .extent = {field->region.width, field->region.height},
                                        .aside = aside, .hook = hook});
}
