/* The arithmetic of all ops, the stages' own included. For the back ends alone. */
#ifndef FL_KERNELS_OPS_OPS_H
#define FL_KERNELS_OPS_OPS_H

#include "kernels/ops/kinds.h"
#include "kernels/stages/stage_ops.h"

#endif
