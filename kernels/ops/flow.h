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

#include "kernels/ops/beam.h"
#include "kernels/ops/noise.h"

#define FL_OPS_flow(POINT, NEAR, WIDE, EACH) \
    EACH(flow_halve, flow)                   \
    EACH(flow_quarter, flow)                 \
    EACH(flow_change, flow)                  \
    EACH(flow_match, flow)                   \
    EACH(flow_gather, flow)                  \
    EACH(flow_rows, flow) EACH(flow_regions, flow) EACH(flow_cells, flow)

enum {
    FL_FLOW_CELL = 4,
    FL_FLOW_PATCH = FL_FLOW_CELL + 2, /* with a rim for the slopes */
    FL_FLOW_FINEST = 2,               /* the scale of the last level */
    FL_FLOW_SAMPLES = 32,             /* cells each way that tell the change of dose */
    FL_FLOW_HEADER = 16, /* floats that the state starts with, which keep its planes aligned */
};

/* Larger pixels are no picture, and their squares would overflow. */
#define FL_FLOW_MAX_LEVEL 1e15F
#define FL_FLOW_MAX_SHIFT 256.0F
/* A change of dose beyond this factor, either way, makes the past useless. */
#define FL_FLOW_MAX_RESCALE 4.0F

/* It leads the args of every job, for one hook to fill. */
struct fl_flow_frame {
    /* The stage's state. Its first float is 0 until a frame has been lit. */
    const float *past;
    float *next;
    const struct fl_beam *beam;
    const float *change; /* the median of the frame over the last result, less 1 */
    bool first;          /* of a series */
};

FL_INLINE bool fl_flow_is_lit(const struct fl_flow_frame *frame)
{
    return frame->beam->state != FL_BEAM_OFF;
}

FL_INLINE bool fl_flow_has_past(const struct fl_flow_frame *frame)
{
    return !frame->first && frame->past[0] != 0 && !frame->beam->onset;
}

/* The factor that brings the past to this frame's dose; 0 if there is none to go by. Changes well
 * below half a percent are mostly the median's own noise, and fade out. */
FL_INLINE float fl_flow_rescale(const struct fl_flow_frame *frame)
{
    const float change = *frame->change, square = change * change;
    if (!fl_flow_has_past(frame) || change > FL_FLOW_MAX_RESCALE - 1 ||
        change < 1 / FL_FLOW_MAX_RESCALE - 1)
        return 0;
    return 1 + change * (square / (square + 0.005F * 0.005F));
}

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
    float *now, *then; /* planes, with NaN for no data; the frame's `then` is in the state */
    struct fl_shape shape, cells;
    int32_t scale;
    /* Where in the state these are, in floats: a shift for each cell, and the motion of the frame
     * and then of each region. */
    size_t shifts, motions;
};

struct fl_flow_args {
    struct fl_flow_frame frame;
    struct fl_flow_level level;
    /* The level to reduce, or the one whose shifts to start from: a coarser one's of this frame, or
     * else the level's own of the last. */
    struct fl_flow_level source;
    size_t result; /* where in the state the last result is */
    /* Of a sum of many pixels whose squared weights add up to `noise_weight`. */
    const struct fl_noise *noise;
    float noise_weight;
    bool refines; /* the level has been matched once, and starts from what that gave */
    struct fl_flow_terms *of_cells, *of_regions, *of_rows; /* of regions */
    float *changes;
};

#define FL_FLOW_REGIONS(cells) FL_DIVIDE_UP(cells, FL_FLOW_CELL)

/* The mean of those of `size` x `size` pixels that have data. `size` is a constant. */
FL_INLINE float fl_flow_mean(const float *pixels, int pitch, int size)
{
    const float weight = 1.0F / (float)(size * size);
    float sum = 0, known = 0;
    FL_UNROLL
    for (int i = 0; i < size * size; i++)
        sum += pixels[i / size * pitch + i % size] * weight;
    if (!isnan(sum))
        return sum;
    sum = 0;
    FL_UNROLL
    for (int i = 0; i < size * size; i++) {
        const float value = pixels[i / size * pitch + i % size];
        sum += isnan(value) ? 0 : value * weight;
        known += isnan(value) ? 0 : weight;
    }
    return known > 0 ? sum / known : NAN;
}

