/* For kernels/ops/shift.h: the shift to a pixel of the coarsest level, by trying every offset. */
#ifndef FL_KERNELS_OPS_SHIFT_SEARCH_H
#define FL_KERNELS_OPS_SHIFT_SEARCH_H

#include "kernels/ops/shift_levels.h"

enum {
    FL_SHIFT_RANGE = 12, /* of the search, each way, in the coarsest level's pixels */
    FL_SHIFT_SPAN = 2 * FL_SHIFT_RANGE + 1,
    FL_SHIFT_OFFSETS = FL_SHIFT_SPAN * FL_SHIFT_SPAN,
    FL_SHIFT_RUN = 5,                     /* offsets, one below the other, that share their loads */
    FL_SHIFT_RIMMED = FL_SHIFT_BLOCK + 4, /* a block with the rim that its equations read */
    FL_SHIFT_SCORED = 32, /* offsets that one group scores, in as many slices of the blocks */
};

/* An offset scores by how much better the blocks match there than where they are. A block that
 * matches worse costs little, since it may be a blade's. */
struct fl_shift_search_args {
    struct fl_shift_level level;
    int32_t *misfits; /* for each block and offset */
    int32_t
        *steepness;  /* for each block: the logarithm of its largest gradient's square; 0 if even */
    int32_t *scores; /* for each offset */
    struct fl_shift_estimate *estimate;
    uint32_t *done;
};

/* Misfits and scores are logarithms. */
enum {
    FL_SHIFT_DOUBLING = 1 << 10,
    FL_SHIFT_MOST_GAIN = 8 * FL_SHIFT_DOUBLING, /* of one block */
    FL_SHIFT_MOST_LOSS = FL_SHIFT_DOUBLING / 4,
    FL_SHIFT_STEEP = 5 * FL_SHIFT_DOUBLING / 2, /* above the mean of the blocks */
    FL_SHIFT_NO_MISFIT = 1 << 20,
};

FL_INLINE int32_t fl_shift_doublings(float square)
{
    return (int32_t)(fl_shift_log(FL_MAX(square, 0)) * FL_SHIFT_DOUBLING);
}

/* The logarithms of the variance of the images' difference, for a run of offsets from `kept` up. */
FL_INLINE void fl_shift_misfits(const float *live, const float *kept, int pitch, int32_t *misfits)
{
    float sums[FL_SHIFT_RUN] = {0}, squares[FL_SHIFT_RUN] = {0};
    FL_UNROLL
    for (int x = 0; x < FL_SHIFT_BLOCK; x++) {
        FL_UNROLL
        for (int y = 0; y < FL_SHIFT_BLOCK; y++) {
            FL_UNROLL
            for (int i = 0; i < FL_SHIFT_RUN; i++) {
                const float difference = live[y * pitch + x] - kept[(y + i) * pitch + x];
                sums[i] += difference;
                squares[i] += difference * difference;
            }
        }
    }
    FL_UNROLL
    for (int i = 0; i < FL_SHIFT_RUN; i++) {
        /* With a floor, which is above the rounding. */
        const float misfit =
            squares[i] * 1.0001F - sums[i] * sums[i] / (FL_SHIFT_BLOCK * FL_SHIFT_BLOCK);
        misfits[i * FL_SHIFT_SPAN] =
            isnan(misfit) ? FL_SHIFT_NO_MISFIT : fl_shift_doublings(misfit);
    }
}

/* The largest square of a gradient, down a column. */
FL_INLINE float fl_shift_steepest(const float *pixel, int pitch)
{
    float most = 0;
    FL_UNROLL
    for (int i = 0; i < FL_SHIFT_RIMMED; i++, pixel += pitch) {
        const struct fl_vector slope = {pixel[1] - pixel[-1], pixel[pitch] - pixel[-pitch]};
        const float square = fl_vector_dot(slope, slope);
        most = square > most ? square : most;
    }
    return most;
}

struct fl_shift_compare_scratch {
    float live[FL_SHIFT_BLOCK][FL_SHIFT_BLOCK + 2 * FL_SHIFT_RANGE + 1];
    float kept[FL_SHIFT_BLOCK + 2 * FL_SHIFT_RANGE][FL_SHIFT_BLOCK + 2 * FL_SHIFT_RANGE + 1];
    float steepest[FL_SHIFT_RIMMED];
};

/* A group takes a block. Offset 0 is that of the kept pixels up and to the left. */
FL_INLINE void fl_shift_compare(const struct fl_shift_search_args *args, struct fl_group group,
                                struct fl_shift_compare_scratch *scratch)
{
    const int range = FL_SHIFT_RANGE, side = FL_SHIFT_BLOCK + 2 * range, pitch = side + 1;
    const int corner = (group.y * args->level.pitch + group.x) * FL_SHIFT_BLOCK;
    FL_GROUP_FOR_GRID (group, y, FL_SHIFT_BLOCK, x, FL_SHIFT_BLOCK)
        scratch->live[y][x] = args->level.live[corner + y * args->level.pitch + x];
    FL_GROUP_FOR_GRID (group, y, side, x, side)
        scratch->kept[y][x] =
            args->level.kept[corner + (y - range) * args->level.pitch + x - range];
    FL_GROUP_BARRIER();

    int32_t *misfits = args->misfits + group.number * FL_SHIFT_OFFSETS;
    FL_GROUP_FOR_GRID (group, run, FL_SHIFT_SPAN / FL_SHIFT_RUN, x, FL_SHIFT_SPAN)
        fl_shift_misfits((const float *)scratch->live,
                         (const float *)scratch->kept + run * FL_SHIFT_RUN * pitch + x, pitch,
                         misfits + run * FL_SHIFT_RUN * FL_SHIFT_SPAN + x);
    const int rim = range - (FL_SHIFT_RIMMED - FL_SHIFT_BLOCK) / 2;
    FL_GROUP_FOR (group, x, FL_SHIFT_RIMMED)
        scratch->steepest[x] =
            fl_shift_steepest((const float *)scratch->kept + rim * pitch + rim + x, pitch);
    FL_GROUP_BARRIER();

