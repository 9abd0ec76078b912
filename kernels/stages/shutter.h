/* It has no op: the builder fills what is masked. */
#ifndef FL_KERNELS_STAGES_SHUTTER_H
#define FL_KERNELS_STAGES_SHUTTER_H

#define FL_OPS_shutter(POINT, NEAR, WIDE, EACH)

#endif
