/* For stages that need a Gaussian: its weights, and the jobs of kernels/ops/blur.h, for a builder.
 */
#ifndef FL_KERNELS_COMPILER_BLURRING_H
#define FL_KERNELS_COMPILER_BLURRING_H

#include "kernels/compiler/builder.h"

/* Where its weights end, unless an option says otherwise. */
static inline int fl_gaussian_radius(double sigma)
{
    return (int)floor(4 * sigma + 0.5);
}

/* Gives the weights at the distances from 0 to `radius`. Both sides together add up to 1. */
void fl_gaussian_weights(double sigma, int radius, double *weights);

/* After a sum with such weights and a border of zeros: makes up for those beyond the frame. */
void fl_gaussian_renormalize(struct fl_builder *builder, const double *weights, int radius);

enum fl_blur_engine {
    FL_BLUR_AUTO,
    FL_BLUR_TENSOR,
    FL_BLUR_PLAIN,
};

struct fl_blur_spec {
    double sigma;
    int border; /* enum fl_border */
    int engine; /* enum fl_blur_engine */
};

/* The `sigma` option, for parameters that start with a `struct fl_blur_spec`. */
#define FL_BLUR_SIGMA_OPTION(start)                                                                \
    {                                                                                              \
        .name = "sigma", .help = "the standard deviation, in pixels", .type = FL_OPTION_NUMBER,    \
        .offset = offsetof(struct fl_blur_spec, sigma), .initial = (start), .min = 0.25, .max = 32 \
    }

/* Replaces the pixels with their blur. Returns a plane that holds them as they were. */
const float *fl_blur_emit(struct fl_builder *builder, const struct fl_blur_spec *spec);

#endif
