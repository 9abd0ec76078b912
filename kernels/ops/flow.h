/* Where each part of a frame was in the last result, and by how much the dose has changed since.
 *
 * Both pictures are reduced to a few levels, which are matched from coarse to fine. A level's cell
 * of 4 x 4 gives the linear equations of Lucas and Kanade for its shift. These are solved three
 * times: for the whole frame, for what is left in each region of 4 x 4 cells, and for what is left
 * in each cell. Each solution is weighed against the motion to be expected, so where the picture
 * tells little, the coarser one stands. Shifts are in the frame's pixels. The variances that are
 * expected of them were fitted to still, panning and breathing scenes. */
#ifndef FL_KERNELS_OPS_FLOW_H
#define FL_KERNELS_OPS_FLOW_H

#include "kernels/ops/flow_frame.h"
#include "kernels/ops/group.h"
#include "kernels/ops/noise.h"

enum {
    FL_FLOW_LEVELS = 3, /* at most */
    FL_FLOW_CELL = 4,
    FL_FLOW_PATCH = FL_FLOW_CELL + 2, /* with a rim for the slopes */
    FL_FLOW_FINEST = 2,               /* the scale of the last level */
    FL_FLOW_SAMPLES = 32,             /* cells each way that tell the change of dose */
    /* A group matches a tile of 4 x 4 regions. It has as many cells each way as a region has. */
    FL_FLOW_TILE = FL_FLOW_CELL * FL_FLOW_CELL,
};

#define FL_FLOW_MAX_SHIFT 256.0F

struct fl_shift {
    float x, y;
};

/* The shift s of least squares has (xx xy; xy yy) s = (x, y). They are divided by the noise's
 * variance, so the matrix is 1 over the variance of s. */
struct fl_flow_terms {
    float xx, xy, yy, x, y;
};

/* What a level remembers of the whole frame, or of a region. */
struct fl_flow_motion {
    struct fl_shift shift; /* a region's is without the frame's */
    float unrest;          /* a running mean of the squares of what was not expected */
};

struct fl_flow_level {
    float *now, *then; /* planes, with NaN for no data */
    struct fl_shape shape, cells;
    int32_t scale;
    /* Where in the state these are, in floats: a shift for each cell, and the motion of the frame
     * and then of each region. */
    size_t shifts, motions;
};

struct fl_flow_args {
    struct fl_flow_frame frame;
    struct fl_flow_level level;
    /* Whose shifts to start from: a coarser level's of this frame, or the level's own of the last.
     */
    struct fl_flow_level source;
    /* Of a sum of many pixels whose squared weights add up to `noise_weight`. */
    const struct fl_noise *noise;
    float noise_weight;
    bool refines; /* the level has been matched once, and starts from what that gave */
    struct fl_flow_terms *of_cells, *of_regions, *of_tiles;
    uint32_t *done;
    float *changes;
};

#define FL_FLOW_REGIONS(cells) FL_DIVIDE_UP(cells, FL_FLOW_CELL)

FL_INLINE struct fl_shift fl_shift_plus(struct fl_shift a, struct fl_shift b, float factor)
{
    const struct fl_shift sum = {a.x + b.x * factor, a.y + b.y * factor};
    return sum;
}

FL_INLINE float fl_shift_square(struct fl_shift shift)
{
    return shift.x * shift.x + shift.y * shift.y;
}

/* At cell (x, y), between the shifts of a grid that is four times as coarse. They lie `step` floats
 * apart. */
FL_INLINE struct fl_shift fl_flow_between(const float *shifts, int step, struct fl_shape grid,
                                          int x, int y)
{
    struct fl_shift sum = {0, 0};
    FL_UNROLL
    for (int i = 0; i < 4; i++) {
        const int column = FL_CLAMP((x + 2) / 4 - 1 + i % 2, 0, grid.width - 1);
        const int row = FL_CLAMP((y + 2) / 4 - 1 + i / 2, 0, grid.height - 1);
        const float right = (float)((x + 2) % 4) * 0.25F + 0.125F;
        const float lower = (float)((y + 2) % 4) * 0.25F + 0.125F;
        const float *from = shifts + (size_t)(row * grid.width + column) * step;
        sum = fl_shift_plus(sum, *(const struct fl_shift *)from,
                            (i % 2 ? right : 1 - right) * (i / 2 ? lower : 1 - lower));
    }
    return sum;
}

