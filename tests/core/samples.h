/* Seeded frames and references, for the checks and the benchmark. */
#ifndef FL_TESTS_CORE_SAMPLES_H
#define FL_TESTS_CORE_SAMPLES_H

#include "kernels/calibration/calibration.h"

struct random {
    uint64_t state;
};

uint64_t random_bits(struct random *random);
/* From 0 to below the bound. */
int random_below(struct random *random, int bound);
double random_unit(struct random *random);

enum texture {
    TEXTURE_NOISE,   /* a ramp with noise, as a detector gives */
    TEXTURE_BITS,    /* any bit pattern: in floats NaN, infinities and denormals too */
    TEXTURE_EXTREME, /* only the type's ends, and zeros of both signs */
    TEXTURE_DARK,
    TEXTURE_SATURATED,
    TEXTURE_COUNT,
};

void sample_pixels(struct random *random, enum texture texture, enum fl_dtype dtype,
                   struct fl_shape shape, void *pixels);

/* A dark and a flat with a noise model, and one defect in a thousand pixels. */
struct fl_calibration sample_calibration(struct random *random, struct fl_shape shape);

/* Any subset of the references, with or without a noise model and further flats, with clusters of
 * defects and values that no detector gives. */
struct fl_calibration sample_hostile_calibration(struct random *random, struct fl_shape shape);

/* For set-up that a check cannot go on without. They exit with 1. */
void require(int rc, const struct fl_error *error);
void *require_memory(size_t bytes);

/* Gives a few patches of a frame all ones, or in float32 -1 or NaN. */
void sample_voids(struct random *random, enum fl_dtype dtype, struct fl_shape shape, void *pixels);

/* These two add the planes p and q, and a JUNGFRAU's pedestals and gains. */
void sample_planes(struct random *random, struct fl_shape shape,
                   struct fl_calibration *calibration);
void sample_jungfrau(struct random *random, struct fl_shape shape,
                     struct fl_calibration *calibration);

#endif
