/* An expression between its parser and its instructions. */
#ifndef FL_KERNELS_CHAIN_EXPRESSION_TREE_H
#define FL_KERNELS_CHAIN_EXPRESSION_TREE_H

#include "kernels/chain/expression.h"

enum {
    FL_MAX_NODES = FL_MAX_INSTRUCTIONS /* none makes more than one */
};

struct fl_node {
    /* A leaf has an operand and no children; any other node has an operation. */
    struct fl_instruction what;
    int place; /* in the text */
    int child_count;
    const struct fl_node *children[3];
};

/* Fills in the instructions, and what follows from the tree. Returns 0 or -EINVAL. */
int fl_expression_compile(struct fl_expression *expression, const struct fl_node *root,
                          struct fl_error *error);

#endif
