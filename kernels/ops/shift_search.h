/* For kernels/ops/shift.h: the shift to a pixel of the coarsest level, by trying every offset. */
#ifndef FL_KERNELS_OPS_SHIFT_SEARCH_H
#define FL_KERNELS_OPS_SHIFT_SEARCH_H

#include "kernels/ops/shift_levels.h"

enum {
    FL_SHIFT_RANGE = 12, /* of the search, each way, in the coarsest level's pixels */
    FL_SHIFT_SPAN = 2 * FL_SHIFT_RANGE + 1,
    FL_SHIFT_OFFSETS = FL_SHIFT_SPAN * FL_SHIFT_SPAN,
};

/* An offset scores by how much better the blocks match there than where they are. A block that
 * matches worse costs little, since it may be a blade's. */
struct fl_shift_search_args {
    struct fl_shift_level level;
    int32_t *misfits; /* for each block and offset */
    int32_t *scores;  /* for each offset */
    struct fl_shift_estimate *estimate;
};

/* Misfits and scores are logarithms. */
enum {
    FL_SHIFT_DOUBLING = 1 << 10,
    FL_SHIFT_MOST_GAIN = 8 * FL_SHIFT_DOUBLING, /* of one block */
    FL_SHIFT_MOST_LOSS = FL_SHIFT_DOUBLING / 4,
    FL_SHIFT_NO_MISFIT = 1 << 20,
};

/* The logarithm of the variance of the images' difference. */
FL_INLINE int32_t fl_shift_misfit(const struct fl_shift_level *level, int x, int y, int dx, int dy)
{
    const int width = level->shape.width, pitch = FL_PITCH(width);
    if (FL_MIN(x - dx, y - dy) < 0 || FL_MAX(x, x - dx) + FL_SHIFT_BLOCK > width ||
        FL_MAX(y, y - dy) + FL_SHIFT_BLOCK > level->shape.height)
        return FL_SHIFT_NO_MISFIT;
    const float *live = level->live + y * pitch + x,
                *kept = level->kept + (y - dy) * pitch + x - dx;
    /* By columns, which a CPU makes side by side. */
    float sums[FL_SHIFT_BLOCK], squares[FL_SHIFT_BLOCK];
    for (int i = 0; i < FL_SHIFT_BLOCK; i++) {
        sums[i] = squares[i] = 0;
        FL_UNROLL
        for (int row = 0; row < FL_SHIFT_BLOCK; row++) {
            const float difference = live[row * pitch + i] - kept[row * pitch + i];
            sums[i] += difference;
            squares[i] += difference * difference;
        }
    }
    float sum = 0, square = 0;
    FL_UNROLL
    for (int i = 0; i < FL_SHIFT_BLOCK; i++)
        sum += sums[i], square += squares[i];
    /* With a floor, which is above the rounding. */
    const float misfit = square * 1.0001F - sum * sum / (FL_SHIFT_BLOCK * FL_SHIFT_BLOCK);
    return isnan(misfit) ? FL_SHIFT_NO_MISFIT
                         : (int32_t)(fl_shift_log(FL_MAX(misfit, 0)) * FL_SHIFT_DOUBLING);
}

FL_INLINE void fl_shift_compare(const struct fl_shift_search_args *args, int offset, int block)
{
    const int across = args->level.blocks.width;
    args->misfits[block * FL_SHIFT_OFFSETS + offset] = fl_shift_misfit(
        &args->level, block % across * FL_SHIFT_BLOCK, block / across * FL_SHIFT_BLOCK,
        offset % FL_SHIFT_SPAN - FL_SHIFT_RANGE, offset / FL_SHIFT_SPAN - FL_SHIFT_RANGE);
}

FL_INLINE void fl_shift_score(const struct fl_shift_search_args *args, int offset, int y)
{
    (void)y;
    int32_t score = 0;
    for (int i = 0; i < args->level.blocks.width * args->level.blocks.height; i++) {
        const int32_t *misfits = args->misfits + i * FL_SHIFT_OFFSETS;
        const int32_t unmoved = misfits[FL_SHIFT_OFFSETS / 2], gain = unmoved - misfits[offset];
        if (unmoved != FL_SHIFT_NO_MISFIT)
            score += FL_CLAMP(gain, -FL_SHIFT_MOST_LOSS, FL_SHIFT_MOST_GAIN);
    }
    args->scores[offset] = score;
}

/* No shift scores 0. Any other must also stand out from the rest by more than chance. */
FL_INLINE void fl_shift_choose(const struct fl_shift_search_args *args, int x, int y)
{
    (void)x, (void)y;
    int best = FL_SHIFT_OFFSETS / 2;
    int32_t highest = 0, mean = 0;
    for (int i = 0; i < FL_SHIFT_OFFSETS; i++) {
        best = args->scores[i] > highest ? i : best;
        highest = FL_MAX(args->scores[i], highest);
        mean += args->scores[i] / FL_SHIFT_OFFSETS;
    }
    const int blocks = args->level.blocks.width * args->level.blocks.height;
    if ((float)(highest - mean) < 0.3F * FL_SHIFT_DOUBLING * sqrtf((float)blocks))
        best = FL_SHIFT_OFFSETS / 2;

    const int dx = best % FL_SHIFT_SPAN - FL_SHIFT_RANGE,
              dy = best / FL_SHIFT_SPAN - FL_SHIFT_RANGE;
    const struct fl_shift_belief start = {
        {(float)dx * args->level.scale, (float)dy * args->level.scale}, {0, 0, 0}};
    args->estimate->now = start;
    args->estimate->has_structure = false;
}

#endif
