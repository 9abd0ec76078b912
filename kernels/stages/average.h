/* The mean is `recursive` with a weight that falls from frame to frame. This op only reports. */
#ifndef FL_KERNELS_STAGES_AVERAGE_H
#define FL_KERNELS_STAGES_AVERAGE_H

#include "kernels/lanes.h"

#define FL_OPS_average(POINT, NEAR, WIDE, EACH) EACH(average_report, average_report)

struct fl_average_report_args {
    uint32_t *report;
    uint32_t frames;
};

FL_INLINE void fl_average_report(const struct fl_average_report_args *args, int x, int y)
{
    (void)x, (void)y;
    *args->report = args->frames;
}

#endif
