/* What `regulate` tells the stages behind it of the frame that is running. On the device. */
#ifndef FL_KERNELS_BEAM_H
#define FL_KERNELS_BEAM_H

#include <stdbool.h>

/* Above this share of saturated pixels the rest say nothing of the dose, which is too high. */
#define FL_MOSTLY_SATURATED 0.5

struct fl_beam {
    float mean; /* of the field; 0 if it has no usable pixel */
    bool lit;
};

#endif
