/* Steers a level through a generator whose delay is not known. It keeps the requests that may still
 * be under way, and for each delay how badly that has explained the level's changes. The reference
 * of the stage `regulate` has the rules. */
#ifndef FL_KERNELS_CHAIN_STEERING_H
#define FL_KERNELS_CHAIN_STEERING_H

#include <stdbool.h>
#include <stdint.h>

enum {
    FL_MAX_DELAY = 256 /* frames */
};

struct fl_steering_law {
    double gain, dead_band, max_step;
    int max_delay;
};

/* Starts zeroed. Levels, errors and requests are logarithms. */
struct fl_steering {
    double requests[FL_MAX_DELAY]; /* by their age in frames */
    struct {
        double shown; /* of the requests, since the last level */
        double misfit;
        double match;       /* the squares of those that the level followed, less the others' */
    } delays[FL_MAX_DELAY]; /* from 1 frame up */
    bool has_level;
    double level;
    int64_t level_age;
    double error;       /* that the last level left unanswered; 0 if there was none to answer */
    double persistence; /* the sum of the errors since they got that sign */
};

/* For each frame, call the first of these, the second if it has a level, and then the third with
 * the factor that is really sent. `frames` is more than 1 after a loss. */
void fl_steering_advance(struct fl_steering *steering, int64_t frames);
double fl_steering_correct(struct fl_steering *steering, const struct fl_steering_law *law,
                           double level, double target);
void fl_steering_note(struct fl_steering *steering, double request);

#endif
