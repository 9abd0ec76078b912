/* Seeded random numbers (SplitMix64). Each use has a stream of its own, so that no option changes
 * what another draws. */
#ifndef FL_CLIENTS_SIM_RANDOM_H
#define FL_CLIENTS_SIM_RANDOM_H

#include <stdint.h>

struct fl_random {
    uint64_t state;
};

enum fl_random_stream {
    FL_RANDOM_ANATOMY,
    FL_RANDOM_DEFECTS,
    FL_RANDOM_OFFSET,
    FL_RANDOM_GAIN,
    FL_RANDOM_CURVATURE,
    FL_RANDOM_PHOTONS,
    FL_RANDOM_READ_NOISE,
};

static inline uint64_t fl_random_next(struct fl_random *random)
{
    uint64_t bits = random->state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* Returns a stream that is unrelated to `parent` and to those of other keys. */
static inline struct fl_random fl_random_branch(struct fl_random parent, uint64_t key)
{
    struct fl_random keyed = {fl_random_next(&parent) ^ key};
    return (struct fl_random){fl_random_next(&keyed)};
}

static inline struct fl_random fl_random_of(uint64_t seed, enum fl_random_stream stream)
{
    return fl_random_branch((struct fl_random){seed}, stream);
}

/* From 0 up to, but not including, `count`. */
static inline uint32_t fl_random_below(struct fl_random *random, uint32_t count)
{
    return (uint32_t)((fl_random_next(random) >> 32) * count >> 32);
}

static inline float fl_random_between(struct fl_random *random, float low, float high)
{
    return low + (high - low) * (float)(fl_random_next(random) >> 40) * 0x1p-24F;
}

#endif
