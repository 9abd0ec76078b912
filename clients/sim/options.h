/* The command line of fluorod-sim. */
#ifndef FL_CLIENTS_SIM_OPTIONS_H
#define FL_CLIENTS_SIM_OPTIONS_H

#include "clients/sim/sending.h"

struct fl_sim_options {
    struct fl_simulator_spec simulator;
    struct fl_sim_mode_specs modes;
    struct fl_sending_spec sending;                /* has no input if nothing is to be sent */
    const char *references_folder, *frames_folder; /* or NULL */
    bool no_defects;
};

/* Exits after --help, --version or a mistake. The options point into `argv`. */
void fl_sim_options_read(struct fl_sim_options *options, int argc, char **argv);

#endif
