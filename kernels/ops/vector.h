/* Vectors of two floats, and symmetric matrices for them. */
#ifndef FL_KERNELS_OPS_VECTOR_H
#define FL_KERNELS_OPS_VECTOR_H

#include "kernels/ops/lanes.h"

struct fl_vector {
    float x, y;
};

struct fl_symmetric {
    float xx, xy, yy;
};

FL_INLINE float fl_vector_dot(struct fl_vector a, struct fl_vector b)
{
    return a.x * b.x + a.y * b.y;
}

FL_INLINE void fl_symmetric_add_product(struct fl_symmetric *sum, struct fl_vector a,
                                        struct fl_vector b, float factor)
{
    sum->xx += factor * (a.x * b.x);
    sum->xy += factor * (a.x * b.y + a.y * b.x) / 2;
    sum->yy += factor * (a.y * b.y);
}

FL_INLINE struct fl_symmetric fl_symmetric_add(struct fl_symmetric a, struct fl_symmetric b,
                                               float factor)
{
    const struct fl_symmetric sum = {a.xx + factor * b.xx, a.xy + factor * b.xy,
                                     a.yy + factor * b.yy};
    return sum;
}

FL_INLINE struct fl_vector fl_symmetric_times(struct fl_symmetric m, struct fl_vector v)
{
    const struct fl_vector product = {m.xx * v.x + m.xy * v.y, m.xy * v.x + m.yy * v.y};
    return product;
}

/* For an m without negative eigenvalues. It is given a little more, so that it has an inverse. */
FL_INLINE struct fl_vector fl_symmetric_solve(struct fl_symmetric m, struct fl_vector v)
{
    const double more = 1e-5 * (m.xx + m.yy) + 1e-20, xx = m.xx + more, yy = m.yy + more;
    const double determinant = xx * yy - (double)m.xy * m.xy;
    const struct fl_vector solution = {(float)((yy * v.x - (double)m.xy * v.y) / determinant),
                                       (float)((xx * v.y - (double)m.xy * v.x) / determinant)};
    return solution;
}

/* The unit eigenvector of the larger eigenvalue. */
FL_INLINE struct fl_vector fl_symmetric_axis(struct fl_symmetric m)
{
    const float half = (m.xx - m.yy) / 2,
                longer = sqrtf(half * half + m.xy * m.xy) + fabsf(half) + 1e-10F;
    const float x = half >= 0 ? longer : m.xy, y = half >= 0 ? m.xy : longer;
    const float length = sqrtf(x * x + y * y);
    const struct fl_vector axis = {x / length, y / length};
    return axis;
}

#endif
