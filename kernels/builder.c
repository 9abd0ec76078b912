#include "kernels/builder.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/builder_memory.h"

enum op_class {
    POINT_OP,
    NEAR_OP,
    WIDE_OP
};

#define POINT(function, args) [FL_OP_##function] = {POINT_OP},
#define NEAR(id, function, args, rx, ry) [FL_OP_##id] = {NEAR_OP, rx, ry},
#define WIDE(function, args) [FL_OP_##function] = {WIDE_OP},
static const struct {
    enum op_class class;
    int rx, ry;
} op_forms[FL_OP_COUNT] = {FL_OPS(POINT, NEAR, WIDE, FL_SKIP)};

void fl_builder_refuse(struct fl_builder *builder, const char *what)
{
    if (builder->status == 0)
        builder->status = fl_fail(builder->error, -EINVAL, "%s: %s the image of " FL_SHAPE_FORMAT,
                                  builder->recipe->chain.links[builder->link].name, what,
                                  FL_SHAPE_ARGS(builder->shape));
}

bool fl_builder_precedes(const struct fl_builder *builder, unsigned flag)
{
    const struct fl_chain *chain = &builder->recipe->chain;
    for (int i = builder->link + 1; i < chain->count; i++)
        if (chain->links[i].stage->flags & flag)
            return true;
    return false;
}

void fl_builder_uncalibrated(struct fl_builder *builder)
{
    builder->program->calibrated = false;
}

/* Takes over what `step` owns, also on failure. */
static void append(struct fl_builder *builder, struct fl_step **steps, int *count,
                   const struct fl_step *step)
{
    struct fl_step *list = fl_builder_grow(builder, *steps, *count, sizeof *list);
    if (list) {
        list[(*count)++] = *step;
        *steps = list;
    } else {
        free(step->row_items);
    }
}

static void add_step(struct fl_builder *builder, const struct fl_step *step)
{
    append(builder, &builder->program->steps, &builder->program->step_count, step);
}

/* None for the ops that the builder adds behind the last link. */
static uint64_t link_bit(const struct fl_builder *builder)
{
    return builder->link < builder->recipe->chain.count ? UINT64_C(1) << builder->link : 0;
}

static void add_hook(struct fl_builder *builder, struct fl_step *step, fl_frame_hook *hook,
                     const void *args)
{
    if (hook)
        step->hooks[step->hook_count++] =
            (struct fl_hook){hook, builder->link, (const char *)args - (const char *)&step->job};
}

static void open_pass(struct fl_builder *builder, const float *from)
{
    builder->open = (struct fl_step){
        .job = {.kernel = FL_KERNEL_pass,
                .pass = {.shape = builder->shape, .from = from, .wide_op = -1}},
        .rows = builder->shape.height,
    };
    builder->open_reads_marks = false;
}

static void want_marks(struct fl_builder *builder, struct fl_pass *pass, int marks)
{
    pass->marks |= marks & builder->possible_marks;
    if (!(pass->marks & ~FL_MARKS_OF_FRAME))
        return;
    if (!builder->device_marks)
        builder->device_marks = fl_builder_pitched(builder, builder->marks, 1);
    pass->raw.marks = builder->device_marks;
}

/* Ends the open pass in a plane, from which the next one starts. Every cut has its own, since the
 * passes of a frame run interleaved, band by band. */
static void cut(struct fl_builder *builder)
{
    float *plane = fl_builder_plane(builder, NULL);
    builder->open.job.pass.to = plane;
    add_step(builder, &builder->open);
    open_pass(builder, plane);
}

const float *fl_builder_settle(struct fl_builder *builder)
{
    if (builder->open.job.pass.op_count || !builder->open.job.pass.from)
        cut(builder);
    return builder->open.job.pass.from;
}

float *fl_builder_replace(struct fl_builder *builder)
{
    float *plane = fl_builder_plane(builder, NULL);
    open_pass(builder, plane);
    return plane;
}

float *fl_builder_reshape(struct fl_builder *builder, struct fl_shape shape, const uint8_t *marks)
{
    assert(fl_shape_pixels(shape) <= fl_shape_pixels(builder->shape));
    for (size_t i = 0; i < fl_shape_pixels(shape); i++)
        builder->own_marks[i] = marks ? marks[i] & FL_MARK_MASKED : 0;
    builder->possible_marks &= FL_MARK_MASKED;
    builder->device_marks = NULL;
    builder->shape = shape;
    return fl_builder_replace(builder);
}

uint8_t *fl_builder_mask(struct fl_builder *builder)
{
    /* A pass has one plane of marks, and the ops so far must not see the new ones. */
    if (builder->open_reads_marks)
        cut(builder);
    builder->possible_marks |= FL_MARK_MASKED;
    builder->device_marks = NULL;
    return builder->own_marks;
}