FL_INLINE struct fl_shift fl_flow_last_shift(const struct fl_flow_args *args, int x, int y)
{
    const struct fl_shift *shifts =
        (const struct fl_shift *)(args->frame.past + args->level.shifts);
    return shifts[y * args->level.cells.width + x];
}

FL_INLINE const struct fl_flow_motion *fl_flow_last_motions(const struct fl_flow_args *args)
{
    return (const struct fl_flow_motion *)(args->frame.past + args->level.motions);
}

FL_INLINE struct fl_shift fl_flow_start(const struct fl_flow_args *args, int x, int y)
{
    if (args->source.scale == args->level.scale)
        return fl_flow_last_shift(args, x, y);
    return fl_flow_between(args->frame.next + args->source.shifts, 2, args->source.cells, x, y);
}

/* What a cell is expected to add to the frame's shift: some of what it did last. */
FL_INLINE struct fl_shift fl_flow_expected(const struct fl_flow_args *args, int x, int y)
{
    const struct fl_shift none = {0, 0};
    return fl_shift_plus(
        none, fl_shift_plus(fl_flow_last_shift(args, x, y), fl_flow_last_motions(args)->shift, -1),
        0.25F);
}

/* Interpolates the last result for a cell and its rim. Returns false if that is not all inside. */
FL_INLINE bool fl_flow_patch(const struct fl_flow_level *level, int x, int y, struct fl_shift shift,
                             float patch[FL_FLOW_PATCH][FL_FLOW_PATCH])
{
    const float along = shift.x / (float)level->scale, down = shift.y / (float)level->scale;
    const int whole_x = (int)along - (along < 0), whole_y = (int)down - (down < 0);
    const int left = x * FL_FLOW_CELL - 1 + whole_x, top = y * FL_FLOW_CELL - 1 + whole_y;
    if (left < 0 || left + FL_FLOW_PATCH >= level->shape.width || top < 0 ||
        top + FL_FLOW_PATCH >= level->shape.height || (x + 1) * FL_FLOW_CELL > level->shape.width ||
        (y + 1) * FL_FLOW_CELL > level->shape.height)
        return false;

    float upper[FL_FLOW_PATCH] = {0};
    FL_UNROLL
    for (int v = 0; v <= FL_FLOW_PATCH; v++) {
        const float *row = level->then + (size_t)(top + v) * FL_PITCH(level->shape.width) + left;
        FL_UNROLL
        for (int u = 0; u < FL_FLOW_PATCH; u++) {
            const float lower = row[u] + (row[u + 1] - row[u]) * (along - (float)whole_x);
            if (v > 0)
                patch[v - 1][u] = upper[u] + (lower - upper[u]) * (down - (float)whole_y);
            upper[u] = lower;
        }
    }
    return true;
}

FL_INLINE float fl_flow_now(const struct fl_flow_level *level, int x, int y, int pixel)
{
    return level->now[(y * FL_FLOW_CELL + pixel / FL_FLOW_CELL) * FL_PITCH(level->shape.width) +
                      x * FL_FLOW_CELL + pixel % FL_FLOW_CELL];
}

/* Of one of the level's pixels. */
FL_INLINE float fl_flow_variance(const struct fl_flow_args *args, float level)
{
    return (args->noise->gain * FL_MAX(level, 0) + args->noise->floor) /
           (args->noise_weight * (float)(args->level.scale * args->level.scale));
}

