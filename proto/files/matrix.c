/* A map as text: a line for each row of pixels, with 0 for a good one and 1 for a bad one. */
#include <errno.h>
#include <string.h>

#include "proto/files/formats.h"
#include "proto/files/words.h"

enum {
    FEWEST_COLUMNS = 5 /* more than a rectangle has numbers */
};

/* Takes 0 or 1, also as in 1.0, 1,00 or 1.000e+00. Returns its end, or NULL. */
static const char *take_bit(const char *at, char delimiter)
{
    if (*at != '0' && *at != '1')
        return NULL;
    at++;
    if (*at == '.' || (*at == ',' && delimiter != ','))
        at += 1 + strspn(at + 1, "0");
    if ((*at == 'e' || *at == 'E') && at[1] == '+')
        at += 2 + strspn(at + 2, "0");
    return at;
}

/* Returns the number of cells, 0 if the line is no row of a matrix, or a negative errno. Adds its
 * marks to `rects`, unless that is NULL. */
static int64_t read_row(struct fl_rects *rects, const char *line, int64_t y, struct fl_error *error)
{
    const size_t length = strcspn(line, "\n");
    const char *delimiters = "\t;, ";
    while (delimiters[1] && !memchr(line, *delimiters, length))
        delimiters++;
    const char *const padding = *delimiters == '\t' ? " \"[]" : " \t\"[]";

    int64_t x = 0;
    for (line += strspn(line, padding); *line && *line != '\n'; x++) {
        const char *end = take_bit(line, *delimiters);
        if (!end || (*end && *end != '\n' && *end != *delimiters && !strchr(padding, *end)))
            return 0;
        if (rects && *line == '1')
            FL_TRY(fl_rects_add(rects, fl_span_at(x), fl_span_at(y), error));
        line = end + strspn(end, padding);
        line += *line == *delimiters;
        line += strspn(line, padding);
    }
    return x;
}

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return line + (*line != '\0');
}

/* Such a line is a row with a spoilt cell, whatever it starts with. */
static bool has_bits(const char *line)
{
    int bits = 0;
    const char *end = line + strcspn(line, "\n");
    for (const char *at = line + 1; at < end && bits < FEWEST_COLUMNS - 1; at++) {
        const char *after = strchr(" \t,;\"", at[-1]) ? take_bit(at, ',') : NULL;
        bits += after && strchr(" \t,;\"\n", *after);
    }
    return bits == FEWEST_COLUMNS - 1;
}

static bool is_blank(const char *line)
{
    line += strspn(line, " \t,;\"`");
    return !*line || *line == '\n' || ((*line == '#' || *line == '%') && !has_bits(line));
}

/* Words that neither start with a number nor with the name of an axis, as an entry would. */
static bool is_title(const char *line)
{
    const char *rest = line;
    const struct fl_word word = fl_word_take(&rest);
    return word.kind == FL_WORD_TEXT && word.meaning > FL_MEANS_Y && !has_bits(line);
}

const char *fl_matrix_find(const char *text)
{
    while (*text && (is_blank(text) || is_title(text)))
        text = next_line(text);
    return read_row(NULL, text, 0, NULL) >= FEWEST_COLUMNS ? text : NULL;
}

int fl_matrix_read(struct fl_rects *rects, const char *text, struct fl_error *error)
{
    const int64_t width = read_row(NULL, text, 0, NULL);
    int64_t height = 0;
    rects->first_index = 0;
    for (; *text; text = next_line(text)) {
        if (is_blank(text))
            continue;
        const int64_t cells = read_row(rects, text, height++, error);
        if (cells < 0)
            return (int)cells;
        if (cells != width)
            return fl_fail(error, -EINVAL,
                           "row %jd of the matrix is not like its first, which has %jd cells of 0 "
                           "or 1",
                           (intmax_t)height, (intmax_t)width);
    }
    FL_TRY(fl_check_sides((uint64_t)width, (uint64_t)height, error));
    rects->shape = (struct fl_shape){(int32_t)width, (int32_t)height};
    return 0;
}
