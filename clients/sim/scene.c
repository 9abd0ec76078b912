#include "clients/sim/scene.h"

#include <math.h>
#include <string.h>

#include "base/common.h"
#include "clients/sim/anatomy.h"

/** reference: simulator The scene
 *
 * The patient breathes every 120 frames, and the heart beats every 25. `--motion 0` holds the body
 * still. The wire moves back and forth over 40 % of the width. With `--inject`, the arteries are
 * empty until that frame. `--step` acts like a thicker or thinner patient, and `--blade-leak` like
 * scatter.
 *
 * The body and the wire keep moving while the beam is off. An unlit frame holds the dark, and the
 * afterglow of `--lag`. Without `--tell-beam`, the daemon has to tell unlit frames by their
 * picture.
 *
 * Where q photons arrive, the wire is depth x sqrt(q) standard deviations deep. So
 * `--scene flat --dose 400 --wire-depth 0.25` gives a wire of 5 sigma on an even field.
 */

/* At 30 frames/s, a breath takes 4 s and the heart beats 72 times a minute. */
static const struct scene_part {
    void (*draw)(struct fl_layer *layer);
    struct fl_point swing;
    int period_frames;
} parts[FL_SCENE_LAYERS] = {
    {fl_anatomy_draw_still, {0, 0}, 1},
    {fl_anatomy_draw_breathing, {0, 0.03F}, 120},
    {fl_anatomy_draw_beating, {0.015F, 0.01F}, 25},
};

enum {
    HEART = FL_SCENE_LAYERS - 1,
    BOLUS_FRAMES = 30,
};

static int make_layer(const struct fl_scene *scene, struct fl_layer *layer, struct scene_part part)
{
    const float reach = (float)scene->spec.motion * fmaxf(part.swing.x, part.swing.y);
    const int rc = fl_layer_create(layer, scene->shape, reach);
    if (rc == 0) {
        part.draw(layer);
        fl_layer_finish(layer);
    }
    return rc;
}

int fl_scene_create(struct fl_scene *scene, struct fl_shape shape, const struct fl_scene_spec *spec)
{
    scene->spec = *spec;
    scene->shape = shape;
    if (spec->kind != FL_SCENE_PHANTOM)
        return 0;

    int rc = 0;
    for (int i = 0; rc == 0 && i < FL_SCENE_LAYERS; i++)
        rc = make_layer(scene, &scene->layers[i], parts[i]);
    if (rc == 0 && spec->injection >= 0)
        rc = make_layer(scene, &scene->bare_heart,
                        (struct scene_part){fl_anatomy_draw_heart, parts[HEART].swing});
    return rc;
}

void fl_scene_destroy(struct fl_scene *scene)
{
    for (int i = 0; i < FL_SCENE_LAYERS; i++)
        fl_layer_destroy(&scene->layers[i]);
    fl_layer_destroy(&scene->bare_heart);
}

static struct fl_point shift_of(const struct scene_part *part, double motion, int64_t frame)
{
    const double phase = (double)(frame % part->period_frames) / part->period_frames;
    const float share = (float)(motion * sin(2 * M_PI * phase));
    return (struct fl_point){share * part->swing.x, share * part->swing.y};
}

/* The wire rises from the bottom edge in a gentle S, and sweeps sideways over 40 % of the width,
 * there and back, at constant speed. A pixel is shaded by the share of it that is covered. */
static void shade_wire(const struct fl_scene *scene, int64_t frame, int32_t y, float *row)
{
    const struct fl_scene_spec *spec = &scene->spec;
    const double width = scene->shape.width, height = scene->shape.height;
    if (y < height / 8)
        return;

    const double sweep = 0.4 * width;
    const double travel = sweep - fabs(fmod(spec->wire_speed * (double)frame, 2 * sweep) - sweep);
    const double bow = 0.04 * fmin(width, height), radians_per_row = 2 * M_PI / height;
    const double centre = 0.3 * width + travel + bow * sin(y * radians_per_row);
    const double slope = bow * radians_per_row * cos(y * radians_per_row);
    const double half = spec->wire_width / 2 * hypot(1, slope);

    const double left = fmax(centre - half, 0), right = fmin(centre + half, width);
    for (int32_t x = (int32_t)left; x < right; x++)
        row[x] *= (float)(1 - spec->wire_depth * (fmin(x + 1, right) - fmax(x, left)));
}

/* The contrast agent comes and goes like half a sine wave. */
static void shade_heart(const struct fl_scene *scene, int64_t frame, int32_t y, float *row)
{
    const struct fl_point shift = shift_of(&parts[HEART], scene->spec.motion, frame);
    if (scene->spec.injection < 0) {
        fl_layer_shade(&scene->layers[HEART], shift, y, row);
        return;
    }

    float bare[FL_MAX_SIDE];
    memcpy(bare, row, scene->shape.width * sizeof *row);
    fl_layer_shade(&scene->bare_heart, shift, y, bare);
    fl_layer_shade(&scene->layers[HEART], shift, y, row);
    const double phase = (double)(frame - scene->spec.injection) / BOLUS_FRAMES;
    const float filled = phase > 0 && phase < 1 ? (float)sin(M_PI * phase) : 0;
    for (int32_t x = 0; x < scene->shape.width; x++)
        row[x] = bare[x] + filled * (row[x] - bare[x]);
}

static bool is_after_blade(int32_t place, int32_t side, double opening)
{
    return fabs(2.0 * place + 1 - side) > opening * side;
}

static void shade_collimator(const struct fl_scene *scene, int32_t y, float *row)
{
    const struct fl_scene_spec *spec = &scene->spec;
    const bool is_covered = is_after_blade(y, scene->shape.height, spec->opening);
    for (int32_t x = 0; x < scene->shape.width; x++)
        if (is_covered || is_after_blade(x, scene->shape.width, spec->opening))
            row[x] *= (float)spec->blade_leak;
}

void fl_scene_row(const struct fl_scene *scene, int64_t frame, int32_t y, float dose, float *row)
{
    const struct fl_scene_spec *spec = &scene->spec;
    for (int32_t x = 0; x < scene->shape.width; x++)
        row[x] = dose;
    for (int i = 0; spec->kind == FL_SCENE_PHANTOM && i < HEART; i++)
        fl_layer_shade(&scene->layers[i], shift_of(&parts[i], spec->motion, frame), y, row);
    if (spec->kind == FL_SCENE_PHANTOM)
        shade_heart(scene, frame, y, row);
    shade_wire(scene, frame, y, row);
    if (spec->opening < 1)
        shade_collimator(scene, y, row);
}
