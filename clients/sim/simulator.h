/* Makes frames: the beam, through the scene, with its noise, onto the panel. */
#ifndef FL_CLIENTS_SIM_SIMULATOR_H
#define FL_CLIENTS_SIM_SIMULATOR_H

#include "base/error.h"
#include "clients/sim/panel.h"
#include "clients/sim/scene.h"
#include "clients/sim/scintillator.h"

#define FL_MAX_DOSE 1e6

enum {
    FL_MAX_SIGNAL_STEPS = 16,
    FL_MAX_PAUSES = 16,
};

/* From this frame on the signal is multiplied by the factor, as when an object comes or goes. */
struct fl_signal_steps {
    int count;
    struct fl_signal_step {
        double frame, factor;
    } each[FL_MAX_SIGNAL_STEPS];
};

/* The pedal is lifted at one frame and pressed again at a later one. */
struct fl_pauses {
    int count;
    struct fl_pause {
        double lifted, pressed;
    } each[FL_MAX_PAUSES];
};

struct fl_simulator_spec {
    struct fl_shape shape;
    int64_t seed;           /* of the noise */
    double dose;            /* photons per pixel and frame in open air */
    int64_t last_lit_frame; /* the beam is off after it */
    int64_t pulse_period;   /* one frame in so many is lit */
    struct fl_pauses pauses;
    struct fl_signal_steps steps;
    struct fl_scene_spec scene;
    struct fl_panel_spec panel;
};

struct fl_simulator {
    struct fl_simulator_spec spec;
    struct fl_scene scene;
    struct fl_scintillator scintillator;
    struct fl_panel panel;
    float *means, *photons; /* of a frame, before the scintillator */
    int64_t frame;          /* the next */
    double dose;            /* of that one; a generator may change it */
};

/* Has to be destroyed after a failure too. Returns 0 or -ENOMEM. */
int fl_simulator_create(struct fl_simulator *simulator, const struct fl_simulator_spec *spec,
                        struct fl_error *error);
void fl_simulator_destroy(struct fl_simulator *simulator);

bool fl_simulator_is_lit(const struct fl_simulator_spec *spec, int64_t frame);

/* Makes the next frame. `truth`, unless NULL, gets what a perfect panel would show without noise.
 */
void fl_simulator_render(struct fl_simulator *simulator, uint16_t *raw, float *truth);

#endif