/* Infinite for a cell that is dark, or so even that it is saturated or blanked. */
FL_INLINE float fl_flow_change_of(const struct fl_flow_args *args, int x, int y)
{
    float patch[FL_FLOW_PATCH][FL_FLOW_PATCH];
    if (!fl_flow_has_past(&args->frame) ||
        !fl_flow_patch(&args->level, x, y, fl_flow_start(args, x, y), patch))
        return INFINITY;
    float now = 0, then = 0;
    bool even = true;
    FL_UNROLL
    for (int i = 0; i < FL_FLOW_CELL * FL_FLOW_CELL; i++) {
        now += fl_flow_now(&args->level, x, y, i) / 16;
        then += patch[1 + i / FL_FLOW_CELL][1 + i % FL_FLOW_CELL] / 16;
        even &= fl_flow_now(&args->level, x, y, i) == fl_flow_now(&args->level, x, y, 0);
    }
    const float variance = fl_flow_variance(args, then);
    if (!(then > 0 && then < FL_FLOW_MAX_LEVEL && then * then > variance) || even || isnan(now))
        return INFINITY;
    /* At a few photons a cell, the ratio is skewed, and cells count as lit by chance. Both errors
     * go with the square of the relative noise, so that much of a change is not believed. */
    const float change = fl_limit_lane(now / then - 1, 16), doubt = variance / (then * then) / 4;
    return change - fl_limit_lane(change, doubt) + 0.0F;
}

/* A group takes a row of the samples. */
FL_INLINE void fl_flow_change(const struct fl_flow_args *args, struct fl_group group,
                              struct fl_no_scratch *scratch)
{
    (void)scratch;
    FL_GROUP_FOR (group, column, FL_FLOW_SAMPLES)
        args->changes[group.y * FL_FLOW_SAMPLES + column] = fl_flow_change_of(
            args, (2 * column + 1) * args->level.cells.width / (2 * FL_FLOW_SAMPLES),
            (2 * group.y + 1) * args->level.cells.height / (2 * FL_FLOW_SAMPLES));
}

FL_INLINE struct fl_flow_terms fl_flow_plus(struct fl_flow_terms a, struct fl_flow_terms b,
                                            float weight)
{
    const struct fl_flow_terms sum = {a.xx + b.xx * weight, a.xy + b.xy * weight,
                                      a.yy + b.yy * weight, a.x + b.x * weight, a.y + b.y * weight};
    return sum;
}

/* The equations for what is left after `shift`. */
FL_INLINE struct fl_flow_terms fl_flow_less(struct fl_flow_terms terms, struct fl_shift shift)
{
    terms.x -= terms.xx * shift.x + terms.xy * shift.y;
    terms.y -= terms.xy * shift.x + terms.yy * shift.y;
    return terms;
}

/* Of a part that may move by itself. However sharp it is, as a collimator's edge, it has no more
 * than one vote. */
FL_INLINE struct fl_flow_terms fl_flow_vote(struct fl_flow_terms part)
{
    const struct fl_flow_terms none = {0, 0, 0, 0, 0};
    return fl_flow_plus(none, part, 1 / (1 + (part.xx + part.yy) * 0.1F));
}

/* For what the cell's shift has beyond fl_flow_expected(). */
FL_INLINE struct fl_flow_terms fl_flow_terms_of(const struct fl_flow_args *args, int x, int y,
                                                struct fl_shift start)
{
    const struct fl_flow_terms none = {0, 0, 0, 0, 0};
    const float rescale = fl_flow_rescale(&args->frame), scale = (float)args->level.scale;
    float patch[FL_FLOW_PATCH][FL_FLOW_PATCH];
    if (!fl_flow_patch(&args->level, x, y, start, patch))
        return none;

