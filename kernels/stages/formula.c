#include <assert.h>
#include <errno.h>
#include <stdio.h>

#include "base/text.h"
#include "kernels/chain/expression.h"
#include "kernels/compiler/builder.h"

struct params {
    struct fl_expression y;
    int border;
    int number_count;
    struct number {
        char name[FL_MAX_NAME + 1];
        float value;
    } numbers[FL_MAX_NUMBERS];
};

_Static_assert((int)FL_MAX_NAME == FL_MAX_PLANE_NAME, "any plane can be named");

static int find_number(const struct params *params, const char *name)
{
    for (int i = 0; i < params->number_count; i++)
        if (strcmp(params->numbers[i].name, name) == 0)
            return i;
    return -1;
}

static int take_number(void *opaque, const char *name, const char *text, struct fl_error *error)
{
    struct params *params = opaque;
    FL_TRY(fl_expression_check_name(name, error));
    if (find_number(params, name) >= 0)
        return fl_fail(error, -EINVAL, "%s is given twice", name);
    if (params->number_count == FL_MAX_NUMBERS)
        return fl_fail(error, -EINVAL, "it takes at most %d named numbers", FL_MAX_NUMBERS);

    double value;
    const struct fl_option option = {name, .type = FL_OPTION_NUMBER, .min = -FLT_MAX,
                                     .max = FLT_MAX};
    FL_TRY(fl_option_parse(&option, text, &value, error));
    struct number *number = &params->numbers[params->number_count++];
    snprintf(number->name, sizeof number->name, "%s", name);
    number->value = (float)value;
    return 0;
}

/* A number that nothing reads is most likely a misspelt one. */
static int check(const void *opaque, struct fl_error *error)
{
    const struct params *params = opaque;
    for (int i = 0; i < params->number_count; i++)
        if (fl_expression_find_name(&params->y, params->numbers[i].name) < 0)
            return fl_fail(error, -EINVAL,
                           "unknown option '%s', expected y, border, name or a name that y has",
                           params->numbers[i].name);
    return 0;
}

static const struct fl_reference *find_plane(const struct fl_calibration *calibration,
                                             const char *name)
{
    char full[sizeof FL_PLANE_PREFIX + FL_MAX_NAME];
    snprintf(full, sizeof full, FL_PLANE_PREFIX "%s", name);
    return fl_calibration_find(calibration, full);
}

static int check_planes(const void *opaque, const struct fl_calibration *calibration,
                        struct fl_error *error)
{
    const struct params *params = opaque;
    for (int i = 0; i < params->y.name_count; i++) {
        const char *name = params->y.names[i].text;
        if (find_number(params, name) < 0 && !find_plane(calibration, name))
            return fl_expression_refuse(&params->y, params->y.names[i].place, error,
                                        "unknown name; give %s=NUMBER, or first load the plane by "
                                        "--plane %s=FILE or load plane:%s",
                                        name, name, name);
    }
    return 0;
}

/* The expression with its names resolved. */
struct bound {
    struct fl_instruction instructions[FL_MAX_INSTRUCTIONS];
    int first, count; /* those before `first` have become ops of their own */
    const struct fl_reference *planes[FL_MAX_PLANES];
    int plane_count;
    bool has_place; /* it depends on where a pixel is */
};

static int plane_index(struct bound *bound, const struct fl_reference *plane)
{
    int index = 0;
    while (index < bound->plane_count && bound->planes[index] != plane)
        index++;
    bound->planes[index] = plane;
    bound->plane_count = FL_MAX(bound->plane_count, index + 1);
    return index;
}

/* Returns false if a name is neither a plane nor a number. */
static bool bind(struct bound *bound, const struct params *params, const struct fl_builder *builder)
{
    for (bound->count = 0; bound->count < params->y.count; bound->count++) {
        struct fl_instruction *each = &bound->instructions[bound->count];
        *each = params->y.instructions[bound->count];
        if (each->operand == FL_FROM_NUMBER) {
            const char *name = params->y.names[each->detail].text;
            const struct fl_reference *plane = find_plane(&builder->recipe->calibration, name);
            each->operand = plane ? FL_FROM_PLANE : FL_FROM_NUMBER;
            each->detail = plane ? plane_index(bound, plane) : find_number(params, name);
            if (each->detail < 0)
                return false;
        } else if (each->operand == FL_FROM_NEIGHBOUR && builder->voids) {
            each->operand = FL_FROM_SPARSE_NEIGHBOUR;
        }
        bound->has_place |= each->operand > FL_FROM_NUMBER && each->operand != FL_FROM_PIXEL;
    }
    return true;
}