    FL_GROUP_ALONE () {
        float most = 0;
        for (int x = 0; x < FL_SHIFT_RIMMED; x++)
            most = FL_MAX(most, scratch->steepest[x]);
        args->steepness[group.number] = fl_shift_doublings(most);
    }
}

/* Of some offsets and some blocks. */
struct fl_shift_survey {
    int32_t best, highest, mean;
    int32_t steepness, uneven; /* a sum, and the number of its blocks */
};

struct fl_shift_choose_scratch {
    int32_t scores[FL_SHIFT_SCORED][FL_SHIFT_SCORED];
    struct fl_shift_survey surveys[FL_SHIFT_SCORED];
};

FL_INLINE int32_t fl_shift_score(const struct fl_shift_search_args *args, int offset, int slice)
{
    int32_t score = 0;
    for (int i = slice; i < args->level.blocks.width * args->level.blocks.height;
         i += FL_SHIFT_SCORED) {
        const int32_t *misfits = args->misfits + i * FL_SHIFT_OFFSETS;
        const int32_t unmoved = misfits[FL_SHIFT_OFFSETS / 2], gain = unmoved - misfits[offset];
        score += unmoved != FL_SHIFT_NO_MISFIT
                     ? FL_CLAMP(gain, -FL_SHIFT_MOST_LOSS, FL_SHIFT_MOST_GAIN)
                     : 0;
    }
    return score;
}

FL_INLINE struct fl_shift_survey fl_shift_join(struct fl_shift_survey a, struct fl_shift_survey b)
{
    const struct fl_shift_survey both = {b.highest > a.highest ? b.best : a.best,
                                         FL_MAX(a.highest, b.highest), a.mean + b.mean,
                                         a.steepness + b.steepness, a.uneven + b.uneven};
    return both;
}

/* No shift scores 0. */
FL_INLINE struct fl_shift_survey fl_shift_survey_of(const struct fl_shift_search_args *args,
                                                    int slice)
{
    struct fl_shift_survey all = {FL_SHIFT_OFFSETS / 2, 0, 0, 0, 0};
    FL_UNROLL
    for (int i = 0; i < FL_DIVIDE_UP(FL_SHIFT_OFFSETS, FL_SHIFT_SCORED); i++) {
        const int offset = i * FL_SHIFT_SCORED + slice;
        const int32_t score = offset < FL_SHIFT_OFFSETS ? args->scores[offset] : 0;
        const struct fl_shift_survey own = {offset, score, score / FL_SHIFT_OFFSETS, 0, 0};
        all = fl_shift_join(all, own);
    }
    for (int i = slice; i < args->level.blocks.width * args->level.blocks.height;
         i += FL_SHIFT_SCORED) {
        all.steepness += args->steepness[i];
        all.uneven += args->steepness[i] > 0;
    }
    return all;
}

/* A shift must also stand out from the rest by more than chance. */
FL_INLINE void fl_shift_start(const struct fl_shift_search_args *args, struct fl_shift_survey all)
{
    const int blocks = args->level.blocks.width * args->level.blocks.height;
    if ((float)(all.highest - all.mean) < 0.3F * FL_SHIFT_DOUBLING * sqrtf((float)blocks))
        all.best = FL_SHIFT_OFFSETS / 2;

    const int dx = FL_SHIFT_RANGE - all.best % FL_SHIFT_SPAN,
              dy = FL_SHIFT_RANGE - all.best / FL_SHIFT_SPAN;
    const struct fl_shift_belief start = {
        {(float)dx * args->level.scale, (float)dy * args->level.scale}, {0, 0, 0}};
    args->estimate->now = start;
    args->estimate->steep = all.steepness / FL_MAX(all.uneven, 1) + FL_SHIFT_STEEP;
    args->estimate->has_structure = false;
}

FL_INLINE void fl_shift_choose(const struct fl_shift_search_args *args, struct fl_group group,
                               struct fl_shift_choose_scratch *scratch)
{
    const int first = group.x * FL_SHIFT_SCORED;
    FL_GROUP_FOR_GRID (group, slice, FL_SHIFT_SCORED, i, FL_SHIFT_SCORED)
        scratch->scores[slice][i] =
            fl_shift_score(args, FL_MIN(first + i, FL_SHIFT_OFFSETS - 1), slice);
    FL_GROUP_BARRIER();
    FL_GROUP_FOR (group, i, FL_SHIFT_SCORED) {
        int32_t score = 0;
        FL_UNROLL
        for (int slice = 0; slice < FL_SHIFT_SCORED; slice++)
            score += scratch->scores[slice][i];
        if (first + i < FL_SHIFT_OFFSETS)
            args->scores[first + i] = score;
    }
    if (!fl_group_is_last(group, args->done))
        return;

    FL_GROUP_FOR (group, slice, FL_SHIFT_SCORED)
        scratch->surveys[slice] = fl_shift_survey_of(args, slice);
    FL_GROUP_BARRIER();
    FL_GROUP_ALONE () {
        struct fl_shift_survey all = scratch->surveys[0];
        FL_UNROLL
        for (int slice = 1; slice < FL_SHIFT_SCORED; slice++)
            all = fl_shift_join(all, scratch->surveys[slice]);
        fl_shift_start(args, all);
    }
}

#endif
