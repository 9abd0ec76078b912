/* A flat-panel detector, which turns photons into raw counts with all its faults. */
#ifndef FL_CLIENTS_SIM_PANEL_H
#define FL_CLIENTS_SIM_PANEL_H

#include "clients/sim/defects.h"

enum {
    FL_MAX_LAG_TERMS = 4
};

/* Adds `share` * exp(-`rate` * k) of a frame's signal to the frame k later, for k from 0. */
struct fl_lag_term {
    double rate, share;
};

/* Levels are in counts. */
struct fl_panel_spec {
    int64_t seed;
    uint64_t pattern;   /* with the seed, picks the dark and the gain, but not the defects */
    double blur;        /* the scintillator's sigma, in pixels */
    double sensitivity; /* counts per photon */
    double read_noise;
    double offset, offset_spread;
    double gain_spread;  /* as a share */
    double nonlinearity; /* the spread of the pixels' departures from a line, at full scale */
    struct fl_lag_term lag[FL_MAX_LAG_TERMS];
    int lag_terms;
    int64_t defects[FL_DEFECT_CLASSES];
};

struct fl_panel {
    struct fl_panel_spec spec;
    struct fl_shape shape;
    /* One value for each pixel. */
    uint8_t *classes;
    float *offset, *gain, *curvature; /* the last is NULL for a linear panel */
    float *trapped[FL_MAX_LAG_TERMS];
};

/* `panel` starts out zeroed, and has to be destroyed after a failure too. Returns 0 or -ENOMEM. */
int fl_panel_create(struct fl_panel *panel, struct fl_shape shape,
                    const struct fl_panel_spec *spec);
void fl_panel_destroy(struct fl_panel *panel);

/* Reads row `y`, and advances its lag by a frame. `photons` is overwritten; `noise` has a standard
 * deviation of 1. */
void fl_panel_read_row(struct fl_panel *panel, int32_t y, float *photons, const float *noise,
                       uint16_t *raw);

/* Writes the image that even light of `dose` photons gives without noise or lag. */
void fl_panel_ideal_image(const struct fl_panel *panel, float dose, float *image);

#endif
