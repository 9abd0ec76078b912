/* All of the work is in kernels/ops/pyramid.h. */
#ifndef FL_KERNELS_STAGES_MULTISCALE_H
#define FL_KERNELS_STAGES_MULTISCALE_H

#define FL_OPS_multiscale(POINT, NEAR, WIDE, EACH)

#endif
