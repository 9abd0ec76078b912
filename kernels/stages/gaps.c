#include <errno.h>

#include "kernels/compiler/builder.h"

/* begin ops */
#include "kernels/ops/voids.h"

#define FL_OPS_gaps(POINT, NEAR, WIDE, EACH) EACH(gaps, gaps)

/* A column or a row of the result. */
struct fl_gaps_line {
    uint16_t source;
    uint8_t part, parts; /* of that source: 1, 2 for a large pixel, and 0 between modules */
};

struct fl_gaps_args {
    const float *from;
    float *to;
    struct fl_void_planes voids;
    struct fl_new_marks marks;
    const struct fl_gaps_line *columns, *rows;
    int32_t from_pitch, to_pitch;
    bool whole;
};

/* The parts take turns along a seam at getting what is left over, or single photons would all fall
 * on one side of it. */
FL_INLINE float fl_gaps_share(float value, struct fl_gaps_line column, struct fl_gaps_line row,
                              bool whole)
{
    const int parts = column.parts * row.parts;
    if (!whole || !(fabsf(value) < 0x1p24F) || value != (float)(int32_t)value)
        return value / (float)parts;
    const int turn = (row.part * column.parts + column.part + column.source + row.source) % parts;
    return (float)(((int32_t)value + turn) >> parts / 2);
}

FL_INLINE void fl_gaps(const struct fl_gaps_args *args, int x, int y)
{
    const struct fl_gaps_line column = args->columns[x], row = args->rows[y];
    const int from = row.source * args->from_pitch + column.source, to = y * args->to_pitch + x;
    const int parts = column.parts * row.parts;
    const float value = parts ? args->from[from] : 0;
    args->to[to] = parts > 1 ? fl_gaps_share(value, column, row, args->whole) : value;
    if (args->marks.plane)
        args->marks.plane[to] =
            parts ? fl_void_at(args->voids, from) & FL_MARKS_SCANNED : FL_MARK_INVALID;
    if (args->marks.any && x == 0 && y == 0)
        fl_raise(args->marks.any);
}
/* end ops */

enum {
    CHIPS_ACROSS = 4, /* in a module */
    CHIPS_DOWN = 2,
};

struct params {
    struct fl_matrix module_gap;
    int chip, whole;
};

/* The lines of the result along one axis, in temporary memory. */
struct lines {
    struct fl_gaps_line *each;
    int count;
};

static int check(const void *opaque, struct fl_error *error)
{
    const struct fl_matrix *gap = &((const struct params *)opaque)->module_gap;
    if (gap->columns != 2 || gap->values[0] != floor(gap->values[0]) ||
        gap->values[1] != floor(gap->values[1]))
        return fl_fail(error, -EINVAL, "module_gap must be two whole numbers, X,Y");
    return 0;
}

/* Has no lines if they would be more than twice those of the frame, or more than a frame can have.
 */
static struct lines lay_out(struct fl_builder *builder, int side, int chip, int module_chips,
                            int gap)
{
    const int chips = side / chip, gaps = (chips - 1) / module_chips, module = module_chips * chip;
    const int count = side + gaps * gap + (chips - 1 - gaps) * 2;
    if (count > FL_MIN(2 * side, FL_MAX_SIDE))
        return (struct lines){0};

    struct fl_gaps_line *lines = fl_builder_temporary(builder, count * sizeof *lines),
                        *next = lines;
    for (int source = 0; lines && source < side; source++) {
        const bool opens_seam =
            (source + 1) % chip == 0 && (source + 1) % module && source + 1 < side;
        const bool closes_seam = source % chip == 0 && source % module;
        const int parts = opens_seam || closes_seam ? 2 : 1;
        next += source && source % module == 0 ? gap : 0;
        for (int part = 0; part < parts; part++)
            *next++ = (struct fl_gaps_line){source, part, parts};
    }
    return (struct lines){lines, count};
}

static const uint8_t *spread_marks(struct fl_builder *builder, struct lines columns,
                                   struct lines rows)
{
    if (!(builder->possible_marks & FL_MARK_MASKED))
        return NULL;
    uint8_t *marks = fl_builder_temporary(builder, (size_t)columns.count * rows.count);
    for (int y = 0; marks && y < rows.count; y++) {
        const uint8_t *from = builder->marks + (size_t)rows.each[y].source * builder->shape.width;
        for (int x = 0; x < columns.count; x++)
            if (rows.each[y].parts && columns.each[x].parts)
                marks[(size_t)y * columns.count + x] = from[columns.each[x].source];
    }
    return marks;
}

static bool has_gap(struct lines lines)
{
    for (int i = 0; i < lines.count; i++)
        if (!lines.each[i].parts)
            return true;
    return false;
}

