#include "kernels/builder.h"

struct params {
    double fill;
    int method;
};

enum {
    MEAN,
    MEDIAN
};

static bool has_good_pixel(const struct fl_builder *builder, int x, int y, int radius)
{
    const struct fl_shape shape = builder->shape;
    for (int v = FL_MAX(y - radius, 0); v <= FL_MIN(y + radius, shape.height - 1); v++)
        for (int u = FL_MAX(x - radius, 0); u <= FL_MIN(x + radius, shape.width - 1); u++)
            if (!builder->marks[(size_t)v * shape.width + u])
                return true;
    return false;
}

static int radius_needed(const struct fl_builder *builder, int x, int y)
{
    /* Any neighbour may turn out invalid in some frame. */
    int radius = builder->possible_marks & FL_MARK_INVALID ? FL_MAX_REPAIR_RADIUS : 1;
    while (radius < FL_MAX_REPAIR_RADIUS && !has_good_pixel(builder, x, y, radius))
        radius++;
    return radius;
}

static void build_repair(const struct params *params, struct fl_builder *builder)
{
    size_t count = 0;
    for (size_t i = 0; i < fl_shape_pixels(builder->shape); i++)
        count += builder->marks[i] == FL_MARK_DEFECT;

    struct fl_defect *defects = fl_builder_temporary(builder, count * sizeof *defects);
    if (!defects)
        return;
    struct fl_defect *next = defects;
    const uint8_t *mark = builder->marks;
    for (int y = 0; y < builder->shape.height; y++)
        for (int x = 0; x < builder->shape.width; x++)
            if (*mark++ == FL_MARK_DEFECT)
                *next++ = (struct fl_defect){x, y, radius_needed(builder, x, y)};

    const struct fl_repair repair = {
        .repairs = fl_builder_plane(builder, NULL),
        .fill = (float)params->fill,
        .by_median = params->method == MEDIAN,
    };
    fl_builder_repair(builder, repair, defects, count);

    const struct fl_patch_args args = {repair.repairs};
    fl_builder_op(builder,
                  (struct fl_op_spec){FL_OP_patch, FL_ARGS(args), .marks = FL_MARK_DEFECT});
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    if (builder->possible_marks & FL_MARK_DEFECT)
        build_repair(params, builder);

    const struct fl_fill_args args = {FL_MARKS_VOID, (float)params->fill};
    if (builder->possible_marks & FL_MARKS_VOID)
        fl_builder_op(builder, (struct fl_op_spec){FL_OP_fill, FL_ARGS(args), .marks = args.marks});
}

static const char *const methods[] = {"mean", "median", NULL};

static const struct fl_option options[] = {
    {.name = "fill",
     .help = "the value of masked and invalid pixels, and of defects with no good one within 3",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, fill),
     .initial = "0",
     .min = -1e38,
     .max = 1e38},
    {.name = "method",
     .help = "what is taken of the good neighbours",
     .type = FL_OPTION_CHOICE,
     .offset = offsetof(struct params, method),
     .initial = "mean",
     .choices = methods},
    {0},
};

const struct fl_stage fl_stage_defect = {
    .name = "defect",
    .summary = "Replace each defect from the nearest good pixels",
    .example = "fill=-7 method=median",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_CALIBRATED,
    .build = build,
};
