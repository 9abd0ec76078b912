/* The control law of exposure regulation: from what `regulate` measured to a factor on the present
 * exposure. It keeps no state, since the generator's exposure is the loop's integrator. */
#ifndef FL_KERNELS_REGULATION_H
#define FL_KERNELS_REGULATION_H

#include <stdint.h>

#include "kernels/chain.h"

enum fl_regulation_state {
    FL_REGULATION_OK,
    FL_REGULATION_SATURATED,
    /* The rest hold the exposure as it is. */
    FL_REGULATION_NO_BEAM,
    FL_REGULATION_EMPTY_FIELD,
    FL_REGULATION_LOST,
    FL_REGULATION_STALE,
    FL_REGULATION_LOCKED,
    FL_REGULATION_NO_TARGET,
};

extern const char *const fl_regulation_state_names[];

/* The options of `regulate` that bear on the request. Its parameters start with them. */
struct fl_control_law {
    double target, beam_min; /* NaN if not given */
    double gain, dead_band, max_step;
    double max_saturated, step_down;
    double max_age_ms;
    int lock;
};

/* NaN stands for a figure with too few pixels. */
struct fl_exposure {
    double level, mean, saturated;
    uint32_t count;
};

struct fl_advice {
    enum fl_regulation_state state;
    double request;
    double target;
    struct fl_exposure exposure;
};

struct fl_advice fl_regulation_advise(const struct fl_control_law *law, struct fl_exposure exposure,
                                      struct fl_freshness freshness);

/* For a frame that was not measured. */
struct fl_advice fl_regulation_hold(enum fl_regulation_state state);

/* Below this mean the beam is off. NaN if the law does not tell. */
double fl_regulation_beam_min(const struct fl_control_law *law);

/* Of the chain's `regulate`, or NULL if it has none. */
const struct fl_control_law *fl_regulation_law(const struct fl_chain *chain);

#endif
