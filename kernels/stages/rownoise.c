#include <errno.h>

#include "kernels/compiler/builder.h"

/* A normal distribution's standard deviation over its median magnitude. */
#define SIGMA_PER_SPREAD 1.4826

struct params {
    struct fl_matrix columns;
    int split;
    double limit;
};

static int check(const void *opaque, struct fl_error *error)
{
    const struct fl_matrix *columns = &((const struct params *)opaque)->columns;
    bool valid = columns->rows == 0 || (columns->columns == 2 && columns->rows <= FL_MAX_SPANS);
    for (int i = 0; valid && i < 2 * columns->rows; i++)
        valid = columns->values[i] == floor(columns->values[i]) &&
                (i == 0 || columns->values[i] >= columns->values[i - 1] + (i % 2 == 0));
    if (!valid)
        return fl_fail(error, -EINVAL,
                       "columns is not up to %d rising spans of FIRST,LAST, like 0,15/2032,2047",
                       FL_MAX_SPANS);
    return 0;
}

static void emit_medians(struct fl_builder *builder, struct fl_row_median_args *args, int rows)
{
    args->medians = fl_builder_memory(builder, NULL, rows * sizeof *args->medians);
    fl_builder_job(builder,
                   (struct fl_job_spec){FL_KERNEL_row_median, .extent = {1, rows}, FL_ARGS(*args)});
}

/* For the columns from `start` to before `end`. */
static const float *measure_offsets(const struct params *params, struct fl_builder *builder,
                                    const float *samples, int start, int end)
{
    struct fl_row_median_args args = {samples, FL_PITCH(builder->shape.width), 1, {{start, end}}};
    if (params->columns.rows)
        args.span_count = params->columns.rows;
    for (int i = 0; i < params->columns.rows; i++) {
        args.spans[i].start = FL_MAX((int)params->columns.values[2 * i], start);
        args.spans[i].end = FL_MIN((int)params->columns.values[2 * i + 1] + 1, end);
    }
    emit_medians(builder, &args, builder->shape.height);
    return args.medians;
}

/* Over the rows of the field: those above and below it have offsets of 0, and may be the most. */
static const float *measure_spread(struct fl_builder *builder, const float *offsets)
{
    size_t first = 0, last = fl_shape_pixels(builder->shape) - 1;
    while (first < last && builder->marks[first] & FL_MARK_MASKED)
        first++;
    while (first < last && builder->marks[last] & FL_MARK_MASKED)
        last--;

    struct fl_row_median_args args = {offsets, 0, 1, .of_magnitudes = true};
    args.spans[0].start = (int32_t)(first / builder->shape.width);
    args.spans[0].end = (int32_t)(last / builder->shape.width) + 1;
    emit_medians(builder, &args, 1);
    return args.medians;
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    const bool has_columns = params->columns.rows;
    const int width = builder->shape.width;
    const int split = params->split > 0 ? FL_MIN(params->split, width) : width;
    if (has_columns && params->columns.values[0] >= width)
        fl_builder_refuse(builder, "columns lie outside");

    /* Shielded columns have no response, so a flat makes defects of them, and users mask them. */
    const struct fl_row_sample_args sample = {fl_builder_plane(builder, NULL),
                                              FL_MARKS_OF_VALUE | (has_columns ? 0 : FL_MARKS_BAD),
                                              !has_columns && builder->voids};
    if (sample.sparse)
        fl_builder_set_voids(builder, NAN);
    fl_builder_op(builder, (struct fl_op_spec){has_columns ? FL_OP_row_sample : FL_OP_row_relief,
                                               FL_ARGS(sample), .ry = FL_ROWNOISE_RADIUS,
                                               .marks = sample.left_out});

    struct fl_row_level_args level = {.limit = (float)(params->limit * SIGMA_PER_SPREAD),
                                      .split = split};
    for (int half = 0; half < (split < width ? 2 : 1); half++) {
        level.offsets[1] = level.offsets[half] = measure_offsets(
            params, builder, sample.samples, half ? split : 0, half ? width : split);
        if (!has_columns)
            level.spreads[1] = level.spreads[half] = measure_spread(builder, level.offsets[half]);
    }
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_row_level, FL_ARGS(level)});
}

static const struct fl_option options[] = {
    {.name = "columns",
     .help = "shielded reference columns, as FIRST,LAST/FIRST,LAST; without them each row is "
             "compared with the four above and below",
     .type = FL_OPTION_MATRIX,
     .offset = offsetof(struct params, columns),
     .max = FL_MAX_SIDE - 1},
    {.name = "split",
     .help = "the column at which a second read-out, with its own noise, starts",
     .type = FL_OPTION_INTEGER,
     .offset = offsetof(struct params, split),
     .min = 1,
     .max = FL_MAX_SIDE - 1},
    {.name = "limit",
     .help = "without columns: the largest offset, in standard deviations of the rows' offsets",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, limit),
     .initial = "3",
     .min = 0.1,
     .max = 1000},
    {0},
};

const struct fl_stage fl_stage_rownoise = {
    .name = "rownoise",
    .summary = "Remove the offset that each row gets anew in every frame",
    .example = "columns=0,2/20,29/100,130 split=24",
    .options = options,
    .params_size = sizeof(struct params),
    .flags =
        FL_STAGE_CALIBRATED | FL_STAGE_NEEDS_SENSOR | FL_STAGE_KEEPS_NOISE | FL_STAGE_KEEPS_MEANING,
    .check = check,
    .build = build,
};
