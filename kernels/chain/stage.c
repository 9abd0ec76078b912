#include "kernels/chain/stage.h"

const char *const fl_border_names[] = {"replicate", "zero", "renormalize", NULL};
const char *const fl_nonlinear_border_names[] = {"replicate", "zero", NULL};
