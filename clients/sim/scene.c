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
 * `--pan X,Y` moves the table, and with it the body and the wire, by X pixels to the right and Y
 * down in each frame. The table turns back whenever it is a quarter of the frame's longer side from
 * where it began.
 *
 * The body and the wire keep moving while the beam is off. An unlit frame holds the dark, and the
 * afterglow of `--lag`. Without `--tell-beam`, the daemon has to tell unlit frames by their
 * picture.
 *
 * Where q photons arrive and nothing blurs, the wire is depth x sqrt(q) standard deviations deep.
 * So
 * `--blur 0 --scene flat --dose 400 --wire-depth 0.25` gives a wire of 5 sigma on an even field.
 * The scintillator's blur makes it fainter and wider.
 *
 * `--scene edge` is for measuring the [MTF](#the-scintillator-mtf-and-nps). A plate with a straight
 * edge through the frame's centre covers the left half, and is turned clockwise by `--edge-angle`.
 * It lets `--blade-leak` of the photons through. Each pixel is shaded by exactly the share of its
 * square that is covered.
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

#define TABLE_REACH 0.5 /* in a layer's units */

static int make_layer(const struct fl_scene *scene, struct fl_layer *layer, struct scene_part part)
{
    const float reach = (float)scene->spec.motion * fmaxf(part.swing.x, part.swing.y) +
                        (scene->spec.pan.x || scene->spec.pan.y ? (float)TABLE_REACH : 0);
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

static double pixels_per_unit(const struct fl_scene *scene)
{
    return FL_MAX(scene->shape.width, scene->shape.height) / 2.0;
}

static struct fl_pan table_at(const struct fl_scene *scene, int64_t frame)
{
    const struct fl_pan pan = scene->spec.pan;
    const double speed = hypot(pan.x, pan.y), reach = TABLE_REACH * pixels_per_unit(scene);
    if (speed == 0)
        return pan;
    const double way = reach - fabs(fmod(speed * (double)frame + reach, 4 * reach) - 2 * reach);
    return (struct fl_pan){way * pan.x / speed, way * pan.y / speed};
}

static struct fl_point shift_of(const struct fl_scene *scene, const struct scene_part *part,
                                int64_t frame)
{
    const double phase = (double)(frame % part->period_frames) / part->period_frames;
    const float share = (float)(scene->spec.motion * sin(2 * M_PI * phase));
    const struct fl_pan table = table_at(scene, frame);
    return (struct fl_point){share * part->swing.x + (float)(table.x / pixels_per_unit(scene)),
                             share * part->swing.y + (float)(table.y / pixels_per_unit(scene))};
}

/* The wire rises from the bottom edge in a gentle S, and sweeps sideways over 40 % of the width,
 * there and back, at constant speed. A pixel is shaded by the share of it that is covered. */
static void shade_wire(const struct fl_scene *scene, int64_t frame, int32_t y, float *row)
{
    const struct fl_scene_spec *spec = &scene->spec;
    const double width = scene->shape.width, height = scene->shape.height;
    const struct fl_pan table = table_at(scene, frame);
    const double down = y - table.y;
    if (down < height / 8)
        return;

    const double sweep = 0.4 * width;
    const double travel = sweep - fabs(fmod(spec->wire_speed * (double)frame, 2 * sweep) - sweep);
    const double bow = 0.04 * fmin(width, height), radians_per_row = 2 * M_PI / height;
    const double centre = table.x + 0.3 * width + travel + bow * sin(down * radians_per_row);
    const double slope = bow * radians_per_row * cos(down * radians_per_row);
    const double half = spec->wire_width / 2 * hypot(1, slope);

    const double left = fmax(centre - half, 0), right = fmin(centre + half, width);
    for (int32_t x = (int32_t)left; x < right; x++)
        row[x] *= (float)(1 - spec->wire_depth * (fmin(x + 1, right) - fmax(x, left)));
}

/* The contrast agent comes and goes like half a sine wave. */
static void shade_heart(const struct fl_scene *scene, int64_t frame, int32_t y, float *row)
{
    const struct fl_point shift = shift_of(scene, &parts[HEART], frame);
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

/* The share of a pixel's square that lies before a line, `distance` from its centre. Seen along the
 * line, the square is a trapezoid: two boxes, `wide` and `narrow`, convolved. */
static double share_before(double distance, double wide, double narrow)
{
    const double inside = (wide + narrow) / 2 - fabs(distance);
    const double beyond = inside <= 0       ? 0
                          : inside < narrow ? inside * inside / (2 * wide * narrow)
                                            : (inside - narrow / 2) / wide;
    return distance > 0 ? 1 - beyond : beyond;
}

static void shade_edge(const struct fl_scene *scene, int32_t y, float *row)
{
    const double angle = scene->spec.edge_angle_deg * M_PI / 180;
    const double across = cos(angle), down = sin(angle);
    const double wide = fmax(fabs(across), fabs(down)), narrow = fmin(fabs(across), fabs(down));
    for (int32_t x = 0; x < scene->shape.width; x++) {
        const double distance = (scene->shape.width / 2.0 - x - 0.5) * across +
                                (scene->shape.height / 2.0 - y - 0.5) * down;
        row[x] *= (float)(1 - (1 - scene->spec.blade_leak) * share_before(distance, wide, narrow));
    }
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

bool fl_scene_is_dark(const struct fl_scene_spec *spec, int64_t frame)
{
    return spec->kind == FL_SCENE_DARK ||
           (spec->kind == FL_SCENE_TOMO && fl_scan_view_of(&spec->scan, frame).key == FL_KEY_DARK);
}

void fl_scene_row(const struct fl_scene *scene, int64_t frame, int32_t y, float dose, float *row)
{
    const struct fl_scene_spec *spec = &scene->spec;
    for (int32_t x = 0; x < scene->shape.width; x++)
        row[x] = dose;
    for (int i = 0; spec->kind == FL_SCENE_PHANTOM && i < HEART; i++)
        fl_layer_shade(&scene->layers[i], shift_of(scene, &parts[i], frame), y, row);
    if (spec->kind == FL_SCENE_PHANTOM)
        shade_heart(scene, frame, y, row);
    if (spec->kind == FL_SCENE_EDGE)
        shade_edge(scene, y, row);
    if (spec->kind == FL_SCENE_TOMO)
        fl_scan_shade(fl_scan_view_of(&spec->scan, frame), scene->shape, y, row);
    shade_wire(scene, frame, y, row);
    if (spec->opening < 1)
        shade_collimator(scene, y, row);
}
