/* What lies in the beam, as the share of the photons that get through. */
#ifndef FL_CLIENTS_SIM_SCENE_H
#define FL_CLIENTS_SIM_SCENE_H

#include "clients/sim/layer.h"
#include "clients/sim/scan.h"

enum fl_scene_kind {
    FL_SCENE_PHANTOM,
    FL_SCENE_FLAT,
    FL_SCENE_DARK,
    FL_SCENE_EDGE,
    FL_SCENE_TOMO,
};

enum {
    FL_SCENE_LAYERS = 3
};

/* In pixels. */
struct fl_pan {
    double x, y;
};

struct fl_scene_spec {
    enum fl_scene_kind kind;
    double motion;     /* scales breathing and heartbeat */
    struct fl_pan pan; /* of the table, in each frame */
    double wire_width; /* pixels */
    double wire_depth; /* the share of photons that it takes */
    double wire_speed; /* pixels per frame */
    int64_t injection; /* the frame from which the arteries fill; negative if they always are */
    double opening;    /* the central share of each side that the collimator leaves open */
    double blade_leak; /* the share of photons that get past its blades, or through the edge */
    double edge_angle_deg;
    struct fl_scan_spec scan;
};

struct fl_scene {
    struct fl_scene_spec spec;
    struct fl_shape shape;
    struct fl_layer layers[FL_SCENE_LAYERS];
    struct fl_layer bare_heart; /* with an injection: the last layer, without contrast agent */
};

/* `scene` starts out zeroed, and has to be destroyed after a failure too. Returns 0 or -ENOMEM. */
int fl_scene_create(struct fl_scene *scene, struct fl_shape shape,
                    const struct fl_scene_spec *spec);
void fl_scene_destroy(struct fl_scene *scene);

bool fl_scene_is_dark(const struct fl_scene_spec *spec, int64_t frame);

/* Writes the mean number of photons for each pixel of row `y`, where `dose` is that of open air. */
void fl_scene_row(const struct fl_scene *scene, int64_t frame, int32_t y, float dose, float *row);

#endif
