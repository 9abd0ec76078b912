/* Finds by how much the live frame has moved against a kept image, and moves that after it.
 * kernels/compiler/shifting.c has the order of the jobs.
 *
 * Both images are reduced to a few levels. A search on the coarsest gives the shift to a pixel, and
 * Newton's method refines it from level to level. Its equations are summed over small blocks, each
 * weighted by how well it matches, so that vessels, noise and a collimator's blades have little
 * say. No threshold depends on the pixels' unit.
 *
 * Every sum is made in a fixed order. Shifts are in the frame's pixels. */
#ifndef FL_KERNELS_OPS_SHIFT_H
#define FL_KERNELS_OPS_SHIFT_H

#include "kernels/ops/shift_equations.h"
#include "kernels/ops/shift_reduce.h"
#include "kernels/ops/shift_search.h"

/* Squares of standard deviations. */
enum {
    FL_SHIFT_NOTABLE = 4,
    FL_SHIFT_SIGNIFICANT = 9,
    FL_SHIFT_BEYOND_DOUBT = 20,
    FL_SHIFT_PLENTY = 200,
};

/* What the equations say along one axis, in their level's pixels. The certainty is 0 if the images
 * share no more structure than noise would by chance. */
struct fl_shift_finding {
    float step, certainty;
};

FL_INLINE struct fl_shift_finding fl_shift_find(const struct fl_shift_terms *sum,
                                                struct fl_vector axis)
{
    const float shared = fl_vector_dot(axis, fl_symmetric_times(sum->shared, axis));
    const float variance = fl_vector_dot(axis, fl_symmetric_times(sum->variance, axis));
    struct fl_shift_finding finding = {0, 0};
    if (shared > 1e-3F && variance > 1e-9F && shared * shared > FL_SHIFT_SIGNIFICANT * variance) {
        finding.step = fl_limit_lane(fl_vector_dot(axis, sum->pull) / shared, 1.5F);
        finding.certainty = shared * shared / variance;
    }
    return finding;
}

#define FL_SHIFT_LEAST 0.05F /* a smaller shift is taken for none */

/* What some blocks say of the whole shift along one of their principal axes. */
struct fl_shift_vote {
    struct fl_vector axis;
    float along, certainty; /* in the frame's pixels; and as of a finding */
};

/* The blocks that may decide. Each has two votes, the first along its main axis. */
enum fl_shift_voters {
    FL_SHIFT_GENTLE_BLOCKS,
    FL_SHIFT_STEEP_BLOCKS,
    FL_SHIFT_ALL_BLOCKS,
    FL_SHIFT_VOTERS,
};

FL_INLINE struct fl_shift_vote fl_shift_vote_of(const struct fl_shift_step_args *args,
                                                const struct fl_shift_totals *totals, int voters,
                                                bool is_second)
{
    struct fl_shift_terms sum = fl_shift_no_terms();
    fl_shift_add_terms(&sum, &totals->of[0], voters != FL_SHIFT_STEEP_BLOCKS);
    fl_shift_add_terms(&sum, &totals->of[1], voters != FL_SHIFT_GENTLE_BLOCKS);
    const struct fl_vector first = fl_symmetric_axis(sum.shared), second = {-first.y, first.x};
    const struct fl_vector axis = is_second ? second : first;
    const struct fl_shift_finding finding = fl_shift_find(&sum, axis);
    const struct fl_shift_vote vote = {axis,
                                       fl_vector_dot(axis, args->field.estimate->now.shift) +
                                           finding.step * args->level.scale,
                                       finding.certainty};
    return vote;
}

FL_INLINE bool fl_shift_is_still(struct fl_shift_vote vote, float scale)
{
    return vote.certainty > 0 &&
           (fabsf(vote.along) < FL_SHIFT_LEAST ||
            vote.along * vote.along * vote.certainty < FL_SHIFT_SIGNIFICANT * scale * scale);
}

/* Of both axes, up to what is plenty for each. */
FL_INLINE float fl_shift_worth(const struct fl_shift_vote votes[2])
{
    return fl_limit_lane(votes[0].certainty, FL_SHIFT_PLENTY) +
           fl_limit_lane(votes[1].certainty, FL_SHIFT_PLENTY);
}

