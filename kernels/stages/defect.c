#include "kernels/compiler/builder.h"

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

/* Returns 0 if no good pixel is near enough. */
static int radius_needed(const struct fl_builder *builder, int x, int y)
{
    for (int radius = 1; radius <= FL_MAX_REPAIR_RADIUS; radius++)
        if (has_good_pixel(builder, x, y, radius))
            /* Any neighbour may turn out to have no data in some frame. */
            return builder->possible_marks & FL_MARKS_SCANNED ? FL_MAX_REPAIR_RADIUS : radius;
    return 0;
}

/* Raises `repairs->radius` to what these need. */
static void repair_listed(struct fl_builder *builder, struct fl_repairs *repairs)
{
    size_t count;
    struct fl_defect *defects = fl_builder_defects(builder, &count);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        defects[i].radius = radius_needed(builder, defects[i].x, defects[i].y);
        repairs->radius = FL_MAX(repairs->radius, (int)defects[i].radius);
        if (defects[i].radius)
            defects[kept++] = defects[i];
        else
            fl_builder_give_up(builder, defects[i].x, defects[i].y);
    }
    if (kept)
        fl_builder_repair(builder, *repairs, defects, kept);
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    if (!isnan(params->fill))
        builder->fill.masked = builder->fill.invalid = (float)params->fill;
    const int marks = builder->possible_marks & FL_MARKS_REPAIRED;
    if (!marks)
        return;

    struct fl_repairs repairs = {
        .plane = fl_builder_plane(builder, NULL),
        .fill = builder->fill.masked,
        .radius = marks & FL_MARK_NON_FINITE ? FL_MAX_REPAIR_RADIUS : 1,
        .by_median = params->method == MEDIAN,
    };
    if (marks & FL_MARK_NON_FINITE) {
        fl_builder_scan(builder);
        fl_builder_repair_non_finite(builder, repairs);
    }
    if (marks & FL_MARK_DEFECT)
        repair_listed(builder, &repairs);

    /* A pass that does the repairs itself must tell the good pixels from the others. */
    const struct fl_repaired_args args = {repairs};
    fl_builder_op(builder,
                  (struct fl_op_spec){FL_OP_repaired, FL_ARGS(args), .marks = FL_MARKS_BAD});
}

static const char *const methods[] = {"mean", "median", NULL};

static const struct fl_option options[] = {
    {.name = "fill",
     .help = "the value of pixels without data; by default 0 if masked and a marker if invalid",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, fill),
     .min = -1e38,
     .max = 1e38},
    {.name = "method",
     .help = "how the good neighbours are combined",
     .type = FL_OPTION_CHOICE,
     .offset = offsetof(struct params, method),
     .initial = "mean",
     .choices = methods},
    {0},
};

/** reference: stages defect
 *
 * The stage repairs each defect, and each pixel that is NaN or infinite. It takes the smallest of
 * the 3 x 3, 5 x 5 and 7 x 7 windows around the pixel that contains any good pixels, and replaces
 * the pixel by their mean or median. Windows end at the edge of the frame. If even the largest has
 * no good pixel, the defect becomes a [pixel without data](#pixels-without-data).
 *
 * `fill` is the value that masked and invalid pixels have in the result, whatever stages follow.
 */
const struct fl_stage fl_stage_defect = {
    .name = "defect",
    .summary = "Replace each defect from the nearest good pixels",
    .example = "fill=-7 method=median",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_CALIBRATED | FL_STAGE_NEEDS_SENSOR | FL_STAGE_KEEPS_NOISE |
             FL_STAGE_KEEPS_MEANING | FL_STAGE_REPAIRS,
    .build = build,
};
