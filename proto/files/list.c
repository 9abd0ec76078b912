/* Lists of pixels as people type them and spreadsheets save them. A line is an entry in words
 * ("12 40", "column 7 rows 0-99"), or a row of the table that a header has begun. */

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/common.h"
#include "proto/files/formats.h"
#include "proto/files/sheet.h"

/** reference: files Text and CSV
 *
 * x counts columns from the left, and y counts rows from the top. A range includes both of its
 * ends.
 *
 * | Line | What it marks |
 * |---|---|
 * | `12 40`, `12,40`, `(12; 40)`, `x=12 y=40`, `row 40 col 12` | One pixel. |
 * | `row 7`, `* 7` | One row. |
 * | `columns 3, 9-11` | Four columns. |
 * | `column 1277 rows 0-999`, `1277 0..999` | Part of a column. |
 * | `10-19 20 to 29` | A rectangle. |
 *
 * - Fields may be quoted. They are separated by spaces, tabs, commas, semicolons or `|`.
 * - A comment starts with `#` or `//`, or with `%` or `!` at the start of a line. Titles above the
 *   first entry, notes after an entry, and empty rows are skipped.
 * - A number may be written `12.0` or `1.2e+01`. If it is alone in its field, it may also be `12,0`
 *   or `1,277`.
 * - Text must be UTF-8, or UTF-16 with a byte-order mark, and may have any line ending. Any other
 *   encoding needs the option `encoding`.
 *
 * ### Tables
 *
 * A header line starts a table, whose columns may come in any order:
 *
 * | Heading | What the column holds |
 * |---|---|
 * | `x`, `col` or `column`, and `y` or `row`, also as in `Pixel X` or `row_index` | A number, a range or `*`. |
 * | `width`, `height` | The size of a rectangle. |
 * | `x end`, `xmax`, `last row` and the like | The last column or row of a rectangle. |
 * | only `rows`, or only `columns` | Whole rows or columns. |
 * | `id`, `note`, `date`, `gain`, `value` and the like | Anything. It is ignored. |
 * | `type`, `kind`, `class` | A word such as `hot`. A number is refused, and so is a word such as `column` or `cluster` in the entry of a single pixel. |
 *
 * Any other heading, such as `length`, is refused, because it might change what an entry means. The
 * header may be in a comment, as `numpy.savetxt` writes it. The words `row, col` or `y x` in a
 * title also set the order of the coordinates.
 *
 * ### Counting from 1
 *
 * Coordinates count from 1 if a comment, title or heading says `1-based`, `one-indexed`, `counted
 * from 1` or `base=1`. If it only hints at that, you have to decide with the option `base`.
 * Examples of such hints are `the first pixel is 1,1`, `MATLAB`, `FITS`, a comment `columns 1..64`,
 * and `starting from 1 March`.
 *
 * ### Ambiguous lines
 *
 * A line that can be read in two ways is refused, and the error gives its number:
 *
 * | The file has | What to do |
 * |---|---|
 * | `2.000`, `2,000` or `10:20` | Write a plain number, or a range such as `10-19`. |
 * | Three or more numbers on a line, and no header | Add a header. |
 * | An empty coordinate | Write a number or `*`. |
 * | Two headings of unknown meaning | Give `order`. |
 * | Unnamed pairs under a title that names rows first, such as `Y/X`, `rows, cols` or `r c` | Give `order`. |
 * | A first line `0,1`, as pandas writes for columns without names | Put `x,y` above it or in its place. |
 * | A title such as `Panel 7`, which could be a mistyped entry | Put `#` before it. |
 * | `#1,12,40` under the header `id,x,y` | Remove the `#`, or put a space after it. |
 */

enum {
    MAX_SPANS = 128,
    NOT_AN_ENTRY = 1,
};

struct list_reader {
    struct fl_rects *rects;
    enum fl_axis_order asked, order; /* by the spec; in force */
    struct fl_sheet table;
    struct fl_sheet remarked; /* a header within a comment, used if the rows have as many fields */
    bool force;               /* columns that are not understood are ignored */
    bool has_title;
    const char *doubtful; /* a title or a comment that may mean that y comes first */
    bool guessed;         /* a pair was read while no order was in force */
    /* The first bad line. Above a header it was only a title, so the verdict waits. */
    int verdict;
};

