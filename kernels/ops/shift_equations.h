/* For kernels/ops/shift.h: moves the kept image by the shift so far, and sums up block by block
 * what is left of it. */
#ifndef FL_KERNELS_OPS_SHIFT_EQUATIONS_H
#define FL_KERNELS_OPS_SHIFT_EQUATIONS_H

#include "kernels/ops/shift_levels.h"

struct fl_shift_step_args {
    struct fl_shift_level level;
    struct fl_shift_field field;
    struct fl_shift_terms *columns; /* two rows of sums, of each column of blocks */
    bool opens_level, is_last;
    struct fl_vector *nodes; /* that a step of the field writes; NULL for one of the whole shift */
};

/* (x, y) is measured from the frame's corner, in its pixels. */
FL_INLINE struct fl_vector fl_shift_at(struct fl_shift_field field, float x, float y)
{
    struct fl_vector shift = field.estimate->now.shift;
    if (!field.nodes)
        return shift;
    const float u = x * field.density, v = y * field.density;
    const float right = u - (float)(int)u, down = v - (float)(int)v;
    const struct fl_vector *corner = field.nodes + (int)v * field.columns + (int)u;
    FL_UNROLL
    for (int i = 0; i < 4; i++) {
        const float weight = (i % 2 ? right : 1 - right) * (i / 2 ? down : 1 - down);
        shift.x += weight * corner[i / 2 * field.columns + i % 2].x;
        shift.y += weight * corner[i / 2 * field.columns + i % 2].y;
    }
    return shift;
}

FL_INLINE void fl_shift_spline(float part, float *taps)
{
    const float rest = 1 - part;
    taps[0] = rest * rest * rest * (1.0F / 6);
    taps[1] = 2.0F / 3 - part * part * (1 - part / 2);
    taps[2] = 2.0F / 3 - rest * rest * (1 - rest / 2);
    taps[3] = part * part * part * (1.0F / 6);
}

/* Makes a block's width of pixels from (x, y) on, of those that lie `away`. It takes a cubic
 * B-spline, which blurs alike at any fraction of a pixel and so favours none. */
FL_INLINE void fl_shift_sample(const float *image, struct fl_shape shape, int x, int y,
                               struct fl_vector away, float *to)
{
    const struct fl_whole_part dx = fl_whole_part_of(away.x), dy = fl_whole_part_of(away.y);
    const int left = x + dx.whole - 1, top = y + dy.whole - 1, pitch = FL_PITCH(shape.width);
    const bool has_rows = top >= 0 && top + 4 <= shape.height;
    float across[4], down[4], columns[FL_SHIFT_BLOCK + 3];
    fl_shift_spline(dx.part, across);
    fl_shift_spline(dy.part, down);
    if (has_rows && left >= 0 && left + FL_SHIFT_BLOCK + 3 <= shape.width) {
        FL_UNROLL
        for (int i = 0; i < FL_SHIFT_BLOCK + 3; i++)
            columns[i] = fl_shift_weigh(image + top * pitch + left + i, pitch, down);
    } else {
        FL_UNROLL
        for (int i = 0; i < FL_SHIFT_BLOCK + 3; i++)
            columns[i] = has_rows && left + i >= 0 && left + i < shape.width
                             ? fl_shift_weigh(image + top * pitch + left + i, pitch, down)
                             : NAN;
    }
    FL_UNROLL
    for (int i = 0; i < FL_SHIFT_BLOCK; i++)
        to[y * pitch + x + i] = fl_shift_weigh(columns + i, 1, across);
}

/* x counts blocks. */
FL_INLINE void fl_shift_move(const struct fl_shift_step_args *args, int x, int y)
{
    const struct fl_shift_level *level = &args->level;
    const float scale = level->scale;
    const int middle = FL_MIN(x * FL_SHIFT_BLOCK + FL_SHIFT_BLOCK / 2, level->shape.width);
    const struct fl_vector shift =
        fl_shift_at(args->field, (float)middle * scale, ((float)y + 0.5F) * scale);
    const struct fl_vector back = {-shift.x / scale, -shift.y / scale}, none = {0, 0};
    x *= FL_SHIFT_BLOCK;
    fl_shift_sample(level->kept, level->shape, x, y, back, level->moved);
    if (args->opens_level) {
        fl_shift_sample(level->live, level->shape, x, y, none, level->smooth_live);
        fl_shift_sample(level->kept, level->shape, x, y, none, level->smooth_kept);
    }
}

/* Over a block's pixels. `error` is the moved image less the live one, and `unmoved` the same
 * without the shift. */
struct fl_shift_sums {
    float count, error, error_squares, unmoved, unmoved_squares;
    float first, value, products; /* the live pixels less the first; those times the moved ones */
    struct fl_vector kept, live, pull;
    struct fl_symmetric own, shared;
};

