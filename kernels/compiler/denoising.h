/* For stages that adapt to the noise: their options, and kernels/ops/noise.h for a builder. */
#ifndef FL_KERNELS_COMPILER_DENOISING_H
#define FL_KERNELS_COMPILER_DENOISING_H

#include "kernels/compiler/builder.h"
#include "kernels/ops/noise.h"

struct fl_noise_spec {
    double gain, read_noise; /* NaN if not given */
};

/* For parameters that start with a `struct fl_noise_spec`. */
#define FL_NOISE_GAIN_OPTION                                                                   \
    {                                                                                          \
        .name = "noise_gain",                                                                  \
        .help = "the noise's variance for each count of signal; by default the calibration's", \
        .type = FL_OPTION_NUMBER, .offset = offsetof(struct fl_noise_spec, gain), .max = 1e15  \
    }
#define FL_READ_NOISE_OPTION                                                                \
    {                                                                                       \
        .name = "read_noise",                                                               \
        .help = "the noise's standard deviation in the dark; by default the calibration's", \
        .type = FL_OPTION_NUMBER, .offset = offsetof(struct fl_noise_spec, read_noise),     \
        .max = 1e15                                                                         \
    }

/* Emits the estimates from the pixels as they are now, and returns where their medians will be, one
 * for each quantity. `hook` may be NULL, or give it a past. */
const float *fl_noise_estimate(struct fl_builder *builder, fl_frame_hook *hook);

/* From the options, else the calibration if its model still holds here, else the frame: by
 * these `medians`, or for NULL by new ones. */
struct fl_noise fl_noise_choose(struct fl_builder *builder, struct fl_noise_spec spec,
                                const float *medians);

/* Returns the plane in which to leave each pixel's variance, or NULL if the next stage takes none.
 */
float *fl_noise_offer_variances(struct fl_builder *builder);

#endif
