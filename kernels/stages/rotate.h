/* Its op is crop.h's. */
#ifndef FL_KERNELS_STAGES_ROTATE_H
#define FL_KERNELS_STAGES_ROTATE_H

#define FL_OPS_rotate(POINT, NEAR, WIDE, EACH)

#endif
