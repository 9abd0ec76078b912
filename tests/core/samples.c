#include "tests/core/samples.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"

/* About that of TEXTURE_NOISE in 16 bits. */
#define NOISE_GAIN 40.0

void require(int rc, const struct fl_error *error)
{
    if (rc < 0) {
        fprintf(stderr, "%s\n", error->text);
        exit(1);
    }
}

void *require_memory(size_t bytes)
{
    void *memory = calloc(1, bytes + 1);
    if (!memory) {
        fputs("no memory\n", stderr);
        exit(1);
    }
    return memory;
}

/* SplitMix64. */
uint64_t random_bits(struct random *random)
{
    uint64_t z = random->state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

int random_below(struct random *random, int bound)
{
    return (int)(random_bits(random) % (uint64_t)bound);
}

double random_unit(struct random *random)
{
    return (double)(random_bits(random) >> 11) * 0x1p-53;
}

static double sample_value(struct random *random, enum texture texture, enum fl_dtype dtype,
                           double ramp)
{
    const double ends[] = {fl_dtype_min(dtype), fl_dtype_max(dtype), 0.0, -0.0};
    switch (texture) {
    case TEXTURE_NOISE:
        return FL_MIN(fl_dtype_max(dtype), 65535) * (0.1 + 0.4 * ramp + 0.05 * random_unit(random));
    case TEXTURE_EXTREME:
        return ends[random_below(random, FL_COUNT(ends))];
    case TEXTURE_SATURATED:
        return fl_dtype_max(dtype);
    default:
        return 0;
    }
}

void sample_pixels(struct random *random, enum texture texture, enum fl_dtype dtype,
                   struct fl_shape shape, void *pixels)
{
    const size_t size = fl_dtype_size(dtype);
    for (size_t i = 0; i < fl_shape_pixels(shape); i++) {
        const double value =
            sample_value(random, texture, dtype, (double)(i % shape.width) / shape.width);
        const float single = (float)value;
        uint64_t bits = 0;
        if (texture == TEXTURE_BITS)
            bits = random_bits(random);
        else if (dtype == FL_FLOAT32)
            memcpy(&bits, &single, sizeof single);
        else
            bits = (uint64_t)(int64_t)value;
        memcpy((char *)pixels + i * size, &bits, size);
    }
}

void sample_voids(struct random *random, enum fl_dtype dtype, struct fl_shape shape, void *pixels)
{
    const size_t size = fl_dtype_size(dtype);
    for (int patches = 1 + random_below(random, 4); patches; patches--) {
        const int left = random_below(random, shape.width),
                  top = random_below(random, shape.height);
        const int side = 1 + random_below(random, 12);
        const float values[] = {NAN, -1};
        const float *value = &values[random_below(random, FL_COUNT(values))];
        for (int y = top; y < FL_MIN(top + side, shape.height); y++) {
            for (int x = left; x < FL_MIN(left + side, shape.width); x++) {
                char *pixel = (char *)pixels + ((size_t)y * shape.width + x) * size;
                if (dtype == FL_FLOAT32)
                    memcpy(pixel, value, size);
                else
                    memset(pixel, 0xff, size);
            }
        }
    }
}

static struct fl_reference *reference_of(enum fl_reference_kind kind, struct fl_shape shape,
                                         const float *values)
{
    struct fl_error error;
    struct fl_reference *reference = NULL;
    require(fl_reference_create(&reference, kind, shape, true, &error), &error);
    for (size_t i = 0; i < fl_shape_pixels(shape); i++) {
        if (reference->set)
            reference->set[i] = values[i] != 0;
        else
            reference->values[i] = values[i];
    }
    fl_reference_sum_up(reference);
    return reference;
}

/* As if it was measured from frames whose variance is `noise_gain` times their level. */
static void give_noise(struct fl_reference *reference, double noise_gain)
{
    reference->noise = (struct fl_noise_point){reference->mean, noise_gain * fabs(reference->mean)};
    for (size_t i = 0; reference->variances && i < fl_shape_pixels(reference->shape); i++)
        reference->variances[i] = (float)FL_MIN(reference->noise.variance, FLT_MAX);
}

/* A flat joins those that are there. */
static void put(struct fl_calibration *calibration, enum fl_reference_kind kind,
                struct fl_shape shape, const float *values, double noise_gain)
{
    struct fl_error error;
    struct fl_reference *reference = reference_of(kind, shape, values);
    give_noise(reference, noise_gain);
    require(
        (kind == FL_FLAT ? fl_calibration_add : fl_calibration_put)(calibration, reference, &error),
        &error);
    fl_reference_release(reference);
}

static void fill(struct random *random, float *values, struct fl_shape shape, double least,
                 double spread)
{
    for (size_t i = 0; i < fl_shape_pixels(shape); i++)
        values[i] = (float)(least + spread * random_unit(random));
}

static void scatter(struct random *random, float *values, struct fl_shape shape, int one_in)
{
    for (size_t i = 0; i < fl_shape_pixels(shape); i++)
        values[i] = (float)(random_below(random, one_in) == 0);
}

static void add_cluster(struct random *random, float *values, struct fl_shape shape)
{
    const int left = random_below(random, shape.width), top = random_below(random, shape.height);
    const int side = 1 + random_below(random, 10);
    for (int y = top; y < FL_MIN(top + side, shape.height); y++)
        for (int x = left; x < FL_MIN(left + side, shape.width); x++)
            values[(size_t)y * shape.width + x] = 1;
}

/* Leaves at most three in each cell of 4 x 4, which a compiled pass still repairs by itself. */
static void thin_out(float *values, struct fl_shape shape)
{
    for (int top = 0; top < shape.height; top += 4) {
        for (int left = 0; left < shape.width; left += 4) {
            int count = 0;
            for (int y = top; y < FL_MIN(top + 4, shape.height); y++)
                for (int x = left; x < FL_MIN(left + 4, shape.width); x++)
                    if (values[(size_t)y * shape.width + x] != 0 && ++count > 3)
                        values[(size_t)y * shape.width + x] = 0;
        }
    }
}

struct fl_calibration sample_calibration(struct random *random, struct fl_shape shape)
{
    struct fl_calibration calibration = {0};
    float *values = require_memory(fl_shape_pixels(shape) * sizeof *values);
    fill(random, values, shape, 90, 20);
    put(&calibration, FL_DARK, shape, values, NOISE_GAIN);
    fill(random, values, shape, 27000, 6000);
    put(&calibration, FL_FLAT, shape, values, NOISE_GAIN);
    scatter(random, values, shape, 1000);
    put(&calibration, FL_DEFECTS, shape, values, NOISE_GAIN);
    free(values);
    return calibration;
}

struct fl_calibration sample_hostile_calibration(struct random *random, struct fl_shape shape)
{
    static const double levels[] = {[FL_DARK] = 100, [FL_FLAT] = 30000, [FL_GAIN] = 1};
    struct fl_calibration calibration = {0};
    float *values = require_memory(fl_shape_pixels(shape) * sizeof *values);
    const double noise_gain = random_below(random, 2) ? 0 : 2 * NOISE_GAIN * random_unit(random);

    for (int kind = 0; kind <= FL_MASK; kind++) {
        if (random_below(random, 4) < (kind == FL_GAIN ? 3 : 1))
            continue;
        if (fl_reference_is_set(kind)) {
            scatter(random, values, shape, 2 + random_below(random, 60));
            for (int i = 0; i < 3; i++)
                add_cluster(random, values, shape);
            if (kind == FL_DEFECTS && random_below(random, 2))
                thin_out(values, shape);
        } else if (random_below(random, 5) == 0) {
            sample_pixels(random, TEXTURE_BITS, FL_FLOAT32, shape, values);
        } else {
            fill(random, values, shape, 0.8 * levels[kind], 0.4 * levels[kind]);
        }
        put(&calibration, kind, shape, values, noise_gain);
    }

    /* Dimmer flats, whose spreads overlap, so that some pixels' curves do not rise. */
    const bool curved = calibration.references[FL_FLAT] && random_below(random, 3) == 0;
    double level = levels[FL_FLAT];
    for (int more = curved ? 1 + random_below(random, FL_MAX_FLATS - 1) : 0; more > 0; more--) {
        level *= 0.65;
        fill(random, values, shape, 0.75 * level, 0.5 * level);
        put(&calibration, FL_FLAT, shape, values, noise_gain);
    }
    free(values);
    return calibration;
}

/* A layer for each level, and at times any bits at all. */
static void put_layers(struct random *random, struct fl_calibration *calibration, const char *name,
                       struct fl_shape shape, const double *levels)
{
    struct fl_error error;
    struct fl_reference *reference = NULL;
    const int kind = fl_reference_kind_of(name, &error);
    require(kind, &error);
    require(fl_reference_create(&reference, kind, shape, false, &error), &error);
    snprintf(reference->name, sizeof reference->name, "%s", name);
    for (int layer = 0; layer < fl_reference_layers(kind); layer++) {
        float *values = reference->values + layer * fl_shape_pixels(shape);
        fill(random, values, shape, 0.9 * levels[layer], 0.2 * levels[layer]);
        if (random_below(random, 12) == 0)
            sample_pixels(random, TEXTURE_BITS, FL_FLOAT32, shape, values);
    }
    fl_reference_sum_up(reference);
    require(fl_calibration_put(calibration, reference, &error), &error);
    fl_reference_release(reference);
}

void sample_planes(struct random *random, struct fl_shape shape, struct fl_calibration *calibration)
{
    put_layers(random, calibration, "plane:p", shape, (double[FL_JUNGFRAU_GAINS]){100});
    put_layers(random, calibration, "plane:q", shape, (double[FL_JUNGFRAU_GAINS]){1});
}

void sample_jungfrau(struct random *random, struct fl_shape shape,
                     struct fl_calibration *calibration)
{
    const double in_g2 = random_below(random, 4) ? 15000 : NAN;
    put_layers(random, calibration, "jungfrau-pedestal", shape, (double[]){3000, 14000, in_g2});
    put_layers(random, calibration, "jungfrau-gain", shape, (double[]){41, -1.4, -0.11});
}