static bool has_window(const struct fl_pass *pass)
{
    return pass->apron_x || pass->apron_y || pass->wide_op >= 0;
}

static bool can_join(const struct fl_builder *builder, const struct fl_op *op)
{
    const struct fl_pass *pass = &builder->open.job.pass;
    if (pass->op_count == (builder->recipe->unfused ? 1 : FL_MAX_PASS_OPS))
        return false;
    switch (op_forms[op->kind].class) {
    case NEAR_OP:
        return pass->wide_op < 0 && pass->apron_x + op->rx <= FL_MAX_APRON &&
               pass->apron_y + op->ry <= FL_MAX_APRON;
    case WIDE_OP:
        return !has_window(pass);
    default:
        return true;
    }
}

void fl_builder_op(struct fl_builder *builder, struct fl_op_spec spec)
{
    const bool wide = op_forms[spec.kind].class == WIDE_OP;
    struct fl_op op = {
        .kind = spec.kind,
        .rx = wide ? spec.rx : op_forms[spec.kind].rx,
        .ry = wide ? spec.ry : op_forms[spec.kind].ry,
        .border = spec.border == FL_BORDER_REPLICATE ? FL_BORDER_REPLICATE : FL_BORDER_ZERO,
        .streams = spec.streams,
    };
    assert(spec.size <= sizeof op.args && spec.rx <= FL_MAX_RADIUS && spec.ry <= FL_MAX_RADIUS);
    if (spec.size)
        memcpy(op.args, spec.args, spec.size);
    if (!can_join(builder, &op))
        cut(builder);

    struct fl_pass *pass = &builder->open.job.pass;
    if (wide)
        pass->wide_op = pass->op_count;
    pass->apron_x += op.rx;
    pass->apron_y += op.ry;
    builder->open.reach = pass->apron_y;
    builder->open.links |= link_bit(builder);
    builder->open_reads_marks |= spec.marks != 0;
    want_marks(builder, pass, spec.marks);
    add_hook(builder, &builder->open, spec.hook, pass->ops[pass->op_count].args);
    pass->ops[pass->op_count++] = op;
}

void fl_builder_job(struct fl_builder *builder, struct fl_job_spec spec)
{
    struct fl_step step = {
        .job.kernel = spec.kernel,
        .rows = spec.extent.height,
        .reach = FL_WHOLE_FRAME,
        .aside = spec.aside,
        .links = link_bit(builder),
    };
    void *args = step.job.args;
    if (spec.kernel == FL_KERNEL_each) {
        step.job.each = (struct fl_each){.kind = spec.each, .width = spec.extent.width};
        args = step.job.each.args;
    }
    assert(spec.size <= FL_MAX_JOB_ARGS);
    memcpy(args, spec.args, spec.size);
    add_hook(builder, &step, spec.hook, args);

    if (spec.aside) {
        append(builder, &builder->asides, &builder->aside_count, &step);
        return;
    }
    if (builder->open.job.pass.op_count)
        cut(builder);
    add_step(builder, &step);
}

void fl_builder_repair(struct fl_builder *builder, struct fl_repair repair,
                       const struct fl_defect *defects, size_t count)
{
    if (has_window(&builder->open.job.pass) ||
        (builder->recipe->unfused && builder->open.job.pass.op_count))
        cut(builder);

    /* The pass leads the repair's job, so the hooks of its ops apply here as they are. */
    _Static_assert(offsetof(struct fl_repair, before) == 0, "hooks find their args by offset");
    struct fl_step step = builder->open;
    repair.before = step.job.pass;
    repair.defects = fl_builder_memory(builder, defects, count * sizeof *defects);
    want_marks(builder, &repair.before, FL_MARKS_BAD);
    step.job.kernel = FL_KERNEL_repair;
    step.job.repair = repair;
    step.reach = FL_MAX_REPAIR_RADIUS;
    step.links = link_bit(builder);

    step.row_items =
        fl_builder_needs(builder, calloc(step.rows + 1, sizeof *step.row_items), "host");
    if (!step.row_items)
        return;
    for (size_t i = 0; i < count; i++)
        step.row_items[defects[i].y + 1]++;
    for (int y = 0; y < step.rows; y++)
        step.row_items[y + 1] += step.row_items[y];
    add_step(builder, &step);
}

static struct fl_output output_form(enum fl_dtype dtype, int32_t pedestal)
{
    const double max = fl_dtype_max(dtype);
    return (struct fl_output){
        .dtype = dtype,
        .pedestal = (float)pedestal,
        .lowest = (float)fl_dtype_min(dtype),
        .highest = (float)max > max ? nextafterf((float)max, 0) : (float)max,
        .highest_bits = dtype == FL_UINT32 ? -1 : INT32_MAX,
    };
}

