#include "clients/ctl/numbers.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/files/file.h"
#include "proto/files/words.h"

#define SEPARATORS " \t,;|[]\"'"

enum {
    MAX_NUMBERS = 2 * 4096
};

struct sheet {
    int rows, columns, count;
    double numbers[MAX_NUMBERS];
};

/* As in "0,5;0,7" and "0,5 0,7". */
static bool has_decimal_commas(const char *line)
{
    bool bare_comma = false, other = false;
    for (const char *at = line; *at; at++) {
        const size_t gap = isdigit((unsigned char)*at) ? strspn(at + 1, SEPARATORS) : 0;
        if (gap && at[1 + gap])
            *(gap == 1 && at[1] == ',' ? &bare_comma : &other) = true;
    }
    return bare_comma && other;
}

static int read_row(struct sheet *sheet, char *line, struct fl_error *error)
{
    const bool has_commas = has_decimal_commas(line);
    const int first = sheet->count;
    char *rest;
    for (char *word = strtok_r(line, SEPARATORS, &rest); word;
         word = strtok_r(NULL, SEPARATORS, &rest)) {
        if (sheet->count == MAX_NUMBERS)
            return fl_fail(error, -EINVAL, "there are more than %d numbers", MAX_NUMBERS);
        if (fl_parse_number(word, &sheet->numbers[sheet->count]))
            sheet->count++;
        else if (sheet->count == 0 && !isdigit((unsigned char)*word))
            return 0; /* a title or the headings */
        else
            return fl_fail(error, -EINVAL, "'%.40s' is not a number", word);
    }

    const int columns = sheet->count - first;
    if (columns == 0)
        return 0;
    if (has_commas)
        return fl_fail(error, -EINVAL, "a comma may be a decimal mark here: write 0.5, not 0,5");
    if (sheet->rows++ && columns != sheet->columns)
        return fl_fail(error, -EINVAL, "it has %d number(s), but the lines before have %d", columns,
                       sheet->columns);
    sheet->columns = columns;
    return 0;
}

static int read_sheet(struct sheet *sheet, char *text, struct fl_error *error)
{
    fl_words_simplify(text);
    const char *line_end = strchr(text, '\n') ? "\n" : "\r";
    for (int number = 1; text; number++) {
        char *line = strsep(&text, line_end);
        line[strcspn(line, "#\r")] = '\0';
        if (read_row(sheet, line, error) < 0)
            return fl_fail(error, -EINVAL, "line %d: %s", number, error->text);
    }
    return sheet->count ? 0 : fl_fail(error, -EINVAL, "it has no numbers");
}

static bool first_column_rises_evenly(const struct sheet *sheet)
{
    const double *numbers = sheet->numbers;
    const double step = (numbers[sheet->count - sheet->columns] - numbers[0]) / (sheet->rows - 1);
    for (int row = 0; row < sheet->rows; row++)
        if (fabs(numbers[row * sheet->columns] - numbers[0] - row * step) >= step / 10)
            return false;
    return true;
}

static int add_numbers(struct fl_text *list, const struct sheet *sheet, struct fl_error *error)
{
    const int stride = sheet->rows == 1 ? 1 : sheet->columns;
    if (stride > 2 || (stride == 2 && !first_column_rises_evenly(sheet)))
        return fl_fail(error, -EINVAL,
                       "it has %d columns, expected one, or two of which the first rises evenly. "
                       "Write 0.5, not 0,5",
                       stride);
    /* Finer than a step of 16 bits, and short enough for the longest table to fit a chain. */
    for (int i = stride - 1; i < sheet->count; i += stride)
        fl_text_add(list, "%s%.6g", i < stride ? "" : ",", sheet->numbers[i]);
    return 0;
}

int fl_numbers_read(struct fl_text *list, const char *path, struct fl_error *error)
{
    struct sheet sheet = {0};
    struct fl_file file;
    char *text = NULL;
    int rc = fl_file_open_path(&file, path, error);
    if (rc == 0)
        rc = fl_file_read_text(&file, &text, error);
    if (rc == 0)
        rc = read_sheet(&sheet, text, error);
    if (rc == 0)
        rc = add_numbers(list, &sheet, error);
    free(text);
    fl_file_close(&file);
    return rc < 0 ? fl_fail_in(error, rc, path) : 0;
}
