#include "clients/sim/panel.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/common.h"
#include "clients/sim/noise.h"

/** reference: simulator The model of the panel
 *
 * For each pixel of frame n:
 *
 * ```
 * truth[n]   = sensitivity * blur(dose * transmission[n])
 * photons[n] = blur(Poisson(dose * transmission[n]))
 * lagged[n]  = photons[n] + sum over terms and k >= 0 of B * exp(-A * k) * photons[n - k]
 * s          = sensitivity * gain * lagged[n]
 * raw        = offset + s * (1 + bend * s / 65535) + read noise
 * ```
 *
 * `raw` is rounded and limited to 0..65535. Read noise is Gaussian. The gain of the good pixels
 * averages 1, and `--nonlinearity` is the standard deviation of `bend` among the pixels.
 * `--lag 0.7,0.02` leaves 2 % of the signal in the first dark frame.
 *
 * `--offset-spread` and `--gain-spread` are about the standard deviations of the two patterns. Each
 * pattern comes in equal parts from the pixel, its column, its read-out chip (128 columns of half
 * the height) and a smooth fall towards the corners. The blur is
 * [the scintillator's](#the-scintillator-mtf-and-nps). There is no scatter or row noise.
 */

#define FULL_SCALE 65535.0F

enum {
    CHIP_COLUMNS = 128, /* that share a read-out chip */
    NOISY_FACTOR = 12,
};

/* A fixed pattern with a standard deviation near 1: in equal parts from the pixel, its column, its
 * read-out chip, and a smooth fall towards the corners. */
static void draw_pattern(float *values, struct fl_shape shape, struct fl_random random)
{
    float columns[FL_MAX_SIDE], chips[2][FL_MAX_SIDE / CHIP_COLUMNS];
    fl_noise_normal(&random, columns, shape.width);
    for (int half = 0; half < 2; half++)
        fl_noise_normal(&random, chips[half], FL_COUNT(chips[half]));

    for (int32_t y = 0; y < shape.height; y++) {
        float *row = values + (size_t)y * shape.width;
        const float *chip = chips[2 * y >= shape.height];
        const float down = (float)(2 * y + 1) / (float)shape.height - 1;
        fl_noise_normal(&random, row, shape.width);
        for (int32_t x = 0; x < shape.width; x++) {
            const float across = (float)(2 * x + 1) / (float)shape.width - 1;
            const float fall = (2.0F / 3 - across * across - down * down) / 0.42F;
            row[x] = (row[x] + columns[x] + chip[x / CHIP_COLUMNS] + fall) / 2;
        }
    }
}

static int64_t pattern_seed(const struct fl_panel_spec *spec)
{
    return (int64_t)((uint64_t)spec->seed ^ spec->pattern);
}

static void make_offset(struct fl_panel *panel)
{
    const struct fl_panel_spec *spec = &panel->spec;
    draw_pattern(panel->offset, panel->shape, fl_random_of(pattern_seed(spec), FL_RANDOM_OFFSET));
    for (size_t i = 0; i < fl_shape_pixels(panel->shape); i++)
        panel->offset[i] = (float)(spec->offset + spec->offset_spread * panel->offset[i]);
}

static float response_of(enum fl_defect_class kind, struct fl_random *random)
{
    switch (kind) {
    case FL_DEFECT_NONE:
    case FL_DEFECT_NOISY:
        return 1;
    case FL_DEFECT_OVER:
        return fl_random_between(random, 1.6F, 2);
    case FL_DEFECT_UNDER:
        return fl_random_between(random, 0.2F, 0.45F);
    default:
        return 0;
    }
}

/* Good pixels average 1, so that a corrected frame has the level of the truth. */
static void make_gain(struct fl_panel *panel)
{
    const size_t pixels = fl_shape_pixels(panel->shape);
    struct fl_random random = fl_random_of(pattern_seed(&panel->spec), FL_RANDOM_GAIN);
    double sum = 0, good = 0;
    draw_pattern(panel->gain, panel->shape, fl_random_branch(random, 0));
    for (size_t i = 0; i < pixels; i++) {
        panel->gain[i] = expf((float)panel->spec.gain_spread * panel->gain[i]);
        sum += panel->classes[i] ? 0 : panel->gain[i];
        good += !panel->classes[i];
    }
    for (size_t i = 0; i < pixels; i++)
        panel->gain[i] *= (float)(good / sum) * response_of(panel->classes[i], &random);
}