    struct fl_flow_terms sums = none;
    const float per_pixel = rescale / (2 * scale);
    float level = 0, misfit = 0;
    FL_UNROLL
    for (int i = 0; i < FL_FLOW_CELL * FL_FLOW_CELL; i++) {
        const int u = 1 + i % FL_FLOW_CELL, v = 1 + i / FL_FLOW_CELL;
        const float dx = (patch[v][u + 1] - patch[v][u - 1]) * per_pixel;
        const float dy = (patch[v + 1][u] - patch[v - 1][u]) * per_pixel;
        const float then = patch[v][u] * rescale,
                    change = fl_flow_now(&args->level, x, y, i) - then;
        const struct fl_flow_terms terms = {dx * dx, dx * dy, dy * dy, dx * change, dy * change};
        sums = fl_flow_plus(sums, terms, 1);
        level += then;
        misfit += change * change;
    }
    /* What no shift explains counts as noise, and so does the error of the interpolation. */
    const float variance = fl_flow_variance(args, level / 16) + misfit * (0.1F / 16) +
                           (sums.xx + sums.yy) * (scale * scale * 0.0006F);
    if (!(variance > 1e-30F && variance < 1e30F))
        return none;
    return fl_flow_less(fl_flow_plus(none, sums, 1 / variance),
                        fl_shift_plus(fl_flow_expected(args, x, y), start, -1));
}

/* The equations hold only near the shift that they start from. To refine them, they are set up
 * again where the solution is more than half a pixel from that. */
FL_INLINE struct fl_flow_terms fl_flow_match_cell(const struct fl_flow_args *args, int x, int y)
{
    const int cell = y * args->level.cells.width + x;
    struct fl_shift start = fl_flow_start(args, x, y);
    if (args->refines) {
        const struct fl_shift found =
            ((const struct fl_shift *)(args->frame.next + args->level.shifts))[cell];
        if (fl_shift_square(fl_shift_plus(found, start, -1)) <= 0.25F)
            return args->of_cells[cell];
        start = found;
    }
    const struct fl_flow_terms terms = fl_flow_terms_of(args, x, y, start);
    args->of_cells[cell] = terms;
    return terms;
}

FL_INLINE struct fl_shape fl_flow_regions_of(const struct fl_flow_args *args)
{
    const struct fl_shape regions = {FL_FLOW_REGIONS(args->level.cells.width),
                                     FL_FLOW_REGIONS(args->level.cells.height)};
    return regions;
}

/* The likeliest shift, if shifts have this variance. In double, since the matrix of a straight edge
 * is singular but for that. */
FL_INLINE struct fl_shift fl_flow_solve(struct fl_flow_terms terms, float variance)
{
    const double damping = 1 / variance + (terms.xx + terms.yy) * 1e-4F;
    const double xx = terms.xx + damping, yy = terms.yy + damping, xy = terms.xy;
    const double inverse = 1 / (xx * yy - xy * xy);
    const struct fl_shift shift = {(float)((yy * terms.x - xy * terms.y) * inverse),
                                   (float)((xx * terms.y - xy * terms.x) * inverse)};
    return shift;
}

/* A coarse level only tells the next where to look, and so expects larger shifts. */
FL_INLINE float fl_flow_reach(const struct fl_flow_args *args)
{
    return args->level.scale == FL_FLOW_FINEST ? 1 : (float)args->level.scale;
}

/* Noise in the shifts would blur what holds still. So a shift is believed as far as there have been
 * others of late, or as it stands out by itself. */
FL_INLINE struct fl_flow_motion fl_flow_judge(struct fl_flow_terms terms, float unrest, float least,
                                              float most, float by_unrest, float by_itself)
{
    const float seen = fl_shift_square(fl_flow_solve(terms, most));
    struct fl_flow_motion motion = {
        fl_flow_solve(terms, least + unrest * by_unrest + seen * by_itself), 0};
    motion.unrest = unrest + (FL_MIN(fl_shift_square(motion.shift), most) - unrest) * 0.25F;
    return motion;
}

FL_INLINE struct fl_flow_motion fl_flow_whole(const struct fl_flow_args *args,
                                              struct fl_flow_terms sum)
{
    const struct fl_flow_motion last = *fl_flow_last_motions(args);
    const struct fl_shift none = {0, 0}, expected = fl_shift_plus(none, last.shift, 0.98F);
    struct fl_flow_motion motion =
        fl_flow_judge(fl_flow_less(sum, expected), last.unrest, 0.001F * fl_flow_reach(args),
                      9 * fl_flow_reach(args), 0.5F, 0.2F);
    motion.shift.x = fl_limit_lane(motion.shift.x + expected.x, FL_FLOW_MAX_SHIFT);
    motion.shift.y = fl_limit_lane(motion.shift.y + expected.y, FL_FLOW_MAX_SHIFT);
    return motion;
}