/* A blade's edge would outweigh much faint anatomy, though none of its blocks alone can tell that
 * it has stayed behind. So steep blocks are left out if together they are still along an axis, or
 * if they tell so little that they are what is left beside a blade. They decide alone for a small
 * object in an empty field, which would drown in the noise of the others. */
FL_INLINE int fl_shift_choose_voters(const struct fl_shift_vote votes[FL_SHIFT_VOTERS][2],
                                     float scale)
{
    const struct fl_shift_vote *gentle = votes[FL_SHIFT_GENTLE_BLOCKS],
                               *steep = votes[FL_SHIFT_STEEP_BLOCKS];
    if (gentle[0].certainty > 0 &&
        (fl_shift_is_still(steep[0], scale) || fl_shift_is_still(steep[1], scale) ||
         steep[0].certainty < gentle[1].certainty))
        return FL_SHIFT_GENTLE_BLOCKS;
    return fl_shift_worth(steep) > fl_shift_worth(votes[FL_SHIFT_ALL_BLOCKS])
               ? FL_SHIFT_STEEP_BLOCKS
               : FL_SHIFT_ALL_BLOCKS;
}

enum {
    FL_SHIFT_TOTALS = sizeof(struct fl_shift_totals) / sizeof(float),
    FL_SHIFT_SLICES = 8, /* of the tiles, that are summed side by side */
    FL_SHIFT_BATCH = 32, /* tiles of a slice whose loads a GPU waits for together */
};

/* Weighs a level's finding against that of the coarser ones. Along an axis of which neither knows
 * anything, the shift is 0. */
FL_INLINE struct fl_shift_belief fl_shift_update(const struct fl_shift_estimate *estimate,
                                                 const struct fl_shift_vote *votes, float scale)
{
    /* The levels share their noise, and a coarser one tells blades and vessels apart less well. It
     * holds a little along any axis, or two findings along nearly one would meet far out. */
    const struct fl_symmetric zero = {0, 0, 0}, unit = {1, 0, 1},
                              coarser = estimate->coarser.certainty;
    const float trace = coarser.xx + coarser.yy;
    struct fl_symmetric certainty =
        fl_symmetric_add(zero, fl_symmetric_add(coarser, unit, 0.02F * trace),
                         1 / (2 + trace * scale * scale / 100));
    struct fl_vector weighted = fl_symmetric_times(certainty, estimate->coarser.shift);

    FL_UNROLL
    for (int i = 0; i < 2; i++) {
        const struct fl_shift_vote vote = votes[i];
        const float weight = vote.certainty / (scale * scale);
        fl_symmetric_add_product(&certainty, vote.axis, vote.axis, weight);
        weighted.x += weight * vote.along * vote.axis.x;
        weighted.y += weight * vote.along * vote.axis.y;
    }
    const struct fl_vector shift = fl_symmetric_solve(certainty, weighted);
    const struct fl_shift_belief belief = {
        {fl_limit_lane(shift.x, FL_MAX_SIDE), fl_limit_lane(shift.y, FL_MAX_SIDE)}, certainty};
    return belief;
}

/* A patient who may be holding still gets the plain subtraction. */
FL_INLINE bool fl_shift_has_moved(const struct fl_shift_estimate *estimate)
{
    const struct fl_vector shift = estimate->now.shift;
    return estimate->has_structure &&
           fl_vector_dot(shift, shift) > FL_SHIFT_LEAST * FL_SHIFT_LEAST &&
           fl_vector_dot(shift, fl_symmetric_times(estimate->now.certainty, shift)) >
               FL_SHIFT_SIGNIFICANT;
}

struct fl_shift_whole {
    float slices[FL_SHIFT_SLICES][FL_SHIFT_TOTALS];
    struct fl_shift_totals totals;
    struct fl_shift_vote votes[FL_SHIFT_VOTERS][2];
};

