/* The scan leaves a frame's own marks in a plane, for the jobs that need those of neighbours or
 * move them. It also tells whether there are any, which spares a frame without them all else. */
#ifndef FL_KERNELS_OPS_SCAN_H
#define FL_KERNELS_OPS_SCAN_H

#include "kernels/ops/raw.h"

#define FL_OPS_scan(POINT, NEAR, WIDE, EACH) EACH(scan_reset, scan_reset)

FL_INLINE bool fl_scan_has_good_pixel(const struct fl_scan *scan, int x, int y)
{
    const struct fl_raw *raw = &scan->frame.raw;
    const struct fl_shape shape = scan->frame.shape;
    const int reach = FL_MAX_REPAIR_RADIUS;
    for (int v = FL_MAX(y - reach, 0); v <= FL_MIN(y + reach, shape.height - 1); v++)
        for (int u = FL_MAX(x - reach, 0); u <= FL_MIN(x + reach, shape.width - 1); u++)
            if (fl_raw_has_data(raw, fl_raw_bits(raw, (size_t)v * shape.width + u)) &&
                !(scan->fixed && scan->fixed[v * FL_PITCH(shape.width) + u]))
                return true;
    return false;
}

/* Lists a pixel that is not finite for its repair, or else returns FL_MARK_ISOLATED. */
FL_INLINE int fl_scan_list(const struct fl_scan *scan, int x, int y)
{
    if (!fl_scan_has_good_pixel(scan, x, y))
        return FL_MARK_ISOLATED;
    const struct fl_defect defect = {(uint16_t)x, (uint16_t)y, FL_MAX_REPAIR_RADIUS};
    scan->defects[fl_count_one(&scan->found->defects)] = defect;
    return 0;
}

struct fl_scan_reset_args {
    struct fl_findings *found;
};

FL_INLINE void fl_scan_reset(const struct fl_scan_reset_args *args, int x, int y)
{
    (void)x, (void)y;
    args->found->any = args->found->defects = 0;
}

#endif