static void build(const void *opaque, struct fl_builder *builder)
{
    const struct params *params = opaque;
    const struct fl_shape frame = builder->shape;
    if (frame.width % params->chip || frame.height % params->chip) {
        fl_builder_refuse(builder, "whole chips without gaps do not make up");
        return;
    }
    const double *gap = params->module_gap.values;
    const struct lines columns =
        lay_out(builder, frame.width, params->chip, CHIPS_ACROSS, (int)gap[0]);
    const struct lines rows = lay_out(builder, frame.height, params->chip, CHIPS_DOWN, (int)gap[1]);
    if (!columns.each || !rows.each) {
        fl_builder_refuse(builder, "the gaps are too large for");
        return;
    }

    /* A detector's geometry is that of its whole image with the gaps. */
    if (fl_affine_equal(builder->in_frame, FL_AFFINE_IDENTITY))
        fl_builder_map(builder, FL_AFFINE_IDENTITY);

    const struct fl_shape shape = {columns.count, rows.count};
    struct fl_gaps_args args = {
        .from = fl_builder_settle(builder),
        .voids = fl_builder_void_planes(builder),
        .columns = fl_builder_memory(builder, columns.each, columns.count * sizeof *columns.each),
        .rows = fl_builder_memory(builder, rows.each, rows.count * sizeof *rows.each),
        .from_pitch = FL_PITCH(frame.width),
        .to_pitch = FL_PITCH(shape.width),
        .whole = params->whole,
    };
    args.to = fl_builder_reshape(builder, shape, spread_marks(builder, columns, rows));
    args.marks = has_gap(columns) || has_gap(rows) ? fl_builder_invalidate(builder)
                                                   : (struct fl_new_marks){builder->frame_marks};
    fl_builder_job(builder, (struct fl_job_spec){FL_KERNEL_each, FL_OP_gaps, shape, FL_ARGS(args)});
}

static const struct fl_option options[] = {
    {.name = "module_gap",
     .help = "X,Y: the columns and the rows of pixels between two modules",
     .type = FL_OPTION_LIST,
     .offset = offsetof(struct params, module_gap),
     .initial = "8,36",
     .max = 1024},
    {.name = "chip",
     .help = "the side of a chip, in pixels",
     .type = FL_OPTION_INTEGER,
     .offset = offsetof(struct params, chip),
     .initial = "256",
     .min = 2,
     .max = 1024},
    {.name = "whole",
     .help = "whether a whole number is shared out in whole numbers, as photons are",
     .type = FL_OPTION_CHOICE,
     .offset = offsetof(struct params, whole),
     .initial = "on",
     .choices = fl_switch_names},
    {0},
};

/** reference: stages gaps
 *
 * JUNGFRAU and PSI EIGER modules have 4 x 2 chips of 256 x 256 pixels, and their frames come with
 * the chips and the modules packed side by side. This stage puts them where they are:
 *
 * | Detector | The frame, width x height | The result |
 * |---|---|---|
 * | one module | 1024 x 512 | 1030 x 514 |
 * | 1M | 1024 x 1024 | 1030 x 1064 |
 * | 4M | 2048 x 2048 | 2068 x 2164 |
 * | 9M | 3072 x 3072 | 3106 x 3264 |
 *
 * Where two chips of a module meet, their pixels are twice as wide, and at a corner of four chips
 * four times as large. Each becomes two or four pixels, which share its value and so keep the
 * counts. A whole number is shared in whole numbers, and the parts take turns along the seam at
 * getting what is left over. So photons stay whole, also in an integer type. The turns are the same
 * in every frame: to add up frames with few photons, do that first. Any other value is shared
 * evenly, and with `whole=off` every value is.
 *
 * The parts of a pixel without data have none. The pixels between modules are
 * [invalid](#pixels-without-data), as a detector's own gaps are. A saturated pixel is shared like
 * any other, so its parts are below the level of saturation.
 *
 * The default `module_gap` is that of PSI's slsDetectorPackage. Measure your own detector's, and
 * use a geometry file for one whose modules are not on a grid. The sides of a frame must be whole
 * chips, and may at most double. References are those of the packed frame, so their stages come
 * first: `jungfrau kev=12.4 | gaps`.
 */
const struct fl_stage fl_stage_gaps = {
    .name = "gaps",
    .summary = "Lay the chips and modules of a JUNGFRAU or PSI EIGER out in their real geometry",
    .example = "chip=2 module_gap=1,2",
    .options = options,
    .params_size = sizeof(struct params),
    .flags = FL_STAGE_MOVES,
    .check = check,
    .build = build,
};
