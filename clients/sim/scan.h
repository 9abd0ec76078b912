/* A tomographic scan: darks, flats, and then a phantom that turns in a parallel beam. */
#ifndef FL_CLIENTS_SIM_SCAN_H
#define FL_CLIENTS_SIM_SCAN_H

#include "base/geometry.h"

/* As NXtomo numbers them. */
enum fl_image_key {
    FL_KEY_PROJECTION = 0,
    FL_KEY_FLAT = 1,
    FL_KEY_DARK = 2,
};

struct fl_scan_spec {
    int64_t darks, flats, projections;
    double arc_deg;
};

struct fl_scan_view {
    enum fl_image_key key;
    double angle_deg;
};

int64_t fl_scan_frames(const struct fl_scan_spec *spec);
struct fl_scan_view fl_scan_view_of(const struct fl_scan_spec *spec, int64_t frame);

/* Multiplies row `y` by the transmission of what is in the beam. */
void fl_scan_shade(struct fl_scan_view view, struct fl_shape shape, int32_t y, float *row);

#endif