FL_INLINE void fl_shift_solve(const struct fl_shift_step_args *args,
                              const struct fl_shift_whole *whole)
{
    const struct fl_shift_terms *sums = whole->totals.of;
    const float scale = args->level.scale;
    struct fl_shift_estimate estimate = *args->field.estimate;
    estimate.usual_misfit =
        fl_shift_exp((sums[0].misfit + sums[1].misfit) / FL_MAX(sums[0].say + sums[1].say, 1e-6F));
    if (args->opens_level)
        estimate.coarser = estimate.now;
    estimate.now = fl_shift_update(
        &estimate, whole->votes[fl_shift_choose_voters(whole->votes, scale)], scale);
    FL_UNROLL
    for (int i = 0; i < FL_SHIFT_VOTERS; i++)
        estimate.has_structure |= whole->votes[i][0].certainty > FL_SHIFT_BEYOND_DOUBT;
    if (args->is_last && !fl_shift_has_moved(&estimate))
        estimate.now.shift.x = estimate.now.shift.y = 0;
    *args->field.estimate = estimate;
}

struct fl_shift_step_scratch {
    union {
        struct fl_shift_tile tile;
        struct fl_shift_whole whole;
    };
};

/* Of one of the floats of the tiles' totals. */
FL_INLINE float fl_shift_slice(const struct fl_shift_totals *totals, int tiles, int slice, int i)
{
    float sum = 0;
    for (int first = slice; first < tiles; first += FL_SHIFT_SLICES * FL_SHIFT_BATCH) {
        FL_UNROLL
        for (int tile = 0; tile < FL_SHIFT_SLICES * FL_SHIFT_BATCH; tile += FL_SHIFT_SLICES)
            sum += first + tile < tiles ? ((const float *)&totals[first + tile])[i] : 0;
    }
    return sum;
}

/* A group takes a tile. For the whole shift, the last one then adds them up and makes the step. */
FL_INLINE void fl_shift_step(const struct fl_shift_step_args *args, struct fl_group group,
                             struct fl_shift_step_scratch *scratch)
{
    fl_shift_measure(args, group, &scratch->tile);
    if (args->nodes)
        return;
    FL_GROUP_FOR_GRID (group, steep, 2, i, FL_SHIFT_TERMS) {
        float sum = 0;
        FL_UNROLL
        for (int block = 0; block < FL_SHIFT_TILE_BLOCKS; block++) {
            const struct fl_shift_terms *terms = &scratch->tile.terms[block];
            sum += terms->is_steep == (float)steep ? ((const float *)terms)[i] : 0;
        }
        ((float *)&args->totals[group.number].of[steep])[i] = sum;
    }
    if (!fl_group_is_last(group, args->done))
        return;

    FL_GROUP_FOR_GRID (group, slice, FL_SHIFT_SLICES, i, FL_SHIFT_TOTALS)
        scratch->whole.slices[slice][i] = fl_shift_slice(args->totals, group.count, slice, i);
    FL_GROUP_BARRIER();
    FL_GROUP_FOR (group, i, FL_SHIFT_TOTALS) {
        float sum = 0;
        FL_UNROLL
        for (int slice = 0; slice < FL_SHIFT_SLICES; slice++)
            sum += scratch->whole.slices[slice][i];
        ((float *)&scratch->whole.totals)[i] = sum;
    }
    FL_GROUP_BARRIER();
    FL_GROUP_FOR_GRID (group, voters, FL_SHIFT_VOTERS, axis, 2)
        scratch->whole.votes[voters][axis] =
            fl_shift_vote_of(args, &scratch->whole.totals, voters, axis);
    FL_GROUP_BARRIER();
    FL_GROUP_ALONE ()
        fl_shift_solve(args, &scratch->whole);
}

