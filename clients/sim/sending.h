/* Sends the simulator's frames to the daemon, as one series. */
#ifndef FL_CLIENTS_SIM_SENDING_H
#define FL_CLIENTS_SIM_SENDING_H

#include <signal.h>

#include "clients/sim/generator.h"
#include "clients/sim/modes.h"

enum {
    FL_MAX_SIM_INPUTS = 32
};

struct fl_sending_spec {
    const char *inputs[FL_MAX_SIM_INPUTS];
    int input_count;
    const char *control, *series; /* or NULL */
    int64_t frames;               /* 0 for no limit */
    int64_t loop;                 /* render so many frames once and repeat them; 0 renders all */
    double rate;                  /* frames per second; 0 for no limit */
    double timeout_s;
    bool tells_beam;
    struct fl_generator_spec generator;
};

/* Ends the series early once `*stop` is set. Prints how much was sent. */
int fl_send_series(struct fl_sim_modes *modes, const struct fl_sending_spec *spec,
                   const volatile sig_atomic_t *stop, struct fl_error *error);

#endif
