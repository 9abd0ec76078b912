/* A picture of things that move together. It is drawn as attenuation, in which an X-ray's path adds
 * up, and then turned into transmission. Positions run from -1 to 1 along the frame's longer side,
 * with 0 at its centre. */
#ifndef FL_CLIENTS_SIM_LAYER_H
#define FL_CLIENTS_SIM_LAYER_H

#include "base/geometry.h"

struct fl_point {
    float x, y;
};

struct fl_layer {
    struct fl_shape frame, shape; /* without and with the margin */
    int32_t margin;
    float pixels_per_unit;
    float *values;
};

/* An ellipsoid seen along one axis. */
struct fl_ellipsoid {
    struct fl_point centre, radius;
    float attenuation; /* through its centre; negative for a hollow */
    bool boxy;         /* with rounded corners in place of an ellipse's outline */
};

/* A rod along the quadratic Bezier curve of three points. */
struct fl_rod {
    struct fl_point from, towards, to;
    float from_radius, to_radius;
    float density; /* attenuation per unit of length */
};

/* Makes an empty layer that can be shifted by up to `reach`. Returns 0 or -ENOMEM. */
int fl_layer_create(struct fl_layer *layer, struct fl_shape frame, float reach);
void fl_layer_destroy(struct fl_layer *layer);

void fl_layer_add_ellipsoid(struct fl_layer *layer, struct fl_ellipsoid ellipsoid);
void fl_layer_add_rod(struct fl_layer *layer, struct fl_rod rod);

/* Ends the drawing. */
void fl_layer_finish(struct fl_layer *layer);

/* Multiplies row `y` of a frame by the transmission of the shifted layer. */
void fl_layer_shade(const struct fl_layer *layer, struct fl_point shift, int32_t y, float *row);

#endif
