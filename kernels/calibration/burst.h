/* From the sums over a run of frames to a dark or a flat, and whether it can be one. */
#ifndef FL_KERNELS_CALIBRATION_BURST_H
#define FL_KERNELS_CALIBRATION_BURST_H

#include "kernels/calibration/calibration.h"
#include "kernels/ops/sums.h"

struct fl_burst {
    enum fl_reference_kind kind; /* FL_DARK or FL_FLAT */
    struct fl_shape shape;
    const struct fl_pixel_sums *sums; /* and after them, the patches */
    int64_t frames;
    double full_scale; /* 0 if it is not known */
};

/* In counts, over the pixels that have data and are neither listed nor saturated. NaN stands for
 * what cannot be told. */
struct fl_burst_stats {
    size_t pixels;
    double saturated; /* the share of pixels that were, in any frame */
    double no_data;   /* the share that had none in any frame */
    double level;
    double dark_level, flat_level; /* of the dark and the brightest flat in use, at those pixels */
    double signal;                 /* a flat's level above the dark; a dark's level */
    double pattern;                /* the standard deviation of that among the pixels */
    double noise;                  /* of a pixel, from frame to frame */
    double flicker;                /* the same of what all pixels do together */
};

/* Makes the reference. `calibration` is the one in use, and must fit the shape. */
int fl_burst_average(struct fl_burst_stats *stats, struct fl_reference **out,
                     const struct fl_burst *burst, const struct fl_calibration *calibration,
                     struct fl_error *error);

/* Returns 0, or -EDOM and what speaks against the burst. */
int fl_burst_check(const struct fl_burst_stats *stats, const struct fl_burst *burst,
                   const struct fl_calibration *calibration, struct fl_error *error);

/* Turns `fresh`, not yet shared, into `old` with each of its own frames blended in. */
void fl_dark_refresh(struct fl_reference *fresh, const struct fl_reference *old);

#endif
