#include "kernels/compiler/shifting.h"

#include "kernels/ops/shift.h"

enum {
    /* A level is the finest if it has no more pixels than this. Anatomy has little to add that is
     * smaller, and the time grows with it. */
    FINEST_PIXELS = 640 * 640,
    COARSEST_PIXELS = 160 * 160,
    MAX_LEVELS = 4, /* each has about a quarter of the pixels of the one before */
};

/* The finest comes first. */
struct levels {
    struct fl_shift_level each[MAX_LEVELS];
    int count;
};

#define JOB(op, extent, ...) \
    ((struct fl_job_spec){FL_KERNEL_group, FL_GROUP_##op, extent, __VA_ARGS__})

static struct fl_shape divided(struct fl_shape shape, int across, int down)
{
    return (struct fl_shape){FL_DIVIDE_UP(shape.width, across), FL_DIVIDE_UP(shape.height, down)};
}

static struct fl_shape tiles_of(const struct fl_shift_level *level)
{
    return divided(level->blocks, FL_SHIFT_TILE, FL_SHIFT_TILE);
}

static struct fl_shift_level make_level(struct fl_builder *builder, struct fl_shape shape,
                                        int scale)
{
    struct fl_shift_level level = {.shape = shape,
                                   .blocks = divided(shape, FL_SHIFT_BLOCK, FL_SHIFT_BLOCK),
                                   .scale = (float)scale};
    const int tile_side = FL_SHIFT_TILE * FL_SHIFT_BLOCK;
    level.pitch = tiles_of(&level).width * tile_side + 2 * FL_SHIFT_MARGIN;
    level.terms =
        fl_builder_memory(builder, NULL, fl_shape_pixels(level.blocks) * sizeof *level.terms);

    const size_t floats =
        (size_t)level.pitch * (tiles_of(&level).height * tile_side + 2 * FL_SHIFT_MARGIN);
    float *blank = fl_builder_temporary(builder, 2 * floats * sizeof *blank);
    for (size_t i = 0; blank && i < 2 * floats; i++)
        blank[i] = NAN;
    float *images = fl_builder_memory(builder, blank, 2 * floats * sizeof *images);
    if (images) {
        level.live = images + (size_t)FL_SHIFT_MARGIN * (level.pitch + 1);
        level.kept = level.live + floats;
    }
    return level;
}

/* Towards the finest level, or from one to the next. */
static int step_from(struct fl_shape shape)
{
    return fl_shape_pixels(divided(shape, 2, 2)) > FINEST_PIXELS ? 4 : 2;
}

static struct levels reduce(struct fl_builder *builder, const float *live,
                            const struct fl_stored_decision *decision)
{
    struct fl_shift_reduce_args args = {
        .live = live,
        .decision = decision,
        .voids = fl_builder_void_planes(builder),
        .shape = builder->shape,
        .pitch = FL_PITCH(builder->shape.width),
        .step = fl_shape_pixels(builder->shape) > FINEST_PIXELS ? step_from(builder->shape) : 1,
    };
    struct levels levels = {0};
    for (int scale = args.step;; scale *= args.step) {
        const struct fl_shape shape = divided(args.shape, args.step, args.step);
        struct fl_shape groups =
            divided(shape, FL_SHIFT_REDUCED_WIDTH(args.step), FL_SHIFT_REDUCED_ROWS);
        groups.height *= 2;
        const struct fl_shift_level level = args.to = make_level(builder, shape, scale);
        fl_builder_job(builder, JOB(shift_reduce, groups, FL_ARGS(args)));
        if (fl_shape_pixels(shape) <= FINEST_PIXELS)
            levels.each[levels.count++] = level;
        if (fl_shape_pixels(shape) <= COARSEST_PIXELS)
            return levels;
        args = (struct fl_shift_reduce_args){level.live, level.kept, .shape = shape,
                                             .pitch = level.pitch, .step = step_from(shape)};
    }
}

/* Returns what the steps start from. */
static struct fl_shift_step_args search(struct fl_builder *builder, struct fl_shift_level level)
{
    const size_t blocks = fl_shape_pixels(level.blocks);
    const struct fl_shape offsets = {FL_DIVIDE_UP(FL_SHIFT_OFFSETS, FL_SHIFT_SCORED), 1};
    const struct fl_shift_search_args args = {
        .level = level,
        .misfits =
            fl_builder_memory(builder, NULL, blocks * FL_SHIFT_OFFSETS * sizeof *args.misfits),
        .steepness = fl_builder_memory(builder, NULL, blocks * sizeof *args.steepness),
        .scores = fl_builder_memory(builder, NULL, FL_SHIFT_OFFSETS * sizeof *args.scores),
        .estimate = fl_builder_memory(builder, NULL, sizeof *args.estimate),
        .done = fl_builder_memory(builder, NULL, sizeof *args.done),
    };
    fl_builder_job(builder, JOB(shift_compare, level.blocks, FL_ARGS(args)));
    fl_builder_job(builder, JOB(shift_choose, offsets, FL_ARGS(args)));
    return (struct fl_shift_step_args){.coarsest = level,
                                       .field = {args.estimate},
                                       .steepness = args.steepness,
                                       .done = args.done};
}

static void refine(struct fl_builder *builder, const struct levels *levels,
                   struct fl_shift_step_args args)
{
    args.totals = fl_builder_memory(
        builder, NULL, fl_shape_pixels(tiles_of(&levels->each[0])) * sizeof *args.totals);
    for (int i = levels->count - 1; i >= 0; i--) {
        args.level = levels->each[i];
        /* The coarsest level starts far off. The finest settles what fewer levels leave. */
        const int steps = 1 + (i == levels->count - 1) + (i == 0 && levels->count < 3);
        for (int step = 0; step < steps; step++) {
            args.opens_level = step == 0;
            args.is_last = i == 0 && step == steps - 1;
            fl_builder_job(builder, JOB(shift_step, tiles_of(&args.level), FL_ARGS(args)));
        }
    }
}

/* Returns the field with its nodes. */
static struct fl_shift_field bend(struct fl_builder *builder, const struct levels *levels,
                                  struct fl_shift_step_args args)
{
    const int spacing = FL_SHIFT_NODE_BLOCKS * FL_SHIFT_BLOCK * (int)levels->each[0].scale;
    /* With a spare one each way, since a coarse level's last pixel may reach past the frame. */
    const struct fl_shape nodes = {FL_DIVIDE_UP(builder->shape.width, spacing) + 2,
                                   FL_DIVIDE_UP(builder->shape.height, spacing) + 2};
    args.field.columns = nodes.width;
    args.field.density = 1.0F / (float)spacing;
    args.nodes = fl_builder_memory(builder, NULL, fl_shape_pixels(nodes) * sizeof *args.nodes);
    for (int i = levels->count - 1; i >= 0; i--) {
        args.level = levels->each[i];
        for (int step = i == levels->count - 1 ? 6 : 2; step > 0; step--) {
            fl_builder_job(builder, JOB(shift_step, tiles_of(&args.level), FL_ARGS(args)));
            fl_builder_job(builder,
                           JOB(shift_bend, divided(nodes, FL_SHIFT_BENT, 1), FL_ARGS(args)));
            args.field.nodes = args.nodes;
        }
    }
    return args.field;
}

static void bind_report(void *args, const void *params, const struct fl_moment *moment)
{
    (void)params;
    ((struct fl_shift_apply_args *)args)->report = moment->report;
}

const float *fl_shift_build(struct fl_builder *builder, const struct fl_stored_decision *decision,
                            bool warps)
{
    const float *live = fl_builder_settle(builder);
    const struct levels levels = reduce(builder, live, decision);
    const struct fl_shift_step_args start = search(builder, levels.each[levels.count - 1]);
    refine(builder, &levels, start);

    const struct fl_shift_apply_args args = {
        .decision = decision,
        .live = live,
        .shifted = fl_builder_plane(builder, NULL),
        .shape = builder->shape,
        .field = warps ? bend(builder, &levels, start) : start.field,
        .finest = levels.each[0],
    };
    const struct fl_shape spanned = {builder->shape.width,
                                     builder->shape.height + FL_SHIFT_APPLIED_RUN / 2};
    const struct fl_shape groups = divided(spanned, FL_SHIFT_APPLIED_WIDTH, FL_SHIFT_APPLIED_RUN);
    fl_builder_job(builder, JOB(shift_apply, groups, FL_ARGS(args), .hook = bind_report));
    return args.shifted;
}

/** reference: stages Following the patient
 *
 * With `shift=auto`, `subtract` and `roadmap` find in each frame how far the patient has moved
 * since the mask or the map was taken or loaded, and move that by as much. `stats` has the shift as
 * `shift_x` and `shift_y`, in the sense of `dx` and `dy`. With `shift=warp` a smooth field is
 * added, for a turn or for parts that move differently, and `stats` still has the shift of the
 * whole. A `dx` or `dy` that is not 0 takes over from both, until it is set to 0 again.
 *
 * The stage compares the two images in blocks of 8 x 8 pixels, first reduced to at most 160 x 160
 * pixels and at last to at most 640 x 640. Each block may have a brightness of its own, and counts
 * by how well it matches. So a change of dose, vessels that fill and a wire do little harm. Each
 * frame is judged by itself.
 *
 * | Case | What happens |
 * |---|---|
 * | a large shift | it is found up to 12 reduced pixels: 24 pixels at 256 x 256, and 192 at 2048 x 2048 |
 * | a still patient, or a field without structure | the shift is exactly 0 unless it is three times its own uncertainty, and 0.05 pixels |
 * | a collimator's blades, or other things that stay | the steepest edges count only if together they have moved, and at a blade's edge the mask stays too. A `shutter` that hides them is surer |
 * | pixels without data | they are left out |
 * | a low dose | the error grows with the noise |
 *
 * On a radiograph of a knee at 768 x 768, with filled vessels, the error is typically 0.03 pixels
 * at 1000 quanta a pixel, 0.1 at 100, and 0.25 at 20. Between blades that hide two fifths of the
 * frame it is about twice as large, since less anatomy shows. A shift of up to three times that
 * error may be taken for none. A pattern that stays on the detector holds the shift back, so
 * correct the `gain` first.
 */