/* Moves a node of the field by as much of its blocks' pull as noise does not explain. */
FL_INLINE void fl_shift_bend_node(const struct fl_shift_step_args *args, int x, int y)
{
    const struct fl_shift_level *level = &args->level;
    const float spacing = 1 / (args->field.density * level->scale * FL_SHIFT_BLOCK);
    const float u = (float)x * spacing - 0.5F, v = (float)y * spacing - 0.5F;
    const int radius = FL_SHIFT_WINDOW_BLOCKS;
    struct fl_shift_terms sum = fl_shift_no_terms();
    for (int j = FL_MAX((int)v - radius, 0); j <= FL_MIN((int)v + radius, level->blocks.height - 1);
         j++) {
        for (int i = FL_MAX((int)u - radius, 0);
             i <= FL_MIN((int)u + radius, level->blocks.width - 1); i++) {
            const float across = (float)radius - fabsf((float)i - u),
                        down = (float)radius - fabsf((float)j - v);
            if (across > 0 && down > 0)
                fl_shift_add_terms(&sum, &level->terms[j * level->blocks.width + i],
                                   across * down / (float)(radius * radius));
        }
    }

    const int index = y * args->field.columns + x;
    struct fl_vector node = {0, 0};
    if (args->field.nodes)
        node = args->field.nodes[index];
    const float surprise = fl_vector_dot(sum.pull, fl_symmetric_solve(sum.variance, sum.pull));
    if (args->field.estimate->has_structure && surprise > FL_SHIFT_NOTABLE &&
        fl_shift_find(&sum, fl_symmetric_axis(sum.shared)).certainty > 0) {
        const struct fl_symmetric unit = {1, 0, 1};
        const struct fl_vector step =
            fl_symmetric_solve(fl_symmetric_add(sum.own, unit, 0.1F), sum.pull);
        const float factor = (1 - FL_SHIFT_NOTABLE / surprise) * level->scale;
        node.x += factor * fl_limit_lane(step.x, 1);
        node.y += factor * fl_limit_lane(step.y, 1);
    }
    args->nodes[index] = node;
}

enum {
    FL_SHIFT_BENT = 32, /* nodes of a row that one group moves */
    /* One group shifts so many runs of pixels, each down a column. The first starts half a run
     * above the frame, so that none crosses the middle of a block. */
    FL_SHIFT_APPLIED_WIDTH = 128,
    FL_SHIFT_APPLIED_RUN = FL_SHIFT_BLOCK,
};

FL_INLINE void fl_shift_bend(const struct fl_shift_step_args *args, struct fl_group group,
                             struct fl_no_scratch *scratch)
{
    (void)scratch;
    FL_GROUP_FOR (group, i, FL_SHIFT_BENT) {
        if (group.x * FL_SHIFT_BENT + i < args->field.columns)
            fl_shift_bend_node(args, group.x * FL_SHIFT_BENT + i, group.y);
    }
}

struct fl_shift_apply_args {
    struct fl_stored_report *report;
    const struct fl_stored_decision *decision;
    const float *live;
    float *shifted;
    struct fl_shape shape;
    struct fl_shift_field field;
    struct fl_shift_level finest;
};

/* Whether any of the four blocks around a pixel is fixed. */
FL_INLINE bool fl_shift_is_near_fixed(const struct fl_shift_level *level, int x, int y)
{
    const float density = fl_inverse_lane(level->scale * FL_SHIFT_BLOCK);
    const int left = (int)((float)x * density - 0.5F), top = (int)((float)y * density - 0.5F);
    float fixed = 0;
    FL_UNROLL
    for (int i = 0; i < 4; i++)
        fixed += level
                     ->terms[FL_MIN(top + i / 2, level->blocks.height - 1) * level->blocks.width +
                             FL_MIN(left + i % 2, level->blocks.width - 1)]
                     .is_fixed;
    return fixed > 0;
}

/* Of a run, as fl_stored_between() but not finite unless all four pixels have data. With `bends`
 * each pixel has its own shift; else they share their rows. It is a constant. */
