#include "kernels/stages/list.h"

#include "kernels/stages/stage_list.h"

#define DECLARE(name) extern const struct fl_stage fl_stage_##name;
FL_STAGES(DECLARE)

#define ADDRESS(name) &fl_stage_##name,
const struct fl_stage *const fl_stages[] = {FL_STAGES(ADDRESS) NULL};

const struct fl_preset fl_presets[] = {
    {"fluoro", "Live fluoroscopy for a screen",
     "offset | gain | defect | regulate central=0.6 | tap name=linear | temporal | bilateral | "
     "log | multiscale range=0.5 | window central=0.7 high_percentile=99.9 min_width=0.5 "
     "invert=on saturated=white | hold"},
    {"dsa", "Subtraction angiography for a screen; the first lit frames of a series are its mask",
     "offset | gain | defect | regulate central=0.6 lock=on | tap name=linear | log | "
     "subtract steady=0.1 | window low=-0.6 high=0.6 invert=on saturated=white | hold"},
    {"ct", "Line integrals for reconstruction",
     "offset | gain scale=1 | defect | tap name=transmission | log i0=1"},
    {0},
};

const struct fl_catalog fl_catalog = {fl_stages, fl_presets};
