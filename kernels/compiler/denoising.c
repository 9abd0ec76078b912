#include "kernels/compiler/denoising.h"

#include "kernels/ops/row_quantile.h"

const float *fl_noise_estimate(struct fl_builder *builder, fl_frame_hook *hook)
{
    float estimates[FL_GRID_QUANTITIES][FL_GRID_ESTIMATES] = {0};
    for (int i = FL_GRID_CELLS; i < FL_GRID_ESTIMATES; i++)
        estimates[FL_GRID_GAIN][i] = INFINITY;

    struct fl_grid_estimate_args grid = {fl_builder_settle(builder), .shape = builder->shape};
    grid.voids = fl_builder_void_planes(builder);
    grid.estimates = fl_builder_memory(builder, estimates, sizeof estimates);
    fl_builder_job(builder, (struct fl_job_spec){FL_KERNEL_each,
                                                 FL_OP_grid_estimate,
                                                 {FL_GRID_SIDE, FL_GRID_SIDE},
                                                 FL_ARGS(grid),
                                                 .hook = hook});

    struct fl_row_quantile_args count = {
        grid.estimates, FL_GRID_ESTIMATES, 1, {{0, FL_GRID_ESTIMATES}}};
    count.results = fl_builder_memory(builder, NULL, FL_GRID_QUANTITIES * sizeof(float));
    fl_builder_job(builder,
                   (struct fl_job_spec){FL_KERNEL_row_quantile, .extent = {1, FL_GRID_QUANTITIES},
                                        FL_ARGS(count)});
    return count.results;
}

struct fl_noise fl_noise_choose(struct fl_builder *builder, struct fl_noise_spec spec,
                                const float *medians)
{
    struct fl_noise_model model;
    if (!builder->keeps_noise || !fl_calibration_noise(&builder->recipe->calibration, &model))
        model = (struct fl_noise_model){NAN, 0};
    const double gain = isnan(spec.gain) ? model.gain : spec.gain;
    const double read_noise = isnan(spec.read_noise) ? model.read_noise : spec.read_noise;

    struct fl_noise noise = {.floor = (float)FL_MIN(read_noise * read_noise, FLT_MAX)};
    if (isnan(gain)) {
        medians = medians ? medians : fl_noise_estimate(builder, NULL);
        noise.gain = medians ? &medians[FL_GRID_GAIN] : NULL;
    } else {
        const float rounded = (float)FL_MIN(gain, FLT_MAX);
        noise.gain = fl_builder_memory(builder, &rounded, sizeof rounded);
    }
    return noise;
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
 * `temporal` and `bilateral` measure differences in standard deviations of the local noise. One
 * setting therefore suits both bone and air, at any dose:
 *
 *     variance = noise_gain * level + read_noise ^ 2
 *
 * Each of the two numbers comes from the first of these that has it:
 *
 * 1. The stage's options `noise_gain` and `read_noise`.
 * 2. The [calibration](calibration.md), while the pixels are still counts. They are not after a
 *    filter, `gain scale=`, `normalize`, `bin` or a digital gain.
 * 3. The frame itself. `noise_gain` is then a median over 1024 cells of 4 x 4 pixels, and
 *    `read_noise` is 0.
 *
 * Both stages need pixels that are proportional to the dose, so put them after `offset` and
 * before `log`. They assume white noise. A scintillator's blur correlates the noise of
 * neighbours, which `temporal` takes for motion. If too much noise remains, raise its `still`
 * and `moving` together.
 */
