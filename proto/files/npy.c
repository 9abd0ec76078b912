/* NumPy's .npy: a Python dictionary as text, then the samples. */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/files/formats.h"

enum {
    MAX_HEADER_BYTES = 10000 /* as NumPy's own reader allows */
};

static int damaged(struct fl_error *error)
{
    return fl_fail(error, -EINVAL, "the .npy header is damaged");
}

/* Returns the text that starts with the key's value, or "". */
static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    at = at ? strchr(at, ':') : NULL;
    return at ? at + 1 + strspn(at + 1, " ") : "";
}

static int read_type(const char *value, struct fl_sample_type *type, struct fl_error *error)
{
    char code[16] = "records";
    if (!*value)
        return damaged(error);
    if (sscanf(value, "%*1['\"]%15[^'\"]", code) == 1 && fl_sample_type_parse(code, type))
        return 0;
    return fl_fail(error, -EINVAL, "the array holds '%s', expected integers, floats or booleans",
                   code);
}

/* Returns the rank. */
static int read_axes(const char *at, uint64_t *axes, int most, struct fl_error *error)
{
    if (*at++ != '(')
        return damaged(error);

    int rank = 0;
    while (isdigit((unsigned char)*at)) {
        if (rank == most)
            return fl_fail(error, -EINVAL, "the array has more than %d axes", most);
        char *end;
        axes[rank++] = strtoull(at, &end, 10);
        at = end + strspn(end, "L, "); /* Python 2 wrote 16L */
    }
    return *at == ')' ? rank : damaged(error);
}

static int take_header(struct fl_cursor *cursor, char header[MAX_HEADER_BYTES + 1],
                       struct fl_error *error)
{
    uint8_t lead[8], length_field[4] = {0};
    int rc = fl_cursor_read(cursor, lead, sizeof lead, error);
    if (rc < 0)
        return rc;
    if (memcmp(lead, "\x93NUMPY", 6) != 0)
        return damaged(error);
    if (lead[6] < 1 || lead[6] > 3)
        return fl_fail(error, -EINVAL, "the .npy version is %d, expected 1 to 3", lead[6]);

    rc = fl_cursor_read(cursor, length_field, lead[6] == 1 ? 2 : 4, error);
    if (rc < 0)
        return rc;
    const size_t length = fl_little_endian(length_field, sizeof length_field);
    if (length > MAX_HEADER_BYTES)
        return damaged(error);
    header[length] = '\0';
    return fl_cursor_read(cursor, header, length, error);
}

int fl_npy_take(struct fl_stack *stack, struct fl_cursor *cursor, struct fl_error *error)
{
    char header[MAX_HEADER_BYTES + 1];
    FL_TRY(take_header(cursor, header, error));

    const char *order = value_of(header, "fortran_order");
    const bool fortran_order = strncmp(order, "True", 4) == 0;
    if (!fortran_order && strncmp(order, "False", 5) != 0)
        return damaged(error);
    struct fl_sample_type type;
    FL_TRY(read_type(value_of(header, "descr"), &type, error));

    struct fl_axes axes = {0};
    axes.rank = read_axes(value_of(header, "shape"), axes.sizes, FL_MAX_RANK, error);
    if (axes.rank < 0)
        return axes.rank;
    struct fl_layout layout;
    FL_TRY(fl_layout_make(&layout, &axes, &cursor->file->spec, error));
    const struct fl_frames frames = fl_frames_of(&layout, type);
    return fl_stack_read_array(stack, &frames, &layout, fortran_order, cursor, error);
}

int fl_npy_take_array(struct fl_array *array, size_t most_bytes, struct fl_cursor *cursor,
                      struct fl_error *error)
{
    char header[MAX_HEADER_BYTES + 1];
    const int rc = take_header(cursor, header, error);
    if (rc < 0)
        return rc;
    if (sscanf(value_of(header, "descr"), "%*1['\"]%15[^'\"]", array->type) != 1)
        return damaged(error);
    if (strncmp(value_of(header, "fortran_order"), "False", 5) != 0)
        return fl_fail(error, -EINVAL, "the array is not in C's order");
    array->rank = read_axes(value_of(header, "shape"), array->axes, 2, error);
    if (array->rank < 0)
        return array->rank;
    if (cursor->left > most_bytes)
        return fl_fail(error, -EFBIG, "the array has more than the %zu bytes expected", most_bytes);

    array->bytes = cursor->left;
    array->data = calloc(array->bytes + 1, 1);
    return array->data ? fl_cursor_read(cursor, array->data, array->bytes, error)
                       : fl_fail(error, -ENOMEM, "no memory for the array");
}

int fl_npy_read(struct fl_stack *stack, const struct fl_file *file, struct fl_error *error)
{
    struct fl_cursor cursor = fl_cursor_at(file, 0);
    return fl_npy_take(stack, &cursor, error);
}
