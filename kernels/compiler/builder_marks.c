/* Where the ops find their marks, and how the stages leave voids out. See kernels/ops/voids.h. */
#include <assert.h>
#include <stdlib.h>

#include "kernels/compiler/builder_private.h"

const uint8_t *fl_builder_fixed_marks(struct fl_builder *builder)
{
    if (!builder->device_marks && builder->possible_marks & FL_MARKS_FIXED)
        builder->device_marks = fl_builder_pitched(builder, builder->marks, 1);
    return builder->device_marks;
}

void fl_builder_want_marks(struct fl_builder *builder, struct fl_pass *pass, int marks)
{
    marks &= builder->possible_marks;
    pass->marks |= marks;
    /* Once the pass turns the image, the builder's marks are those of the next pass. */
    if (pass->marks & FL_MARKS_FIXED && !pass->turn)
        pass->fixed_marks = fl_builder_fixed_marks(builder);
    if (marks & FL_MARKS_SCANNED && builder->frame_marks) {
        pass->frame_marks = builder->frame_marks;
        marks &= ~FL_MARKS_SCANNED;
    }
    pass->raw_marks |= marks & FL_MARKS_OF_VALUE;
}

void fl_builder_scan(struct fl_builder *builder)
{
    if (builder->frame_marks || !(builder->voids & FL_MARKS_SCANNED))
        return;
    const int marks = builder->possible_marks & FL_MARKS_SCANNED & FL_MARKS_OF_VALUE;
    struct fl_scan scan = {
        .frame = {builder->shape, .marks = marks, .raw_marks = marks, .repeats = true},
        .marks = builder->frame_marks = fl_builder_pitched(builder, NULL, 1),
        .found = builder->found = fl_builder_memory(builder, NULL, sizeof *scan.found),
    };
    if (marks & FL_MARK_NON_FINITE &&
        fl_chain_has(&builder->recipe->chain, builder->link, FL_STAGE_REPAIRS)) {
        scan.fixed = fl_builder_fixed_marks(builder);
        builder->found_defects = scan.defects = fl_builder_memory(
            builder, NULL, fl_shape_pixels(builder->shape) * sizeof *scan.defects);
        builder->possible_marks |= FL_MARK_ISOLATED;
    }
    fl_builder_add_step(builder, &(struct fl_step){.job = {FL_KERNEL_scan, .scan = scan},
                                                   .rows = builder->shape.height,
                                                   .reach = FL_MAX_REPAIR_RADIUS,
                                                   .links = fl_builder_link_bit(builder)});
    builder->scan_links = fl_builder_link_bit(builder);
}

void fl_builder_finish_scan(struct fl_builder *builder)
{
    if (!builder->found)
        return;
    const struct fl_scan_reset_args args = {builder->found};
    struct fl_step step = fl_builder_step_of(
        builder, (struct fl_job_spec){FL_KERNEL_each, FL_OP_scan_reset, FL_ONE_PIXEL, FL_ARGS(args),
                                      .aside = true});
    step.links = builder->scan_links;
    fl_builder_add_step(builder, &step);
}

struct fl_void_planes fl_builder_void_planes(struct fl_builder *builder)
{
    fl_builder_scan(builder);
    return (struct fl_void_planes){builder->voids & FL_MARK_MASKED ? fl_builder_fixed_marks(builder)
                                                                   : NULL,
                                   builder->frame_marks, builder->voids};
}

static uint8_t *open_mask(struct fl_builder *builder)
{
    builder->possible_marks |= FL_MARK_MASKED;
    builder->voids |= FL_MARK_MASKED;
    builder->device_marks = NULL;
    return builder->own_marks;
}

uint8_t *fl_builder_mask(struct fl_builder *builder)
{
    /* A pass has one plane of fixed marks, and the ops so far must not see the new ones. */
    if (builder->open_reads_marks || builder->open.job.pass.turn)
        fl_builder_cut(builder);
    return open_mask(builder);
}

void fl_builder_give_up(struct fl_builder *builder, int x, int y)
{
    open_mask(builder)[y * builder->shape.width + x] |= FL_MARK_MASKED;
}

struct fl_defect *fl_builder_defects(struct fl_builder *builder, size_t *count)
{
    size_t all = 0;
    for (size_t i = 0; i < fl_shape_pixels(builder->shape); i++)
        all += builder->marks[i] == FL_MARK_DEFECT;

    struct fl_defect *defects = fl_builder_temporary(builder, all * sizeof *defects);
    const uint8_t *mark = builder->marks;
    *count = 0;
    for (int y = 0; defects && y < builder->shape.height; y++)
        for (int x = 0; x < builder->shape.width; x++)
            if (*mark++ == FL_MARK_DEFECT)
                defects[(*count)++] = (struct fl_defect){x, y};
    return defects;
}

static void take_shape(struct fl_builder *builder, struct fl_shape shape, const uint8_t *marks)
{
    if (fl_shape_pixels(shape) > fl_shape_pixels(builder->shape)) {
        uint8_t *larger = realloc(builder->own_marks, fl_shape_pixels(shape));
        if (!fl_builder_needs(builder, larger, "host"))
            return;
        builder->marks = builder->own_marks = larger;
    }
    for (size_t i = 0; i < fl_shape_pixels(shape); i++)
        builder->own_marks[i] = marks ? marks[i] & FL_MARK_MASKED : 0;
    builder->voids |= marks ? FL_MARK_MASKED : 0;
    builder->possible_marks = builder->voids;
    builder->device_marks = NULL;
    builder->shape = shape;
}

