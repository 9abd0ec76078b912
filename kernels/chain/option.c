#include "kernels/chain/option.h"

#include <assert.h>
#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/geometry.h"
#include "base/text.h"
#include "kernels/chain/expression.h"

const char *const fl_option_type_names[] = {"integer", "number", "choice", "rectangle", "list",
                                            "matrix",  "circle", "table",  "expression"};
const char *const fl_switch_names[] = {"off", "on", NULL};

static bool read_number(const struct fl_option *option, const char *text, double *value)
{
    return fl_parse_number(text, value) && *value >= option->min && *value <= option->max;
}

static bool read_integer(const struct fl_option *option, const char *text, int *value)
{
    double number;
    if (!read_number(option, text, &number) || number != floor(number))
        return false;
    *value = (int)number;
    return true;
}

/* Reads up to the next separator, and leaves `*text` there. */
static bool read_entry(const struct fl_option *option, const char **text, double *value)
{
    char number[64] = "";
    const size_t length = strcspn(*text, ",/");
    if (length >= sizeof number)
        return false;
    memcpy(number, *text, length);
    *text += length;
    return read_number(option, number, value);
}

static bool read_matrix(const struct fl_option *option, const char *text, struct fl_matrix *matrix)
{
    memset(matrix, 0, sizeof *matrix);
    for (int column = 0;; text++) {
        if (column == FL_MAX_MATRIX_SIDE || matrix->rows == FL_MAX_MATRIX_SIDE ||
            !read_entry(option, &text, &matrix->values[matrix->rows * matrix->columns + column++]))
            return false;
        if (*text == ',')
            continue;
        if (matrix->rows++ && column != matrix->columns)
            return false;
        matrix->columns = column;
        column = 0;
        if (!*text)
            return true;
    }
}

static bool read_rect(const char *text, struct fl_rect *rect)
{
    static const struct fl_option coordinate = {.max = FL_MAX_SIDE};
    struct fl_matrix matrix;
    if (!read_matrix(&coordinate, text, &matrix) || matrix.rows != 1 || matrix.columns != 4)
        return false;

    const double *v = matrix.values;
    *rect = (struct fl_rect){(int32_t)v[0], (int32_t)v[1], (int32_t)v[2], (int32_t)v[3]};
    return rect->x == v[0] && rect->y == v[1] && rect->width == v[2] && rect->height == v[3] &&
           rect->width && rect->height;
}

static bool read_circle(const char *text, struct fl_circle *circle)
{
    static const struct fl_option coordinate = {.min = -FL_MAX_SIDE, .max = 2 * FL_MAX_SIDE};
    struct fl_matrix matrix;
    if (!read_matrix(&coordinate, text, &matrix) || matrix.rows != 1 || matrix.columns != 3)
        return false;
    *circle = (struct fl_circle){matrix.values[0], matrix.values[1], matrix.values[2]};
    return circle->radius > 0;
}

static bool read_table(const struct fl_option *option, const char *text, struct fl_curve *table)
{
    memset(table, 0, sizeof *table);
    for (double value; table->count < FL_MAX_TABLE_VALUES && read_entry(option, &text, &value);
         text++) {
        table->values[table->count++] = (float)value;
        if (*text != ',')
            return !*text && table->count >= 2;
    }
    return false;
}

static bool read_value(const struct fl_option *option, const char *text, void *value)
{
    switch (option->type) {
    case FL_OPTION_INTEGER:
        return read_integer(option, text, value);
    case FL_OPTION_NUMBER:
        return read_number(option, text, value);
    case FL_OPTION_CHOICE:
        *(int *)value = fl_choice_find(option->choices, text);
        return *(int *)value >= 0;
    case FL_OPTION_RECT:
        return read_rect(text, value);
    case FL_OPTION_CIRCLE:
        return read_circle(text, value);
    case FL_OPTION_TABLE:
        return read_table(option, text, value);
    case FL_OPTION_LIST:
        return !strchr(text, '/') && read_matrix(option, text, value);
    default:
        return read_matrix(option, text, value);
    }
}

static void add_expectation(struct fl_text *text, const struct fl_option *option)
{
    switch (option->type) {
    case FL_OPTION_CHOICE:
        fl_text_add_choices(text, option->choices);
        return;
    case FL_OPTION_RECT:
        fl_text_add(text, "X,Y,W,H in whole pixels up to %d, with W and H above 0", FL_MAX_SIDE);
        return;
    case FL_OPTION_CIRCLE:
        fl_text_add(text, "X,Y,R in pixels from %d to %d, with R above 0", -FL_MAX_SIDE,
                    2 * FL_MAX_SIDE);
        return;
    case FL_OPTION_TABLE:
        fl_text_add(text, "a list, like 0,90,255, of 2 to %d numbers", FL_MAX_TABLE_VALUES);
        break;
    case FL_OPTION_LIST:
        fl_text_add(text, "a list, like 1,2,3, of numbers");
        break;
    case FL_OPTION_MATRIX:
        fl_text_add(text, "up to %d rows of equal length, like A,B or A,B/C,D, of numbers",
                    FL_MAX_MATRIX_SIDE);
        break;
    default:
        fl_text_add(text, option->type == FL_OPTION_INTEGER ? "a whole number" : "a number");
    }
    fl_text_add(text, " from %.10g to %.10g", option->min, option->max);
}

int fl_option_parse(const struct fl_option *option, const char *text, void *params,
                    struct fl_error *error)
{
    void *value = (char *)params + option->offset;
    if (option->type == FL_OPTION_EXPRESSION)
        return fl_expression_parse(value, text, error);
    if (read_value(option, text, value))
        return 0;

    char words[200];
    struct fl_text expected = fl_text_over(words, sizeof words);
    add_expectation(&expected, option);
    return fl_fail(error, -EINVAL, "%s is '%.100s', expected %s", option->name, text, words);
}

void fl_option_reset(const struct fl_option *option, void *params)
{
    void *value = (char *)params + option->offset;
    if (option->initial) {
        const bool valid = read_value(option, option->initial, value);
        assert(valid);
        (void)valid;
    } else if (option->type == FL_OPTION_INTEGER) {
        *(int *)value = -1;
    } else if (option->type == FL_OPTION_NUMBER) {
        *(double *)value = NAN;
    }
}
