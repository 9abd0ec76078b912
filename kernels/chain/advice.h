/* What a stage with FL_STAGE_STEERS asks of the generator, and what it is told for that. */
#ifndef FL_KERNELS_CHAIN_ADVICE_H
#define FL_KERNELS_CHAIN_ADVICE_H

#include "kernels/chain/steering.h"
#include "kernels/ops/beam.h"

enum fl_regulation_state {
    FL_REGULATION_OK,
    /* These three may ask for less. */
    FL_REGULATION_SATURATED,
    FL_REGULATION_NO_DARK,
    FL_REGULATION_NO_DATA,
    /* The rest hold the exposure as it is. */
    FL_REGULATION_NO_RESPONSE,
    FL_REGULATION_NO_BEAM,
    FL_REGULATION_EMPTY_FIELD,
    FL_REGULATION_LOST,
    FL_REGULATION_STALE,
    FL_REGULATION_LOCKED,
    FL_REGULATION_NO_TARGET,
};

extern const char *const fl_regulation_state_names[];

/* NaN stands for a figure with too few pixels. */
struct fl_exposure {
    double level, mean, saturated;
    uint32_t count;
    uint32_t good;              /* those, and the saturated ones */
    bool lit, mostly_saturated; /* see kernels/ops/exposure.h */
};

/* How a frame came, as known when its result is there. */
struct fl_freshness {
    int64_t age_ns; /* since it came, at most */
    uint32_t lost;  /* frames that never came between the last and this one */
    bool overtaken; /* by a frame that was taken after it */
};

/* What is known of a frame beside its field. */
struct fl_circumstances {
    struct fl_freshness freshness;
    struct fl_beam beam;
    bool lacks_dark;
    uint32_t field_pixels; /* that can be good */
    uint32_t cues;         /* of the stage, so far */
};

/* One for each source. Starts zeroed. */
struct fl_regulator {
    double unanswered; /* the product of the requests that the level has yet to follow; or 0 */
    double level;      /* from which it has to rise */
    double target;
    uint32_t cues, field_pixels;
    uint32_t most_good; /* pixels in that field, in any frame */
    struct fl_steering steering;
};

struct fl_advice {
    enum fl_regulation_state state;
    double request;
    double target;
    struct fl_exposure exposure;
};

/* For a frame that was not measured. */
struct fl_advice fl_regulation_hold(enum fl_regulation_state state);

#endif