FL_INLINE void fl_shift_add_pixel(const struct fl_shift_level *level, int index,
                                  struct fl_shift_sums *sums)
{
    const int w = FL_PITCH(level->shape.width);
    const float *m = level->moved + index, *l = level->smooth_live + index;
    const struct fl_vector kept = {(m[1] - m[-1]) / 2, (m[w] - m[-w]) / 2};
    /* This one sets the length of a step, so it has to be the more exact. */
    const struct fl_vector live = {(8 * (l[1] - l[-1]) - (l[2] - l[-2])) * (1.0F / 12),
                                   (8 * (l[w] - l[-w]) - (l[2 * w] - l[-2 * w])) * (1.0F / 12)};
    const float error = m[0] - l[0], unmoved = level->smooth_kept[index] - l[0];
    if (isnan((kept.x + kept.y) + (live.x + live.y) + (error + unmoved)))
        return;
    sums->first = sums->count > 0 ? sums->first : l[0];
    sums->count++;
    sums->value += l[0] - sums->first;
    sums->products += (l[0] - sums->first) * (m[0] - sums->first);
    sums->error += error, sums->error_squares += error * error;
    sums->unmoved += unmoved, sums->unmoved_squares += unmoved * unmoved;
    sums->kept.x += kept.x, sums->kept.y += kept.y;
    sums->live.x += live.x, sums->live.y += live.y;
    sums->pull.x += kept.x * error, sums->pull.y += kept.y * error;
    fl_symmetric_add_product(&sums->own, kept, kept, 1);
    fl_symmetric_add_product(&sums->shared, kept, live, 1);
}

/* A block's sums about its own means, so that it may have an offset of its own, as from a change
 * of dose or a blush of contrast agent. Misfits are sums of squares. */
struct fl_shift_block {
    struct fl_vector pull;
    struct fl_symmetric own, shared;
    float count, contrast; /* the sum of the squares of the kept image's gradient */
    float misfit, unmoved_misfit;
    float least_misfit; /* that a shift of this block alone would leave */
    float unrelated;    /* the misfit if the two images had nothing in common */
    /* Turns a misfit into one that says nothing of how noise happens to match. Weights that did
     * would favour those matches, and so find structure where there is none. */
    float caution;
};

FL_INLINE struct fl_shift_block fl_shift_block_of(struct fl_shift_sums sums)
{
    const float share = 1 / sums.count, mean = sums.error * share;
    struct fl_shift_block block = {
        {sums.pull.x - sums.kept.x * mean, sums.pull.y - sums.kept.y * mean},
        sums.own,
        sums.shared,
        sums.count,
        0,
        0,
        0,
        0,
        0,
        0};
    fl_symmetric_add_product(&block.own, sums.kept, sums.kept, -share);
    fl_symmetric_add_product(&block.shared, sums.kept, sums.live, -share);
    /* Floors, which are above the rounding. */
    const float least_own = 1e-5F * (sums.own.xx + sums.own.yy);
    block.own.xx += least_own, block.own.yy += least_own;
    block.contrast = block.own.xx + block.own.yy;
    block.misfit = sums.error_squares * 1.00001F - sums.error * mean + least_own;
    block.unmoved_misfit = sums.unmoved_squares - sums.unmoved * (sums.unmoved * share);
    const float left =
        block.misfit - fl_vector_dot(block.pull, fl_symmetric_solve(block.own, block.pull));
    block.least_misfit = left > 0.01F * block.misfit ? left : 0.01F * block.misfit;
    block.unrelated =
        block.misfit + 2 * (sums.products - sums.value * ((sums.value + sums.error) * share));
    block.caution = FL_CLAMP(block.unrelated / block.misfit, 0.3F, 1.5F);
    return block;
}

/* A block that matches clearly better where it is belongs to something that has not moved, such as
 * a blade. While a field is sought it may also be anatomy that the field has yet to reach, so there
 * it must match to a fraction of a pixel. */
FL_INLINE bool fl_shift_stays_behind(const struct fl_shift_block *block, bool bends)
{
    return 1.7F * block->unmoved_misfit + 1e-3F * block->contrast < block->misfit &&
           1.5F * block->unmoved_misfit < block->unrelated &&
           (!bends || block->unmoved_misfit < 0.05F * block->contrast);
}

/* The variance of a block's pull, over its `own`. Smoothing has made about 9 pixels of one. */
FL_INLINE float fl_shift_plain_noise(const struct fl_shift_block *block)
{
    return 9 * block->misfit / block->count;
}

/* A block that matches much worse than is usual has a vessel, whose pull does not average out as
 * noise does. */
