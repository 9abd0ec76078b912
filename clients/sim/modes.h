/* The panel's modes, which take turns. Each is a simulator of its own, on the one clock of frames.
 */
#ifndef FL_CLIENTS_SIM_MODES_H
#define FL_CLIENTS_SIM_MODES_H

#include "clients/sim/simulator.h"

enum {
    FL_MAX_SIM_MODES = 8
};

struct fl_sim_mode_specs {
    int count;
    struct fl_sim_mode_spec {
        char name[65];
        double frames, bin;
        double dose, pulse_period; /* NaN for those of the simulator */
    } each[FL_MAX_SIM_MODES];
};

/* Adds one, given as NAME[,KEY=VALUE]... Returns 0 or -EINVAL. */
int fl_sim_mode_parse(struct fl_sim_mode_specs *specs, const char *text, struct fl_error *error);

/* What the simulator comes to in that mode. */
struct fl_simulator_spec fl_sim_mode_apply(const struct fl_sim_mode_spec *mode,
                                           const struct fl_simulator_spec *whole);

struct fl_sim_modes {
    int count;
    int64_t period; /* in frames */
    struct fl_sim_mode {
        const char *name; /* NULL for the only one of a panel without modes */
        int64_t frames;
        struct fl_simulator simulator;
    } each[FL_MAX_SIM_MODES];
};

/* Has to be destroyed after a failure too. Borrows the names. Returns 0 or -ENOMEM. */
int fl_sim_modes_create(struct fl_sim_modes *modes, const struct fl_sim_mode_specs *specs,
                        const struct fl_simulator_spec *whole, struct fl_error *error);
void fl_sim_modes_destroy(struct fl_sim_modes *modes);

/* Returns the mode of this frame, with its simulator ready to render it. */
struct fl_sim_mode *fl_sim_modes_turn_to(struct fl_sim_modes *modes, int64_t frame);

#endif
