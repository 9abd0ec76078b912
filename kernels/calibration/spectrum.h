/* The spectrum of a detector's noise. It is kept as its Fourier transform, the correlation between
 * pixels, from which the noise of any weighted sum follows without a block size being fixed. */
#ifndef FL_KERNELS_CALIBRATION_SPECTRUM_H
#define FL_KERNELS_CALIBRATION_SPECTRUM_H

#include <stdbool.h>

enum {
    FL_NOISE_DISTANCES = 8
};

/* Of two pixels that lie [down][across] apart, either way. Farther ones share as much as the last,
 * which holds for the noise of rows and columns. All 0 if it is not known. */
struct fl_correlation {
    float at[FL_NOISE_DISTANCES][FL_NOISE_DISTANCES];
};

#define FL_WHITE_NOISE ((struct fl_correlation){{{1}}})

static inline bool fl_correlation_is_known(const struct fl_correlation *correlation)
{
    return correlation->at[0][0] > 0;
}

/* Of white noise after a Gaussian blur of `sigma` pixels, which may be 0. */
struct fl_correlation fl_correlation_of_blur(double sigma);
struct fl_correlation fl_correlation_transposed(const struct fl_correlation *correlation);

/* Stands for one or more weighted sums of pixels, whose variances are to be added up: by how much
 * the covariance at each distance counts in that. It starts out zeroed. */
struct fl_noise_probe {
    double at[FL_NOISE_DISTANCES][FL_NOISE_DISTANCES];
};

#define FL_NOISE_OF_PIXEL ((struct fl_noise_probe){{{1}}})

/* Adds the sum with these weights, row after row. It takes (width x height)^2 steps. */
void fl_noise_probe_kernel(struct fl_noise_probe *probe, const float *weights, int width,
                           int height);
/* Adds the sum with the weights along[x] * down[y]. */
void fl_noise_probe_separable(struct fl_noise_probe *probe, const float *along, int width,
                              const float *down, int height);

/* The probe's variance, where a pixel has one of 1. */
double fl_noise_probe_variance(const struct fl_noise_probe *probe,
                               const struct fl_correlation *correlation);

#endif
