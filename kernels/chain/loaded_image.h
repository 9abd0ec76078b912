/* An image that the user has given a stage to hold, such as a mask. Immutable and counted. */
#ifndef FL_KERNELS_CHAIN_LOADED_IMAGE_H
#define FL_KERNELS_CHAIN_LOADED_IMAGE_H

#include "base/geometry.h"

struct fl_loaded_image {
    _Atomic int holders;
    struct fl_shape shape;
    float pixels[]; /* without padding; NaN where there is no data */
};

/* Copies `pixels`, which need not be aligned, with NaN for what is not finite. Returns NULL without
 * memory. */
struct fl_loaded_image *fl_loaded_image_create(struct fl_shape shape, const void *pixels);

/* Both take NULL. */
struct fl_loaded_image *fl_loaded_image_hold(struct fl_loaded_image *image);
void fl_loaded_image_release(struct fl_loaded_image *image);

#endif
