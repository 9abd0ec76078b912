#include "clients/sim/layer.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/common.h"

int fl_layer_create(struct fl_layer *layer, struct fl_shape frame, float reach)
{
    layer->frame = frame;
    layer->pixels_per_unit = (float)FL_MAX(frame.width, frame.height) / 2;
    layer->margin = (int32_t)(reach * layer->pixels_per_unit) + 2;
    layer->shape.width = frame.width + 2 * layer->margin;
    layer->shape.height = frame.height + 2 * layer->margin;
    layer->values = calloc(fl_shape_pixels(layer->shape), sizeof *layer->values);
    return layer->values ? 0 : -ENOMEM;
}

void fl_layer_destroy(struct fl_layer *layer)
{
    free(layer->values);
    layer->values = NULL;
}

/* One axis of an ellipsoid, in pixels. */
struct span {
    float centre, per_radius;
    int32_t first, end;
};

static struct span span_of(const struct fl_layer *layer, float centre, float radius, int32_t side)
{
    centre = centre * layer->pixels_per_unit + (float)(side - 1) / 2;
    radius *= layer->pixels_per_unit;
    return (struct span){centre, 1 / radius, (int32_t)fmaxf(ceilf(centre - radius), 0),
                         (int32_t)fminf(ceilf(centre + radius), (float)side)};
}

static float outwards(struct span span, int32_t at, bool boxy)
{
    const float distance = ((float)at - span.centre) * span.per_radius;
    const float square = distance * distance;
    return boxy ? square * square * square : square;
}

void fl_layer_add_ellipsoid(struct fl_layer *layer, struct fl_ellipsoid ellipsoid)
{
    const struct span across =
        span_of(layer, ellipsoid.centre.x, ellipsoid.radius.x, layer->shape.width);
    const struct span down =
        span_of(layer, ellipsoid.centre.y, ellipsoid.radius.y, layer->shape.height);
    for (int32_t y = down.first; y < down.end; y++) {
        float *row = layer->values + (size_t)y * layer->shape.width;
        const float room = 1 - outwards(down, y, ellipsoid.boxy);
        for (int32_t x = across.first; x < across.end; x++) {
            const float inside = room - outwards(across, x, ellipsoid.boxy);
            row[x] += ellipsoid.attenuation * sqrtf(inside > 0 ? inside : 0);
        }
    }
}

static struct fl_point along(const struct fl_rod *rod, float t)
{
    const float a = (1 - t) * (1 - t), b = 2 * t * (1 - t), c = t * t;
    return (struct fl_point){a * rod->from.x + b * rod->towards.x + c * rod->to.x,
                             a * rod->from.y + b * rod->towards.y + c * rod->to.y};
}

static float distance_between(struct fl_point a, struct fl_point b)
{
    return hypotf(a.x - b.x, a.y - b.y);
}

/* A rod is a close string of balls. One that is thinner than a pixel is made wider and fainter. */
void fl_layer_add_rod(struct fl_layer *layer, struct fl_rod rod)
{
    const float pixel = 1 / layer->pixels_per_unit;
    const float spacing = fmaxf(fminf(rod.from_radius, rod.to_radius), pixel) / 4;
    const float longest =
        distance_between(rod.from, rod.towards) + distance_between(rod.towards, rod.to);
    const int balls = (int)(longest / spacing) + 1;

    for (int i = 0; i < balls; i++) {
        const float t = (float)i / (float)balls;
        const struct fl_point at = along(&rod, t);
        const float step = distance_between(at, along(&rod, (float)(i + 1) / (float)balls));
        const float radius = rod.from_radius + t * (rod.to_radius - rod.from_radius);
        const float drawn = fmaxf(radius, pixel), thinning = radius * radius / (drawn * drawn);
        const float attenuation = rod.density * step * thinning * (float)(4 / M_PI);
        fl_layer_add_ellipsoid(layer, (struct fl_ellipsoid){at, {drawn, drawn}, attenuation});
    }
}

void fl_layer_finish(struct fl_layer *layer)
{
    for (size_t i = 0; i < fl_shape_pixels(layer->shape); i++)
        layer->values[i] = expf(-layer->values[i]);
}

void fl_layer_shade(const struct fl_layer *layer, struct fl_point shift, int32_t y, float *row)
{
    const float left = (float)layer->margin - shift.x * layer->pixels_per_unit;
    const float top = (float)layer->margin - shift.y * layer->pixels_per_unit;
    const float rightwards = left - floorf(left), downwards = top - floorf(top);
    const float *upper = layer->values + ((size_t)top + y) * layer->shape.width + (size_t)left;
    const float *lower = upper + layer->shape.width;

    for (int32_t x = 0; x < layer->frame.width; x++) {
        const float above = upper[x] + rightwards * (upper[x + 1] - upper[x]);
        const float below = lower[x] + rightwards * (lower[x + 1] - lower[x]);
        row[x] *= above + downwards * (below - above);
    }
}
