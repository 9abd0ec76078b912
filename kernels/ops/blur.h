/* A large separable blur in integers. Its sums are exact, so their order is free: the CPU, the
 * plain GPU kernel and the tensor cores each add as suits them, and get the same bits.
 *
 * A pixel becomes a code of 24 bits, in units of a power of two that just fits the frame's largest
 * magnitude. Weights have 16 bits, and add up to a power of two. Each of the two sweeps, across and
 * down, rounds its sums back to codes. */
#ifndef FL_KERNELS_OPS_BLUR_H
#define FL_KERNELS_OPS_BLUR_H

#include <string.h>

#include "kernels/ops/job.h"
#include "kernels/ops/lanes.h"

enum {
    FL_BLUR_CODE_BYTES = 3,
    FL_BLUR_WEIGHT_BYTES = 2,
    FL_BLUR_ZERO = 1 << 23, /* the code of 0: codes have no sign, so neither have their bytes */
    FL_BLUR_TILE = 16,      /* the side of a tensor core's matrices */
};

/* One job each, in this order, and always for the whole frame. */
enum fl_blur_phase {
    FL_BLUR_MEASURE,
    FL_BLUR_ACROSS,
    FL_BLUR_DOWN,
    FL_BLUR_PHASES,
};

/* The bits of the largest magnitude. */
struct fl_blur_peak {
    uint32_t sought; /* 0 between frames */
    /* The GPU's: a copy for the sweeps, and a count of blocks that is 0 between launches. */
    uint32_t found, done;
};

struct fl_blur_args {
    enum fl_blur_phase phase;
    struct fl_shape shape;
    int32_t radius;
    int32_t shift; /* the weights add up to 1 << shift */
    bool zero_border;

    const float *from;
    /* Planes whose height is rounded up to whole tiles. */
    int32_t *codes;
    float *to;

    struct fl_blur_peak *peak;
    const uint32_t *weights; /* by distance from the centre */
    /* For the tensor cores, or NULL to do without: the band of the weights' matrix, as
     * [tile][byte][result][tap]. The first tap lies FL_BLUR_MARGIN before the first result. */
    const uint8_t *band;
    bool insists;            /* on that band, even on a GPU that only emulates them */
    const uint32_t *only_if; /* the job's, for the GPU */
};

#define FL_BLUR_MARGIN(radius) FL_ROUND_UP(radius, FL_BLUR_TILE)
#define FL_BLUR_BAND_TILES(radius) (2 * FL_BLUR_MARGIN(radius) / FL_BLUR_TILE + 1)

/* 2 to the power of `sign` times that of a code's unit. Neither is denormal. */
FL_INLINE float fl_blur_unit(uint32_t peak, int sign)
{
    const int power = FL_MAX((int)(peak >> 23), 23) - 149;
    const uint32_t bits = (uint32_t)(127 + sign * power) << 23;
    float unit;
    memcpy(&unit, &bits, sizeof unit);
    return unit;
}

FL_INLINE fl_ints fl_blur_encode(fl_lanes x, float per_unit)
{
    const float most = FL_BLUR_ZERO - 1;
    return fl_to_int(fl_round(fl_clamp(x * per_unit, -most, most))) + (int32_t)FL_BLUR_ZERO;
}

#endif
