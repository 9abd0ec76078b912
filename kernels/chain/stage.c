#include "kernels/chain/stage.h"

#include "kernels/stage_list.h"

#define DECLARE(name) extern const struct fl_stage fl_stage_##name;
FL_STAGES(DECLARE)

#define ADDRESS(name) &fl_stage_##name,
const struct fl_stage *const fl_stages[] = {FL_STAGES(ADDRESS) NULL};

const char *const fl_border_names[] = {"replicate", "zero", "renormalize", NULL};
const char *const fl_nonlinear_border_names[] = {"replicate", "zero", NULL};
