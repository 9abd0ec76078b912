/* A user's expression, parsed and compiled to instructions. kernels/stages/formula.c describes the
 * language. */
#ifndef FL_KERNELS_CHAIN_EXPRESSION_H
#define FL_KERNELS_CHAIN_EXPRESSION_H

#include <stdbool.h>

#include "base/error.h"
#include "kernels/ops/instruction.h"

enum {
    FL_MAX_EXPRESSION_BYTES = 1000,
    FL_MAX_NAME = 24,
    FL_MAX_NAMES = 24,
};

struct fl_expression {
    char text[FL_MAX_EXPRESSION_BYTES + 1];

    /* They start from the pixel as the value. FL_FROM_NUMBER stands for any of `names`. */
    int count;
    struct fl_instruction instructions[FL_MAX_INSTRUCTIONS];

    int name_count;
    struct {
        char text[FL_MAX_NAME + 1];
        int place; /* of its first use */
    } names[FL_MAX_NAMES];

    int reach;      /* of the farthest neighbour */
    bool remembers; /* it reads `previous` */
    bool is_linear; /* in the pixels, but for an offset */
};

/* Returns 0 or -EINVAL. */
int fl_expression_parse(struct fl_expression *expression, const char *text, struct fl_error *error);

/* Returns its index in `names`, or -1. */
int fl_expression_find_name(const struct fl_expression *expression, const char *name);

/* Returns 0 if an expression can have a number or a plane of this name, else -EINVAL. */
int fl_expression_check_name(const char *name, struct fl_error *error);

/* Words the error, with the text marked at the byte `place`. Returns -EINVAL. */
int fl_expression_refuse(const struct fl_expression *expression, int place, struct fl_error *error,
                         const char *format, ...) FL_PRINTF(4);

#endif
