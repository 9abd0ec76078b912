/* The parser, by recursive descent:
 *
 *     comparison = sum [("<" | "<=" | ">" | ">=" | "==" | "!=") sum]
 *     sum        = product {("+" | "-") product}
 *     product    = factor {("*" | "/") factor}
 *     factor     = ("+" | "-") factor | "(" comparison ")" | NUMBER | NAME
 *                | "x[" INTEGER "," INTEGER "]" | NAME "(" comparison {"," comparison} ")"
 *
 * Its functions return NULL once they have worded the error. */
#include "kernels/chain/expression.h"

#include <errno.h>
#include <float.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "base/text.h"
#include "kernels/chain/expression_tree.h"

#define DIGITS "0123456789"

enum {
    MAX_DEPTH = 32,
    CONTEXT_BYTES = 60, /* that an error shows on each side of the place */
};

/* From the loosest. */
enum level {
    COMPARISON,
    SUM,
    PRODUCT,
    FACTOR,
};

static const struct infix {
    const char *text;
    enum level level;
    enum fl_operation operation;
} infixes[] = {
    {"<=", COMPARISON, FL_DO_AT_MOST},
    {">=", COMPARISON, FL_DO_AT_LEAST},
    {"<", COMPARISON, FL_DO_LESS},
    {">", COMPARISON, FL_DO_GREATER},
    {"==", COMPARISON, FL_DO_EQUAL},
    {"!=", COMPARISON, FL_DO_UNEQUAL},
    {"+", SUM, FL_DO_ADD},
    {"-", SUM, FL_DO_SUBTRACT},
    {"*", PRODUCT, FL_DO_MULTIPLY},
    {"/", PRODUCT, FL_DO_DIVIDE},
};

static const struct word {
    const char *text;
    struct fl_instruction what;
    int arguments;
} words[] = {
    {"x", {.operand = FL_FROM_PIXEL}},
    {"previous", {.operand = FL_FROM_PREVIOUS}},
    {"column", {.operand = FL_FROM_COLUMN}},
    {"row", {.operand = FL_FROM_ROW}},
    {"min", {FL_DO_MIN}, 2},
    {"max", {FL_DO_MAX}, 2},
    {"abs", {FL_DO_ABS}, 1},
    {"sqrt", {FL_DO_SQRT}, 1},
    {"log", {FL_DO_LOG}, 1},
    {"exp", {FL_DO_EXP}, 1},
    {"floor", {FL_DO_FLOOR}, 1},
    {"where", {FL_DO_WHERE}, 3},
};

/* What other languages have. */
static const struct {
    const char *text, *advice;
} foreign[] = {
    {"**", "there are no powers; write x * x, or exp(p * log(x))"},
    {"^", "there are no powers; write x * x, or exp(p * log(x))"},
    {"//", "for a whole quotient write floor(a / b)"},
    {"%", "for a remainder write a - b * floor(a / b)"},
    {"&", "for 'and', multiply the comparisons"},
    {"|", "for 'or', take the max of the comparisons; or is a quote missing?"},
    {"[", "only x has neighbours"},
};

struct expression_parser {
    struct fl_expression *expression;
    const char *at; /* never at a space */
    int depth, count;
    struct fl_node nodes[FL_MAX_NODES];
    struct fl_error *error;
};

int fl_expression_refuse(const struct fl_expression *expression, int place, struct fl_error *error,
                         const char *format, ...)
{
    char why[250];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    const char *at = expression->text + place;
    const int before = FL_MIN(place, CONTEXT_BYTES);
    return fl_fail(error, -EINVAL, "at character %d of \"%s%.*s»%.*s%s\": %s", place + 1,
                   place > before ? "..." : "", before, at - before, CONTEXT_BYTES, at,
                   strlen(at) > CONTEXT_BYTES ? "..." : "", why);
}

static int place_of(const struct expression_parser *parser)
{
    return (int)(parser->at - parser->expression->text);
}

#define REFUSE_AT(parser, place, ...) \
    (fl_expression_refuse((parser)->expression, place, (parser)->error, __VA_ARGS__), NULL)
#define REFUSE(parser, ...) REFUSE_AT(parser, place_of(parser), __VA_ARGS__)

static void advance(struct expression_parser *parser, size_t bytes)
{
    parser->at += bytes;
    parser->at += strspn(parser->at, " \t\r\n");
}

static bool sees(const struct expression_parser *parser, const char *text)
{
    return strncmp(parser->at, text, strlen(text)) == 0;
}

static bool accept(struct expression_parser *parser, const char *text)
{
    const bool seen = sees(parser, text);
    if (seen)
        advance(parser, strlen(text));
    return seen;
}