static void make_curvature(struct fl_panel *panel)
{
    const size_t pixels = fl_shape_pixels(panel->shape);
    struct fl_random random = fl_random_of(panel->spec.seed, FL_RANDOM_CURVATURE);
    fl_noise_normal(&random, panel->curvature, pixels);
    for (size_t i = 0; i < pixels; i++)
        panel->curvature[i] *= (float)panel->spec.nonlinearity / FULL_SCALE;
}

static bool allocate(float **plane, struct fl_shape shape)
{
    *plane = calloc(fl_shape_pixels(shape), sizeof **plane);
    return *plane;
}

int fl_panel_create(struct fl_panel *panel, struct fl_shape shape, const struct fl_panel_spec *spec)
{
    panel->spec = *spec;
    panel->shape = shape;
    panel->classes = calloc(fl_shape_pixels(shape), 1);
    bool ok = panel->classes && allocate(&panel->offset, shape) && allocate(&panel->gain, shape) &&
              (spec->nonlinearity == 0 || allocate(&panel->curvature, shape));
    for (int term = 0; ok && term < spec->lag_terms; term++)
        ok = allocate(&panel->trapped[term], shape);
    if (!ok || fl_defects_plant(panel->classes, shape, spec->defects, spec->seed) < 0)
        return -ENOMEM;

    make_offset(panel);
    make_gain(panel);
    if (panel->curvature)
        make_curvature(panel);
    return 0;
}

void fl_panel_destroy(struct fl_panel *panel)
{
    free(panel->classes);
    free(panel->offset);
    free(panel->gain);
    free(panel->curvature);
    for (int term = 0; term < FL_MAX_LAG_TERMS; term++)
        free(panel->trapped[term]);
}

static void add_lag(struct fl_panel *panel, size_t start, float *photons)
{
    const struct fl_panel_spec *spec = &panel->spec;
    for (int term = 0; term < spec->lag_terms; term++) {
        const float kept = (float)exp(-spec->lag[term].rate);
        float *trapped = panel->trapped[term] + start;
        for (int32_t x = 0; x < panel->shape.width; x++) {
            const float charge = photons[x] + kept * trapped[x];
            trapped[x] = charge > 1e-12F ? charge : 0; /* subnormal numbers are slow */
        }
    }
    for (int term = 0; term < spec->lag_terms; term++) {
        const float share = (float)spec->lag[term].share;
        const float *trapped = panel->trapped[term] + start;
        for (int32_t x = 0; x < panel->shape.width; x++)
            photons[x] += share * trapped[x];
    }
}

static inline float level_of(const struct fl_panel *panel, size_t pixel, float photons)
{
    float signal = photons * (float)panel->spec.sensitivity * panel->gain[pixel];
    if (panel->curvature)
        signal *= 1 + panel->curvature[pixel] * FL_MIN(signal, FULL_SCALE);
    return panel->offset[pixel] + signal;
}

void fl_panel_read_row(struct fl_panel *panel, int32_t y, float *photons, const float *noise,
                       uint16_t *raw)
{
    const size_t start = (size_t)y * panel->shape.width;
    const float read_noise = (float)panel->spec.read_noise;
    add_lag(panel, start, photons);
    for (int32_t x = 0; x < panel->shape.width; x++) {
        const float factor = panel->classes[start + x] == FL_DEFECT_NOISY ? NOISY_FACTOR : 1;
        const float level =
            level_of(panel, start + x, photons[x]) + factor * read_noise * noise[x] + 0.5F;
        raw[x] = (uint16_t)FL_CLAMP(level, 0, FULL_SCALE);
    }
}

void fl_panel_ideal_image(const struct fl_panel *panel, float dose, float *image)
{
    for (size_t i = 0; i < fl_shape_pixels(panel->shape); i++) {
        const float level = level_of(panel, i, dose);
        image[i] = FL_CLAMP(level, 0, FULL_SCALE);
    }
}