FL_INLINE float fl_shift_noise(const struct fl_shift_step_args *args,
                               const struct fl_shift_block *block)
{
    const float noise = fl_shift_plain_noise(block);
    if (args->opens_level)
        return noise;
    const float usual = 2.5F * *args->level.usual_misfit * block->count + 5e-3F * block->contrast;
    const float excess =
        (args->nodes ? block->least_misfit : block->misfit) * block->caution / usual;
    return noise * FL_CLAMP(excess * excess, 1, 100);
}

/* The inverse of the noise, but little for a block whose gradients are mostly noise themselves, and
 * no more than as if each were half a pixel off, so that no edge outweighs many others. */
FL_INLINE float fl_shift_weight(const struct fl_shift_block *block, float noise)
{
    const float faintness =
        0.1F * block->caution * block->least_misfit / (block->contrast + 1e-30F);
    const float shared = fabsf(block->shared.xx) + fabsf(block->shared.yy);
    return 1 / (1 + faintness * (1 + faintness)) /
           (block->caution * noise + 0.3F * FL_MAX(block->contrast, shared));
}

FL_INLINE struct fl_shift_terms fl_shift_terms_of(const struct fl_shift_step_args *args,
                                                  struct fl_shift_sums sums)
{
    const struct fl_symmetric zero = {0, 0, 0};
    struct fl_shift_terms terms = fl_shift_no_terms();
    terms.is_fixed = 3 * sums.unmoved_squares < sums.error_squares ? 1 : 0;
    if (sums.count < 3 * FL_SHIFT_BLOCK)
        return terms;
    const struct fl_shift_block block = fl_shift_block_of(sums);
    if (!(block.misfit > 1e-25F))
        return terms;
    if (fl_shift_stays_behind(&block, args->nodes))
        return terms;

    const float noise = fl_shift_noise(args, &block), weight = fl_shift_weight(&block, noise);
    /* What is usual goes by the blocks that count, and not by a saturated or a black surround. */
    terms.say = fl_shift_weight(&block, fl_shift_plain_noise(&block)) * block.contrast;
    terms.misfit = terms.say * fl_shift_log(block.misfit / block.count);
    terms.is_clear = block.contrast > 2 * block.least_misfit ? 1 : 0;
    terms.pull.x = weight * block.pull.x;
    terms.pull.y = weight * block.pull.y;
    terms.own = fl_symmetric_add(zero, block.own, weight);
    terms.shared = fl_symmetric_add(zero, block.shared, weight);
    /* Even without noise, no block is good to more than 0.03 pixels. */
    terms.variance = fl_symmetric_add(zero, terms.own, weight * (noise + 1e-3F * block.contrast));
    return terms;
}

FL_INLINE void fl_shift_measure(const struct fl_shift_step_args *args, int x, int y)
{
    const struct fl_shift_level *level = &args->level;
    const int left = FL_MAX(x * FL_SHIFT_BLOCK, 2), top = FL_MAX(y * FL_SHIFT_BLOCK, 2);
    const int right = FL_MIN((x + 1) * FL_SHIFT_BLOCK, level->shape.width - 2);
    const int bottom = FL_MIN((y + 1) * FL_SHIFT_BLOCK, level->shape.height - 2);
    const struct fl_vector none = {0, 0};
    const struct fl_symmetric zero = {0, 0, 0};
    struct fl_shift_sums sums = {0, 0, 0, 0, 0, 0, 0, 0, none, none, none, zero, zero};
    for (int v = top; v < bottom; v++)
        for (int u = left; u < right; u++)
            fl_shift_add_pixel(level, v * FL_PITCH(level->shape.width) + u, &sums);
    level->terms[y * level->blocks.width + x] = fl_shift_terms_of(args, sums);
}

/* x counts the floats of a row of blocks. y is 0 for the sum of all blocks, and 1 for that of the
 * clear ones. */
FL_INLINE void fl_shift_total(const struct fl_shift_step_args *args, int x, int y)
{
    const struct fl_shape blocks = args->level.blocks;
    const struct fl_shift_terms *terms = args->level.terms + x / FL_SHIFT_TERMS;
    float sum = 0;
    for (int row = 0; row < blocks.height; row++, terms += blocks.width)
        sum += ((const float *)terms)[x % FL_SHIFT_TERMS] * (y ? terms->is_clear : 1);
    ((float *)(args->columns + y * blocks.width))[x] = sum;
}

FL_INLINE void fl_shift_add_terms(struct fl_shift_terms *sum, const struct fl_shift_terms *terms,
                                  float weight)
{
    sum->say += terms->say, sum->misfit += terms->misfit;
    sum->pull.x += weight * terms->pull.x;
    sum->pull.y += weight * terms->pull.y;
    sum->variance = fl_symmetric_add(sum->variance, terms->variance, weight * weight);
    sum->own = fl_symmetric_add(sum->own, terms->own, weight);
    sum->shared = fl_symmetric_add(sum->shared, terms->shared, weight);
}

#endif
