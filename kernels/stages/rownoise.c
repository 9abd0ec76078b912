/* Each row's offset is a median: of its reference columns, or else of how far its pixels stand out
 * from the rows around. The two halves of a split frame each have their own. */
#include <errno.h>

#include "kernels/compiler/builder.h"

/* begin ops */
#include "kernels/ops/rank.h"
#include "kernels/ops/row_quantile.h"

#define FL_OPS_rownoise(POINT, NEAR, WIDE, EACH) \
    POINT(row_sample, row_sample)                \
    WIDE(row_residual, row_sample, 0, 4, 3, 4) POINT(row_level, row_level)

enum {
    FL_ROWNOISE_RADIUS = 4
};

struct fl_row_sample_args {
    float *samples;
    int32_t left_out; /* marks */
    bool sparse; /* the window has NaN for voids, and a pixel with one above or below is left out */
};

FL_INLINE fl_lanes fl_row_sample(const struct fl_row_sample_args *args, struct fl_site site,
                                 fl_lanes x)
{
    fl_store(args->samples, site,
             fl_select(fl_marked(site, args->left_out), fl_splat(FL_SAMPLE_BAD), x + 0.0F));
    return x;
}

/* The four rows above a pixel (`side` -1) or below it (1), sorted. */
FL_INLINE void fl_row_neighbours(fl_lanes v[FL_ROWNOISE_RADIUS], struct fl_window window, int side)
{
    FL_UNROLL
    for (int i = 0; i < FL_ROWNOISE_RADIUS; i++)
        v[i] = fl_tap(window, 0, side * (i + 1));
    fl_order(&v[0], &v[1]), fl_order(&v[2], &v[3]);
    fl_order(&v[0], &v[2]), fl_order(&v[1], &v[3]);
    fl_order(&v[1], &v[2]);
}

/* The pixel itself has no part in the median. If it had, one residual in nine would be exactly 0,
 * and so would the median of any row whose offset is under a seventh of the pixels' noise. */
FL_INLINE fl_lanes fl_row_residual(const struct fl_row_sample_args *args, struct fl_site site,
                                   struct fl_window window)
{
    fl_lanes above[FL_ROWNOISE_RADIUS], below[FL_ROWNOISE_RADIUS];
    fl_row_neighbours(above, window, -1);
    fl_row_neighbours(below, window, 1);

    /* Paired in opposite order, the two lists part into a lower and an upper half. */
    fl_lanes lower = fl_splat(-FLT_MAX), upper = fl_splat(FLT_MAX);
    FL_UNROLL
    for (int i = 0; i < FL_ROWNOISE_RADIUS; i++) {
        lower = fl_max(lower, fl_min(above[i], below[FL_ROWNOISE_RADIUS - 1 - i]));
        upper = fl_min(upper, fl_max(above[i], below[FL_ROWNOISE_RADIUS - 1 - i]));
    }
    const fl_lanes x = fl_tap(window, 0, 0);
    const fl_lanes residual = fl_finite(x - (lower * 0.5F + upper * 0.5F));
    if (!args->sparse) {
        fl_row_sample(args, site, residual);
        return x;
    }
    fl_mask by_void = fl_is_nan(x);
    FL_UNROLL
    for (int dy = -FL_ROWNOISE_RADIUS; dy <= FL_ROWNOISE_RADIUS; dy++)
        by_void = by_void | fl_is_nan(fl_tap(window, 0, dy));
    fl_row_sample(args, site, fl_select(by_void, fl_splat(FL_SAMPLE_BAD), residual));
    return fl_select(fl_is_nan(x), fl_splat(0), x);
}

struct fl_row_level_args {
    const float *offsets[2]; /* by row: left of `split`, and from it on */
    const float *spreads[2]; /* their median magnitudes; NULL for no limit */
    float limit;             /* in those */
    int32_t split;
};

FL_INLINE fl_lanes fl_row_offset(const struct fl_row_level_args *args, int y, int half)
{
    const float most = args->spreads[half] ? *args->spreads[half] * args->limit : FLT_MAX;
    return fl_clamp(fl_splat(args->offsets[half][y]), -most, most) + 0.0F;
}

FL_INLINE fl_lanes fl_row_level(const struct fl_row_level_args *args, struct fl_site site,
                                fl_lanes x)
{
    const fl_lanes offset =
        fl_select(fl_lane_numbers() < args->split - site.x, fl_row_offset(args, site.y, 0),
                  fl_row_offset(args, site.y, 1));
    return fl_finite(x - offset);
}
/* end ops */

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

static void emit_medians(struct fl_builder *builder, struct fl_row_quantile_args *args, int rows)
{
    args->results = fl_builder_memory(builder, NULL, rows * sizeof *args->results);
    fl_builder_job(
        builder, (struct fl_job_spec){FL_KERNEL_row_quantile, .extent = {1, rows}, FL_ARGS(*args)});
}

/* For the columns from `start` to before `end`. */
static const float *measure_offsets(const struct params *params, struct fl_builder *builder,
                                    const float *samples, int start, int end)
{
    struct fl_row_quantile_args args = {samples, FL_PITCH(builder->shape.width), 1, {{start, end}}};
    if (params->columns.rows)
        args.span_count = params->columns.rows;
    for (int i = 0; i < params->columns.rows; i++) {
        args.spans[i].start = FL_MAX((int)params->columns.values[2 * i], start);
        args.spans[i].end = FL_MIN((int)params->columns.values[2 * i + 1] + 1, end);
    }
    emit_medians(builder, &args, builder->shape.height);
    return args.results;
}

/* Over the rows of the field: those above and below it have offsets of 0, and may be the most. */
static const float *measure_spread(struct fl_builder *builder, const float *offsets)
{
    size_t first = 0, last = fl_shape_pixels(builder->shape) - 1;
    while (first < last && builder->marks[first] & FL_MARK_MASKED)
        first++;
    while (first < last && builder->marks[last] & FL_MARK_MASKED)
        last--;

    struct fl_row_quantile_args args = {offsets, 0, 1, .of_magnitudes = true};
    args.spans[0].start = (int32_t)(first / builder->shape.width);
    args.spans[0].end = (int32_t)(last / builder->shape.width) + 1;
    emit_medians(builder, &args, 1);
    return args.results;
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
    fl_builder_op(builder, (struct fl_op_spec){has_columns ? FL_OP_row_sample : FL_OP_row_residual,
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

/** reference: stages rownoise
 *
 * The stage measures an offset for each row in every frame, and subtracts it. With `split`, the
 * columns from that one on have an offset of their own.
 *
 * With `columns`, the offset is the median of those shielded columns. Give up to eight spans,
 * both ends included. They count even if they are masked or listed as defects, as shielded
 * pixels often are. A frame that has none of them is rejected. Put the stage after `offset`.
 *
 * Without `columns`, each pixel is compared with the median of the four pixels above and the
 * four below it, and the offset is the median of these differences along the row. Only good
 * pixels count whose eight neighbours all have data, so rows along a gap stay as they are. What
 * eight rows have in common is taken for image, and stays. The offset is limited to `limit`
 * standard deviations of all rows' offsets (1.4826 times their median magnitude), which spares
 * most of a horizontal wire. Put the stage after `defect`.
 */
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
