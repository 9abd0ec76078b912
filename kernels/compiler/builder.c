/* Cuts the ops that it is given into passes, and puts the jobs between them. */
#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/compiler/builder_private.h"

enum op_class {
    POINT_OP,
    NEAR_OP,
    WIDE_OP
};

#define POINT(function, args) [FL_OP_##function] = {POINT_OP},
#define NEAR(id, function, args, rx, ry) [FL_OP_##id] = {NEAR_OP, rx, ry},
#define WIDE(function, args, ...) [FL_OP_##function] = {WIDE_OP, 0, 0, {__VA_ARGS__}},
static const struct {
    enum op_class class;
    int rx, ry;
    struct fl_wide_traits traits;
} op_forms[FL_OP_COUNT] = {FL_OPS(POINT, NEAR, WIDE, FL_SKIP)};

void fl_builder_refuse(struct fl_builder *builder, const char *what)
{
    if (builder->status == 0)
        builder->status = fl_fail(builder->error, -EINVAL, "%s: %s the image of " FL_SHAPE_FORMAT,
                                  builder->recipe->chain.links[builder->link].name, what,
                                  FL_SHAPE_ARGS(builder->shape));
}

void fl_builder_need_counts(struct fl_builder *builder)
{
    if (builder->recipe->has_gain_bits && !builder->program->raw.void_gains && builder->status == 0)
        builder->status = fl_fail(
            builder->error, -EINVAL,
            "%s: these are raw JUNGFRAU frames, whose top two bits say in which gain a pixel is. "
            "Start the chain with jungfrau, which needs no offset or gain after it, and load "
            "jungfrau-pedestal and jungfrau-gain",
            builder->recipe->chain.links[builder->link].name);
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

void fl_builder_add_last(struct fl_builder *builder, const struct fl_step *step)
{
    append(builder, &builder->program->steps, &builder->program->step_count, step);
}

void fl_builder_add_step(struct fl_builder *builder, const struct fl_step *step)
{
    struct fl_step guarded = *step;
    guarded.job.only_if = builder->only_if;
    if (step->job.kernel == FL_KERNEL_pass)
        fl_builder_pack(builder, &guarded.job.pass);
    if (step->aside)
        append(builder, &builder->asides, &builder->aside_count, &guarded);
    else
        fl_builder_add_last(builder, &guarded);
}

uint64_t fl_builder_link_bit(const struct fl_builder *builder)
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

void fl_builder_open(struct fl_builder *builder, const float *from)
{
    builder->open = (struct fl_step){
        .job = {.kernel = FL_KERNEL_pass,
                .pass = {.shape = builder->shape, .from = from, .wide_op = -1}},
        .rows = builder->shape.height,
    };
    builder->open_reads_marks = false;
}

/* A wide pass takes long, and lets the next job start once all before it are done. So small jobs
 * that need nothing of it cost least right after it. */
static void note_wide_pass(struct fl_builder *builder, const struct fl_pass *pass)
{
    /* With voids it may be a branch's, and run before the pass that stores a field's samples. */
    bool awaits_samples = builder->voids;
    for (int i = 0; i < pass->op_count; i++)
        awaits_samples |=
            pass->ops[i].kind == FL_OP_sample || pass->ops[i].kind == FL_OP_sample_chords;
    if (!awaits_samples)
        fl_builder_run_fields(builder);
    builder->after_wide = builder->program->step_count;
}

/* Every cut has a plane of its own, since the passes of a frame run interleaved, band by band. */
void fl_builder_cut(struct fl_builder *builder)
{
    float *plane = fl_builder_plane(builder, NULL);
    const bool moves = builder->open.job.pass.turn || builder->open.job.pass.bin_factor;
    builder->open.job.pass.to = plane;
    fl_builder_add_step(builder, &builder->open);
    if (builder->open.job.pass.wide_op >= 0)
        note_wide_pass(builder, &builder->open.job.pass);
    fl_builder_open(builder, plane);
    /* As far as is known yet: see fl_program_pair_passes(). */
    builder->open.job.is_sequel = moves;
}

const float *fl_builder_settle(struct fl_builder *builder)
{
    if (!fl_pass_is_empty(&builder->open.job.pass) || !builder->open.job.pass.from)
        fl_builder_cut(builder);
    builder->open.job.is_sequel = false;
    return builder->open.job.pass.from;
}

float *fl_builder_replace(struct fl_builder *builder)
{
    float *plane = fl_builder_plane(builder, NULL);
    fl_builder_open(builder, plane);
    return plane;
}

bool fl_op_is_wide(enum fl_op_kind kind)
{
    return op_forms[kind].class == WIDE_OP;
}

bool fl_pass_is_empty(const struct fl_pass *pass)
{
    return !pass->op_count && !pass->turn;
}

struct fl_wide_traits fl_op_traits(enum fl_op_kind kind)
{
    return op_forms[kind].traits;
}

bool fl_pass_has_window(const struct fl_pass *pass)
{
    return pass->apron_x || pass->apron_y || pass->wide_op >= 0;
}

/* A wide op would have those of the open pass run in its apron too. The pass before can take them
 * on without a trip through memory. */
static bool is_better_as_sequel(const struct fl_builder *builder)
{
    return builder->program->memory->specializes && builder->open.job.is_sequel &&
           builder->open.job.pass.op_count;
}

const float *fl_builder_copy_for_later(struct fl_builder *builder)
{
    const struct fl_pass *pass = &builder->open.job.pass;
    if (fl_pass_has_window(pass) || pass->turn || (pass->from && !pass->op_count) ||
        is_better_as_sequel(builder))
        return fl_builder_settle(builder);
    const struct fl_keep_args args = {fl_builder_plane(builder, NULL)};
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_keep, FL_ARGS(args)});
    return args.plane;
}