FL_INLINE bool fl_flow_follows(const struct fl_flow_frame *frame)
{
    return fl_flow_is_lit(frame) && fl_flow_rescale(frame) != 0;
}

/* Of FL_FLOW_TILE terms that lie `step` apart. */
FL_INLINE struct fl_flow_terms fl_flow_total(const struct fl_flow_terms *terms, int step)
{
    struct fl_flow_terms sum = terms[0];
    FL_UNROLL
    for (int i = 1; i < FL_FLOW_TILE; i++)
        sum = fl_flow_plus(sum, terms[i * step], 1);
    return sum;
}

struct fl_flow_match_scratch {
    struct fl_flow_terms parts[FL_FLOW_TILE * FL_FLOW_TILE]; /* a column for each of the sums */
    struct fl_flow_terms sums[FL_FLOW_TILE];
};

FL_INLINE void fl_flow_match_tile(const struct fl_flow_args *args, struct fl_group group,
                                  struct fl_flow_match_scratch *scratch)
{
    const struct fl_shape cells = args->level.cells, regions = fl_flow_regions_of(args);
    const struct fl_flow_terms none = {0, 0, 0, 0, 0};
    FL_GROUP_FOR_GRID (group, row, FL_FLOW_TILE, column, FL_FLOW_TILE) {
        const int x = group.x * FL_FLOW_TILE + column, y = group.y * FL_FLOW_TILE + row;
        const int region = row / FL_FLOW_CELL * FL_FLOW_CELL + column / FL_FLOW_CELL;
        const int place = row % FL_FLOW_CELL * FL_FLOW_CELL + column % FL_FLOW_CELL;
        scratch->parts[place * FL_FLOW_TILE + region] =
            x < cells.width && y < cells.height ? fl_flow_vote(fl_flow_match_cell(args, x, y))
                                                : none;
    }
    FL_GROUP_BARRIER();
    FL_GROUP_FOR (group, region, FL_FLOW_TILE) {
        const int x = group.x * FL_FLOW_CELL + region % FL_FLOW_CELL;
        const int y = group.y * FL_FLOW_CELL + region / FL_FLOW_CELL;
        const struct fl_flow_terms sum = fl_flow_total(scratch->parts + region, FL_FLOW_TILE);
        if (x < regions.width && y < regions.height)
            args->of_regions[y * regions.width + x] = sum;
        scratch->sums[region] = fl_flow_vote(sum);
    }
    FL_GROUP_BARRIER();
    FL_GROUP_ALONE ()
        args->of_tiles[group.number] = fl_flow_total(scratch->sums, 1);
}

/* Sets up the equations of a tile. The last group then solves those of the whole frame. */
FL_INLINE void fl_flow_match(const struct fl_flow_args *args, struct fl_group group,
                             struct fl_flow_match_scratch *scratch)
{
    if (!fl_flow_follows(&args->frame))
        return;
    fl_flow_match_tile(args, group, scratch);
    if (!fl_group_is_last(group, args->done))
        return;

    FL_GROUP_FOR (group, part, FL_FLOW_TILE * FL_FLOW_TILE) {
        struct fl_flow_terms sum = {0, 0, 0, 0, 0};
        FL_ROLLED
        for (int tile = part; tile < group.count; tile += FL_FLOW_TILE * FL_FLOW_TILE)
            sum = fl_flow_plus(sum, args->of_tiles[tile], 1);
        scratch->parts[part] = sum;
    }
    FL_GROUP_BARRIER();
    FL_GROUP_FOR (group, i, FL_FLOW_TILE)
        scratch->sums[i] = fl_flow_total(scratch->parts + i, FL_FLOW_TILE);
    FL_GROUP_BARRIER();
    FL_GROUP_ALONE ()
        *(struct fl_flow_motion *)(args->frame.next + args->level.motions) =
            fl_flow_whole(args, fl_flow_total(scratch->sums, 1));
}

