#include "kernels/compiler/shifting.h"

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

#define JOB(op, extent, ...) ((struct fl_job_spec){FL_KERNEL_each, FL_OP_##op, extent, __VA_ARGS__})

static float *image_of(struct fl_builder *builder, struct fl_shape shape)
{
    return fl_builder_memory(builder, NULL, sizeof(float) * FL_PITCH(shape.width) * shape.height);
}

static struct fl_shape divided(struct fl_shape shape, int divisor)
{
    return (struct fl_shape){FL_DIVIDE_UP(shape.width, divisor),
                             FL_DIVIDE_UP(shape.height, divisor)};
}

static struct fl_shift_level for_steps(struct fl_builder *builder, struct fl_shift_level level)
{
    level.smooth_live = image_of(builder, level.shape);
    level.smooth_kept = image_of(builder, level.shape);
    level.moved = image_of(builder, level.shape);
    level.blocks = divided(level.shape, FL_SHIFT_BLOCK);
    level.terms =
        fl_builder_memory(builder, NULL, fl_shape_pixels(level.blocks) * sizeof *level.terms);
    level.usual_misfit = fl_builder_memory(builder, NULL, sizeof *level.usual_misfit);
    return level;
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
        .step = fl_shape_pixels(builder->shape) > FINEST_PIXELS ? 2 : 1,
    };
    struct levels levels = {0};
    for (int scale = args.step;; scale *= 2) {
        const struct fl_shape shape = divided(args.shape, args.step);
        const struct fl_shift_level level = args.to =
            (struct fl_shift_level){image_of(builder, shape), image_of(builder, shape),
                                    .shape = shape, .scale = (float)scale};
        fl_builder_job(builder, JOB(shift_reduce, shape, FL_ARGS(args)));
        if (fl_shape_pixels(shape) <= FINEST_PIXELS)
            levels.each[levels.count++] = for_steps(builder, level);
        if (fl_shape_pixels(shape) <= COARSEST_PIXELS)
            return levels;
        args = (struct fl_shift_reduce_args){level.live, level.kept, .shape = shape,
                                             .pitch = FL_PITCH(shape.width), .step = 2};
    }
}

static void search(struct fl_builder *builder, struct fl_shift_level level,
                   struct fl_shift_estimate *estimate)
{
    const struct fl_shape pairs = {FL_SHIFT_OFFSETS, level.blocks.width * level.blocks.height};
    const struct fl_shape offsets = {FL_SHIFT_OFFSETS, 1};
    const struct fl_shift_search_args args = {
        .level = level,
        .misfits = fl_builder_memory(builder, NULL, fl_shape_pixels(pairs) * sizeof *args.misfits),
        .scores = fl_builder_memory(builder, NULL, FL_SHIFT_OFFSETS * sizeof *args.scores),
        .estimate = estimate,
    };
    fl_builder_job(builder, JOB(shift_compare, pairs, FL_ARGS(args)));
    fl_builder_job(builder, JOB(shift_score, offsets, FL_ARGS(args)));
    fl_builder_job(builder, JOB(shift_choose, FL_ONE_PIXEL, FL_ARGS(args)));
}

static void measure(struct fl_builder *builder, const struct fl_shift_step_args *args)
{
    const struct fl_shape runs = {args->level.blocks.width, args->level.shape.height};
    fl_builder_job(builder, JOB(shift_move, runs, FL_ARGS(*args)));
    fl_builder_job(builder, JOB(shift_measure, args->level.blocks, FL_ARGS(*args)));
}

static void refine(struct fl_builder *builder, const struct levels *levels,
                   struct fl_shift_field field)
{
    struct fl_shift_step_args args = {
        .field = field,
        .columns = fl_builder_memory(builder, NULL,
                                     2 * sizeof *args.columns * levels->each[0].blocks.width),
    };
    for (int i = levels->count - 1; i >= 0; i--) {
        args.level = levels->each[i];
        const struct fl_shape floats = {args.level.blocks.width * FL_SHIFT_TERMS, 2};
        const int steps = i == levels->count - 1 ? 3 : 2;
        for (int step = 0; step < steps; step++) {
            args.opens_level = step == 0;
            args.is_last = i == 0 && step == steps - 1;
            measure(builder, &args);
            fl_builder_job(builder, JOB(shift_total, floats, FL_ARGS(args)));
            fl_builder_job(builder, JOB(shift_solve, FL_ONE_PIXEL, FL_ARGS(args)));
        }
    }
}

/* Returns the field with its nodes. */
static struct fl_shift_field bend(struct fl_builder *builder, const struct levels *levels,
                                  struct fl_shift_field field)
{
    const int spacing = FL_SHIFT_NODE_BLOCKS * FL_SHIFT_BLOCK * (int)levels->each[0].scale;
    /* With a spare one each way, since a coarse level's last pixel may reach past the frame. */
    const struct fl_shape nodes = {FL_DIVIDE_UP(builder->shape.width, spacing) + 2,
                                   FL_DIVIDE_UP(builder->shape.height, spacing) + 2};
    struct fl_shift_step_args args = {
        .field = {field.estimate, NULL, nodes.width, 1.0F / (float)spacing},
        .nodes = fl_builder_memory(builder, NULL, fl_shape_pixels(nodes) * sizeof *args.nodes),
    };
    for (int i = levels->count - 1; i >= 0; i--) {
        args.level = levels->each[i];
        for (int step = i == levels->count - 1 ? 6 : 2; step > 0; step--) {
            measure(builder, &args);
            fl_builder_job(builder, JOB(shift_bend, nodes, FL_ARGS(args)));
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
    struct fl_shift_field field = {fl_builder_memory(builder, NULL, sizeof *field.estimate)};
    search(builder, levels.each[levels.count - 1], field.estimate);
    refine(builder, &levels, field);

    const struct fl_shift_apply_args args = {
        .decision = decision,
        .live = live,
        .shifted = fl_builder_plane(builder, NULL),
        .shape = builder->shape,
        .field = warps ? bend(builder, &levels, field) : field,
        .finest = levels.each[0],
    };
    fl_builder_job(builder, JOB(shift_apply, builder->shape, FL_ARGS(args), .hook = bind_report));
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
 * | a collimator's blades, or other things that stay | they have no say in the shift, and at their edges the mask stays too. A `shutter` that hides them is surer |
 * | pixels without data | they are left out |
 * | a low dose | the error grows with the noise |
 *
 * On a radiograph of a knee at 768 x 768, with filled vessels and 300 quanta a pixel, the error is
 * typically 0.03 pixels, and up to 0.2 for a small shift between blades. At 20 quanta it is a few
 * tenths of a pixel, and up to 2 between blades. A shift that small may be taken for none. A
 * pattern that stays on the detector holds the shift back, so correct the `gain` first.
 */
