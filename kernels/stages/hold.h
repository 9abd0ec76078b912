/* Its ops are those of kernels/ops/recall.h, which subtract.h lists. */
#ifndef FL_KERNELS_STAGES_HOLD_H
#define FL_KERNELS_STAGES_HOLD_H

#define FL_OPS_hold(POINT, NEAR, WIDE, EACH)

#endif
