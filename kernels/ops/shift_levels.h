/* For kernels/ops/shift.h: what its jobs share, and the reduced images that they work on. In those,
 * NaN stands for no data. */
#ifndef FL_KERNELS_OPS_SHIFT_LEVELS_H
#define FL_KERNELS_OPS_SHIFT_LEVELS_H

#include "kernels/ops/group.h"
#include "kernels/ops/stored.h"
#include "kernels/ops/vector.h"

enum {
    FL_SHIFT_BLOCK = 8,
    FL_SHIFT_TILE = 4,    /* blocks each way, that one group measures */
    FL_SHIFT_MARGIN = 16, /* of no data around a level, beyond its whole tiles */
    FL_SHIFT_REDUCED_WIDTH = 32,
    FL_SHIFT_REDUCED_HEIGHT = 8, /* what one group makes of a level */
    FL_SHIFT_NODE_BLOCKS = 2,    /* of the finest level, between the nodes of a field */
    FL_SHIFT_WINDOW_BLOCKS = 3   /* of any level: the radius from which a node learns */
};

/* Nearly 127 + log2(x), for an x that is not negative; and the way back. */
FL_INLINE float fl_shift_log(float x)
{
    int32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return (float)bits * 0x1p-23F;
}

FL_INLINE float fl_shift_exp(float logarithm)
{
    const int32_t bits = (int32_t)(logarithm * 0x1p23F);
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* A block's weighted equations, in its level's pixels; or a sum of them. With g for the kept
 * image's gradient: */
struct fl_shift_terms {
    struct fl_vector pull;        /* g times the difference of the images */
    struct fl_symmetric variance; /* of `pull` */
    struct fl_symmetric own;      /* g times g, which noise adds to */
    struct fl_symmetric shared;   /* g times the live gradient, which it does not */
    float say, misfit; /* a weight; and that times the fl_shift_log() of a pixel's misfit */
    float is_steep;    /* 1 if it lies at an edge that may be a blade's */
    float is_fixed;    /* 1 if the block matches far better where it is */
};

FL_INLINE struct fl_shift_terms fl_shift_no_terms(void)
{
    const struct fl_shift_terms none = {{0, 0}, {0, 0, 0}, {0, 0, 0}, {0, 0, 0}, 0, 0, 0, 0};
    return none;
}

enum {
    FL_SHIFT_TERMS = sizeof(struct fl_shift_terms) / sizeof(float)
};

struct fl_shift_belief {
    struct fl_vector shift;
    struct fl_symmetric certainty; /* the inverse of its covariance */
};

struct fl_shift_estimate {
    struct fl_shift_belief now, coarser; /* the latter as the levels before this one left it */
    float usual_misfit; /* of a pixel: the geometric mean over the blocks, as of the last step */
    int32_t steep;      /* the steepness from which an edge may be a blade's */
    bool has_structure; /* the images share some, beyond any doubt */
};

/* The whole frame's shift, and what a smooth field adds to it. */
struct fl_shift_field {
    struct fl_shift_estimate *estimate;
    struct fl_vector *nodes; /* NULL while there is no field. The first is at the frame's corner */
    int32_t columns;
    float density; /* nodes to a pixel */
};

struct fl_shift_level {
    float *live, *kept; /* at their first pixels, within the margin */
    struct fl_shift_terms *terms;
    struct fl_shape shape, blocks;
    int32_t pitch;
    float scale; /* the side of a pixel, in the frame's */
};

struct fl_shift_reduce_args {
    const float *live, *kept;
    const struct fl_stored_decision *decision; /* if not NULL, it has `kept` */
    struct fl_void_planes voids;               /* of `live` */
    struct fl_shape shape;
    int32_t pitch, step; /* 2 halves the images, and 1 only smooths them */
    struct fl_shift_level to;
};

FL_INLINE float fl_shift_tap(int step, int i)
{
    return step == 2 ? (i % 3 ? 0.375F : 0.125F) : i == 1 ? 0.5F : i == 3 ? 0 : 0.25F;
}

/* From the pixels that have data, if they have half of the weight. */
FL_INLINE float fl_shift_reduce_sparse(const struct fl_shift_reduce_args *args, const float *from,
                                       struct fl_void_planes voids, int left, int top)
{
    float sum = 0, weights = 0;
    FL_ROLLED
    for (int y = FL_MAX(top, 0); y < FL_MIN(top + 4, args->shape.height); y++) {
        FL_ROLLED
        for (int x = FL_MAX(left, 0); x < FL_MIN(left + 4, args->shape.width); x++) {
            const float value = from[y * args->pitch + x];
            const float weight =
                fl_shift_tap(args->step, x - left) * fl_shift_tap(args->step, y - top);
            if (!isnan(value) && !fl_void_at(voids, y * args->pitch + x)) {
                sum += weight * value;
                weights += weight;
            }
        }
    }
    return weights >= 0.5F ? sum / weights : NAN;
}

FL_INLINE float fl_shift_weigh(const float *first, int stride, const float *taps)
{
    return (taps[0] * first[0] + taps[1] * first[stride]) +
           (taps[2] * first[2 * stride] + taps[3] * first[3 * stride]);
}

FL_INLINE bool fl_shift_has_void(struct fl_void_planes voids, int corner, int pitch)
{
    int marks = 0;
    FL_UNROLL
    for (int i = 0; i < 4 * 4; i++)
        marks |= fl_void_at(voids, corner + i / 4 * pitch + i % 4);
    return marks;
}

FL_INLINE float fl_shift_reduce_one(const struct fl_shift_reduce_args *args, const float *from,
                                    struct fl_void_planes voids, int x, int y)
{
    const int left = x * args->step - 1, top = y * args->step - 1, step = args->step;
    const int corner = top * args->pitch + left;
    const float taps[4] = {fl_shift_tap(step, 0), fl_shift_tap(step, 1), fl_shift_tap(step, 2),
                           fl_shift_tap(step, 3)};
    float value = NAN;
    if (left >= 0 && top >= 0 && left + 4 <= args->shape.width && top + 4 <= args->shape.height &&
        !(voids.voids && fl_shift_has_void(voids, corner, args->pitch))) {
        float columns[4];
        FL_UNROLL
        for (int i = 0; i < 4; i++)
            columns[i] = fl_shift_weigh(from + corner + i, args->pitch, taps);
        value = fl_shift_weigh(columns, 1, taps);
    }
    if (isnan(value))
        value = fl_shift_reduce_sparse(args, from, voids, left, top);
    /* So that sums of squares stay finite. */
    return fabsf(value) < 1e15F ? value : NAN;
}

FL_INLINE void fl_shift_reduce(const struct fl_shift_reduce_args *args, struct fl_group group,
                               struct fl_no_scratch *scratch)
{
    (void)scratch;
    const struct fl_void_planes none = {0, 0, 0};
    const float *kept = args->decision ? args->decision->image : args->kept;
    FL_GROUP_FOR_GRID (group, row, FL_SHIFT_REDUCED_HEIGHT, column, FL_SHIFT_REDUCED_WIDTH) {
        const int x = group.x * FL_SHIFT_REDUCED_WIDTH + column,
                  y = group.y * FL_SHIFT_REDUCED_HEIGHT + row;
        if (x < args->to.shape.width && y < args->to.shape.height) {
            const float of_live = fl_shift_reduce_one(args, args->live, args->voids, x, y);
            args->to.kept[y * args->to.pitch + x] = fl_shift_reduce_one(args, kept, none, x, y);
            args->to.live[y * args->to.pitch + x] = of_live;
        }
    }
}

#endif
