#include "kernels/cpu/rows.h"

static void run(const struct fl_job *job, int first, int last, void *scratch)
{
    (void)scratch;
    const struct fl_scan *scan = &job->scan;
    const int width = scan->frame.shape.width;

    for (int y = first; y < last; y++) {
        uint8_t *marks = scan->marks + (size_t)y * FL_PITCH(width);
        fl_row_marks(&scan->frame, (struct fl_run){y, 0, width}, marks);

        uint8_t all = 0;
        for (int x = 0; x < width; x++)
            all |= marks[x];
        if (all)
            fl_raise(&scan->found->any);
        for (int x = 0; scan->defects && all & FL_MARK_NON_FINITE && x < width; x++)
            if (marks[x] & FL_MARK_NON_FINITE)
                marks[x] |= fl_scan_list(scan, x, y);
    }
}

const struct fl_cpu_kernel FL_CPU_KERNEL(scan) = {.run = run};