/* What region (x, y) adds to the frame's shift. Those around it have a say. */
FL_INLINE struct fl_flow_motion fl_flow_region(const struct fl_flow_args *args,
                                               struct fl_shift whole, int x, int y)
{
    const struct fl_shape regions = fl_flow_regions_of(args);
    struct fl_flow_terms sum = {0, 0, 0, 0, 0};
    FL_UNROLL
    for (int i = 0; i < 9; i++) {
        const int u = x + i % 3 - 1, v = y + i / 3 - 1;
        const int column = FL_CLAMP(u, 0, regions.width - 1),
                  row = FL_CLAMP(v, 0, regions.height - 1);
        const float weight = (i % 3 == 1 ? 1 : 0.3F) * (i / 3 == 1 ? 1 : 0.3F);
        sum = fl_flow_plus(sum, args->of_regions[row * regions.width + column],
                           column == u && row == v ? weight : 0);
    }
    return fl_flow_judge(fl_flow_less(sum, whole),
                         fl_flow_last_motions(args)[1 + y * regions.width + x].unrest,
                         0.002F * fl_flow_reach(args), 1 * fl_flow_reach(args), 1.2F, 0.08F);
}

enum {
    FL_FLOW_TERMS = sizeof(struct fl_flow_terms) / sizeof(float),
    FL_FLOW_POOLED = FL_FLOW_TILE + 4, /* cells each way that have a say in a tile */
    FL_FLOW_RIMMED = FL_FLOW_CELL + 2, /* regions that its shifts lie between */
};

struct fl_flow_follow_scratch {
    struct fl_flow_motion regions[FL_FLOW_RIMMED * FL_FLOW_RIMMED];
    /* The floats of the cells' terms: as they are, pooled along the rows, and then down. */
    float cells[FL_FLOW_POOLED * FL_FLOW_POOLED * FL_FLOW_TERMS];
    float rows[FL_FLOW_POOLED * FL_FLOW_TILE * FL_FLOW_TERMS];
    struct fl_flow_terms pooled[FL_FLOW_TILE * FL_FLOW_TILE];
};

FL_INLINE float fl_flow_pool(const float *first, int step)
{
    return (first[0] + first[4 * step]) * 0.2F + (first[step] + first[3 * step]) * 0.7F +
           first[2 * step];
}

/* Gives each cell of a tile the terms of those around it too, and solves the regions meanwhile. */
FL_INLINE void fl_flow_pool_tile(const struct fl_flow_args *args, struct fl_group group,
                                 struct fl_shift whole, struct fl_flow_follow_scratch *scratch)
{
    const struct fl_shape cells = args->level.cells, regions = fl_flow_regions_of(args);
    const int wide = FL_FLOW_POOLED * FL_FLOW_TERMS, narrow = FL_FLOW_TILE * FL_FLOW_TERMS;
    const int pitch = cells.width * FL_FLOW_TERMS;
    FL_GROUP_FOR_GRID (group, row, FL_FLOW_POOLED, i, wide) {
        const int x = group.x * narrow - 2 * FL_FLOW_TERMS + i,
                  y = group.y * FL_FLOW_TILE - 2 + row;
        const bool is_inside =
            (uint32_t)x < (uint32_t)pitch && (uint32_t)y < (uint32_t)cells.height;
        scratch->cells[row * wide + i] =
            is_inside ? ((const float *)args->of_cells)[y * pitch + x] : 0;
    }
    FL_GROUP_FOR_GRID (group, row, FL_FLOW_RIMMED, column, FL_FLOW_RIMMED)
        scratch->regions[row * FL_FLOW_RIMMED + column] = fl_flow_region(
            args, whole, FL_CLAMP(group.x * FL_FLOW_CELL - 1 + column, 0, regions.width - 1),
            FL_CLAMP(group.y * FL_FLOW_CELL - 1 + row, 0, regions.height - 1));
    FL_GROUP_BARRIER();
    FL_GROUP_FOR_GRID (group, row, FL_FLOW_POOLED, i, narrow)
        scratch->rows[row * narrow + i] =
            fl_flow_pool(scratch->cells + row * wide + i, FL_FLOW_TERMS);
    FL_GROUP_BARRIER();
    FL_GROUP_FOR (group, i, FL_FLOW_TILE * narrow)
        ((float *)scratch->pooled)[i] = fl_flow_pool(scratch->rows + i, narrow);
    FL_GROUP_BARRIER();
}