static void need_sensor(struct fl_builder *builder, const struct fl_reference *plane)
{
    for (int i = 0; i < builder->link; i++) {
        const struct fl_link *link = &builder->recipe->chain.links[i];
        if (link->flags & FL_STAGE_MOVES) {
            struct fl_error why;
            fl_error_set(&why, "it must come before %s: %s is in the sensor's coordinates, unlike",
                         link->name, plane->name);
            fl_builder_refuse(builder, why.text);
        }
    }
}

static bool are_moderate(const struct bound *bound)
{
    for (int plane = 0; plane < bound->plane_count; plane++)
        for (size_t i = 0; i < fl_reference_pixels(bound->planes[plane]); i++)
            if (!(fabsf(bound->planes[plane]->values[i]) <= FL_PACKED_LARGEST))
                return false;
    return true;
}

/* Whether all that it takes of the pixel is (x - plane) * plane, and that cannot overflow. */
static bool starts_with_correction(const struct bound *bound, const struct fl_builder *builder)
{
    const struct fl_instruction *code = bound->instructions;
    bool does = builder->keeps_values && builder->program->input_type != FL_FLOAT32 &&
                bound->count >= 2 && code[0].operation == FL_DO_SUBTRACT &&
                code[1].operation == FL_DO_MULTIPLY && code[0].operand == FL_FROM_PLANE &&
                code[1].operand == FL_FROM_PLANE;
    for (int i = 2; i < bound->count; i++)
        does &= code[i].operand < FL_FROM_PIXEL || code[i].operand > FL_FROM_PREVIOUS;
    return does && are_moderate(bound);
}

/* The ops of the offset and the gain then give the same bits, and their planes can be packed. */
static void build_correction(struct bound *bound, struct fl_builder *builder)
{
    static const enum fl_op_kind kinds[] = {FL_OP_offset, FL_OP_gain};
    const size_t bytes = fl_shape_pixels(builder->shape) * sizeof(float);
    for (; bound->first < 2; bound->first++) {
        const struct fl_reference *loaded = bound->planes[bound->instructions[bound->first].detail];
        assert(loaded);
        float *pixels = fl_builder_temporary(builder, bytes);
        if (pixels)
            memcpy(pixels, loaded->values, bytes);
        const float *plane = fl_builder_plane(builder, pixels);
        fl_builder_op(builder, (struct fl_op_spec){kinds[bound->first], FL_ARGS(plane),
                                                   .streams = 1, .pixels = pixels});
    }
}

static const float *upload_planes(const struct bound *bound, struct fl_builder *builder)
{
    const struct fl_shape shape = builder->shape;
    const size_t bytes = bound->plane_count * fl_builder_plane_bytes(builder);
    float *planes = bytes ? fl_builder_temporary(builder, bytes) : NULL;
    for (size_t y = 0; planes && y < (size_t)bound->plane_count * shape.height; y++)
        memcpy(planes + y * FL_PITCH(shape.width),
               bound->planes[y / shape.height]->values + y % shape.height * shape.width,
               shape.width * sizeof *planes);
    return planes ? fl_builder_memory(builder, planes, bytes) : NULL;
}

static void prepare(void *opaque, const void *params, const struct fl_moment *moment)
{
    (void)params;
    struct fl_evaluate_args *args = opaque;
    args->past = moment->past;
    args->next = moment->next;
    args->first = moment->age == 0;
}

static void build_evaluation(const struct params *params, const struct bound *bound,
                             struct fl_builder *builder)
{
    const struct fl_expression *y = &params->y;
    const struct fl_instruction *code = bound->instructions + bound->first;
    const int count = bound->count - bound->first;
    struct fl_evaluate_args args = {
        .instructions = fl_builder_memory(builder, code, count * sizeof *code),
        .planes = upload_planes(bound, builder),
        .count = count,
        .plane_floats = fl_builder_plane_bytes(builder) / sizeof(float),
        .voids = y->remembers ? builder->voids : 0,
    };
    for (int i = 0; i < params->number_count; i++)
        args.numbers[i] = params->numbers[i].value;

    if (y->remembers)
        fl_builder_state(builder, fl_builder_plane_bytes(builder));
    if (y->reach)
        fl_builder_set_voids(builder, NAN);
    fl_builder_op(builder, (struct fl_op_spec){y->reach ? FL_OP_evaluate_window : FL_OP_evaluate,
                                               FL_ARGS(args), .rx = y->reach, .ry = y->reach,
                                               .border = params->border, .marks = args.voids,
                                               .symmetry = bound->has_place ? FL_SYMMETRY_NONE
                                                                            : FL_SYMMETRY_ALL,
                                               .hook = y->remembers ? prepare : NULL,
                                               .instructions = code, .instruction_count = count});
}

