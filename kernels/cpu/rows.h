/* The loops along a row, from which passes and repairs are put together. */
#ifndef FL_KERNELS_CPU_ROWS_H
#define FL_KERNELS_CPU_ROWS_H

#include "kernels/cpu/cpu.h"
#include "kernels/ops/ops.h"

/* Part of a row. Arrays that go with it are indexed by x, and reach to whole lanes past `end`. */
struct fl_run {
    int y, start, end; /* `start` is a multiple of FL_LANES */
    bool owned;        /* false in an apron, which is neither stored nor counted */
    const uint8_t *marks;
};

#define fl_row_read FL_CPU_KERNEL(row_read)
#define fl_row_marks FL_CPU_KERNEL(row_marks)
#define fl_row_point FL_CPU_KERNEL(row_point)
#define fl_row_window FL_CPU_KERNEL(row_window)
#define fl_row_write FL_CPU_KERNEL(row_write)

void fl_row_read(const struct fl_pass *pass, struct fl_run run, float *values);

/* Returns the row's marks: in `buffer`, or from wherever they already are. */
const uint8_t *fl_row_marks(const struct fl_pass *pass, struct fl_run run, uint8_t *buffer);

void fl_row_point(const struct fl_pass *pass, const struct fl_op *op, struct fl_run run,
                  float *values);

/* `rows` is indexed by dy, and its rows reach op->rx past both ends. */
void fl_row_window(const struct fl_pass *pass, const struct fl_op *op, struct fl_run run,
                   const float *const *rows, float *values);

/* Of a whole row. */
void fl_row_write(const struct fl_pass *pass, int y, const float *values);

#endif
