#include "proto/files/sheet.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/common.h"
#include "base/text.h"

const char *fl_find_unquoted(const char *text, const char *set)
{
    for (bool quoted = false; *text && (quoted || !strchr(set, *text)); text++)
        quoted ^= *text == '"';
    return text;
}

char fl_delimiter_of(const char *line)
{
    static const char *const delimiters[] = {"\t", ";", "|", ","};
    for (size_t i = 0; i < FL_COUNT(delimiters); i++)
        if (*fl_find_unquoted(line, delimiters[i]))
            return *delimiters[i];
    return ' ';
}

void fl_cells_split(struct fl_cells *cells, const char *line, char delimiter)
{
    const char *set = delimiter == ' ' ? " \t" : (char[]){delimiter, '\0'};
    snprintf(cells->text, sizeof cells->text, "%s", line);
    cells->count = 0;

    for (char *at = cells->text, *next; at && cells->count < FL_MAX_CELLS; at = next) {
        char *end = at + (fl_find_unquoted(at, set) - at);
        next = *end ? end + 1 : NULL;
        *end = '\0';
        for (char *quote = at; (quote = strchr(quote, '"'));)
            *quote = ' ';
        if (end > at || delimiter != ' ')
            cells->at[cells->count++] = fl_text_trim(at);
    }
}

static const char *const kind_words[] = {"type", "kind", "class", NULL};

static bool mentions(const char *cell, const char *const *words)
{
    while (*words && !strcasestr(cell, *words))
        words++;
    return *words;
}

bool fl_sheet_read_header(struct fl_sheet *table, const char *line)
{
    struct fl_cells cells;
    struct fl_sheet found = {.delimiter = fl_delimiter_of(line), .kind_column = -1};
    memset(found.column_of, -1, sizeof found.column_of);
    /* "Bad rows:" is one heading. */
    if (found.delimiter == ' ' && fl_cell_meaning(line) <= FL_MEANS_Y)
        found.delimiter = ',';
    fl_cells_split(&cells, line, found.delimiter);

    int filled = 0;
    for (int i = 0; i < cells.count; i++) {
        struct fl_index_range span;
        if (fl_cell_span(cells.at[i], &span))
            return false;
        const enum fl_meaning meaning = fl_cell_meaning(cells.at[i]);
        if (meaning < FL_MEANS_NOTHING && found.column_of[meaning] >= 0)
            return false;
        if (meaning < FL_MEANS_NOTHING)
            found.column_of[meaning] = i;
        else if (!fl_cell_is_remark(cells.at[i]))
            snprintf(found.unknown, sizeof found.unknown, "%s", cells.at[i]);
        else if (mentions(cells.at[i], kind_words))
            found.kind_column = i;
        filled += *cells.at[i] != '\0';
    }
    const int axes = (found.column_of[FL_MEANS_X] >= 0) + (found.column_of[FL_MEANS_Y] >= 0);
    if (axes == 0 || (axes == 1 && filled > 1))
        return false;
    found.columns = cells.count;
    *table = found;
    return true;
}

static int read_cell(const struct fl_cells *cells, int column, struct fl_index_range *span,
                     struct fl_error *error)
{
    if (column >= cells->count || !*cells->at[column])
        return fl_fail(error, -EINVAL, "field %d is empty; write * for a whole row or column",
                       column + 1);
    if (fl_cell_span(cells->at[column], span))
        return 0;
    return fl_fail(error, -EINVAL,
                   "field %d is '%.40s', expected a whole number without separators, a span such "
                   "as 10-20, or *",
                   column + 1, cells->at[column]);
}

static int read_axis(const struct fl_sheet *table, const struct fl_cells *cells, int axis,
                     struct fl_index_range *span, struct fl_error *error)
{
    *span = (struct fl_index_range){.whole = true};
    if (table->column_of[axis] < 0)
        return 0;
    int rc = read_cell(cells, table->column_of[axis], span, error);

    const int last = table->column_of[FL_MEANS_LAST_X + axis];
    const int column = last >= 0 ? last : table->column_of[FL_MEANS_WIDTH + axis];
    if (rc < 0 || span->whole || column < 0 || column >= cells->count || !*cells->at[column])
        return rc;

    struct fl_index_range extent;
    rc = read_cell(cells, column, &extent, error);
    if (rc < 0)
        return rc;
    if (extent.whole || extent.first != extent.last || span->first != span->last)
        return fl_fail(error, -EINVAL, "field %d and its start must be single numbers", column + 1);
    span->last = last >= 0 ? extent.first : span->first + extent.first - 1;
    return 0;
}

static int check_other_cells(const struct fl_sheet *table, const struct fl_cells *cells,
                             bool is_pixel, struct fl_error *error)
{
    static const char *const extents[] = {"row", "col", "line", "cluster", "block", "area", NULL};
    if (*table->unknown)
        return fl_fail(error, -EINVAL,
                       "the column '%s' is not understood; rename it, as to width, height or note, "
                       "or add ',force' after the file's name to ignore it",
                       table->unknown);

    const int column = table->kind_column;
    const char *kind = column >= 0 && column < cells->count ? cells->at[column] : "";
    if (!is_pixel || (!isdigit((unsigned char)*kind) && !mentions(kind, extents)))
        return 0;
    return fl_fail(error, -EINVAL,
                   "the kind '%.40s' may mean more than a pixel; write * or a span for that, and "
                   "add ',force' after the file's name to ignore the kinds",
                   kind);
}

int fl_sheet_read_row(const struct fl_sheet *table, struct fl_rects *rects, const char *line,
                      bool force, struct fl_error *error)
{
    struct fl_cells cells;
    fl_cells_split(&cells, line, table->delimiter);

    /* A number past the last heading means that the fields have slipped, as with "1,277". */
    struct fl_index_range x, y;
    if (cells.count > table->columns && fl_cell_span(cells.at[table->columns], &x))
        return fl_fail(error, -EINVAL, "there are more numbers than the header has names");

    FL_TRY(read_axis(table, &cells, FL_MEANS_X, &x, error));
    FL_TRY(read_axis(table, &cells, FL_MEANS_Y, &y, error));
    const bool is_pixel = !x.whole && !y.whole && x.first == x.last && y.first == y.last;
    if (!force)
        FL_TRY(check_other_cells(table, &cells, is_pixel, error));
    return fl_rects_add(rects, x, y, error);
}
