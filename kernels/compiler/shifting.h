/* The ops of kernels/ops/shift.h, for a builder. */
#ifndef FL_KERNELS_COMPILER_SHIFTING_H
#define FL_KERNELS_COMPILER_SHIFTING_H

#include "kernels/compiler/builder.h"

/* Returns a plane with the decision's image, moved to where the present pixels have it: as a whole,
 * or with `warps` by a smooth field. The shift goes into the stage's struct fl_stored_report. */
const float *fl_shift_build(struct fl_builder *builder, const struct fl_stored_decision *decision,
                            bool warps);

#endif
