/* For kernels/ops/shift.h: what its jobs share, and the reduced images that they work on. In those,
 * NaN stands for no data. */
#ifndef FL_KERNELS_OPS_SHIFT_LEVELS_H
#define FL_KERNELS_OPS_SHIFT_LEVELS_H

#include "kernels/ops/group.h"
#include "kernels/ops/stored.h"
#include "kernels/ops/vector.h"

enum {
    FL_SHIFT_BLOCK = 8,
    FL_SHIFT_TILE = 4,         /* blocks each way, that one group measures */
    FL_SHIFT_MARGIN = 16,      /* of no data around a level, beyond its whole tiles */
    FL_SHIFT_NODE_BLOCKS = 2,  /* of the finest level, between the nodes of a field */
    FL_SHIFT_WINDOW_BLOCKS = 3 /* of any level: the radius from which a node learns */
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

#endif