/* Of a cell of the tile, beyond fl_flow_expected(). `own` is its region. */
FL_INLINE struct fl_shift fl_flow_cell(const struct fl_flow_args *args,
                                       const struct fl_flow_follow_scratch *scratch,
                                       struct fl_shift whole, struct fl_flow_motion own, int column,
                                       int row)
{
    const struct fl_shape rimmed = {FL_FLOW_RIMMED, FL_FLOW_RIMMED};
    const struct fl_shift shift =
        fl_shift_plus(whole,
                      fl_flow_between((const float *)scratch->regions, sizeof own / sizeof(float),
                                      rimmed, column + FL_FLOW_CELL, row + FL_FLOW_CELL),
                      1);
    return fl_shift_plus(
        shift,
        fl_flow_solve(fl_flow_less(scratch->pooled[row * FL_FLOW_TILE + column], shift),
                      0.0015F * fl_flow_reach(args) + own.unrest * 0.4F),
        1);
}

/* Gives a tile's regions and cells their shifts. An unlit frame keeps the last ones. */
FL_INLINE void fl_flow_follow(const struct fl_flow_args *args, struct fl_group group,
                              struct fl_flow_follow_scratch *scratch)
{
    const struct fl_shape cells = args->level.cells;
    const bool is_lit = fl_flow_is_lit(&args->frame), follows = fl_flow_follows(&args->frame);
    struct fl_flow_motion *motions =
        (struct fl_flow_motion *)(args->frame.next + args->level.motions);
    const struct fl_flow_motion blank = {{0, 0}, 1}, blank_region = {{0, 0}, 0.05F};
    const struct fl_flow_motion whole = follows  ? motions[0]
                                        : is_lit ? blank
                                                 : fl_flow_last_motions(args)[0];
    if (follows)
        fl_flow_pool_tile(args, group, whole.shift, scratch);

    FL_GROUP_FOR_GRID (group, row, FL_FLOW_TILE, column, FL_FLOW_TILE) {
        const int x = group.x * FL_FLOW_TILE + column, y = group.y * FL_FLOW_TILE + row;
        if (x >= cells.width || y >= cells.height)
            continue;
        const int region = 1 + y / FL_FLOW_CELL * fl_flow_regions_of(args).width + x / FL_FLOW_CELL;
        struct fl_flow_motion own = blank_region;
        struct fl_shift shift = {0, 0};
        if (follows) {
            own = scratch->regions[(1 + row / FL_FLOW_CELL) * FL_FLOW_RIMMED + 1 +
                                   column / FL_FLOW_CELL];
            shift = fl_shift_plus(fl_flow_cell(args, scratch, whole.shift, own, column, row),
                                  fl_flow_expected(args, x, y), 1);
            shift.x = fl_limit_lane(shift.x, FL_FLOW_MAX_SHIFT);
            shift.y = fl_limit_lane(shift.y, FL_FLOW_MAX_SHIFT);
        } else if (!is_lit) {
            own = fl_flow_last_motions(args)[region];
            shift = fl_flow_last_shift(args, x, y);
        }
        ((struct fl_shift *)(args->frame.next + args->level.shifts))[y * cells.width + x] = shift;
        if (x % FL_FLOW_CELL == 0 && y % FL_FLOW_CELL == 0)
            motions[region] = own;
        if (x == 0 && y == 0) {
            if (!follows)
                motions[0] = whole;
            args->frame.next[0] = (float)(is_lit || fl_flow_has_past(&args->frame));
        }
    }
}

#endif
