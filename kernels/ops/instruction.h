/* What a user's expression is compiled to. An instruction combines the value so far with one
 * operand; values that must wait are on a short stack. kernels/ops/evaluate.h carries them out. */
#ifndef FL_KERNELS_OPS_INSTRUCTION_H
#define FL_KERNELS_OPS_INSTRUCTION_H

#include <stdint.h>

enum {
    FL_MAX_INSTRUCTIONS = 128, /* in a pass */
    /* It lives in registers. No tree of 128 nodes with two children each needs more. */
    FL_STACK_DEPTH = 5,
};

enum fl_operation {
    FL_DO_LOAD,
    FL_DO_PUSH, /* the value, and then load */
    FL_DO_ADD,
    FL_DO_SUBTRACT,
    FL_DO_SUBTRACT_FROM,
    FL_DO_MULTIPLY,
    FL_DO_DIVIDE,
    FL_DO_DIVIDE_INTO,
    FL_DO_MIN,
    FL_DO_MAX,
    FL_DO_LESS,
    FL_DO_GREATER,
    FL_DO_AT_MOST,
    FL_DO_AT_LEAST,
    FL_DO_EQUAL,
    FL_DO_UNEQUAL,
    /* The operand where the value is not 0, and else what is then popped; and the reverse. */
    FL_DO_WHERE,
    FL_DO_WHERE_NOT,
    /* These have no operand. */
    FL_DO_NEGATE,
    FL_DO_ABS,
    FL_DO_SQRT,
    FL_DO_LOG,
    FL_DO_EXP,
    FL_DO_FLOOR,
};

/* With what `detail` holds. */
enum fl_operand {
    FL_FROM_NOTHING,
    FL_FROM_STACK,
    FL_FROM_LITERAL, /* its bits */
    FL_FROM_NUMBER,  /* its index */
    FL_FROM_PLANE,   /* its index */
    FL_FROM_PIXEL,
    FL_FROM_NEIGHBOUR,        /* FL_NEIGHBOUR() */
    FL_FROM_SPARSE_NEIGHBOUR, /* the same. The pixel stands in for one that is NaN */
    FL_FROM_PREVIOUS,
    FL_FROM_COLUMN,
    FL_FROM_ROW,
};

#define FL_MAX_NEIGHBOUR 3
#define FL_NEIGHBOUR(dx, dy) (((dy) + FL_MAX_NEIGHBOUR) << 3 | ((dx) + FL_MAX_NEIGHBOUR))
#define FL_NEIGHBOUR_DX(detail) (((detail)&7) - FL_MAX_NEIGHBOUR)
#define FL_NEIGHBOUR_DY(detail) (((detail) >> 3) - FL_MAX_NEIGHBOUR)

struct fl_instruction {
    int32_t operation, operand, detail;
};

#endif