static const char *foreign_advice(const struct expression_parser *parser)
{
    for (size_t i = 0; i < FL_COUNT(foreign); i++)
        if (sees(parser, foreign[i].text))
            return foreign[i].advice;
    return NULL;
}

/* After a value. */
static const struct fl_node *refuse_unexpected(struct expression_parser *parser,
                                               const char *expected)
{
    const char *advice = foreign_advice(parser);
    return advice ? REFUSE(parser, "%s", advice)
                  : REFUSE(parser, "expected an operator%s", expected);
}

static const struct fl_node *add_node(struct expression_parser *parser, struct fl_node node)
{
    if (parser->count == FL_MAX_NODES)
        return REFUSE_AT(parser, node.place,
                         "it has more than %d numbers, names, operators and calls", FL_MAX_NODES);
    parser->nodes[parser->count] = node;
    return &parser->nodes[parser->count++];
}

static const struct fl_node *add_leaf(struct expression_parser *parser, int place,
                                      enum fl_operand operand, int32_t detail)
{
    return add_node(parser, (struct fl_node){{.operand = operand, .detail = detail}, place});
}

static const struct fl_node *parse_number(struct expression_parser *parser)
{
    const int place = place_of(parser);
    const char *end = parser->at + strspn(parser->at, DIGITS ".");
    if (*end == 'e' || *end == 'E') {
        end += 1 + (end[1] == '+' || end[1] == '-');
        end += strspn(end, DIGITS);
    }
    char text[FL_MAX_EXPRESSION_BYTES + 1];
    snprintf(text, sizeof text, "%.*s", (int)(end - parser->at), parser->at);
    double value;
    if (!fl_parse_number(text, &value) || value > FLT_MAX)
        return REFUSE(parser, "expected a number, like 2, 0.5 or 1e-3, that float32 can hold");
    advance(parser, end - parser->at);

    const float single = (float)value;
    int32_t bits;
    memcpy(&bits, &single, sizeof bits);
    return add_leaf(parser, place, FL_FROM_LITERAL, bits);
}

static bool parse_offset(struct expression_parser *parser, int *offset)
{
    const int sign = accept(parser, "-") ? -1 : (accept(parser, "+"), 1);
    *offset = sign * (*parser->at - '0');
    if (strspn(parser->at, DIGITS ".") != 1 || *parser->at == '.' ||
        abs(*offset) > FL_MAX_NEIGHBOUR)
        return false;
    advance(parser, 1);
    return true;
}

static const struct fl_node *parse_neighbour(struct expression_parser *parser, int place)
{
    int dy, dx;
    if (!parse_offset(parser, &dy) || !accept(parser, ",") || !parse_offset(parser, &dx) ||
        !accept(parser, "]"))
        return REFUSE(parser, "expected x[dy, dx], with whole numbers from %d to %d",
                      -FL_MAX_NEIGHBOUR, FL_MAX_NEIGHBOUR);
    return dx || dy ? add_leaf(parser, place, FL_FROM_NEIGHBOUR, FL_NEIGHBOUR(dx, dy))
                    : add_leaf(parser, place, FL_FROM_PIXEL, 0);
}

static const struct word *find_word(const char *name)
{
    for (const struct word *word = words; word < words + FL_COUNT(words); word++)
        if (strcmp(word->text, name) == 0)
            return word;
    return NULL;
}

int fl_expression_find_name(const struct fl_expression *expression, const char *name)
{
    for (int i = 0; i < expression->name_count; i++)
        if (strcmp(expression->names[i].text, name) == 0)
            return i;
    return -1;
}

int fl_expression_check_name(const char *name, struct fl_error *error)
{
    if (find_word(name))
        return fl_fail(error, -EINVAL, "the name %s has its own meaning in a formula", name);
    if (!*name || name[fl_identifier_length(name)] || strlen(name) > FL_MAX_NAME)
        return fl_fail(error, -EINVAL,
                       "'%.40s' is no name: expected up to %d letters, digits or '_', and no digit "
                       "first. Does an expression lack its quotes?",
                       name, FL_MAX_NAME);
    return 0;
}

static const struct fl_node *add_name(struct expression_parser *parser, int place, const char *name)
{
    struct fl_expression *expression = parser->expression;
    int index = fl_expression_find_name(expression, name);
    if (index < 0) {
        if (expression->name_count == FL_MAX_NAMES)
            return REFUSE_AT(parser, place, "it has more than %d different names", FL_MAX_NAMES);
        index = expression->name_count++;
        memcpy(expression->names[index].text, name, strlen(name) + 1);
        expression->names[index].place = place;
    }
    return add_leaf(parser, place, FL_FROM_NUMBER, index);
}

/* NOLINTBEGIN(misc-no-recursion): down to MAX_DEPTH. */