static bool completes_pair(const struct fl_builder *builder, const struct fl_op *op)
{
    const struct fl_pass *pass = &builder->open.job.pass;
    if (pass->wide_op < 0 || pass->wide_op != pass->op_count - 1)
        return false;
    const struct fl_op *last = &pass->ops[pass->wide_op];
    const struct fl_wide_traits first = fl_op_traits(last->kind), second = fl_op_traits(op->kind);
    if (first.pairing == FL_WIDE_SEPARABLE)
        return op->kind == last->kind && last->rx && op->ry;
    /* The first is not given the marks of its apron. */
    return first.pairing == FL_WIDE_LEADS && !builder->voids && second.pairing == FL_WIDE_ALONE &&
           second.blocks == first.blocks && second.rx && FL_MAX(second.rx, second.ry) < 4;
}

static bool can_join(const struct fl_builder *builder, const struct fl_op *op)
{
    const struct fl_pass *pass = &builder->open.job.pass;
    /* An outlet's pass cannot be cut, and has this op after its fill. */
    const bool alone = builder->recipe->unfused && op->kind != FL_OP_to_white;
    if (pass->op_count >= (alone ? 1 : FL_MAX_PASS_OPS))
        return false;
    switch (op_forms[op->kind].class) {
    case NEAR_OP:
        return pass->wide_op < 0 && pass->apron_x + op->rx <= FL_MAX_APRON &&
               pass->apron_y + op->ry <= FL_MAX_APRON;
    case WIDE_OP:
        return fl_pass_has_window(pass) ? completes_pair(builder, op)
                                        : !is_better_as_sequel(builder);
    default:
        return true;
    }
}

static struct fl_op op_of(struct fl_op_spec spec)
{
    const bool wide = fl_op_is_wide(spec.kind);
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
    return op;
}

static void add_code(struct fl_code *code, int op, struct fl_op_spec spec)
{
    if (!spec.instruction_count)
        return;
    code->of_op[op].first = code->count;
    code->of_op[op].count = spec.instruction_count;
    for (int i = 0; i < spec.instruction_count; i++)
        code->instructions[code->count++] = spec.instructions[i];
}

void fl_builder_op(struct fl_builder *builder, struct fl_op_spec spec)
{
    const bool wide = fl_op_is_wide(spec.kind);
    /* The pass turns the image only as it stores it, so the op would run before that. */
    const int turn = builder->open.job.pass.turn;
    struct fl_op_spec before_turn = spec;
    if (turn & FL_TURN_TRANSPOSE && spec.rx != spec.ry && spec.symmetry == FL_SYMMETRY_ALL)
        before_turn.kind = spec.transposed;
    struct fl_op op = op_of(before_turn);
    if (turn & ~spec.symmetry || !can_join(builder, &op) ||
        builder->open.code.count + spec.instruction_count > FL_MAX_INSTRUCTIONS) {
        fl_builder_cut(builder);
        op = op_of(spec);
    }

    struct fl_pass *pass = &builder->open.job.pass;
    if (wide)
        pass->wide_op = pass->op_count;
    pass->apron_x += op.rx;
    pass->apron_y += op.ry;
    builder->open.reach = FL_MAX(builder->open.reach, pass->apron_y);
    builder->open.links |= fl_builder_link_bit(builder);
    builder->open_reads_marks |= (spec.marks & FL_MARKS_FIXED) != 0;
    fl_builder_want_marks(builder, pass, spec.marks);
    fl_builder_note_plane(builder, spec);
    add_code(&builder->open.code, pass->op_count, spec);
    add_hook(builder, &builder->open, spec.hook, pass->ops[pass->op_count].args);
    pass->ops[pass->op_count++] = op;
}

/* With no window after them, repairs reach only the defects, which are no samples. */
static void leave_out_repairs(struct fl_pass *pass)
{
    for (int i = 0; i < pass->op_count; i++)
        if (pass->ops[i].kind == FL_OP_repaired)
            pass->ops[i] = (struct fl_op){FL_OP_set_voids}; /* of none */
}