static void build(const void *opaque, struct fl_builder *builder)
{
    struct bound bound = {0};
    if (!bind(&bound, opaque, builder)) {
        fl_builder_uncalibrated(builder);
        return;
    }
    if (bound.plane_count)
        need_sensor(builder, bound.planes[0]);
    if (builder->status == 0 && starts_with_correction(&bound, builder))
        build_correction(&bound, builder);
    if (builder->status == 0 && bound.first < bound.count)
        build_evaluation(opaque, &bound, builder);
}

static unsigned adjust_flags(const void *opaque, unsigned flags)
{
    const struct fl_expression *y = &((const struct params *)opaque)->y;
    return flags | (y->is_linear ? 0 : FL_STAGE_NONLINEAR) | (y->remembers ? FL_STAGE_DELAYS : 0) |
           (y->name_count ? FL_STAGE_READS_PLANES : 0);
}

static const struct fl_option options[] = {
    {.name = "y",
     .help =
         "the result, such as \"a * (x - scatter)\". Further options, such as a=2, are its numbers",
     .type = FL_OPTION_EXPRESSION,
     .offset = offsetof(struct params, y),
     .required = true},
    FL_NONLINEAR_BORDER_OPTION(struct params),
    {0},
};

/** reference: stages formula
 *
 *     formula y="x - share * scatter" share=0.9
 *     formula y="x * (1 + x * (b + c * x))" b=0.08 c=0.01
 *     formula y="where(x > t, x, 0)" t=4.5
 *     formula y="max(x, 0.9 * previous)"
 *     formula y="abs(x[0, 1] - x[0, -1]) + abs(x[1, 0] - x[-1, 0])"
 *
 * | In `y` | Is |
 * |---|---|
 * | `x` | the pixel |
 * | `x[dy, dx]` | the pixel `dy` rows down and `dx` columns to the right, each from -3 to 3. `border` says what lies beyond the edge |
 * | `previous` | this stage's last result; in the first frame of a series, `x` |
 * | `column`, `row` | where the pixel is in the stage's input, from 0 |
 * | another name | the plane that `--plane NAME=FILE` or `fluorod-ctl load plane:NAME FILE` has loaded; or else the option of that name |
 * | `+`, `-`, `*`, `/`, numbers, parentheses | as usual |
 * | `<`, `<=`, `>`, `>=`, `==`, `!=` | 1 or 0. Multiply two for "and", and take their `max` for "or" |
 * | `min(a, b)`, `max(a, b)`, `abs(a)`, `sqrt(a)`, `floor(a)`, `exp(a)`, `log(a)` | as in NumPy: `log` is the natural one |
 * | `where(c, a, b)` | `a` where `c` is not 0, and else `b` |
 *
 * Each operation is in float32, in the order written, and gives NumPy's bits; `log` and `exp` are
 * within 4 parts in 10 million. A value on the way may be infinite or NaN. A result that is
 * becomes 0, so `log(x) + 5` is 0 where x is 0, and `min(1 / x, 10)` is 10.
 *
 * A [pixel without data](#pixels-without-data) stays one, and keeps its `previous`. As a neighbour,
 * it is replaced by `x`.
 *
 * Planes are references: they have the frame's shape, are saved in sets and recordings, and must be
 * read before a stage that moves pixels. A chain with an unknown name is refused, so load its
 * planes first. If one is unloaded later, frames pass the stage unchanged, with `calibrated:
 * false`.
 *
 * A formula fuses with the stages around it, but one with neighbours shares its pass with no other
 * filter. On a GPU it gets [a kernel of its own](flags.md#kernels-compiled-for-the-chain), which is
 * made from its parsed operations and never from its text. `fluorod-ctl set formula.t=5` compiles
 * nothing, whereas a new `y` does.
 *
 * | Limit | Most |
 * |---|---|
 * | Length of `y` | 1000 bytes |
 * | Its numbers, names, operators and calls | 128 |
 * | Nested parentheses, calls and signs | 32 |
 * | Values that wait for another part to be worked out | 5, which only many nested `where` exceed |
 * | Length of a name | 24 |
 * | Named numbers, and planes | 16 and 8 |
 */
const struct fl_stage fl_stage_formula = {
    .name = "formula",
    .summary = "Compute your own expression of the pixel, its neighbours, its past and your images",
    .example = "y=\"where(x > t, x - x[0, 1], 0.5 * previous)\" t=1000",
    .options = options,
    .params_size = sizeof(struct params),
    .take_option = take_number,
    .adjust_flags = adjust_flags,
    .check = check,
    .check_planes = check_planes,
    .build = build,
};