FL_INLINE void fl_flow_reduce(const struct fl_flow_args *args, const float *then, int x, int y,
                              int size)
{
    const int pitch = FL_PITCH(args->source.shape.width), from = (y * pitch + x) * size;
    const int to = y * FL_PITCH(args->level.shape.width) + x;
    args->level.now[to] = fl_flow_mean(args->source.now + from, pitch, size);
    args->level.then[to] = fl_flow_mean(then + from, pitch, size);
}

FL_INLINE void fl_flow_halve(const struct fl_flow_args *args, int x, int y)
{
    fl_flow_reduce(args, args->frame.past + args->result, x, y, FL_FLOW_FINEST);
}

FL_INLINE void fl_flow_quarter(const struct fl_flow_args *args, int x, int y)
{
    fl_flow_reduce(args, args->source.then, x, y, FL_FLOW_CELL);
}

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

FL_INLINE void fl_flow_change(const struct fl_flow_args *args, int column, int row)
{
    args->changes[row * FL_FLOW_SAMPLES + column] =
        fl_flow_change_of(args, (2 * column + 1) * args->level.cells.width / (2 * FL_FLOW_SAMPLES),
                          (2 * row + 1) * args->level.cells.height / (2 * FL_FLOW_SAMPLES));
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

/* Adds a part that may move by itself. However sharp it is, as a collimator's edge, it then has no
 * more than one vote. */
FL_INLINE struct fl_flow_terms fl_flow_vote(struct fl_flow_terms sum, struct fl_flow_terms part)
{
    return fl_flow_plus(sum, part, 1 / (1 + (part.xx + part.yy) * 0.1F));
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
FL_INLINE void fl_flow_match(const struct fl_flow_args *args, int x, int y)
{
    if (fl_flow_rescale(&args->frame) == 0 || !fl_flow_is_lit(&args->frame))
        return;
    const int cell = y * args->level.cells.width + x;
    struct fl_shift start = fl_flow_start(args, x, y);
    if (args->refines) {
        const struct fl_shift found =
            ((const struct fl_shift *)(args->frame.next + args->level.shifts))[cell];
        if (fl_shift_square(fl_shift_plus(found, start, -1)) <= 0.25F)
            return;
        start = found;
    }
    args->of_cells[cell] = fl_flow_terms_of(args, x, y, start);
}

FL_INLINE struct fl_shape fl_flow_regions_of(const struct fl_flow_args *args)
{
    const struct fl_shape regions = {FL_FLOW_REGIONS(args->level.cells.width),
                                     FL_FLOW_REGIONS(args->level.cells.height)};
    return regions;
}

FL_INLINE void fl_flow_gather(const struct fl_flow_args *args, int x, int y)
{
    const struct fl_shape cells = args->level.cells;
    struct fl_flow_terms sum = {0, 0, 0, 0, 0};
    FL_UNROLL
    for (int i = 0; i < FL_FLOW_CELL * FL_FLOW_CELL; i++) {
        const int column = x * FL_FLOW_CELL + i % FL_FLOW_CELL;
        const int row = y * FL_FLOW_CELL + i / FL_FLOW_CELL;
        if (column < cells.width && row < cells.height)
            sum = fl_flow_vote(sum, args->of_cells[row * cells.width + column]);
    }
    args->of_regions[y * fl_flow_regions_of(args).width + x] = sum;
}

/* Its extent is the rows of regions, across. */
FL_INLINE void fl_flow_rows(const struct fl_flow_args *args, int row, int y)
{
    (void)y;
    const int width = fl_flow_regions_of(args).width;
    struct fl_flow_terms sum = {0, 0, 0, 0, 0};
    for (int x = 0; x < width; x++)
        sum = fl_flow_vote(sum, args->of_regions[row * width + x]);
    args->of_rows[row] = sum;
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

FL_INLINE struct fl_flow_motion fl_flow_whole(const struct fl_flow_args *args)
{
    const struct fl_flow_motion last = *fl_flow_last_motions(args);
    struct fl_flow_terms sum = {0, 0, 0, 0, 0};
    for (int row = 0; row < fl_flow_regions_of(args).height; row++)
        sum = fl_flow_plus(sum, args->of_rows[row], 1);
    const struct fl_shift none = {0, 0}, expected = fl_shift_plus(none, last.shift, 0.98F);
    struct fl_flow_motion motion =
        fl_flow_judge(fl_flow_less(sum, expected), last.unrest, 0.001F * fl_flow_reach(args),
                      9 * fl_flow_reach(args), 0.5F, 0.2F);
    motion.shift.x = fl_limit_lane(motion.shift.x + expected.x, FL_FLOW_MAX_SHIFT);
    motion.shift.y = fl_limit_lane(motion.shift.y + expected.y, FL_FLOW_MAX_SHIFT);
    return motion;
}

/* Sums the terms around (x, y). `radius` is a constant. */
FL_INLINE struct fl_flow_terms fl_flow_around(const struct fl_flow_terms *terms,
                                              struct fl_shape grid, int x, int y, int radius,
                                              float near, float far)
{
    struct fl_flow_terms sum = {0, 0, 0, 0, 0};
    FL_UNROLL
    for (int dy = -radius; dy <= radius; dy++) {
        FL_UNROLL
        for (int dx = -radius; dx <= radius; dx++) {
            const float weight = (dx == 0        ? 1
                                  : dx * dx == 1 ? near
                                                 : far) *
                                 (dy == 0        ? 1
                                  : dy * dy == 1 ? near
                                                 : far);
            if (x + dx >= 0 && x + dx < grid.width && y + dy >= 0 && y + dy < grid.height)
                sum = fl_flow_plus(sum, terms[(y + dy) * grid.width + x + dx], weight);
        }
    }
    return sum;
}

/* Each region works out the frame's motion for itself, which spares a launch. */
FL_INLINE void fl_flow_regions(const struct fl_flow_args *args, int x, int y)
{
    const struct fl_shape regions = fl_flow_regions_of(args);
    const int index = 1 + y * regions.width + x;
    struct fl_flow_motion whole = {{0, 0}, 1}, own = {{0, 0}, 0.05F};
    if (!fl_flow_is_lit(&args->frame)) {
        whole = fl_flow_last_motions(args)[0];
        own = fl_flow_last_motions(args)[index];
    } else if (fl_flow_rescale(&args->frame) != 0) {
        whole = fl_flow_whole(args);
        const struct fl_flow_terms sum =
            fl_flow_around(args->of_regions, regions, x, y, 1, 0.3F, 0);
        own =
            fl_flow_judge(fl_flow_less(sum, whole.shift), fl_flow_last_motions(args)[index].unrest,
                          0.002F * fl_flow_reach(args), 1 * fl_flow_reach(args), 1.2F, 0.08F);
    }
    struct fl_flow_motion *motions =
        (struct fl_flow_motion *)(args->frame.next + args->level.motions);
    motions[index] = own;
    if (index == 1) {
        motions[0] = whole;
        args->frame.next[0] =
            (float)(fl_flow_is_lit(&args->frame) || fl_flow_has_past(&args->frame));
    }
}

FL_INLINE void fl_flow_cells(const struct fl_flow_args *args, int x, int y)
{
    const struct fl_shape cells = args->level.cells, regions = fl_flow_regions_of(args);
    struct fl_shift shift = {0, 0};
    if (!fl_flow_is_lit(&args->frame)) {
        shift = fl_flow_last_shift(args, x, y);
    } else if (fl_flow_rescale(&args->frame) != 0) {
        const struct fl_flow_motion *motions =
            (const struct fl_flow_motion *)(args->frame.next + args->level.motions);
        const float unrest =
            motions[1 + y / FL_FLOW_CELL * regions.width + x / FL_FLOW_CELL].unrest;
        shift = fl_shift_plus(
            motions[0].shift,
            fl_flow_between(&motions[1].shift.x, sizeof *motions / sizeof(float), regions, x, y),
            1);
        const struct fl_flow_terms sum = fl_flow_around(args->of_cells, cells, x, y, 2, 0.7F, 0.2F);
        shift = fl_shift_plus(
            shift,
            fl_flow_solve(fl_flow_less(sum, shift), 0.0015F * fl_flow_reach(args) + unrest * 0.4F),
            1);
        shift = fl_shift_plus(shift, fl_flow_expected(args, x, y), 1);
        shift.x = fl_limit_lane(shift.x, FL_FLOW_MAX_SHIFT);
        shift.y = fl_limit_lane(shift.y, FL_FLOW_MAX_SHIFT);
    }
    ((struct fl_shift *)(args->frame.next + args->level.shifts))[y * cells.width + x] = shift;
}

#endif
