/* Finds by how much the live frame has moved against a kept image, and moves that after it.
 * kernels/compiler/shifting.c has the order of the jobs.
 *
 * Both images are reduced to a few levels. A search on the
 * coarsest gives the shift to a pixel, and Newton's method refines it from level to level. Its
 * equations are summed over small blocks, each weighted by how well it matches, so that vessels,
 * noise and a collimator's blades have little say. No threshold depends on the pixels' unit.
 *
 * Every sum is made by one thread in a fixed order. Shifts are in the frame's pixels. */
#ifndef FL_KERNELS_OPS_SHIFT_H
#define FL_KERNELS_OPS_SHIFT_H

#include "kernels/ops/shift_equations.h"
#include "kernels/ops/shift_search.h"

/* clang-format off */
#define FL_OPS_shift(POINT, NEAR, WIDE, EACH) \
    EACH(shift_reduce, shift_reduce) \
    EACH(shift_compare, shift_search) \
    EACH(shift_score, shift_search) \
    EACH(shift_choose, shift_search) \
    EACH(shift_move, shift_step) \
    EACH(shift_measure, shift_step) \
    EACH(shift_total, shift_step) \
    EACH(shift_solve, shift_step) \
    EACH(shift_bend, shift_step) \
    EACH(shift_apply, shift_apply)
/* clang-format on */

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

FL_INLINE struct fl_shift_terms fl_shift_sum(const struct fl_shift_terms *columns, int count)
{
    struct fl_shift_terms sum = fl_shift_no_terms();
    for (int i = 0; i < count; i++)
        fl_shift_add_terms(&sum, &columns[i], 1);
    return sum;
}

/* Of both axes, up to what is plenty for each. */
FL_INLINE float fl_shift_worth(const struct fl_shift_terms *sum)
{
    const struct fl_vector first = fl_symmetric_axis(sum->shared), second = {-first.y, first.x};
    return fl_limit_lane(fl_shift_find(sum, first).certainty, FL_SHIFT_PLENTY) +
           fl_limit_lane(fl_shift_find(sum, second).certainty, FL_SHIFT_PLENTY);
}

/* Weighs a level's finding against that of the coarser ones. Along an axis of which neither knows
 * anything, the shift is 0. */
FL_INLINE struct fl_shift_belief fl_shift_update(struct fl_shift_estimate *estimate,
                                                 const struct fl_shift_terms *sum, float scale)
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

    const struct fl_vector first = fl_symmetric_axis(sum->shared), second = {-first.y, first.x};
    FL_UNROLL
    for (int i = 0; i < 2; i++) {
        const struct fl_vector axis = i ? second : first;
        const struct fl_shift_finding finding = fl_shift_find(sum, axis);
        const float weight = finding.certainty / (scale * scale);
        const float along = fl_vector_dot(axis, estimate->now.shift) + finding.step * scale;
        fl_symmetric_add_product(&certainty, axis, axis, weight);
        weighted.x += weight * along * axis.x;
        weighted.y += weight * along * axis.y;
        estimate->has_structure |= finding.certainty > FL_SHIFT_BEYOND_DOUBT;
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
    return estimate->has_structure && fl_vector_dot(shift, shift) > 0.05F * 0.05F &&
           fl_vector_dot(shift, fl_symmetric_times(estimate->now.certainty, shift)) >
               FL_SHIFT_SIGNIFICANT;
}

FL_INLINE void fl_shift_solve(const struct fl_shift_step_args *args, int x, int y)
{
    (void)x, (void)y;
    const int columns = args->level.blocks.width;
    struct fl_shift_terms sum = fl_shift_sum(args->columns, columns);
    *args->level.usual_misfit = fl_shift_exp(sum.misfit / FL_MAX(sum.say, 1e-6F));
    /* A small object in an empty field would drown in the noise of all the other blocks. */
    const struct fl_shift_terms clear = fl_shift_sum(args->columns + columns, columns);
    if (fl_shift_worth(&clear) > fl_shift_worth(&sum))
        sum = clear;

    struct fl_shift_estimate estimate = *args->field.estimate;
    if (args->opens_level)
        estimate.coarser = estimate.now;
    estimate.now = fl_shift_update(&estimate, &sum, args->level.scale);
    if (args->is_last && !fl_shift_has_moved(&estimate))
        estimate.now.shift.x = estimate.now.shift.y = 0;
    *args->field.estimate = estimate;
}

/* Moves a node of the field by as much of its blocks' pull as noise does not explain. */
FL_INLINE void fl_shift_bend(const struct fl_shift_step_args *args, int x, int y)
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
    const float density = 1 / (level->scale * FL_SHIFT_BLOCK);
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

FL_INLINE void fl_shift_apply(const struct fl_shift_apply_args *args, int x, int y)
{
    const struct fl_stored_decision *decision = args->decision;
    const bool is_used = decision->shown && !decision->takes;
    if (x == 0 && y == 0) {
        args->report->shift_x = is_used ? args->field.estimate->now.shift.x + 0.0F : 0;
        args->report->shift_y = is_used ? args->field.estimate->now.shift.y + 0.0F : 0;
    }
    const int index = y * FL_PITCH(args->shape.width) + x;
    const struct fl_vector shift = fl_shift_at(args->field, (float)x + 0.5F, (float)y + 0.5F);
    float value = decision->image[index];
    if (is_used && (shift.x != 0 || shift.y != 0)) {
        const float moved =
            fl_stored_between(decision->image, args->shape, x, y, fl_whole_part_of(-shift.x),
                              fl_whole_part_of(-shift.y));
        /* A collimator's blade does not move with the patient, and would leave a band. */
        const bool stays = fl_shift_is_near_fixed(&args->finest, x, y) &&
                           2 * fabsf(value - args->live[index]) < fabsf(moved - args->live[index]);
        value = stays ? value : moved;
    }
    args->shifted[index] = value;
}

#endif
