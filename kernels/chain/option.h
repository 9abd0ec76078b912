/* An option table is the only description of a stage's parameters: parsing, range checks and
 * help all read it. */
#ifndef FL_KERNELS_CHAIN_OPTION_H
#define FL_KERNELS_CHAIN_OPTION_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

enum {
    FL_MAX_MATRIX_SIDE = 31,
    FL_MAX_TABLE_VALUES = 4096,
};

enum fl_option_type {
    FL_OPTION_INTEGER,    /* int; -1 if absent */
    FL_OPTION_NUMBER,     /* double; NaN if absent */
    FL_OPTION_CHOICE,     /* int: an index into `choices` */
    FL_OPTION_RECT,       /* struct fl_rect, as X,Y,W,H; all 0 if absent */
    FL_OPTION_LIST,       /* struct fl_matrix of one row, as 1,2,3; all 0 if absent */
    FL_OPTION_MATRIX,     /* struct fl_matrix, as 1,2/3,4; all 0 if absent */
    FL_OPTION_CIRCLE,     /* struct fl_circle, as X,Y,R; all 0 if absent */
    FL_OPTION_TABLE,      /* struct fl_curve, as 1,2,3; all 0 if absent */
    FL_OPTION_EXPRESSION, /* struct fl_expression */
};

extern const char *const fl_option_type_names[];

struct fl_matrix {
    int rows, columns;
    double values[FL_MAX_MATRIX_SIDE * FL_MAX_MATRIX_SIDE]; /* row after row, without gaps */
};

struct fl_circle {
    double x, y, radius; /* whole numbers are the middles of pixels */
};

struct fl_curve {
    int count;
    float values[FL_MAX_TABLE_VALUES];
};

struct fl_option {
    const char *name, *help;
    enum fl_option_type type;
    size_t offset;       /* in the stage's parameters */
    const char *initial; /* as a user would write it; without one the option may be absent */
    bool required;
    double min, max;
    const char *const *choices;
};

/* The entry for a double that is named as its option. Its `initial`, `min` or `max` follow. */
#define FL_NUMBER_OPTION(params, member, words, ...)                \
    {                                                               \
        .name = #member, .help = (words), .type = FL_OPTION_NUMBER, \
        .offset = offsetof(params, member), __VA_ARGS__             \
    }

/* The choices of an option that is off or on. */
extern const char *const fl_switch_names[];

/* Stores the value that `text` spells. Returns 0 or -EINVAL. */
int fl_option_parse(const struct fl_option *option, const char *text, void *params,
                    struct fl_error *error);

/* Stores what holds when the option is not given. */
void fl_option_reset(const struct fl_option *option, void *params);

#endif
