/* Whether a list says, in a comment, a title or a heading, that it counts from 1. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/common.h"
#include "proto/files/formats.h"
#include "proto/files/words.h"

struct token {
    char *text;
    size_t length;
};

struct claims {
    bool plain[2];        /* it says in so many words that it counts from 0, or from 1 */
    const char *doubtful; /* a line that may mean 1 */
};

static struct token take_token(char **at)
{
    while (**at && **at != '\n' && !isalnum((unsigned char)**at))
        ++*at;
    struct token token = {*at};
    while (isalnum((unsigned char)**at) || (**at == '.' && isdigit((unsigned char)(*at)[1])))
        ++*at;
    token.length = (size_t)(*at - token.text);
    return token;
}

static bool is(struct token token, const char *list)
{
    return fl_word_is_among(token.text, token.length, list);
}

static int number_of(struct token token)
{
    return is(token, "0 zero ") ? 0 : is(token, "1 one ") ? 1 : -1;
}

static bool is_counting(struct token token)
{
    return is(token, "count counts counted counting start starts starting begin begins beginning "
                     "numbered numbering indexed indexing index indices coordinates ");
}

static bool is_before(struct token token, const char *text)
{
    const char *rest = token.text + token.length;
    return strncmp(rest + strspn(rest, " "), text, strlen(text)) == 0;
}

static bool starts_span(struct token token)
{
    return is_before(token, "..") || is_before(token, "-") || is_before(token, "to ");
}

/* Whether more belongs to a number, as in "1 March", "1/3/2026" or "1 to 5". */
static bool goes_on(struct token token)
{
    const char *rest = token.text + token.length;
    return isalnum((unsigned char)rest[strspn(rest, " ./-")]);
}

/* Of programs and formats that count from 1. In lower case, "fits" is a verb or a file's ending. */
static bool names_convention(struct token token)
{
    return is(token, "matlab fortran octave iraf ds9 ") ||
           (token.length == 4 && strncmp(token.text, "FITS", 4) == 0);
}

/* Returns how many of the last tokens say what the first number is, as in "1-based", "base 1" or
 * "counted from 1". The latest token comes first. */
static int read_claim(const struct token last[3], int *number)
{
    *number = number_of(last[1]);
    if (*number >= 0 && is(last[0], "based indexed indexing relative basiert "))
        return is_before(last[0], "on ") || (is(last[0], "relative ") && is_before(last[0], "to "))
                   ? 0
                   : 2;
    *number = number_of(last[0]);
    if (*number >= 0 && is(last[1], "base "))
        return 2;
    return *number >= 0 && is(last[1], "from at with ") && is_counting(last[2]) ? 3 : 0;
}

/* Wipes out a plain claim, so that its number is not taken for an entry or a part of a heading. */
static void read_line(struct claims *claims, char *line)
{
    const char *start = line, *first = line + strspn(line, " \t\"([");
    const bool is_entry = isdigit((unsigned char)*first);
    const bool is_comment = *first && strchr("#%!/", *first);
    struct token last[3] = {{line}, {line}, {line}};
    bool claimed = false, hedged = false;
    int since_hint = 99, since_axis = 99, number;

    for (struct token token; (token = take_token(&line)).length; since_hint++, since_axis++) {
        memmove(last + 1, last, 2 * sizeof *last);
        last[0] = token;
        const int count = read_claim(last, &number);
        const bool is_one = number_of(token) == 1;
        if (count == 3 && goes_on(token)) {
            if (is_one)
                claims->doubtful = start;
        } else if (count) {
            claims->plain[number] = claimed = true;
            memset(last[count - 1].text, ' ', (size_t)(line - last[count - 1].text));
            since_hint = 99;
        } else if (!is_entry && ((is_one && since_hint <= 4) || names_convention(token) ||
                                 (is_one && since_axis <= 2 && starts_span(token)))) {
            claims->doubtful = start;
        }
        hedged |= is(token, "not no non never converted convert subtract add was were ");
        if (is(token, "origin first start starts starting counting numbered numbering indexing "
                      "indices offset left "))
            since_hint = 0;
        /* Outside a comment, "columns 1..64" is an entry. */
        if (is_comment && is(token, "x y cols columns rows "))
            since_axis = 0;
    }
    if (claimed && hedged)
        claims->plain[0] = claims->plain[1] = true;
}

int fl_origin_read(char *text, const struct fl_spec *spec, struct fl_error *error)
{
    struct claims claims = {0};
    for (char *line = text; *line; line += *line == '\n') {
        read_line(&claims, line);
        line += strcspn(line, "\n");
    }
    if (spec->has_base)
        return spec->first_index;
    if (claims.plain[0] != claims.plain[1] || (!claims.plain[0] && !claims.doubtful))
        return claims.plain[1];

    const char *quoted = claims.doubtful ? claims.doubtful : "";
    return fl_fail(error, -EINVAL,
                   "its words leave open whether it counts from 0 or from 1%s%.*s%s: add ',base=0' "
                   "or ',base=1' after the file's name",
                   *quoted ? " (" : "", (int)FL_MIN(strcspn(quoted, "\n"), 60), quoted,
                   *quoted ? ")" : "");
}