/* The spans that a line gives for each axis, and those that it gives without a name. */
struct list_entry {
    struct fl_index_range spans[3][MAX_SPANS];
    int count[3];
    bool plural[3];
};

#define UNNAMED 2

static int set_order(struct list_reader *reader, bool y_first, struct fl_error *error)
{
    reader->order = y_first ? FL_ORDER_YX : FL_ORDER_XY;
    if (reader->asked && reader->asked != reader->order)
        return fl_fail(error, -EINVAL, "the header puts %c first, against the option order",
                       y_first ? 'y' : 'x');
    return 0;
}

/* Heeds "row, col" or "y x" within a title or a comment, unless the spec gives the order. */
static void heed_order(struct list_reader *reader, const char *text)
{
    if (fl_words_hint_y_first(text))
        reader->doubtful = text;

    struct fl_word last = {.meaning = FL_MEANS_UNKNOWN};
    for (struct fl_word word; (word = fl_word_take(&text)).kind != FL_WORD_END; last = word) {
        /* The "first column" is the list's own. */
        if (fl_word_is_among(last.text, (size_t)last.length, "first second 1st 2nd "))
            word.meaning = FL_MEANS_UNKNOWN;
        if (last.meaning <= FL_MEANS_Y && word.meaning <= FL_MEANS_Y &&
            last.meaning != word.meaning && !last.plural && !word.plural && !reader->asked) {
            /* "Row, column and pixel defects" says nothing of an order. */
            if (fl_word_take(&text).meaning != FL_MEANS_NOTHING)
                set_order(reader, last.meaning == FL_MEANS_Y, NULL);
            return;
        }
    }
}

/* Gathers spans up to the end or a note. Returns NOT_AN_ENTRY if words come and no number. */
static int gather(struct list_entry *entry, const char *line, struct fl_error *error)
{
    int axis = UNNAMED, total = 0;
    for (struct fl_word word; (word = fl_word_take(&line)).kind != FL_WORD_END;) {
        if (word.kind == FL_WORD_BAD_NUMBER)
            return fl_fail(error, -EINVAL,
                           "'%.*s' is unclear: expected a plain whole number, or a span such as "
                           "10-20, which includes both ends",
                           word.length, word.text);
        if (word.kind == FL_WORD_SPAN) {
            if (entry->count[axis] == MAX_SPANS)
                return fl_fail(error, -EINVAL, "a line has at most %d numbers", MAX_SPANS);
            entry->spans[axis][entry->count[axis]++] = word.span;
            total++;
        } else if (word.meaning <= FL_MEANS_Y) {
            axis = (int)word.meaning;
            entry->plural[axis] = word.plural;
        } else if (word.meaning != FL_MEANS_NOTHING) {
            if (total && fl_word_take(&line).kind == FL_WORD_SPAN)
                return fl_fail(error, -EINVAL, "'%.*s' stands between numbers; put # before a note",
                               word.length, word.text);
            break;
        }
    }
    return total ? 0 : NOT_AN_ENTRY;
}

static int add_pair(struct list_reader *reader, const struct fl_index_range pair[2],
                    struct fl_error *error)
{
    const bool y_first = reader->order == FL_ORDER_YX;
    reader->guessed |= !reader->order;
    return fl_rects_add(reader->rects, pair[y_first], pair[!y_first], error);
}

