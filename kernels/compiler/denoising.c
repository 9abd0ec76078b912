#include "kernels/compiler/denoising.h"

#include <stdlib.h>

#include "kernels/ops/row_quantile.h"

/* What the frame need not tell. A gain of NaN is not known. */
static struct fl_noise_model known_model(const struct fl_builder *builder,
                                         struct fl_noise_spec spec)
{
    struct fl_noise_model model;
    if (!builder->keeps_noise || !fl_calibration_noise(&builder->recipe->calibration, &model))
        model = (struct fl_noise_model){NAN, 0, .electronic = FL_WHITE_NOISE};
    if (abs(builder->place.along) != 1) {
        model.quantum = fl_correlation_transposed(&model.quantum);
        model.electronic = fl_correlation_transposed(&model.electronic);
    }
    if (!isnan(spec.gain))
        model.gain = spec.gain;
    if (!isnan(spec.read_noise))
        model.read_noise = spec.read_noise;
    if (!isnan(spec.blur))
        model.quantum = fl_correlation_of_blur(spec.blur);
    return model;
}

static bool is_whole(const struct fl_noise_model *model)
{
    return !isnan(model->gain) && fl_correlation_is_known(&model->quantum);
}

const float *fl_noise_estimate(struct fl_builder *builder, struct fl_noise_spec spec,
                               fl_frame_hook *hook)
{
    const struct fl_noise_model model = known_model(builder, spec);
    const int quantities = is_whole(&model) ? FL_GRID_CHANGE + 1 : FL_GRID_QUANTITIES;
    float estimates[FL_GRID_QUANTITIES][FL_GRID_ESTIMATES] = {0};
    for (int i = FL_GRID_CELLS; i < FL_GRID_ESTIMATES; i++)
        estimates[FL_GRID_FINE][i] = estimates[FL_GRID_COARSE][i] = INFINITY;

    struct fl_grid_estimate_args grid = {fl_builder_settle(builder), .shape = builder->shape};
    grid.voids = fl_builder_void_planes(builder);
    grid.estimates = fl_builder_memory(builder, estimates, sizeof estimates);
    fl_builder_job(builder, (struct fl_job_spec){FL_KERNEL_each,
                                                 FL_OP_grid_estimate,
                                                 {FL_GRID_SIDE, FL_GRID_SIDE * quantities},
                                                 FL_ARGS(grid),
                                                 .hook = hook});

    struct fl_row_quantile_args count = {
        grid.estimates, FL_GRID_ESTIMATES, 1, {{0, FL_GRID_ESTIMATES}}};
    count.results = fl_builder_memory(builder, NULL, FL_GRID_QUANTITIES * sizeof(float));
    fl_builder_job(builder, (struct fl_job_spec){FL_KERNEL_row_quantile, .extent = {1, quantities},
                                                 FL_ARGS(count)});
    return count.results;
}

static float variance_of(const struct fl_noise_probe *probe,
                         const struct fl_correlation *correlation, double of_pixel)
{
    return (float)FL_MIN(of_pixel * fl_noise_probe_variance(probe, correlation), FLT_MAX);
}

static float floor_of(const struct fl_noise_probe *probe, const struct fl_noise_model *model)
{
    return variance_of(probe, &model->electronic, model->read_noise * model->read_noise);
}

static double variance_of_cell(int size, const struct fl_correlation *correlation)
{
    float weights[FL_GRID_WIDE_CELL];
    for (int i = 0; i < size; i++)
        weights[i] = (float)fl_grid_weight(i, size);
    struct fl_noise_probe probe = {0};
    fl_noise_probe_separable(&probe, weights, size, weights, size);
    return fl_noise_probe_variance(&probe, correlation);
}

/* No blur, and then from 0.28 to 1 pixel; more would leave too little for the grid to go by. Some
 * of any panel's noise is white, from its electronics and from aliasing. */
static struct fl_correlation listed_correlation(int index)
{
    const float white = 0.04F;
    struct fl_correlation correlation = fl_correlation_of_blur(index ? 0.24 + 0.04 * index : 0);
    for (int dy = 0; dy < FL_NOISE_DISTANCES; dy++)
        for (int dx = !dy; dx < FL_NOISE_DISTANCES; dx++)
            correlation.at[dy][dx] *= 1 - white;
    return correlation;
}