float *fl_builder_reshape(struct fl_builder *builder, struct fl_shape shape, const uint8_t *marks)
{
    take_shape(builder, shape, marks);
    if (builder->frame_marks)
        builder->frame_marks = fl_builder_pitched(builder, NULL, 1);
    return fl_builder_replace(builder);
}

struct fl_new_marks fl_builder_invalidate(struct fl_builder *builder)
{
    if (!builder->frame_marks)
        builder->frame_marks = fl_builder_pitched(builder, NULL, 1);
    builder->possible_marks |= FL_MARK_INVALID;
    builder->voids |= FL_MARK_INVALID;
    return (struct fl_new_marks){builder->frame_marks,
                                 builder->found ? &builder->found->any : NULL};
}

/* For an open pass that moves its pixels as it stores them. No row of the result is then known to
 * be done before all are. */
static void reshape_as_stored(struct fl_builder *builder, struct fl_shape shape)
{
    /* Now, while the marks are still those of its pixels. */
    fl_builder_pack(builder, &builder->open.job.pass);
    builder->open.reach = FL_WHOLE_FRAME;
    builder->open.links |= fl_builder_link_bit(builder);
    take_shape(builder, shape, NULL);
}

void fl_builder_turn(struct fl_builder *builder, int turn)
{
    assert(!builder->voids);
    struct fl_pass *pass = &builder->open.job.pass;
    /* After a transposition, x is what was y. */
    const int mirrors = turn & FL_SYMMETRY_MIRRORS;
    const bool swaps = pass->turn & FL_TURN_TRANSPOSE && mirrors && mirrors != FL_SYMMETRY_MIRRORS;
    pass->turn ^= swaps ? turn ^ FL_SYMMETRY_MIRRORS : turn;

    const struct fl_shape shape = builder->shape, transposed = {shape.height, shape.width};
    reshape_as_stored(builder, turn & FL_TURN_TRANSPOSE ? transposed : shape);
    /* Two turns have undone each other. Later ops could not tell that its marks are the old ones.
     */
    if (!pass->turn)
        fl_builder_cut(builder);
}

void fl_builder_bin(struct fl_builder *builder, float factor)
{
    assert(!builder->voids);
    struct fl_pass *pass = &builder->open.job.pass;
    if (pass->turn || pass->wide_op >= 0)
        fl_builder_cut(builder);
    pass->bin_factor = factor;
    reshape_as_stored(builder,
                      (struct fl_shape){builder->shape.width / 2, builder->shape.height / 2});
    fl_builder_cut(builder);
}

void fl_builder_set_voids(struct fl_builder *builder, float value)
{
    const struct fl_set_voids_args args = {builder->voids, value};
    if (args.voids)
        fl_builder_op(builder,
                      (struct fl_op_spec){FL_OP_set_voids, FL_ARGS(args), .marks = args.voids});
}

/* A branch is work that only frames with voids need. It goes on from a copy of the open pass, and
 * ends in a plane. Returns the pass to come back to. */
static struct fl_step begin_branch(struct fl_builder *builder)
{
    fl_builder_scan(builder);
    const struct fl_step trunk = builder->open;
    builder->open.job.pass.repeats = true;
    if (builder->found && !(builder->voids & FL_MARK_MASKED))
        builder->only_if = &builder->found->any;
    return trunk;
}

static struct fl_branch_result end_branch(struct fl_builder *builder, const struct fl_step *trunk)
{
    const struct fl_branch_result result = {fl_builder_settle(builder), builder->only_if};
    builder->only_if = NULL;
    builder->open = *trunk;
    builder->open_reads_marks = true;
    return result;
}

void fl_builder_weighted_sum(struct fl_builder *builder, fl_sum_builder *build, const void *context,
                             double total)
{
    if (!builder->voids) {
        build(context, builder);
        return;
    }
    const struct fl_step trunk = begin_branch(builder);
    const struct fl_void_share_args share = {builder->voids};
    fl_builder_open(builder, trunk.job.pass.from);
    builder->open.job.pass.repeats = true;
    fl_builder_op(builder,
                  (struct fl_op_spec){FL_OP_void_share, FL_ARGS(share), .marks = share.voids});
    build(context, builder);
    const struct fl_renormalize_args args = {end_branch(builder, &trunk), (float)total};

    fl_builder_set_voids(builder, 0);
    build(context, builder);
    fl_builder_op(builder, (struct fl_op_spec){FL_OP_renormalize, FL_ARGS(args), .streams = 1});
}

void fl_builder_filter(struct fl_builder *builder, struct fl_op_spec plain,
                       enum fl_op_kind sparse_kind)
{
    struct fl_op_spec sparse = plain;
    sparse.kind = sparse_kind;
    if (!builder->voids) {
        fl_builder_op(builder, plain);
    } else if (builder->voids & FL_MARK_MASKED || fl_op_is_wide(plain.kind)) {
        fl_builder_set_voids(builder, NAN);
        fl_builder_op(builder, sparse);
    } else {
        /* The sparse op would cut the pass, which a frame without voids is spared. */
        const struct fl_step trunk = begin_branch(builder);
        fl_builder_set_voids(builder, NAN);
        fl_builder_op(builder, sparse);
        const struct fl_rejoin_args args = {end_branch(builder, &trunk)};
        fl_builder_op(builder, plain);
        fl_builder_op(builder, (struct fl_op_spec){FL_OP_rejoin, FL_ARGS(args), .streams = 1});
    }
}
