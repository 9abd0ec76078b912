/* Photon noise and Gaussian noise. */
#ifndef FL_CLIENTS_SIM_NOISE_H
#define FL_CLIENTS_SIM_NOISE_H

#include <stddef.h>

#include "clients/sim/random.h"

/* Call this once, before the others. */
void fl_noise_prepare(void);

/* Draws values with a mean of 0 and a standard deviation of 1. */
void fl_noise_normal(struct fl_random *random, float *values, size_t count);

/* Draws a Poisson count for each mean. */
void fl_noise_poisson(struct fl_random *random, float *counts, const float *means, size_t count);

#endif
