/* An expression: whatever is accepted must be code that the ops can carry out blindly. */
#include "kernels/chain/expression.h"
#include "tests/fuzz/fuzz.h"

static void check_operand(const struct fl_expression *expression, struct fl_instruction each)
{
    require((each.operand == FL_FROM_NOTHING) == (each.operation >= FL_DO_NEGATE));
    if (each.operand == FL_FROM_NUMBER)
        require(each.detail >= 0 && each.detail < expression->name_count);
    if (each.operand == FL_FROM_NEIGHBOUR)
        require(abs(FL_NEIGHBOUR_DX(each.detail)) <= expression->reach &&
                abs(FL_NEIGHBOUR_DY(each.detail)) <= expression->reach);
    if (each.operand == FL_FROM_PREVIOUS)
        require(expression->remembers);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct fl_expression expression;
    char *text = fuzz_string("", data, size);
    struct fl_error error = {""};
    const int rc = fl_expression_parse(&expression, text, &error);
    free(text);
    fuzz_check_verdict(rc, &error);
    if (rc < 0)
        return 0;

    require(expression.count <= FL_MAX_INSTRUCTIONS && expression.reach <= FL_MAX_NEIGHBOUR);
    int stacked = 0;
    for (int i = 0; i < expression.count; i++) {
        const struct fl_instruction each = expression.instructions[i];
        check_operand(&expression, each);
        stacked += (each.operation == FL_DO_PUSH) - (each.operand == FL_FROM_STACK) -
                   (each.operation == FL_DO_WHERE || each.operation == FL_DO_WHERE_NOT);
        require(stacked >= 0 && stacked <= FL_STACK_DEPTH);
    }
    require(stacked == 0);
    return 0;
}
