/* Statistics of a region of a plane, with its exact k-th largest value.
 *
 * The plane holds samples: finite values, or one of the two below for a pixel that is left out.
 * The sum is in double and in a fixed order, so that both back ends get the same bits:
 *  - in a row, column x goes to partial sum (x - left) mod 128, with `left` rounded down to 4;
 *  - of the rows, row i goes to partial sum i mod 128;
 *  - partial sums are added as a tree: neighbours, then neighbouring pairs, and so on. */
#ifndef FL_KERNELS_OPS_FIELD_H
#define FL_KERNELS_OPS_FIELD_H

#include <string.h>

#include "kernels/ops/job.h"
#include "kernels/ops/lanes.h"

#define FL_SAMPLE_BAD (-INFINITY)
#define FL_SAMPLE_SATURATED INFINITY

enum {
    FL_FIELD_PARTIALS = 128,
    FL_FIELD_MAX_LARGEST = 32,
    /* The k-th largest is found digit by digit, from the top, in three rounds. */
    FL_FIELD_DIGIT_BITS = 11,
    FL_FIELD_BINS = 1 << FL_FIELD_DIGIT_BITS,
    FL_FIELD_ROUNDS = 3,
};

struct fl_field_totals {
    double sum;
    float min, max;
    uint32_t count, saturated;
};

struct fl_field_result {
    struct fl_field_totals totals;
    /* These hold if `count` reaches k. `largest` is in no order, and only for k up to 32. */
    float kth;
    float largest[FL_FIELD_MAX_LARGEST];
};

/* The GPU's working memory. The counts are 0 between frames. */
struct fl_field_search {
    /* After each round: the value sought is number `rank` among the keys that start with `prefix`.
     */
    struct fl_field_range {
        uint32_t prefix, rank;
    } ranges[FL_FIELD_ROUNDS];
    uint32_t gathered, blocks_done;
    uint32_t bins[FL_FIELD_ROUNDS][FL_FIELD_BINS];
};

struct fl_field_args {
    const float *samples;
    int32_t pitch;
    struct fl_rect region; /* within the plane, and not empty */
    uint32_t k;
    /* With a k of 0, the value sought is the least one that at least this share of the samples
     * does not exceed: a percentile by nearest rank. */
    double share;

    struct fl_field_totals *rows;
    float *peaks; /* FL_FIELD_PARTIALS a row: maxima of parts of it, to pass over dull ones */
    struct fl_field_search *search;
    struct fl_field_result *result;
};

/* From below, and from 1, of the least of `count` samples that this share of them does not exceed.
 */
FL_INLINE uint32_t fl_nearest_rank(double share, uint32_t count)
{
    const uint32_t rank = (uint32_t)ceil(share * count);
    return FL_CLAMP(rank, FL_MIN(count, 1), count);
}

/* From the top, of the value sought among `count` samples. */
FL_INLINE uint32_t fl_field_rank(const struct fl_field_args *args, uint32_t count)
{
    return args->k ? args->k : count + 1 - fl_nearest_rank(args->share, count);
}

/* Keys are in the order of their floats. */
FL_INLINE uint32_t fl_field_key(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits >> 31 ? ~bits : bits | 0x80000000U;
}

FL_INLINE float fl_field_value(uint32_t key)
{
    const uint32_t bits = key >> 31 ? key & 0x7fffffffU : ~key;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The bits below a round's digit. The last two digits share a bit, which is harmless. */
FL_INLINE int fl_field_shift(int round)
{
    return FL_MAX(32 - FL_FIELD_DIGIT_BITS * (round + 1), 0);
}

FL_INLINE uint32_t fl_field_digit(uint32_t key, int round)
{
    return key >> fl_field_shift(round) & (FL_FIELD_BINS - 1);
}

/* The largest key that is still in the running when `round` begins. The least is `prefix`. */
FL_INLINE uint32_t fl_field_ceiling(uint32_t prefix, int round)
{
    return round ? prefix | ((1U << fl_field_shift(round - 1)) - 1) : UINT32_MAX;
}

FL_INLINE struct fl_field_totals fl_field_nothing(void)
{
    const struct fl_field_totals nothing = {0, INFINITY, -INFINITY, 0, 0};
    return nothing;
}

FL_INLINE struct fl_field_totals fl_field_join(struct fl_field_totals a, struct fl_field_totals b)
{
    a.sum += b.sum;
    a.min = FL_MIN(a.min, b.min);
    a.max = FL_MAX(a.max, b.max);
    a.count += b.count;
    a.saturated += b.saturated;
    return a;
}

#endif
