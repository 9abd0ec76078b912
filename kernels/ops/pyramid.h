/* The steps of a Laplacian pyramid whose bands are amplified.
 *
 * No band is stored. On the way back each level hands down only how much it changes the picture,
 * and the last step adds that to the input. So unit gains return the input exactly.
 *
 * Every filter goes down the columns first, then along the rows, and repeats the edge.
 *
 * A void is NaN, and so is a coarse pixel with nothing but voids under it. A pixel with data is
 * expanded from just those that it went into, so only the way up has to look. */
#ifndef FL_KERNELS_OPS_PYRAMID_H
#define FL_KERNELS_OPS_PYRAMID_H

#include "kernels/ops/job.h"
#include "kernels/ops/lanes.h"

enum {
    FL_PYRAMID_MAX_BANDS = 8,
    /* The steps that a GPU can take in one launch. */
    FL_PYRAMID_MAX_REDUCTIONS = 3,
    FL_PYRAMID_MAX_EXPANSIONS = 4,
    /* For the mean of the top, pixel i goes to partial sum i mod this, in double. Those are added
     * as a tree: neighbours, then neighbouring pairs, and so on. */
    FL_PYRAMID_PARTIALS = 1024,
};

/* Of a job's levels, the first is the fine one and the second the coarse one. */
enum fl_pyramid_step {
    FL_PYRAMID_REDUCE,   /* makes the coarse pixels; its items are their rows */
    FL_PYRAMID_COMPRESS, /* makes the change of the first level, as one item */
    FL_PYRAMID_EXPAND,   /* makes the fine change; its items are the coarse rows */
};

struct fl_pyramid_level {
    struct fl_shape shape;  /* half that of the level before, rounded up */
    float *pixels, *change; /* planes */
    float lift;             /* what its faint detail gets on top of `excess` */
};

struct fl_pyramid_args {
    enum fl_pyramid_step step;
    /* A small level is less work than a launch, so a GPU takes this many steps at once, between the
     * first level and that of this index. It is 0 in the jobs for the other steps among them. */
    int32_t span;
    struct fl_pyramid_level levels[FL_PYRAMID_MAX_EXPANSIONS + 1];
    float excess; /* the gain of all that is strong or coarse, less 1 */
    float knee;
    bool compresses; /* the last of those levels too; only with a span above 1 */
    bool last;       /* add the pixels to their change; only with a span of 1 */
    bool sparse;     /* there may be voids */
};

/* Leaves room for all the sums and gains. */
FL_INLINE float fl_pyramid_bound(float x)
{
    return fl_limit_lane(x, 1e30F);
}

FL_INLINE float fl_pyramid_weigh(float a, float b, float c, float d, float e)
{
    return (a + e) + (b + d) * 4 + c * 6;
}

FL_INLINE float fl_pyramid_term(float x)
{
    return isnan(x) ? 0 : fl_pyramid_bound(x);
}

/* `bounded` tells that the values need no fl_pyramid_bound(). Both flags are to be constants. */
FL_INLINE float fl_pyramid_reduce(bool sparse, bool bounded, float a, float b, float c, float d,
                                  float e)
{
    if (sparse)
        return fl_pyramid_weigh(fl_pyramid_term(a), fl_pyramid_term(b), fl_pyramid_term(c),
                                fl_pyramid_term(d), fl_pyramid_term(e)) /
               fl_pyramid_weigh(!isnan(a), !isnan(b), !isnan(c), !isnan(d), !isnan(e));
    if (bounded)
        return fl_pyramid_weigh(a, b, c, d, e) * (1.0F / 16);
    return fl_pyramid_weigh(fl_pyramid_bound(a), fl_pyramid_bound(b), fl_pyramid_bound(c),
                            fl_pyramid_bound(d), fl_pyramid_bound(e)) *
           (1.0F / 16);
}

/* The two fine pixels that a coarse one stands for. */
struct fl_pyramid_pair {
    float even, odd;
};

FL_INLINE struct fl_pyramid_pair fl_pyramid_expand(float before, float own, float after)
{
    const struct fl_pyramid_pair pair = {((before + after) + own * 6) * 0.125F,
                                         (own + after) * 0.5F};
    return pair;
}

/* `smooth` and `change` are the coarse level's, expanded. A strong edge gets the same gain in every
 * band as in the top, and so no halo. */
FL_INLINE float fl_pyramid_amplify(const struct fl_pyramid_args *args, float lift, float pixel,
                                   float smooth, float change)
{
    const float detail = fl_pyramid_bound(pixel) - smooth;
    change +=
        detail * (args->excess + lift * (args->knee * fl_inverse_lane(args->knee + fabsf(detail))));
    return args->last ? fl_limit_lane(pixel + change, FLT_MAX) : change;
}

FL_INLINE float fl_pyramid_compress(const struct fl_pyramid_args *args, float pixel, float mean)
{
    return (pixel - mean) * args->excess;
}

#endif
