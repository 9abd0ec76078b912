/* For stages that adapt to the noise: their options, and kernels/ops/noise.h for a builder. */
#ifndef FL_KERNELS_COMPILER_DENOISING_H
#define FL_KERNELS_COMPILER_DENOISING_H

#include "kernels/calibration/spectrum.h"
#include "kernels/compiler/builder.h"
#include "kernels/ops/noise.h"

struct fl_noise_spec {
    double gain, read_noise, blur; /* NaN if not given */
};

/* For parameters that start with a `struct fl_noise_spec`. */
#define FL_NOISE_OPTION(option, member, words, most)                                             \
    {                                                                                            \
        .name = (option), .help = words "; by default it is measured", .type = FL_OPTION_NUMBER, \
        .offset = offsetof(struct fl_noise_spec, member), .max = (most)                          \
    }
#define FL_NOISE_OPTIONS                                                                       \
    FL_NOISE_OPTION("noise_gain", gain, "a pixel's variance for each count of signal", 1e15),  \
        FL_NOISE_OPTION("read_noise", read_noise, "its standard deviation in the dark", 1e15), \
        FL_NOISE_OPTION("noise_blur", blur, "the sigma of the scintillator's blur, in pixels", 3)

/* Emits the estimates from the pixels as they are now, and returns where their medians will be: of
 * the change, and of the noise if fl_noise_choose() needs them. `hook` may be NULL, or give it a
 * past. */
const float *fl_noise_estimate(struct fl_builder *builder, struct fl_noise_spec spec,
                               fl_frame_hook *hook);

/* Returns the noise of each of `count` probes, on the device. It comes from the options, else the
 * calibration if its model still holds here, else the frame: by these `medians`, or for NULL by
 * new ones. Only that last way emits jobs. */
const struct fl_noise *fl_noise_choose(struct fl_builder *builder, struct fl_noise_spec spec,
                                       const float *medians, const struct fl_noise_probe *probes,
                                       int count);

/* Returns the plane in which to leave each pixel's variance, or NULL if the next stage takes none.
 */
float *fl_noise_offer_variances(struct fl_builder *builder);

#endif