static const struct fl_noise *fit_to_frame(struct fl_builder *builder,
                                           const struct fl_noise_model *model, const float *medians,
                                           const struct fl_noise_probe *probes, int count)
{
    struct fl_noise_choices *choices = fl_builder_temporary(builder, count * sizeof *choices);
    if (!choices)
        return NULL;
    struct fl_noise_fit_args args = {medians, .scales = isnan(model->gain)};
    for (int blur = 0; blur < FL_NOISE_BLURS; blur++) {
        const struct fl_correlation quantum =
            fl_correlation_is_known(&model->quantum) ? model->quantum : listed_correlation(blur);
        const double coarse = variance_of_cell(FL_GRID_WIDE_CELL, &quantum);
        args.ratios[blur] = (float)(coarse / variance_of_cell(FL_GRID_CELL, &quantum));
        for (int i = 0; i < count; i++)
            choices[i].gains[blur] =
                variance_of(&probes[i], &quantum, args.scales ? 1 / coarse : model->gain);
    }
    for (int i = 0; i < count; i++)
        choices[i].floor = floor_of(&probes[i], model);

    args.choices = fl_builder_memory(builder, choices, count * sizeof *choices);
    args.results = fl_builder_memory(builder, NULL, count * sizeof *args.results);
    fl_builder_job(
        builder, (struct fl_job_spec){FL_KERNEL_each, FL_OP_noise_fit, {count, 1}, FL_ARGS(args)});
    return args.results;
}

const struct fl_noise *fl_noise_choose(struct fl_builder *builder, struct fl_noise_spec spec,
                                       const float *medians, const struct fl_noise_probe *probes,
                                       int count)
{
    const struct fl_noise_model model = known_model(builder, spec);
    if (!is_whole(&model))
        return fit_to_frame(builder, &model,
                            medians ? medians : fl_noise_estimate(builder, spec, NULL), probes,
                            count);

    struct fl_noise *noise = fl_builder_temporary(builder, count * sizeof *noise);
    if (!noise)
        return NULL;
    for (int i = 0; i < count; i++)
        noise[i] = (struct fl_noise){variance_of(&probes[i], &model.quantum, model.gain),
                                     floor_of(&probes[i], &model)};
    return fl_builder_memory(builder, noise, count * sizeof *noise);
}

float *fl_noise_offer_variances(struct fl_builder *builder)
{
    const struct fl_chain *chain = &builder->recipe->chain;
    int next = builder->link + 1;
    while (next < chain->count && chain->links[next].flags & FL_STAGE_OBSERVES)
        next++;
    if (next == chain->count || !(chain->links[next].flags & FL_STAGE_TAKES_VARIANCES))
        return NULL;
    float *plane = fl_builder_plane(builder, NULL);
    builder->variances = plane;
    return plane;
}

/** reference: stages The noise model
 *
 * The denoising stages measure differences in standard deviations of the local noise. One setting
 * therefore suits both bone and air, at any dose. A pixel's noise is
 *
 *     variance = noise_gain * level + read_noise ^ 2
 *
 * Each term has a spectrum of its own. A scintillator makes neighbours share the first, so that a
 * sum of pixels is several times noisier than white noise would make it. The stages allow for
 * that. Each part of the model comes from the first of these that has it:
 *
 * 1. The stage's options. `noise_blur` gives the first term the spectrum of a Gaussian blur, and 0
 *    makes it white.
 * 2. The [calibration](calibration.md#the-noises-spectrum), while the pixels are still counts.
 *    They are not after a filter, `gain scale=`, `normalize`, `bin` or a digital gain. A set of
 *    version 1 has no spectrum.
 * 3. The frame itself. In 1024 places, the stage takes second differences along the rows and down
 *    the columns, once over 4 x 4 pixels and once over 6 x 6. The ratio of their median squares
 *    gives `noise_blur`, up to 1, and the second of them `noise_gain`. 4 % of the noise is taken to
 *    be white, and `read_noise` to be 0.
 *
 * An estimate from the frame is good to about a fifth for a blur up to 0.7 pixels. It is too low
 * for a wider blur at a low dose, which leaves more noise, and too high where fine texture stands
 * far above the noise, which smooths more. A calibration has neither fault.
 *
 * The stages need pixels that are proportional to the dose, so put them after `offset` and before
 * `log`.
 */
