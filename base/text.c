#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *leading_integer(const char *text, int64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end == text || errno ? NULL : end;
}

bool fl_parse_integer(const char *text, int64_t *value)
{
    const char *end = leading_integer(text, value);
    return end && !*end;
}

bool fl_parse_number(const char *text, double *value)
{
    char *end;
    *value = strtod(text, &end);
    return end != text && !*end && isfinite(*value) && !strpbrk(text, "xX");
}

bool fl_parse_bytes(const char *text, int64_t *value)
{
    static const char prefixes[] = "KMG";

    const char *unit = leading_integer(text, value);
    if (!unit || *value < 0)
        return false;
    unit += strspn(unit, " ");

    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix) {
        if (__builtin_mul_overflow(*value, INT64_C(1024) << 10 * (prefix - prefixes), value))
            return false;
        unit += unit[1] == 'i' ? 2 : 1;
    }
    return !*unit || strcasecmp(unit, "B") == 0;
}

size_t fl_identifier_length(const char *text)
{
    size_t length = 0;
    while (text[length] == '_' || (length ? isalnum : isalpha)((unsigned char)text[length]))
        length++;
    return length;
}

char *fl_text_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

/* Returns the length of the printable UTF-8 character at `s`, or 0 if there is none. */
static size_t printable_length(const unsigned char *s)
{
    if (s[0] < 0x80)
        return s[0] >= ' ' && s[0] != 0x7f;
    if (s[0] < 0xc2 || s[0] > 0xf4)
        return 0;

    static const uint32_t least[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    const size_t length = s[0] < 0xe0 ? 2 : s[0] < 0xf0 ? 3 : 4;
    uint32_t code = s[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (s[i] & 0x3f);
    }
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < least[length] || code > 0x10ffff || surrogate ? 0 : length;
}

void fl_text_printable(char *out, size_t size, const char *text)
{
    size_t used = 0;
    while (*text) {
        const size_t length = printable_length((const unsigned char *)text);
        const size_t step = length ? length : 1;
        if (used + step >= size)
            break;
        memcpy(out + used, length ? text : "?", step);
        used += step;
        text += step;
    }
    out[used] = '\0';
}

struct fl_text fl_text_over(char *array, size_t size)
{
    array[0] = '\0';
    return (struct fl_text){.data = array, .size = size};
}

void fl_text_add(struct fl_text *text, const char *format, ...)
{
    const size_t room = text->size - text->length;
    va_list arguments;
    va_start(arguments, format);
    const size_t wanted = (size_t)vsnprintf(text->data + text->length, room, format, arguments);
    va_end(arguments);

    text->cut |= wanted >= room;
    text->length += wanted < room ? wanted : room - 1;
}

void fl_text_add_choices(struct fl_text *text, const char *const *choices)
{
    for (int i = 0; choices[i]; i++)
        fl_text_add(text, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
}

int fl_choice_find(const char *const *choices, const char *word)
{
    for (int i = 0; choices[i]; i++)
        if (strcmp(choices[i], word) == 0)
            return i;
    return -1;
}
