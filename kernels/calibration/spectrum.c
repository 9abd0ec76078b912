#include "kernels/calibration/spectrum.h"

#include <math.h>
#include <stdlib.h>

#include "base/common.h"

/* Of white noise's variance. The errors of a measured correlation are of this size, and could make
 * a variance negative at frequencies that a blur has emptied. */
#define LEAST_VARIANCE 1e-3

struct fl_correlation fl_correlation_of_blur(double sigma)
{
    if (sigma < 0.1)
        return FL_WHITE_NOISE;
    const int radius = (int)ceil(4 * sigma) + FL_NOISE_DISTANCES;
    double line[FL_NOISE_DISTANCES] = {0};
    for (int d = 0; d < FL_NOISE_DISTANCES; d++)
        for (int i = -radius; i <= radius; i++)
            line[d] += exp(-(i * i + (i + d) * (i + d)) / (2 * sigma * sigma));

    struct fl_correlation correlation;
    for (int dy = 0; dy < FL_NOISE_DISTANCES; dy++)
        for (int dx = 0; dx < FL_NOISE_DISTANCES; dx++)
            correlation.at[dy][dx] = (float)(line[dx] * line[dy] / (line[0] * line[0]));
    return correlation;
}

struct fl_correlation fl_correlation_transposed(const struct fl_correlation *correlation)
{
    struct fl_correlation transposed;
    for (int dy = 0; dy < FL_NOISE_DISTANCES; dy++)
        for (int dx = 0; dx < FL_NOISE_DISTANCES; dx++)
            transposed.at[dx][dy] = correlation->at[dy][dx];
    return transposed;
}

static int distance(int a, int b)
{
    return FL_MIN(abs(a - b), FL_NOISE_DISTANCES - 1);
}

void fl_noise_probe_kernel(struct fl_noise_probe *probe, const float *weights, int width,
                           int height)
{
    for (int i = 0; i < width * height; i++)
        for (int j = 0; j < width * height; j++)
            probe->at[distance(i / width, j / width)][distance(i % width, j % width)] +=
                (double)weights[i] * weights[j];
}

void fl_noise_probe_separable(struct fl_noise_probe *probe, const float *along, int width,
                              const float *down, int height)
{
    struct fl_noise_probe row = {0}, column = {0};
    fl_noise_probe_kernel(&row, along, width, 1);
    fl_noise_probe_kernel(&column, down, 1, height);
    for (int dy = 0; dy < FL_NOISE_DISTANCES; dy++)
        for (int dx = 0; dx < FL_NOISE_DISTANCES; dx++)
            probe->at[dy][dx] += row.at[0][dx] * column.at[dy][0];
}

double fl_noise_probe_variance(const struct fl_noise_probe *probe,
                               const struct fl_correlation *correlation)
{
    double variance = 0;
    for (int dy = 0; dy < FL_NOISE_DISTANCES; dy++)
        for (int dx = 0; dx < FL_NOISE_DISTANCES; dx++)
            variance += probe->at[dy][dx] * correlation->at[dy][dx];
    return fmax(variance, LEAST_VARIANCE * probe->at[0][0]);
}
