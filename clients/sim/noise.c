#include "clients/sim/noise.h"

#include <math.h>

enum {
    BIN_BITS = 12,
    BINS = 1 << BIN_BITS,
    TAIL_BINS = 4,                /* at each end, too curved to interpolate */
    LEAST_LARGE = 6,              /* the mean from which a count is made from a normal value */
    MOST_SMALL = 4 * LEAST_LARGE, /* ends a search whose sum rounding keeps below 1 */
};

/* The inverse of the normal distribution, at the edges of equally likely bins. */
static float quantiles[BINS + 1];

static double quantile(double probability)
{
    const double tail = fmin(probability, 1 - probability);
    double z = sqrt(-2 * log(2 * tail));
    for (int i = 0; i < 4; i++) { /* Newton's method on the logarithm of the tail */
        const double beyond = erfc(z * M_SQRT1_2) / 2;
        z += log(beyond / tail) * beyond * sqrt(2 * M_PI) * exp(z * z / 2);
    }
    return probability < 0.5 ? -z : z;
}

void fl_noise_prepare(void)
{
    for (int edge = 1; edge < BINS; edge++)
        quantiles[edge] = (float)quantile((double)edge / BINS);
}

static double uniform_of(uint32_t bits)
{
    return (bits + 0.5) * 0x1p-32;
}

static inline float normal_of(uint32_t bits)
{
    const uint32_t bin = bits >> (32 - BIN_BITS);
    if (bin < TAIL_BINS || bin >= BINS - TAIL_BINS)
        return (float)quantile(uniform_of(bits));
    const float within = (float)(bits << BIN_BITS >> 8) * 0x1p-24F;
    return quantiles[bin] + within * (quantiles[bin + 1] - quantiles[bin]);
}

void fl_noise_normal(struct fl_random *random, float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = normal_of((uint32_t)fl_random_next(random));
}

static float small_count(float mean, uint32_t bits)
{
    const float wanted = (float)(bits >> 8) * 0x1p-24F;
    float term = expf(-mean), sum = term;
    int count = 0;
    while (sum <= wanted && count < MOST_SMALL) {
        term *= mean / (float)++count;
        sum += term;
    }
    return (float)count;
}

/* The Cornish-Fisher expansion of the Poisson distribution's inverse. */
static float large_count(float mean, uint32_t bits)
{
    const float z = normal_of(bits), square = z * z;
    const float deviation = sqrtf(mean), per_deviation = 1 / deviation;
    const float last_term = ((3 * square + 7) * square - 16) * (1.0F / 810) * per_deviation;
    const float count = mean + deviation * z + (square + 2) * (1.0F / 6) +
                        (last_term - z * (square + 2) * (1.0F / 72)) * per_deviation;
    return count > 0 ? (float)(int32_t)count : 0;
}

void fl_noise_poisson(struct fl_random *random, float *counts, const float *means, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const uint32_t bits = (uint32_t)fl_random_next(random);
        const float mean = means[i];
        counts[i] = mean >= LEAST_LARGE ? large_count(mean, bits)
                    : mean > 0          ? small_count(mean, bits)
                                        : 0;
    }
}