/* Adds every crossing of the named columns and rows. */
static int add_named(struct list_reader *reader, struct list_entry *entry, struct fl_error *error)
{
    for (int axis = FL_MEANS_X; axis <= FL_MEANS_Y; axis++) {
        const struct fl_index_range *second = &entry->spans[axis][1];
        if (entry->count[axis] < 2 || entry->plural[axis])
            continue;
        /* "column 7 0-99" is a part of one column. */
        if (entry->count[axis] > 2 || entry->count[!axis] || second->first == second->last)
            return fl_fail(error, -EINVAL,
                           "several numbers follow one name: write 'columns 7, 9' for two columns, "
                           "or 'column 7 rows 9-20' for a part of one");
        entry->spans[!axis][entry->count[!axis]++] = *second;
        entry->count[axis] = 1;
    }
    for (int axis = FL_MEANS_X; axis <= FL_MEANS_Y; axis++)
        if (entry->count[axis] == 0)
            entry->spans[axis][entry->count[axis]++] = (struct fl_index_range){.whole = true};

    int rc = 0;
    for (int i = 0; rc == 0 && i < entry->count[FL_MEANS_X]; i++)
        for (int j = 0; rc == 0 && j < entry->count[FL_MEANS_Y]; j++)
            rc = fl_rects_add(reader->rects, entry->spans[FL_MEANS_X][i],
                              entry->spans[FL_MEANS_Y][j], error);
    return rc;
}

/* Two fields that are each a number, where a comma may lie within one, as in 12,0;40,0. */
static bool read_two_cells(const char *line, struct fl_index_range pair[2])
{
    struct fl_cells cells;
    fl_cells_split(&cells, line, fl_delimiter_of(line));
    while (cells.count > 2 && !strpbrk(cells.at[cells.count - 1], "0123456789"))
        cells.count--;
    return cells.count == 2 && fl_cell_span(cells.at[0], &pair[0]) &&
           fl_cell_span(cells.at[1], &pair[1]);
}

static int read_words(struct list_reader *reader, const char *line, struct fl_error *error)
{
    struct fl_index_range pair[2];
    if (fl_delimiter_of(line) != ' ' && read_two_cells(line, pair))
        return add_pair(reader, pair, error);

    struct list_entry entry = {0};
    const int rc = gather(&entry, line, error);
    if (rc != 0)
        return rc;

    const int unnamed = entry.count[UNNAMED];
    const bool named = entry.count[FL_MEANS_X] || entry.count[FL_MEANS_Y];
    if (unnamed == 0)
        return add_named(reader, &entry, error);
    if (unnamed == 2 && !named)
        return add_pair(reader, entry.spans[UNNAMED], error);
    if (unnamed > 2)
        return fl_fail(error, -EINVAL,
                       "there are %d numbers, expected x and y; for more, add a header that names "
                       "them, such as x,y,width,height or id,x,y",
                       unnamed);
    return fl_fail(error, -EINVAL, "expected 'X Y', 'row Y' or 'column X'");
}

/* Whether the line starts as "row 12" or "dead column 7" does. */
static bool starts_with_name(const char *line)
{
    struct fl_word word;
    do
        word = fl_word_take(&line);
    while (word.meaning == FL_MEANS_NOTHING);
    const enum fl_word_kind next = fl_word_take(&line).kind;
    return word.meaning <= FL_MEANS_Y && (next == FL_WORD_SPAN || next == FL_WORD_BAD_NUMBER);
}

/* Words above the first entry are passed over, unless that could lose an entry or swap the axes. */
static int read_title(struct list_reader *reader, const char *line, struct fl_error *error)
{
    int words = 0, unknown = 0, numbers = 0, longest = 0;
    const char *rest = line;
    for (struct fl_word word; (word = fl_word_take(&rest)).kind != FL_WORD_END; words++) {
        numbers += word.kind == FL_WORD_SPAN && !word.span.whole;
        unknown += word.kind == FL_WORD_TEXT && word.meaning == FL_MEANS_UNKNOWN;
        longest = FL_MAX(longest, word.length);
    }
    if (numbers && unknown <= 1 && words <= 3)
        return fl_fail(error, -EINVAL,
                       "expected 'X Y', 'row Y' or 'column X'; put # before a title");

    struct fl_cells cells;
    fl_cells_split(&cells, line, fl_delimiter_of(line));
    const bool is_header = words == 2 && unknown && cells.count >= 2 && *cells.at[0] &&
                           *cells.at[1] && (fl_delimiter_of(line) != ' ' || longest == 1);
    if (is_header && !reader->asked)
        return fl_fail(error, -EINVAL,
                       "which column is x? Head them x,y or row,col, or add ',order=xy' or "
                       "',order=yx' after the file's name");
    reader->has_title = true;
    heed_order(reader, line);
    return 0;
}

