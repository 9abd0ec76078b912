/* Its op is crop.h's. */
#ifndef FL_KERNELS_STAGES_FLIP_H
#define FL_KERNELS_STAGES_FLIP_H

#define FL_OPS_flip(POINT, NEAR, WIDE, EACH)

#endif
