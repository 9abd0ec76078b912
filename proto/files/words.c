#include "proto/files/words.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/common.h"

#define SEPARATORS " \t,;|=()[]\"'"
#define DIGITS "0123456789"

void fl_words_simplify(char *text)
{
    static const struct {
        const char *typed;
        char plain;
    } pairs[] = {
        {"\u2009", ' '}, {"\u202f", ' '},  {"\u3000", ' '},  {"\u200b", ' '},
        {"\u2013", '-'}, {"\u2014", '-'},  {"\u2212", '-'},  {"\u201c", '"'},
        {"\u201d", '"'}, {"\u2018", '\''}, {"\u2019", '\''},
    };

    char *out = text;
    while (*text) {
        /* East Asian keyboards type ASCII's punctuation and digits at full width. */
        const unsigned char *bytes = (const unsigned char *)text;
        if (bytes[0] == 0xef && bytes[1] == 0xbc && bytes[2] > 0x80) {
            *out++ = (char)(bytes[2] - 0x60);
            text += 3;
            continue;
        }
        size_t i = *text & 0x80 ? 0 : FL_COUNT(pairs);
        while (i < FL_COUNT(pairs) && strncmp(text, pairs[i].typed, strlen(pairs[i].typed)) != 0)
            i++;
        *out++ = i < FL_COUNT(pairs) ? pairs[i].plain : *text;
        text += i < FL_COUNT(pairs) ? strlen(pairs[i].typed) : 1;
    }
    *out = '\0';
}

bool fl_word_is_among(const char *word, size_t length, const char *list)
{
    for (; *list; list = strchr(list, ' ') + 1)
        if (strcspn(list, " ") == length && strncasecmp(list, word, length) == 0)
            return true;
    return false;
}

static enum fl_meaning meaning_of(const char *word, size_t length)
{
    static const char *const lists[] = {
        [FL_MEANS_X] = "x col cols column columns xpos posx pixelx ",
        [FL_MEANS_Y] = "y row rows ypos posy pixely ",
        [FL_MEANS_WIDTH] = "w width ",
        [FL_MEANS_HEIGHT] = "h height ",
        [FL_MEANS_LAST_X] = "xmax xend ",
        [FL_MEANS_LAST_Y] = "ymax yend ",
        [FL_MEANS_NOTHING] = "pixel pixels px bad dead hot noisy defect defects at and ",
    };
    enum fl_meaning meaning = FL_MEANS_X;
    while (meaning < FL_MEANS_UNKNOWN && !fl_word_is_among(word, length, lists[meaning]))
        meaning++;
    return meaning;
}

static size_t count_letters(const char *text)
{
    size_t count = 0;
    while (isalpha((unsigned char)text[count]))
        count++;
    return count;
}

/* Takes a whole number, which may be written as 12.0 or 1.2e+01. Returns its end, or NULL. */
static const char *take_number(const char *text, int64_t *number)
{
    const char *digits = text + (*text == '-' || *text == '+');
    const size_t whole = strspn(digits, DIGITS);
    if (whole == 0 || tolower((unsigned char)digits[whole]) == 'x')
        return NULL;

    char *end;
    const double value = strtod(text, &end);
    if (digits[whole] == '.' && digits[whole + 1] == '.')
        end--; /* the dot belongs to a span */
    /* Much of Europe writes two thousand as 2.000. */
    const bool may_be_thousands = end == digits + whole + 4 && digits[whole] == '.' && value >= 1 &&
                                  value * 1000 <= FL_MAX_SIDE;
    if (value != floor(value) || fabs(value) > 1e15 || may_be_thousands)
        return NULL;
    *number = (int64_t)value;
    return end;
}

/* Returns where the second number of a span starts, or NULL if none is announced. */
static const char *take_dash(const char *text)
{
    const char *dash = text + strspn(text, " ");
    size_t length = count_letters(dash);
    if (!fl_word_is_among(dash, length, "to through thru "))
        length = *dash == '-' ? 1 : strspn(dash, ".") >= 2 ? strspn(dash, ".") : 0;
    const char *next = dash + length + strspn(dash + length, " ");

    const bool is_minus = *dash == '-' && dash > text && next == dash + 1;
    return length && !is_minus && isdigit((unsigned char)*next) ? next : NULL;
}

static const char *take_span(const char *text, struct fl_index_range *span)
{
    *span = (struct fl_index_range){0};
    const size_t letters = count_letters(text);
    const char *end;
    if (*text == '*' || fl_word_is_among(text, letters, "all ")) {
        span->whole = true;
        end = text + FL_MAX(letters, 1);
    } else {
        end = take_number(text, &span->first);
        span->last = span->first;
        const char *second = end ? take_dash(end) : NULL;
        if (second)
            end = take_number(second, &span->last);
    }
    return end && (!*end || strchr(SEPARATORS, *end) || strncmp(end, ": ", 2) == 0) ? end : NULL;
}

struct fl_word fl_word_take(const char **at)
{
    const char *text = *at + strspn(*at, SEPARATORS ":");
    struct fl_word word = {.text = text, .meaning = FL_MEANS_UNKNOWN};
    const char *end = take_span(text, &word.span);