static int read_entry(struct list_reader *reader, const char *line, struct fl_error *error)
{
    const struct fl_sheet *table = &reader->table;
    const bool named = starts_with_name(line);
    if (table->columns && !named) {
        const int rc = fl_sheet_read_row(&reader->table, reader->rects, line, reader->force, error);
        /* Under a plain "x,y", the lines need not be separated as the header is. */
        const bool plain = table->columns == 2 && table->column_of[FL_MEANS_X] >= 0 &&
                           table->column_of[FL_MEANS_Y] >= 0;
        return rc < 0 && plain && read_words(reader, line, NULL) == 0 ? 0 : rc;
    }

    const int rc = read_words(reader, line, error);
    const char *rest = line;
    if (rc != 0 && !named && reader->rects->count == 0 && fl_word_take(&rest).kind == FL_WORD_TEXT)
        return read_title(reader, line, error);
    return rc == NOT_AN_ENTRY ? fl_fail(error, -EINVAL, "expected 'X Y', 'row Y' or 'column X'")
                              : rc;
}

static int begin_table(struct list_reader *reader, struct fl_error *error)
{
    const int *column_of = reader->table.column_of;
    if (reader->rects->count == 0)
        reader->verdict = 0;
    if (column_of[FL_MEANS_X] < 0 || column_of[FL_MEANS_Y] < 0)
        return 0;
    return set_order(reader, column_of[FL_MEANS_Y] < column_of[FL_MEANS_X], error);
}

/* numpy.savetxt writes its header as a comment. */
static void read_comment(struct list_reader *reader, const char *comment)
{
    if (reader->rects->count || reader->table.columns)
        return;

    struct fl_sheet table;
    if (fl_sheet_read_header(&table, comment) && table.columns > 2 &&
        table.column_of[FL_MEANS_X] >= 0 && table.column_of[FL_MEANS_Y] >= 0)
        reader->remarked = table;
    heed_order(reader, comment);
}

static void adopt_remarked_header(struct list_reader *reader, const char *line)
{
    if (!reader->remarked.columns || reader->table.columns || reader->rects->count)
        return;

    struct fl_cells cells;
    struct fl_index_range span;
    const int *column_of = reader->remarked.column_of;
    reader->remarked.delimiter = fl_delimiter_of(line);
    fl_cells_split(&cells, line, reader->remarked.delimiter);
    if (cells.count == reader->remarked.columns &&
        fl_cell_span(cells.at[column_of[FL_MEANS_X]], &span) &&
        fl_cell_span(cells.at[column_of[FL_MEANS_Y]], &span))
        reader->table = reader->remarked;
}