void fl_builder_op_ahead(struct fl_builder *builder, struct fl_op_spec spec, int first, int last)
{
    const struct fl_step trunk = builder->open;
    const bool reads_marks = builder->open_reads_marks;
    if (fl_pass_has_window(&trunk.job.pass) || trunk.job.pass.turn || builder->recipe->unfused ||
        trunk.job.pass.op_count == FL_MAX_PASS_OPS || last - first > trunk.rows / 4) {
        fl_builder_op(builder, spec);
        fl_builder_cut(builder);
        return;
    }

    /* What its other ops store, the pass itself overwrites. */
    builder->open.job.pass.repeats = true;
    leave_out_repairs(&builder->open.job.pass);
    fl_builder_op(builder, spec);
    uint32_t *rows = builder->open.row_items =
        fl_builder_needs(builder, calloc(trunk.rows + 1, sizeof *rows), "host");
    for (int y = 0; rows && y <= trunk.rows; y++)
        rows[y] = FL_CLAMP(y, first, last);
    fl_builder_cut(builder);
    builder->open = trunk;
    builder->open_reads_marks = reads_marks;
}

struct fl_step fl_builder_step_of(struct fl_builder *builder, struct fl_job_spec spec)
{
    struct fl_step step = {
        .job = {spec.kernel, .beside = spec.beside},
        .rows = spec.extent.height,
        .reach = FL_WHOLE_FRAME,
        .aside = spec.aside,
        .links = fl_builder_link_bit(builder),
    };
    void *args = step.job.args;
    if (spec.kernel == FL_KERNEL_group)
        step.rows *= spec.extent.width;
    if (spec.kernel == FL_KERNEL_each || spec.kernel == FL_KERNEL_group) {
        step.job.each = (struct fl_each){.kind = spec.op, .width = spec.extent.width};
        args = step.job.each.args;
    }
    assert(spec.size <= FL_MAX_JOB_ARGS);
    memcpy(args, spec.args, spec.size);
    add_hook(builder, &step, spec.hook, args);
    return step;
}

void fl_builder_job(struct fl_builder *builder, struct fl_job_spec spec)
{
    if (!spec.aside && !spec.ahead && !fl_pass_is_empty(&builder->open.job.pass))
        fl_builder_cut(builder);
    const struct fl_step step = fl_builder_step_of(builder, spec);
    fl_builder_add_step(builder, &step);
    builder->program->has_beside |= spec.beside;
    if (spec.beside && builder->after_wide && builder->status == 0) {
        struct fl_step *place = builder->program->steps + builder->after_wide;
        memmove(place + 1, place,
                (builder->program->step_count - 1 - builder->after_wide) * sizeof *place);
        *place = step;
    }
}

void fl_builder_run_fields(struct fl_builder *builder)
{
    int waiting = 0;
    for (int i = 0; i < builder->aside_count; i++) {
        struct fl_step step = builder->asides[i];
        step.job.beside = i == waiting; /* the others share the first one's working memory */
        if (step.job.kernel == FL_KERNEL_field)
            fl_builder_add_last(builder, &step);
        else
            builder->asides[waiting++] = builder->asides[i];
    }
    builder->aside_count = waiting;
}

static struct fl_step repair_step(struct fl_builder *builder, struct fl_repair repair)
{
    if (fl_pass_has_window(&builder->open.job.pass) ||
        (builder->recipe->unfused && builder->open.job.pass.op_count))
        fl_builder_cut(builder);

    /* The pass leads the repair's job, so the hooks of its ops apply here as they are. */
    _Static_assert(offsetof(struct fl_repair, before) == 0, "hooks find their args by offset");
    struct fl_step step = builder->open;
    repair.before = step.job.pass;
    fl_builder_want_marks(builder, &repair.before, FL_MARKS_BAD);
    step.job.kernel = FL_KERNEL_repair;
    step.job.repair = repair;
    step.reach = FL_MAX_REPAIR_RADIUS;
    step.links = fl_builder_link_bit(builder);
    return step;
}

void fl_builder_repair_non_finite(struct fl_builder *builder, struct fl_repairs repairs)
{
    if (builder->status < 0)
        return;
    const struct fl_step step =
        repair_step(builder, (struct fl_repair){.defects = builder->found_defects,
                                                .count = &builder->found->defects,
                                                .repairs = repairs});
    fl_builder_add_step(builder, &step);
    builder->voids = (builder->voids & ~FL_MARK_NON_FINITE) | FL_MARK_ISOLATED;
}

void fl_builder_repair(struct fl_builder *builder, struct fl_repairs repairs,
                       const struct fl_defect *defects, size_t count)
{
    const struct fl_repair repair = {
        .defects = fl_builder_memory(builder, defects, count * sizeof *defects),
        .repairs = repairs,
    };
    struct fl_step step = repair_step(builder, repair);
    step.row_items =
        fl_builder_needs(builder, calloc(step.rows + 1, sizeof *step.row_items), "host");
    if (!step.row_items)
        return;
    for (size_t i = 0; i < count; i++)
        step.row_items[defects[i].y + 1]++;
    for (int y = 0; y < step.rows; y++)
        step.row_items[y + 1] += step.row_items[y];
    fl_builder_add_step(builder, &step);
}
