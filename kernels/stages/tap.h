/* It has no op: the builder keeps the image behind any link that an output names. */
#ifndef FL_KERNELS_STAGES_TAP_H
#define FL_KERNELS_STAGES_TAP_H

#define FL_OPS_tap(POINT, NEAR, WIDE, EACH)

#endif