FL_INLINE void fl_shift_move_run(const struct fl_shift_apply_args *args, const float *image, int x,
                                 int top, bool bends, float factor, float *moved)
{
    const struct fl_shape shape = args->shape;
    struct fl_vector shift = args->field.estimate->now.shift;
    FL_UNROLL
    for (int i = 0; i < FL_SHIFT_APPLIED_RUN; i++) {
        if (bends)
            shift = fl_shift_at(args->field, (float)x + 0.5F, (float)FL_MAX(top + i, 0) + 0.5F);
        const struct fl_whole_part dx = fl_whole_part_of(shift.x * factor),
                                   dy = fl_whole_part_of(shift.y * factor);
        const float *left = image + FL_CLAMP(x + dx.whole, 0, shape.width - 1);
        const float *right = image + FL_CLAMP(x + dx.whole + 1, 0, shape.width - 1);
        float rows[2];
        FL_UNROLL
        for (int lower = 0; lower < 2; lower++) {
            const int row =
                FL_CLAMP(top + dy.whole + (i + lower), 0, shape.height - 1) * FL_PITCH(shape.width);
            rows[lower] = left[row] + (right[row] - left[row]) * dx.part;
        }
        moved[i] = rows[0] + (rows[1] - rows[0]) * dy.part;
    }
}

/* For a pixel that may have no data around its source, or lie at a blade. */
FL_INLINE float fl_shift_with_care(const struct fl_shift_apply_args *args, const float *image,
                                   int x, int y, float factor, bool may_stay, float moved)
{
    if (!(fabsf(moved) < INFINITY)) {
        const struct fl_vector shift = fl_shift_at(args->field, (float)x + 0.5F, (float)y + 0.5F);
        moved = fl_stored_between(image, args->shape, x, y, fl_whole_part_of(shift.x * factor),
                                  fl_whole_part_of(shift.y * factor));
    }
    /* A collimator's blade does not move with the patient, and would leave a band. */
    const int index = y * FL_PITCH(args->shape.width) + x;
    const bool stays =
        may_stay && 2 * fabsf(image[index] - args->live[index]) < fabsf(moved - args->live[index]);
    return stays ? image[index] : moved;
}

FL_INLINE void fl_shift_apply_run(const struct fl_shift_apply_args *args, bool is_used, int x,
                                  int top)
{
    const float *image = args->decision->image;
    const float factor = is_used ? -1 : 0;
    const bool may_stay = fl_shift_is_near_fixed(&args->finest, x, FL_MAX(top, 0));
    float moved[FL_SHIFT_APPLIED_RUN], all = 0;
    if (args->field.nodes)
        fl_shift_move_run(args, image, x, top, true, factor, moved);
    else
        fl_shift_move_run(args, image, x, top, false, factor, moved);

    const int pitch = FL_PITCH(args->shape.width);
    FL_UNROLL
    for (int i = 0; i < FL_SHIFT_APPLIED_RUN; i++) {
        all += moved[i];
        if ((uint32_t)(top + i) < (uint32_t)args->shape.height)
            args->shifted[(top + i) * pitch + x] = moved[i];
    }
    if (fabsf(all) < INFINITY && !may_stay)
        return;
    FL_ROLLED
    for (int y = FL_MAX(top, 0); y < FL_MIN(top + FL_SHIFT_APPLIED_RUN, args->shape.height); y++)
        args->shifted[y * pitch + x] =
            fl_shift_with_care(args, image, x, y, factor, may_stay, args->shifted[y * pitch + x]);
}

FL_INLINE void fl_shift_apply(const struct fl_shift_apply_args *args, struct fl_group group,
                              struct fl_no_scratch *scratch)
{
    (void)scratch;
    const bool is_used = args->decision->shown && !args->decision->takes;
    FL_GROUP_FOR (group, column, FL_SHIFT_APPLIED_WIDTH) {
        const int x = group.x * FL_SHIFT_APPLIED_WIDTH + column;
        if (x < args->shape.width)
            fl_shift_apply_run(args, is_used, x,
                               group.y * FL_SHIFT_APPLIED_RUN - FL_SHIFT_APPLIED_RUN / 2);
        if (x == 0 && group.y == 0) {
            args->report->shift_x = is_used ? args->field.estimate->now.shift.x + 0.0F : 0;
            args->report->shift_y = is_used ? args->field.estimate->now.shift.y + 0.0F : 0;
        }
    }
}

#endif
