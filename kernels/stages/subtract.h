#ifndef FL_KERNELS_STAGES_SUBTRACT_H
#define FL_KERNELS_STAGES_SUBTRACT_H

#include "kernels/ops/recall.h"

#define FL_OPS_subtract FL_OPS_recall

#endif