    if (end) {
        word.kind = FL_WORD_SPAN;
    } else if (isdigit((unsigned char)text[*text && strchr("+-.", *text)])) {
        word.kind = FL_WORD_BAD_NUMBER;
        end = text + strcspn(text, SEPARATORS);
    } else {
        /* A name ends where its number starts, as in "row12"; but "x1" is a heading. */
        const size_t letters = count_letters(text);
        word.kind = *text ? FL_WORD_TEXT : FL_WORD_END;
        if (letters > 1 || !isdigit((unsigned char)text[letters]))
            word.meaning = meaning_of(text, letters);
        word.plural = letters && tolower((unsigned char)text[letters - 1]) == 's';
        end = text + (word.meaning == FL_MEANS_UNKNOWN ? strcspn(text, SEPARATORS) : letters);
    }
    word.length = (int)FL_MIN(end - text, 40);
    *at = end;
    return word;
}

bool fl_cell_span(const char *cell, struct fl_index_range *span)
{
    char copy[80];
    if (snprintf(copy, sizeof copy, "%s", cell + (*cell == '\'')) >= (int)sizeof copy)
        return false;

    /* Before three digits a mark separates thousands. "1,000" may also mean one, and is left to
     * be refused as "1.000" is. */
    char *mark = strpbrk(copy, ",'");
    if (mark && strspn(mark + 1, DIGITS) == 3 && !mark[4] && strcmp(mark, ",000") != 0)
        memmove(mark, mark + 1, 4);
    else if (mark && *mark == ',')
        *mark = '.';
    const char *end = take_span(copy, span);
    return end && !*end;
}

/* A word of a heading also ends before a capital, as in "BadRow" and "XPos". */
static size_t count_heading_letters(const char *text)
{
    const size_t letters = count_letters(text);
    for (size_t i = 1; i < letters; i++)
        if (isupper((unsigned char)text[i]) &&
            (islower((unsigned char)text[i - 1]) || islower((unsigned char)text[i + 1])))
            return i;
    return letters;
}

bool fl_words_hint_y_first(const char *line)
{
    /* These mean an axis only beside each other. */
    static const char y_words[] = "r i line lines slow zeile zeilen ligne lignes ";
    static const char x_words[] = "c j col cols column columns sample samples fast spalte spalten "
                                  "colonne colonnes ";
    enum fl_meaning first = FL_MEANS_UNKNOWN, last = FL_MEANS_UNKNOWN;
    bool named[2] = {false}, after_y_word = false;

    for (size_t length; *line; line += FL_MAX(length, 1)) {
        length = count_heading_letters(line);
        if (length == 0)
            continue;
        if (fl_word_is_among(line, length, "yx rc rowcol ") ||
            (after_y_word && fl_word_is_among(line, length, x_words)))
            return true;
        after_y_word = fl_word_is_among(line, length, y_words);

        const enum fl_meaning meaning = meaning_of(line, length);
        if (meaning > FL_MEANS_Y)
            continue;
        /* "Rows, columns and pixels" are kinds of defects. */
        if (strncasecmp(line + length, " and pixel", 10) == 0)
            return false;
        first = first == FL_MEANS_UNKNOWN ? meaning : first;
        last = meaning;
        named[meaning] = true;
    }
    return named[FL_MEANS_X] && named[FL_MEANS_Y] && (first == FL_MEANS_Y || last == FL_MEANS_X);
}

enum fl_meaning fl_cell_meaning(const char *cell)
{
    enum fl_meaning found = FL_MEANS_UNKNOWN;
    bool is_last = false;
    for (size_t length; *cell; cell += FL_MAX(length, 1)) {
        length = count_heading_letters(cell);
        if (isdigit((unsigned char)*cell) || fl_word_is_among(cell, length, "and "))
            return FL_MEANS_UNKNOWN;
        if (length == 0 ||
            fl_word_is_among(cell, length,
                             "pos position coord coordinate index idx no nr number start "
                             "first from min "))
            continue;
        const enum fl_meaning meaning = meaning_of(cell, length);
        if (fl_word_is_among(cell, length, "end last to max "))
            is_last = true;
        else if (fl_word_is_among(cell, length, "xmin xstart ymin ystart "))
            found = meaning_of(cell, 1);
        else if (meaning == FL_MEANS_UNKNOWN ||
                 (meaning != FL_MEANS_NOTHING && found != FL_MEANS_UNKNOWN && found != meaning))
            return FL_MEANS_UNKNOWN;
        else if (meaning != FL_MEANS_NOTHING)
            found = meaning;
    }
    return is_last && found <= FL_MEANS_Y ? FL_MEANS_LAST_X + found : found;
}

bool fl_cell_is_remark(const char *cell)
{
    for (size_t length; *cell; cell += FL_MAX(length, 1)) {
        length = count_heading_letters(cell);
        if (length && meaning_of(cell, length) != FL_MEANS_NOTHING &&
            !fl_word_is_among(cell, length,
                              "id index idx no nr number serial unnamed note notes comment "
                              "comments remark remarks description reason cause date time since "
                              "type kind class value gain response offset dark flat mean median "
                              "noise sigma std dn adu "))
            return false;
    }
    return true;
}
