/* For kernels/ops/shift.h: moves the kept image by the shift so far, and sums up block by block
 * what is left of it. */
#ifndef FL_KERNELS_OPS_SHIFT_EQUATIONS_H
#define FL_KERNELS_OPS_SHIFT_EQUATIONS_H

#include "kernels/ops/shift_levels.h"

enum {
    FL_SHIFT_TILE_BLOCKS = FL_SHIFT_TILE * FL_SHIFT_TILE,
    /* A block's patch has a rim of 2 for the gradients, and is made from 3 more pixels each way. */
    FL_SHIFT_PATCH = FL_SHIFT_BLOCK + 4,
    FL_SHIFT_PATCH_PITCH = FL_SHIFT_PATCH + 3,
    FL_SHIFT_PATCH_ROW = FL_SHIFT_TILE_BLOCKS * FL_SHIFT_PATCH_PITCH,
};

/* The sums over the blocks that are not steep, and over those that are. */
struct fl_shift_totals {
    struct fl_shift_terms of[2];
};

struct fl_shift_step_args {
    struct fl_shift_level level, coarsest;
    struct fl_shift_field field;
    const int32_t *steepness;       /* of the coarsest level's blocks */
    struct fl_shift_totals *totals; /* of each tile */
    uint32_t *done;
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

FL_INLINE float fl_shift_weigh(const float *pixels, const float taps[4])
{
    return (taps[0] * pixels[0] + taps[1] * pixels[1]) +
           (taps[2] * pixels[2] + taps[3] * pixels[3]);
}

FL_INLINE void fl_shift_spline(float part, float *taps)
{
    const float rest = 1 - part;
    taps[0] = rest * rest * rest * (1.0F / 6);
    taps[1] = 2.0F / 3 - part * part * (1 - part / 2);
    taps[2] = 2.0F / 3 - rest * rest * (1 - rest / 2);
    taps[3] = part * part * part * (1.0F / 6);
}

/* How to make a block's patch of an image. It takes a cubic B-spline, which blurs alike at any
 * fraction of a pixel and so favours none. */
struct fl_shift_sampling {
    int32_t corner; /* of the pixels that it is made from */
    float across[4], down[4];
};

/* For the pixels that lie `away` from those of block (x, y). Far outside, the margin stands in. */
FL_INLINE struct fl_shift_sampling fl_shift_sampling_of(const struct fl_shift_level *level, int x,
                                                        int y, struct fl_vector away)
{
    const struct fl_whole_part dx = fl_whole_part_of(away.x), dy = fl_whole_part_of(away.y);
    const int left = x * FL_SHIFT_BLOCK + dx.whole - 3, top = y * FL_SHIFT_BLOCK + dy.whole - 3;
    struct fl_shift_sampling sampling;
    sampling.corner = FL_CLAMP(top, -FL_SHIFT_MARGIN, level->shape.height) * level->pitch +
                      FL_CLAMP(left, -FL_SHIFT_MARGIN, level->shape.width);
    fl_shift_spline(dx.part, sampling.across);
    fl_shift_spline(dy.part, sampling.down);
    return sampling;
}

enum fl_shift_image {
    FL_SHIFT_LIVE,
    FL_SHIFT_KEPT,
    FL_SHIFT_MOVED,
    FL_SHIFT_IMAGES,
};

/* The patches of a tile's blocks lie side by side. */
struct fl_shift_patches {
    struct fl_shift_sampling samplings[2][FL_SHIFT_TILE_BLOCKS]; /* unmoved, and moved */
    float pixels[FL_SHIFT_IMAGES][FL_SHIFT_PATCH * FL_SHIFT_PATCH_ROW];
};

FL_INLINE void fl_shift_sample(const struct fl_shift_step_args *args, struct fl_group group,
                               struct fl_shift_patches *patches)
{
    const struct fl_shift_level *level = &args->level;
    FL_GROUP_FOR_GRID (group, moves, 2, block, FL_SHIFT_TILE_BLOCKS) {
        const int x = group.x * FL_SHIFT_TILE + block % FL_SHIFT_TILE;
        const int y = group.y * FL_SHIFT_TILE + block / FL_SHIFT_TILE;
        const int u = FL_MIN(x * FL_SHIFT_BLOCK + FL_SHIFT_BLOCK / 2, level->shape.width);
        const int v = FL_MIN(y * FL_SHIFT_BLOCK + FL_SHIFT_BLOCK / 2, level->shape.height);
        const struct fl_vector shift =
            fl_shift_at(args->field, (float)u * level->scale, (float)v * level->scale);
        const float factor = moves ? -fl_inverse_lane(level->scale) : 0;
        const struct fl_vector back = {shift.x * factor, shift.y * factor};
        patches->samplings[moves][block] = fl_shift_sampling_of(level, x, y, back);
    }
    FL_GROUP_BARRIER();

