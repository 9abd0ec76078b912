/* From an expression's tree to instructions. Of two children, the one that needs more of the stack
 * is worked out first, as Sethi and Ullman showed. That changes no operation, and so no bit. */
#include <stdlib.h>

#include "base/common.h"
#include "kernels/chain/expression_tree.h"

/* NOLINTBEGIN(misc-no-recursion): a tree has at most FL_MAX_NODES. */

/* How a value depends on the pixels. */
enum degree {
    CONSTANT,
    LINEAR,
    OTHER,
};

static enum degree degree_of(const struct fl_node *node)
{
    if (!node->child_count)
        return node->what.operand >= FL_FROM_PIXEL && node->what.operand <= FL_FROM_PREVIOUS
                   ? LINEAR
                   : CONSTANT;
    enum degree degrees[3] = {CONSTANT};
    for (int i = 0; i < node->child_count; i++)
        degrees[i] = degree_of(node->children[i]);
    const enum degree highest = FL_MAX(degrees[0], FL_MAX(degrees[1], degrees[2]));
    switch (node->what.operation) {
    case FL_DO_ADD:
    case FL_DO_SUBTRACT:
    case FL_DO_NEGATE:
        return highest;
    case FL_DO_MULTIPLY:
        return degrees[0] && degrees[1] ? OTHER : highest;
    case FL_DO_DIVIDE:
        return degrees[1] ? OTHER : highest;
    case FL_DO_WHERE:
        return degrees[0] ? OTHER : highest;
    default:
        return highest ? OTHER : CONSTANT;
    }
}

/* How many values must be held at once to work the node out. A leaf is an operand, and holds none.
 */
static int need_of(const struct fl_node *node)
{
    int needs[3] = {0};
    for (int i = 0; i < node->child_count; i++)
        needs[i] = need_of(node->children[i]);
    if (node->child_count < 2)
        return FL_MAX(needs[0], node->child_count);

    const int *last = needs + node->child_count - 2;
    const int pair = FL_MAX(last[0], last[1]) + (last[0] == last[1]);
    if (node->child_count == 2)
        return pair;
    /* The condition comes last, on top of one choice, or of both if neither is a leaf. */
    return FL_MAX(pair, FL_MAX(needs[0], 1) + 1 + (last[0] && last[1]));
}

/* The operation that gives the same with its two sides exchanged. */
static enum fl_operation mirrored(enum fl_operation operation)
{
    static const enum fl_operation pairs[][2] = {{FL_DO_SUBTRACT, FL_DO_SUBTRACT_FROM},
                                                 {FL_DO_DIVIDE, FL_DO_DIVIDE_INTO},
                                                 {FL_DO_LESS, FL_DO_GREATER},
                                                 {FL_DO_AT_MOST, FL_DO_AT_LEAST},
                                                 {FL_DO_WHERE, FL_DO_WHERE_NOT}};
    for (size_t i = 0; i < FL_COUNT(pairs); i++)
        for (int side = 0; side < 2; side++)
            if (pairs[i][side] == operation)
                return pairs[i][!side];
    return operation;
}

struct emitter {
    struct fl_expression *expression;
    int held; /* values: the present one, and those on the stack */
    struct fl_error *error;
};

static void add(struct fl_expression *expression, int operation, struct fl_instruction source)
{
    source.operation = operation;
    expression->instructions[expression->count++] = source;
    expression->remembers |= source.operand == FL_FROM_PREVIOUS;
    if (source.operand == FL_FROM_NEIGHBOUR)
        expression->reach = FL_MAX(expression->reach, FL_MAX(abs(FL_NEIGHBOUR_DX(source.detail)),
                                                             abs(FL_NEIGHBOUR_DY(source.detail))));
}

static int load(struct emitter *emitter, const struct fl_node *leaf)
{
    if (emitter->held > FL_STACK_DEPTH)
        return fl_expression_refuse(emitter->expression, leaf->place, emitter->error,
                                    "more than %d values would have to wait for this one",
                                    FL_STACK_DEPTH);
    if (emitter->held || leaf->what.operand != FL_FROM_PIXEL)
        add(emitter->expression, emitter->held ? FL_DO_PUSH : FL_DO_LOAD, leaf->what);
    emitter->held++;
    return 0;
}

static int emit(struct emitter *emitter, const struct fl_node *node)
{
    if (node->child_count == 0)
        return load(emitter, node);
    if (node->child_count == 1) {
        FL_TRY(emit(emitter, node->children[0]));
        add(emitter->expression, node->what.operation, (struct fl_instruction){0});
        return 0;
    }

    const struct fl_node *const *pair = node->children + node->child_count - 2;
    const bool right_first = need_of(pair[1]) > need_of(pair[0]);
    const struct fl_node *first = pair[right_first], *second = pair[!right_first];
    const bool is_stacked = second->child_count, is_choice = node->child_count == 3;
    FL_TRY(emit(emitter, first));
    if (is_stacked)
        FL_TRY(emit(emitter, second));
    if (is_choice)
        FL_TRY(emit(emitter, node->children[0]));

    /* Whether the operand is what the operation has on its other side. */
    const bool is_mirrored = is_choice ? !right_first : right_first != is_stacked;
    add(emitter->expression,
        is_mirrored ? mirrored(node->what.operation) : (enum fl_operation)node->what.operation,
        is_stacked ? (struct fl_instruction){.operand = FL_FROM_STACK} : second->what);
    emitter->held -= is_stacked + is_choice;
    return 0;
}

/* NOLINTEND(misc-no-recursion) */

int fl_expression_compile(struct fl_expression *expression, const struct fl_node *root,
                          struct fl_error *error)
{
    FL_TRY(emit(&(struct emitter){expression, .error = error}, root));
    expression->is_linear = degree_of(root) != OTHER;
    return 0;
}
