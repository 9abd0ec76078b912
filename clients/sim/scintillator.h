/* The layer that turns photons into light, and spreads that over neighbouring pixels. */
#ifndef FL_CLIENTS_SIM_SCINTILLATOR_H
#define FL_CLIENTS_SIM_SCINTILLATOR_H

#include "base/geometry.h"

enum {
    FL_MAX_SCINTILLATOR_BLUR = 3,
    FL_MAX_SCINTILLATOR_RADIUS = 4 * FL_MAX_SCINTILLATOR_BLUR,
};

struct fl_scintillator {
    int radius;
    float weights[FL_MAX_SCINTILLATOR_RADIUS + 1]; /* from the centre outwards */
};

/* `sigma` is in pixels, and may be 0. */
struct fl_scintillator fl_scintillator_of(double sigma);

/* Writes row `y` of the light that a whole frame of `photons` gives. */
void fl_scintillator_row(const struct fl_scintillator *scintillator, const float *photons,
                         struct fl_shape shape, int32_t y, float *light);

#endif