    FL_GROUP_FOR_GRID (group, block, FL_SHIFT_TILE_BLOCKS, column, FL_SHIFT_PATCH_PITCH) {
        FL_UNROLL
        for (int image = 0; image < FL_SHIFT_IMAGES; image++) {
            const struct fl_shift_sampling sampling =
                patches->samplings[image == FL_SHIFT_MOVED][block];
            const float *from =
                (image == FL_SHIFT_LIVE ? level->live : level->kept) + sampling.corner + column;
            float pixels[FL_SHIFT_PATCH + 3];
            FL_UNROLL
            for (int row = 0; row < FL_SHIFT_PATCH + 3; row++)
                pixels[row] = from[row * level->pitch];
            FL_UNROLL
            for (int row = 0; row < FL_SHIFT_PATCH; row++)
                patches->pixels[image][row * FL_SHIFT_PATCH_ROW + block * FL_SHIFT_PATCH_PITCH +
                                       column] = fl_shift_weigh(pixels + row, sampling.down);
        }
    }
    FL_GROUP_BARRIER();

    FL_GROUP_FOR_GRID (group, row, FL_SHIFT_PATCH, block, FL_SHIFT_TILE_BLOCKS) {
        FL_UNROLL
        for (int image = 0; image < FL_SHIFT_IMAGES; image++) {
            const struct fl_shift_sampling sampling =
                patches->samplings[image == FL_SHIFT_MOVED][block];
            float *line =
                patches->pixels[image] + row * FL_SHIFT_PATCH_ROW + block * FL_SHIFT_PATCH_PITCH;
            float pixels[FL_SHIFT_PATCH_PITCH];
            FL_UNROLL
            for (int column = 0; column < FL_SHIFT_PATCH_PITCH; column++)
                pixels[column] = line[column];
            FL_IN_LANES
            for (int column = 0; column < FL_SHIFT_PATCH; column++)
                line[column] = fl_shift_weigh(pixels + column, sampling.across);
        }
    }
    FL_GROUP_BARRIER();
}

/* Over a block's pixels. `error` is the moved image less the live one, and `unmoved` the same
 * without the shift. */
struct fl_shift_sums {
    float count, error, error_squares, unmoved, unmoved_squares;
    float value, products; /* the live pixels less the block's base; those times the moved ones */
    struct fl_vector kept, live, pull;
    struct fl_symmetric own, shared;
};

enum {
    FL_SHIFT_SUMS = sizeof(struct fl_shift_sums) / sizeof(float)
};

/* Where a block's first pixel is among the patches. */
FL_INLINE int fl_shift_first_pixel(int block)
{
    return 2 * FL_SHIFT_PATCH_ROW + block * FL_SHIFT_PATCH_PITCH + 2;
}

/* A level to take off the block's pixels, so that their products are exact enough. */
FL_INLINE float fl_shift_base(const struct fl_shift_patches *patches, int block)
{
    const float *live = patches->pixels[FL_SHIFT_LIVE] + fl_shift_first_pixel(block);
    float base = 0;
    FL_UNROLL
    for (int i = 0; i < 2 * FL_SHIFT_BLOCK; i++) {
        const int row = i / 2, column = i % 2 ? row : FL_SHIFT_BLOCK - 1 - row;
        const float value = live[row * FL_SHIFT_PATCH_ROW + column];
        base = isnan(value) ? base : value;
    }
    return base;
}

FL_INLINE void fl_shift_add_pixel(const struct fl_shift_patches *patches, int index, float base,
                                  struct fl_shift_sums *sums)
{
    const int w = FL_SHIFT_PATCH_ROW;
    const float *m = patches->pixels[FL_SHIFT_MOVED] + index,
                *l = patches->pixels[FL_SHIFT_LIVE] + index;
    struct fl_vector kept = {(m[1] - m[-1]) / 2, (m[w] - m[-w]) / 2};
    /* This one sets the length of a step, so it has to be the more exact. */
    struct fl_vector live = {(8 * (l[1] - l[-1]) - (l[2] - l[-2])) * (1.0F / 12),
                             (8 * (l[w] - l[-w]) - (l[2 * w] - l[-2 * w])) * (1.0F / 12)};
    float error = m[0] - l[0], unmoved = patches->pixels[FL_SHIFT_KEPT][index] - l[0];
    const bool has_data = !isnan((kept.x + kept.y) + (live.x + live.y) + (error + unmoved));
    const float value = fl_or_0(has_data, l[0] - base);
    kept.x = fl_or_0(has_data, kept.x), kept.y = fl_or_0(has_data, kept.y);
    live.x = fl_or_0(has_data, live.x), live.y = fl_or_0(has_data, live.y);
    error = fl_or_0(has_data, error), unmoved = fl_or_0(has_data, unmoved);

