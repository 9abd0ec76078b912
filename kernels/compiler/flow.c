#include "kernels/compiler/flow.h"

#include "kernels/ops/flow_reduce.h"
#include "kernels/ops/row_quantile.h"

enum {
    /* A level with fewer pixels each way has hardly a cell that is clear of the edges. */
    LEAST_SIDE = 16,
};

void fl_flow_bind(void *args, const void *params, const struct fl_moment *moment)
{
    (void)params;
    struct fl_flow_frame *frame = args;
    frame->past = moment->past;
    frame->next = moment->next;
    frame->first = moment->age == 0;
}

#define JOB(op, extent, args)                                                    \
    ((struct fl_job_spec){FL_KERNEL_group, FL_GROUP_##op, extent, FL_ARGS(args), \
                          .hook = fl_flow_bind})

static struct fl_shape tiles_of(struct fl_shape cells)
{
    return (struct fl_shape){FL_DIVIDE_UP(cells.width, FL_FLOW_TILE),
                             FL_DIVIDE_UP(cells.height, FL_FLOW_TILE)};
}

static struct fl_shape regions_of(struct fl_shape cells)
{
    return (struct fl_shape){FL_FLOW_REGIONS(cells.width), FL_FLOW_REGIONS(cells.height)};
}

static struct fl_flow_level make_level(struct fl_builder *builder, int scale, size_t *state_floats)
{
    const struct fl_shape frame = builder->shape;
    struct fl_flow_level level = {
        .shape = {frame.width / scale, frame.height / scale},
        .cells = {FL_DIVIDE_UP(frame.width, scale * FL_FLOW_CELL),
                  FL_DIVIDE_UP(frame.height, scale * FL_FLOW_CELL)},
        .scale = scale,
    };
    const size_t pixels = (size_t)FL_PITCH(level.shape.width) * level.shape.height;
    level.now = fl_builder_memory(builder, NULL, FL_MAX(pixels, 1) * sizeof(float));
    level.then = fl_builder_memory(builder, NULL, FL_MAX(pixels, 1) * sizeof(float));

    const size_t motions = 1 + fl_shape_pixels(regions_of(level.cells));
    level.shifts = *state_floats;
    level.motions =
        level.shifts + fl_shape_pixels(level.cells) * sizeof(struct fl_shift) / sizeof(float);
    *state_floats = level.motions + motions * sizeof(struct fl_flow_motion) / sizeof(float);
    return level;
}

/* Returns where the median will be. */
static const float *measure_change(struct fl_builder *builder, const struct fl_flow_args *args)
{
    enum {
        SAMPLES = FL_FLOW_SAMPLES * FL_FLOW_SAMPLES
    };
    const struct fl_shape rows = {1, FL_FLOW_SAMPLES};
    fl_builder_job(builder, JOB(flow_change, rows, *args));
    struct fl_row_quantile_args median = {args->changes, SAMPLES, 1, {{0, SAMPLES}}};
    median.results = fl_builder_memory(builder, NULL, sizeof(float));
    fl_builder_job(builder, (struct fl_job_spec){FL_KERNEL_row_quantile, .extent = FL_ONE_PIXEL,
                                                 FL_ARGS(median)});
    return median.results;
}

static void match(struct fl_builder *builder, const struct fl_flow_args *args)
{
    fl_builder_job(builder, JOB(flow_match, tiles_of(args->level.cells), *args));
    fl_builder_job(builder, JOB(flow_follow, tiles_of(args->level.cells), *args));
}

static struct fl_flow_terms *take_terms(struct fl_builder *builder, size_t count)
{
    return fl_builder_memory(builder, NULL, count * sizeof(struct fl_flow_terms));
}

/* Returns the number of levels. */
static int reduce(struct fl_builder *builder, struct fl_flow_reduce_args *args,
                  size_t *state_floats)
{
    const int side = FL_MIN(builder->shape.width, builder->shape.height);
    int count = 0;
    for (int scale = FL_FLOW_FINEST;
         !count || (count < FL_FLOW_LEVELS && side / scale >= LEAST_SIDE); scale *= FL_FLOW_CELL)
        args->levels[count++] = make_level(builder, scale, state_floats);

    const struct fl_shape groups = {
        FL_DIVIDE_UP(args->levels[0].shape.width, FL_FLOW_REDUCED_WIDTH),
        FL_DIVIDE_UP(args->levels[0].shape.height, FL_FLOW_REDUCED_HEIGHT)};
    if (fl_shape_pixels(groups))
        fl_builder_job(builder, JOB(flow_reduce, groups, *args));
    return count;
}

struct fl_flow fl_flow_find(struct fl_builder *builder, struct fl_flow_spec spec,
                            size_t *state_floats)
{
    struct fl_flow_args args = {
        .frame = {.beam = fl_builder_beam(builder)},
        .noise = spec.noise,
        .noise_weight = spec.noise_weight,
        .done = fl_builder_memory(builder, NULL, sizeof *args.done),
        .changes =
            fl_builder_memory(builder, NULL, sizeof(float) * FL_FLOW_SAMPLES * FL_FLOW_SAMPLES),
    };
    struct fl_flow_reduce_args reduced = {args.frame, spec.plane, spec.result,
                                          FL_PITCH(builder->shape.width)};
    const int count = reduce(builder, &reduced, state_floats);
    const struct fl_flow_level *levels = reduced.levels;
    const struct fl_flow_level finest = levels[0];
    args.of_cells = take_terms(builder, fl_shape_pixels(finest.cells));
    args.of_regions = take_terms(builder, fl_shape_pixels(regions_of(finest.cells)));
    args.of_tiles = take_terms(builder, fl_shape_pixels(tiles_of(finest.cells)));

    /* A shift along a slope looks like a change of dose. So that is measured by the last frame's
     * shifts for the coarse levels, and again by theirs for the finest. */
    args.level = args.source = finest;
    if (count > 1)
        args.frame.change = measure_change(builder, &args);
    for (int i = count - 1; i >= 0; i--) {
        args.level = levels[i];
        args.source = levels[FL_MIN(i + 1, count - 1)];
        if (i == 0)
            args.frame.change = measure_change(builder, &args);
        match(builder, &args);
    }
    args.refines = true;
    match(builder, &args);
    return (struct fl_flow){args.frame, finest.shifts};
}