/* Makes the open pass end in a picture. */
static void encode(struct fl_builder *builder, int picture, enum fl_dtype dtype)
{
    const struct fl_output output =
        output_form(dtype, builder->for_display ? 0 : builder->recipe->pedestal);
    const struct fl_to_white_args args = {output.highest};
    if (builder->for_display && dtype != FL_FLOAT32)
        fl_builder_op(builder, (struct fl_op_spec){FL_OP_to_white, FL_ARGS(args)});
    builder->open.job.pass.output = output;
    builder->open.picture = picture;
    builder->program->pictures[picture] = (struct fl_picture){
        builder->shape, dtype, .bytes = fl_shape_pixels(builder->shape) * fl_dtype_size(dtype)};
}

static float *keep_pixels(struct fl_builder *builder)
{
    const struct fl_keep_args args = {fl_builder_plane(builder, NULL)};
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_keep, FL_ARGS(args)});
    return args.plane;
}

static void keep(struct fl_builder *builder, struct fl_kept *kept)
{
    if (builder->recipe->keeps_stages)
        *kept = (struct fl_kept){keep_pixels(builder), builder->shape};
}

/* Gives each outlet of this name a pass of its own, once the result is done. */
static void serve_outlets(struct fl_builder *builder, const char *name)
{
    const struct fl_recipe *recipe = builder->recipe;
    const float *plane = NULL;
    for (int i = 0; i < recipe->outlet_count; i++) {
        if (strcmp(recipe->outlets[i].name, name) != 0)
            continue;
        if (!plane && !builder->open.job.pass.op_count)
            plane = builder->open.job.pass.from;
        if (!plane)
            plane = keep_pixels(builder);

        const struct fl_step interrupted = builder->open;
        const bool reads_marks = builder->open_reads_marks;
        open_pass(builder, plane);
        encode(builder, 1 + i, recipe->outlets[i].dtype);
        builder->open.links = link_bit(builder);
        builder->open.reach = FL_WHOLE_FRAME;
        builder->open.aside = true;
        append(builder, &builder->asides, &builder->aside_count, &builder->open);
        builder->open = interrupted;
        builder->open_reads_marks = reads_marks;
    }
}

static void lay_out_pictures(struct fl_program *program)
{
    program->picture_count = 1 + program->recipe->outlet_count;
    program->output_shape = program->pictures[0].shape;
    for (int i = 1; i < program->picture_count; i++) {
        const struct fl_picture *before = &program->pictures[i - 1];
        program->pictures[i].offset = FL_ROUND_UP(before->offset + before->bytes, 256);
    }
}

static void build_steps(struct fl_builder *builder)
{
    const struct fl_chain *chain = &builder->recipe->chain;
    open_pass(builder, NULL);
    keep(builder, &builder->program->kept[0]);
    for (; builder->link < chain->count && builder->status == 0; builder->link++) {
        const struct fl_link *link = &chain->links[builder->link];
        link->stage->build(link->params, builder);
        fl_builder_free_temporaries(builder);
        keep(builder, &builder->program->kept[1 + builder->link]);
        serve_outlets(builder, link->name);
    }
    serve_outlets(builder, "");
    encode(builder, 0, builder->recipe->output_type);
    lay_out_pictures(builder->program);

    const struct fl_pass *last = &builder->open.job.pass;
    builder->program->pointwise = !last->from && !has_window(last);
    add_step(builder, &builder->open);
    for (int i = 0; i < builder->aside_count; i++)
        add_step(builder, &builder->asides[i]);
}

int fl_program_build(struct fl_program **out, const struct fl_recipe *recipe, struct fl_shape shape,
                     struct fl_memory *memory, struct fl_error *error)
{
    const int rc = fl_calibration_fits(&recipe->calibration, shape, error);
    if (rc < 0)
        return rc;

    struct fl_builder builder = {
        .recipe = recipe,
        .shape = shape,
        .tally_used = offsetof(struct fl_tally, reports) + FL_MAX_OUTLETS * sizeof(uint64_t),
        .error = error,
    };
    struct fl_program *program = fl_builder_needs(&builder, calloc(1, sizeof *program), "host");
    uint8_t *marks = fl_builder_needs(&builder, malloc(fl_shape_pixels(shape)), "host");
    if (program && marks) {
        *program = (struct fl_program){recipe, memory, shape, .calibrated = true};
        builder.program = program;
        builder.marks = builder.own_marks = marks;
        builder.possible_marks =
            fl_calibration_mark(&recipe->calibration, shape, marks) | FL_MARK_SATURATED |
            (recipe->invalid.all_ones || recipe->invalid.count ? FL_MARK_INVALID : 0);
        build_steps(&builder);
    }
    free(marks);
    free(builder.asides);
    free(builder.temporaries);

    if (builder.status < 0)
        fl_program_destroy(program);
    else
        *out = program;
    return builder.status;
}
