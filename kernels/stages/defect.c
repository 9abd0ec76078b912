#include "kernels/compiler/builder.h"
#include "kernels/ops/directional.h"

struct params {
    double fill;
    int method;
};

enum {
    MEAN,
    MEDIAN,
    DIRECTIONAL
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

/* Moves `cell` from its corner to a defect, and returns how many it has. */
static int find_defects(const struct fl_builder *builder, struct fl_defect_cell *cell)
{
    const struct fl_shape shape = builder->shape;
    const struct fl_defect_cell corner = *cell;
    int count = 0;
    for (int y = corner.y; y < FL_MIN(corner.y + FL_CELL_SIDE, shape.height); y++) {
        for (int x = corner.x; x < FL_MIN(corner.x + FL_CELL_SIDE, shape.width); x++) {
            if (builder->marks[(size_t)y * shape.width + x] == FL_MARK_DEFECT) {
                *cell = (struct fl_defect_cell){x, y};
                count++;
            }
        }
    }
    return count;
}

static bool is_in_line_or_cluster(const struct fl_builder *builder, struct fl_defect defect)
{
    struct fl_defect_cell cell = {defect.x & -FL_CELL_SIDE, defect.y & -FL_CELL_SIDE};
    return find_defects(builder, &cell) >= FL_CELL_SIDE;
}

/* Fits `repairs` to what these need, and returns how many can be repaired. */
static size_t repair_listed(struct fl_builder *builder, struct fl_repairs *repairs)
{
    size_t count;
    struct fl_defect *defects = fl_builder_defects(builder, &count);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        defects[i].radius = radius_needed(builder, defects[i].x, defects[i].y);
        repairs->radius = FL_MAX(repairs->radius, (int)defects[i].radius);
        repairs->are_slow |= is_in_line_or_cluster(builder, defects[i]);
        if (defects[i].radius)
            defects[kept++] = defects[i];
        else
            fl_builder_give_up(builder, defects[i].x, defects[i].y);
    }
    if (kept)
        fl_builder_repair(builder, *repairs, defects, kept);
    return kept;
}

static void repair_cells(struct fl_builder *builder, enum fl_group_kind op,
                         const struct fl_defect_cell *cells, int count)
{
    if (!count)
        return;
    fl_builder_scan(builder);
    const struct fl_directional_args args = {
        /* The op `repaired` has just joined the pass, so nothing else reads this plane yet. */
        .plane = (float *)fl_builder_settle(builder),
        .bad = {fl_builder_fixed_marks(builder), builder->frame_marks, FL_MARKS_BAD},
        .shape = builder->shape,
        .cells = fl_builder_memory(builder, cells, count * sizeof *cells),
    };
    fl_builder_job(builder, (struct fl_job_spec){FL_KERNEL_group, op, {count, 1}, FL_ARGS(args)});
}

/* Goes over the plain repairs again, which stay where it finds no better. A stray defect or two
 * hide too little to be worth the far reach. */
static void repair_along_directions(struct fl_builder *builder, size_t defects)
{
    struct fl_defect_cell *near = fl_builder_temporary(builder, defects * sizeof *near);
    struct fl_defect_cell *far = fl_builder_temporary(builder, defects * sizeof *far);
    int near_count = 0, far_count = 0;
    for (int y = 0; near && far && y < builder->shape.height; y += FL_CELL_SIDE) {
        for (int x = 0; x < builder->shape.width; x += FL_CELL_SIDE) {
            struct fl_defect_cell cell = {x, y};
            const int count = find_defects(builder, &cell);
            if (count > 2)
                far[far_count++] = cell;
            else if (count)
                near[near_count++] = cell;
        }
    }
    repair_cells(builder, FL_GROUP_directional_near, near, near_count);
    repair_cells(builder, FL_GROUP_directional_far, far, far_count);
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
        /* A defect among invalid pixels searches every window. */
        .are_slow = params->method == MEDIAN || builder->possible_marks & FL_MARK_INVALID,
    };
    if (marks & FL_MARK_NON_FINITE) {
        fl_builder_scan(builder);
        fl_builder_repair_non_finite(builder, repairs);
    }
    const size_t listed = marks & FL_MARK_DEFECT ? repair_listed(builder, &repairs) : 0;

    /* A pass that does the repairs itself must tell the good pixels from the others. */
    const struct fl_repaired_args args = {repairs};
    fl_builder_op(builder,
                  (struct fl_op_spec){FL_OP_repaired, FL_ARGS(args), .marks = FL_MARKS_BAD});
    if (listed && params->method == DIRECTIONAL)
        repair_along_directions(builder, listed);
}

static const char *const methods[] = {"mean", "median", "directional", NULL};

static const struct fl_option options[] = {
    {.name = "fill",
     .help = "the value of pixels without data; by default 0 if masked and a marker if invalid",
     .type = FL_OPTION_NUMBER,
     .offset = offsetof(struct params, fill),
     .min = -1e38,
     .max = 1e38},
    {.name = "method",
     .help = "how the good neighbours are combined; directional keeps wires and edges",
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
 * A mean fades a thin wire where it crosses a dead column. `method=directional` interpolates along
 * the wire, or along whatever else crosses the defect:
 *
 * 1. The frame is divided into cells of 4 x 4 pixels. For each cell with a defect, the good pixels
 *    are averaged along 10 parallel lines of 16 pixels, in each of 32 directions. The cell takes
 *    the direction in which those means differ most, beyond an even gradient, in proportion to
 *    the scatter within the lines. With more than two defects it adds the same measure for lines
 *    of 32 pixels, which find a fainter wire.
 * 2. From each defect, a ray goes both ways in that direction until it passes between two good
 *    pixels of a row or a column. The defect is interpolated between these two places, and
 *    kept within the range of the good pixels in its 7 x 7 window.
 *
 * The mean stays if a ray finds nothing within half the length of the lines, if the two places
 * differ by more than half of that range, and for pixels that are NaN or infinite but not listed as
 * defects. It also stays unless the change is twice the error, beyond noise, that rays as long
 * make on the good pixels nearby, as where ribs cross them.
 *
 * A wire that takes a quarter of the beam keeps about 95 % of its depth across two dead columns at
 * 100 quanta a pixel, and 92 % at 20. Within 15 degrees of the columns it is hidden for long, and
 * keeps 91 and 78 %. The method takes time in proportion to the number of cells.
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