    sums->count += fl_or_0(has_data, 1);
    sums->value += value, sums->products += value * (value + error);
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
    const float usual =
        2.5F * args->field.estimate->usual_misfit * block->count + 5e-3F * block->contrast;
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
    terms.pull.x = weight * block.pull.x;
    terms.pull.y = weight * block.pull.y;
    terms.own = fl_symmetric_add(zero, block.own, weight);
    terms.shared = fl_symmetric_add(zero, block.shared, weight);
    /* Even without noise, no block is good to more than 0.03 pixels. */
    terms.variance = fl_symmetric_add(zero, terms.own, weight * (noise + 1e-3F * block.contrast));
    return terms;
}

struct fl_shift_tile {
    struct fl_shift_patches patches;
    float of_columns[FL_SHIFT_SUMS][FL_SHIFT_TILE_BLOCKS * FL_SHIFT_BLOCK + 1];
    struct fl_shift_sums sums[FL_SHIFT_TILE_BLOCKS];
    struct fl_shift_terms terms[FL_SHIFT_TILE_BLOCKS];
};

FL_INLINE bool fl_shift_is_steep(const struct fl_shift_step_args *args, int x, int y)
{
    const float ratio = args->level.scale * fl_inverse_lane(args->coarsest.scale);
    const int block =
        (int)((float)y * ratio) * args->coarsest.blocks.width + (int)((float)x * ratio);
    return args->steepness[block] > args->field.estimate->steep;
}

/* Leaves the terms of the group's blocks in the tile and in the level. */
FL_INLINE void fl_shift_measure(const struct fl_shift_step_args *args, struct fl_group group,
                                struct fl_shift_tile *tile)
{
    fl_shift_sample(args, group, &tile->patches);
    FL_GROUP_FOR_GRID (group, block, FL_SHIFT_TILE_BLOCKS, column, FL_SHIFT_BLOCK) {
        const float base = fl_shift_base(&tile->patches, block);
        struct fl_shift_sums sums = {0, 0,      0,      0,      0,         0,
                                     0, {0, 0}, {0, 0}, {0, 0}, {0, 0, 0}, {0, 0, 0}};
        FL_UNROLL
        for (int row = 0; row < FL_SHIFT_BLOCK; row++)
            fl_shift_add_pixel(&tile->patches,
                               fl_shift_first_pixel(block) + row * FL_SHIFT_PATCH_ROW + column,
                               base, &sums);
        FL_UNROLL
        for (int i = 0; i < FL_SHIFT_SUMS; i++)
            tile->of_columns[i][block * FL_SHIFT_BLOCK + column] = ((const float *)&sums)[i];
    }
    FL_GROUP_BARRIER();

    FL_GROUP_FOR_GRID (group, block, FL_SHIFT_TILE_BLOCKS, i, FL_SHIFT_SUMS) {
        float sum = 0;
        FL_UNROLL
        for (int column = 0; column < FL_SHIFT_BLOCK; column++)
            sum += tile->of_columns[i][block * FL_SHIFT_BLOCK + column];
        ((float *)&tile->sums[block])[i] = sum;
    }
    FL_GROUP_BARRIER();

    FL_GROUP_FOR (group, block, FL_SHIFT_TILE_BLOCKS) {
        const int x = group.x * FL_SHIFT_TILE + block % FL_SHIFT_TILE;
        const int y = group.y * FL_SHIFT_TILE + block / FL_SHIFT_TILE;
        struct fl_shift_terms terms = fl_shift_no_terms();
        if (x < args->level.blocks.width && y < args->level.blocks.height) {
            const bool is_steep = fl_shift_is_steep(args, x, y);
            terms = fl_shift_terms_of(args, tile->sums[block]);
            terms.is_steep = is_steep;
            args->level.terms[y * args->level.blocks.width + x] = terms;
        }
        tile->terms[block] = terms;
    }
    FL_GROUP_BARRIER();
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
