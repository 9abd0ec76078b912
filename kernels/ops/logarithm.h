/* The natural logarithm and its inverse, from sums and products alone, so that every back end gives
 * the same bits. */
#ifndef FL_KERNELS_OPS_LOGARITHM_H
#define FL_KERNELS_OPS_LOGARITHM_H

#include "kernels/ops/lanes.h"

/* ln 2 in two parts. The first is so short that its product with an exponent is exact. */
#define FL_LN2_HEAD 0.693359375F
#define FL_LN2_TAIL (-2.12194440e-4F)

/* For x from FLT_MIN to FLT_MAX. */
FL_INLINE fl_lanes fl_ln(fl_lanes x)
{
    /* x = 2^exponent * (1 + f), with 1 + f between the roots of 1/2 and of 2. */
    const fl_ints shifted_exponent = (fl_bits(x) - 0x3f3504f3) & -0x800000;
    const fl_lanes exponent = fl_to_float(shifted_exponent >> 23);
    const fl_lanes f = fl_from_bits(fl_bits(x) - shifted_exponent) - 1.0F;

    /* (ln(1 + f) - f) / f^2, interpolated at that range's Chebyshev points. */
    fl_lanes p = f * 0.0878726551F - 0.14159647F;
    p = p * f + 0.148347868F;
    p = p * f - 0.165884885F;
    p = p * f + 0.199720497F;
    p = p * f - 0.250011477F;
    p = p * f + 0.333336706F;
    p = p * f - 0.499999971F;
    return (p * f * f + exponent * FL_LN2_TAIL + f) + exponent * FL_LN2_HEAD;
}

/* For x from -87 to 88. */
FL_INLINE fl_lanes fl_exponential(fl_lanes x)
{
    const fl_lanes exponent = fl_round(x * 1.44269504F);
    const fl_lanes r = (x - exponent * FL_LN2_HEAD) - exponent * FL_LN2_TAIL;

    fl_lanes p = r * (1.0F / 720) + 1.0F / 120;
    p = p * r + 1.0F / 24;
    p = p * r + 1.0F / 6;
    p = p * r + 0.5F;
    return (p * r * r + r + 1.0F) * fl_from_bits((fl_to_int(exponent) + 127) << 23);
}

#endif