static const struct fl_node *parse_level(struct expression_parser *parser, enum level level);

static const struct fl_node *parse_call(struct expression_parser *parser, int place,
                                        const struct word *word)
{
    struct fl_node call = {word->what, place, word->arguments};
    for (int i = 0; i <= word->arguments; i++) {
        const char *separator = i == 0 ? "(" : i < word->arguments ? "," : ")";
        if (!accept(parser, separator))
            return i && !strchr(",)", *parser->at)
                       ? refuse_unexpected(parser, *separator == ',' ? " or ','" : " or ')'")
                       : REFUSE(parser, "expected '%s': %s takes %d argument(s)", separator,
                                word->text, word->arguments);
        if (i < word->arguments && !(call.children[i] = parse_level(parser, COMPARISON)))
            return NULL;
    }
    return add_node(parser, call);
}

static const struct fl_node *parse_name(struct expression_parser *parser, size_t length)
{
    if (length > FL_MAX_NAME)
        return REFUSE(parser, "a name has at most %d characters", FL_MAX_NAME);
    const int place = place_of(parser);
    char name[FL_MAX_NAME + 1] = "";
    memcpy(name, parser->at, length);
    advance(parser, length);

    const struct word *word = find_word(name);
    if (word && word->arguments)
        return parse_call(parser, place, word);
    if (!word && (sees(parser, "(") || sees(parser, ".")))
        return REFUSE_AT(
            parser, place,
            "unknown function, expected min, max, abs, sqrt, log, exp, floor or where");
    if (!word)
        return add_name(parser, place, name);
    if (word->what.operand == FL_FROM_PIXEL && accept(parser, "["))
        return parse_neighbour(parser, place);
    return add_node(parser, (struct fl_node){word->what, place});
}

static const struct fl_node *parse_factor(struct expression_parser *parser)
{
    const int place = place_of(parser);
    if (accept(parser, "+"))
        return parse_level(parser, FACTOR);
    if (accept(parser, "-")) {
        const struct fl_node *child = parse_level(parser, FACTOR);
        return child ? add_node(parser, (struct fl_node){{FL_DO_NEGATE}, place, 1, {child}}) : NULL;
    }
    if (accept(parser, "(")) {
        const struct fl_node *inner = parse_level(parser, COMPARISON);
        return !inner || accept(parser, ")") ? inner : refuse_unexpected(parser, " or ')'");
    }
    if (strspn(parser->at, DIGITS "."))
        return parse_number(parser);
    const size_t length = fl_identifier_length(parser->at);
    return length ? parse_name(parser, length) : REFUSE(parser, "expected a number, a name or '('");
}

static const struct infix *infix_ahead(const struct expression_parser *parser, enum level level)
{
    for (const struct infix *infix = infixes; infix < infixes + FL_COUNT(infixes); infix++)
        if (infix->level == level && sees(parser, infix->text) && !foreign_advice(parser))
            return infix;
    return NULL;
}

static const struct fl_node *parse_level(struct expression_parser *parser, enum level level)
{
    if (level == FACTOR) {
        if (parser->depth > MAX_DEPTH)
            return REFUSE(parser, "it is nested more than %d deep", MAX_DEPTH);
        parser->depth++;
        const struct fl_node *factor = parse_factor(parser);
        parser->depth--;
        return factor;
    }

    const struct fl_node *left = parse_level(parser, level + 1);
    for (const struct infix *infix; left && (infix = infix_ahead(parser, level));) {
        struct fl_node node = {{infix->operation}, place_of(parser), 2, {left}};
        advance(parser, strlen(infix->text));
        if (!(node.children[1] = parse_level(parser, level + 1)))
            return NULL;
        if (level == COMPARISON && infix_ahead(parser, level))
            return REFUSE(parser, "for a range, write (a < x) * (x < b)");
        left = add_node(parser, node);
    }
    return left;
}

/* NOLINTEND(misc-no-recursion) */

int fl_expression_parse(struct fl_expression *expression, const char *text, struct fl_error *error)
{
    if (strlen(text) > FL_MAX_EXPRESSION_BYTES)
        return fl_fail(error, -EINVAL, "an expression has at most %d bytes",
                       FL_MAX_EXPRESSION_BYTES);
    /* With its padding, since options are compared by their bytes. */
    memset(expression, 0, sizeof *expression);
    memcpy(expression->text, text, strlen(text) + 1);

    struct expression_parser parser = {expression, expression->text, .error = error};
    advance(&parser, 0);
    const struct fl_node *root = parse_level(&parser, COMPARISON);
    if (root && *parser.at)
        root = refuse_unexpected(&parser, "");
    return root ? fl_expression_compile(expression, root, error) : -EINVAL;
}
