#include "clients/sim/simulator.h"

#include <errno.h>
#include <stdlib.h>

#include "base/common.h"
#include "clients/sim/noise.h"

int fl_simulator_create(struct fl_simulator *simulator, const struct fl_simulator_spec *spec,
                        struct fl_error *error)
{
    *simulator = (struct fl_simulator){.spec = *spec, .dose = spec->dose};
    fl_noise_prepare();
    simulator->scintillator = fl_scintillator_of(spec->panel.blur);
    simulator->means = malloc(fl_shape_pixels(spec->shape) * sizeof *simulator->means);
    simulator->photons = malloc(fl_shape_pixels(spec->shape) * sizeof *simulator->photons);
    if (!simulator->means || !simulator->photons ||
        fl_scene_create(&simulator->scene, spec->shape, &spec->scene) < 0 ||
        fl_panel_create(&simulator->panel, spec->shape, &spec->panel) < 0)
        return fl_fail(error, -ENOMEM, "no memory for a panel of " FL_SHAPE_FORMAT,
                       FL_SHAPE_ARGS(spec->shape));
    return 0;
}

void fl_simulator_destroy(struct fl_simulator *simulator)
{
    fl_scene_destroy(&simulator->scene);
    fl_panel_destroy(&simulator->panel);
    free(simulator->means);
    free(simulator->photons);
}

bool fl_simulator_is_lit(const struct fl_simulator_spec *spec, int64_t frame)
{
    for (int i = 0; i < spec->pauses.count; i++) {
        const struct fl_pause pause = spec->pauses.each[i];
        if ((double)frame >= pause.lifted && (double)frame < pause.pressed)
            return false;
    }
    return !fl_scene_is_dark(&spec->scene, frame) && frame <= spec->last_lit_frame &&
           frame % spec->pulse_period == 0;
}

static float next_dose(const struct fl_simulator *simulator)
{
    const struct fl_simulator_spec *spec = &simulator->spec;
    double dose = fl_simulator_is_lit(spec, simulator->frame) ? simulator->dose : 0;
    for (int i = 0; i < spec->steps.count; i++)
        if ((double)simulator->frame >= spec->steps.each[i].frame)
            dose *= spec->steps.each[i].factor;
    return (float)FL_MIN(dose, FL_MAX_DOSE);
}

/* Darks, flats and the phantom must not share their noise, or a correction would cancel it. */
static struct fl_random next_stream(const struct fl_simulator *simulator,
                                    enum fl_random_stream stream)
{
    const struct fl_simulator_spec *spec = &simulator->spec;
    struct fl_random random = fl_random_of(spec->seed, stream);
    random = fl_random_branch(random, spec->scene.kind);
    random = fl_random_branch(random, (uint64_t)(spec->dose * 1000));
    return fl_random_branch(random, simulator->frame);
}

void fl_simulator_render(struct fl_simulator *simulator, uint16_t *raw, float *truth)
{
    const struct fl_shape shape = simulator->spec.shape;
    const float dose = next_dose(simulator);
    const float sensitivity = (float)simulator->spec.panel.sensitivity;
    struct fl_random photon_stream = next_stream(simulator, FL_RANDOM_PHOTONS);
    struct fl_random read_stream = next_stream(simulator, FL_RANDOM_READ_NOISE);
    float light[FL_MAX_SIDE], noise[FL_MAX_SIDE];

    for (int32_t y = 0; y < shape.height; y++)
        fl_scene_row(&simulator->scene, simulator->frame, y, dose,
                     simulator->means + (size_t)y * shape.width);
    fl_noise_poisson(&photon_stream, simulator->photons, simulator->means, fl_shape_pixels(shape));

    for (int32_t y = 0; y < shape.height; y++) {
        const size_t start = (size_t)y * shape.width;
        if (truth) {
            fl_scintillator_row(&simulator->scintillator, simulator->means, shape, y, light);
            for (int32_t x = 0; x < shape.width; x++)
                truth[start + x] = sensitivity * light[x];
        }
        fl_scintillator_row(&simulator->scintillator, simulator->photons, shape, y, light);
        fl_noise_normal(&read_stream, noise, shape.width);
        fl_panel_read_row(&simulator->panel, y, light, noise, raw + start);
    }
    simulator->frame++;
}