/* '#' may also head a column of serial numbers, or be a spreadsheet's error, such as #REF!. */
static bool starts_comment(const char *text)
{
    if (*text != '#')
        return *text == '%' || *text == '!' || strncmp(text, "//", 2) == 0;
    const char *end = text + 1 + strspn(text + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
    const bool is_error =
        strncmp(text, "#N/A", 4) == 0 || (end > text + 1 && *end && strchr("!?", *end));
    return !is_error && !(text[1] && strchr(",;\"", text[1]));
}

/* Under "id,x,y", the line "#1,12,40" may have the id #1, or be a row that was struck out. */
static bool may_be_row(const struct list_reader *reader, const char *line)
{
    const char *comment = line + strspn(line, " \t\"");
    const struct fl_sheet *table = reader->table.columns ? &reader->table : &reader->remarked;
    if (!table->columns || *comment != '#' || !isalnum((unsigned char)comment[1]))
        return false;

    struct fl_cells cells;
    struct fl_index_range span;
    fl_cells_split(&cells, line, table->delimiter);
    for (int axis = FL_MEANS_X; axis <= FL_MEANS_Y; axis++) {
        const int column = table->column_of[axis];
        if (column < 1 || column >= cells.count || !fl_cell_span(cells.at[column], &span))
            return false;
    }
    return true;
}

/* A comment after an entry starts at '#' or "//". */
static void cut_comment(char *line)
{
    for (char *mark = line; *(mark += fl_find_unquoted(mark, "#/") - mark); mark++)
        if (*mark == '#' || mark[1] == '/') {
            *mark = '\0';
            return;
        }
}

static int read_line(struct list_reader *reader, char *line, struct fl_error *error)
{
    if (strlen(line) >= FL_MAX_LINE_BYTES)
        return fl_fail(error, -EINVAL, "a line has at most %d bytes", FL_MAX_LINE_BYTES - 1);

    const char *start = line + strspn(line, " \t\"");
    if (starts_comment(start)) {
        if (may_be_row(reader, line))
            return fl_fail(error, -EINVAL,
                           "this may be a row or a comment: remove the # for a row, or put a space "
                           "after it for a comment");
        read_comment(reader, start + strspn(start, "#%!/ "));
        return 0;
    }
    if (!start[strspn(start, " \t,;|\"'`-=+_:")])
        return 0;
    /* Before anything is cut: a table's notes may hold a '#'. */
    if (reader->table.columns && !starts_with_name(line) &&
        fl_sheet_read_row(&reader->table, reader->rects, line, reader->force, NULL) == 0)
        return 0;
    if (*start != '#')
        cut_comment(line);
    if (fl_sheet_read_header(&reader->table, line))
        return begin_table(reader, error);

    adopt_remarked_header(reader, line);
    return read_entry(reader, line, error);
}

/* Cuts off the next line. A quoted field may go on over several, and `*number` counts them. */
static char *take_line(char **rest, size_t *number)
{
    char *line = *rest, *end = line;
    for (;; end++) {
        const bool opens = *end == '"' && (end == line || strchr(",;\t", end[-1]));
        const char *close =
            opens ? memchr(end + 1, '"', strnlen(end + 1, FL_MAX_LINE_BYTES)) : NULL;
        if (close && strchr(",;\t\n\"", close[1])) {
            for (; end < close; end++) {
                *number += *end == '\n';
                *end = *end == '\n' ? ' ' : *end;
            }
        } else if (!*end || *end == '\n') {
            break;
        }
    }
    *rest = *end ? end + 1 : NULL;
    *end = '\0';
    ++*number;
    return line;
}

/* Whether the first line is what pandas writes for columns without names. */
static bool starts_with_column_numbers(const char *text)
{
    return text[0] == '0' && text[1] && strchr(",;\t", text[1]) &&
           strncmp(text + 2, "1\n", 2) == 0 && text[4];
}

int fl_list_read(struct fl_rects *rects, char *text, const struct fl_spec *spec,
                 struct fl_error *error)
{
    struct list_reader reader = {rects, spec->order, spec->order, .force = spec->force};
    fl_words_simplify(text);
    if (starts_with_column_numbers(text) && !spec->force)
        return fl_fail(error, -EINVAL,
                       "line 1 (%.3s) may be a pixel, or the header that pandas writes for columns "
                       "without names: put x,y or row,col above it or in its place",
                       text);
    rects->first_index = fl_origin_read(text, spec, error);
    if (rects->first_index < 0)
        return rects->first_index;

    for (size_t number = 0; text && !(reader.verdict < 0 && rects->count);) {
        char *line = take_line(&text, &number);
        struct fl_error cause;
        const int rc = read_line(&reader, line, &cause);
        if (rc < 0 && reader.verdict == 0)
            reader.verdict = fl_fail(error, rc, "line %zu (%.40s): %s", number, line, cause.text);
        if (rc < 0 && reader.table.columns)
            break;
    }
    if (reader.verdict == 0 && reader.has_title && !rects->count && !reader.table.columns)
        return fl_fail(error, -EINVAL, "no line lists a pixel, as in '12 40' or 'row 7'");
    if (reader.verdict == 0 && reader.guessed && reader.doubtful)
        return fl_fail(error, -EINVAL,
                       "its words leave open whether x or y comes first (%.60s): add ',order=xy' "
                       "or ',order=yx' after the file's name",
                       reader.doubtful);
    return reader.verdict;
}
