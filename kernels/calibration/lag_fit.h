/* From the levels of the frames before and after the beam goes off to the terms of `lag`. */
#ifndef FL_KERNELS_CALIBRATION_LAG_FIT_H
#define FL_KERNELS_CALIBRATION_LAG_FIT_H

#include "kernels/calibration/calibration.h"

enum {
    FL_FEWEST_DECAY_FRAMES = 8,
    FL_FEWEST_STEADY_FRAMES = 4, /* that can show for how long the beam was on before them */
};

/* For each frame, lost ones too. */
struct fl_decay {
    const float *levels; /* above the dark; NaN if not known */
    int count;
    int off;          /* the first of the unlit frames with which they end */
    double saturated; /* the largest share of a frame's pixels that was */
    bool has_dark;
};

/* In counts. */
struct fl_lag_fit {
    struct fl_lag lag;
    int frames;    /* that were fitted */
    double signal; /* the highest level */
    double ghost;  /* in the first of those frames */
    double offset, residual;
    bool guesses_exposure; /* the beam was on before the first frame, for a time that matters */
};

/* Returns 0, or -EDOM if there is nothing to fit. */
int fl_lag_fit(struct fl_lag_fit *fit, const struct fl_decay *given, struct fl_error *error);

/* Returns 0, or -EDOM and what speaks against the fit. */
int fl_lag_check(const struct fl_lag_fit *fit, const struct fl_decay *decay,
                 struct fl_error *error);

#endif
