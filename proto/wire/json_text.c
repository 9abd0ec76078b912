#include "proto/wire/json_text.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"

/** reference: protocol Meta
 *
 * `meta` is passed on exactly as the sender spelt it, so no number is rounded. Senders often write
 * things that JSON forbids or that parsers refuse. These cost neither the frame nor a reader,
 * because the daemon repairs them in results and recordings. Unknown keys may hold the same things.
 *
 * | In `meta` | Becomes |
 * |---|---|
 * | `NaN`, `Infinity`, `nan`, `inf`, or a number beyond the range of a double | `null` |
 * | An array or object that is more than 100 levels deep | `"(nested too deep)"` |
 * | Half a surrogate pair, or `\u0000` in a key | U+FFFD |
 * | A byte that is not UTF-8 | `?` |
 * | A control character, or a backslash that escapes nothing | Its escape |
 * | So many of these that the header would outgrow its 64 KiB | `"(too long once mended)"`, for all of `meta` |
 */

/* Without recursion, so that no nesting can exhaust a thread's stack. */
struct scanner {
    const char *at, *end;
    struct fl_text *repaired;
    const char *copied; /* up to here */
    int depth;
    uint8_t *is_object; /* a bit for each level */
};

static void copy_up_to(struct scanner *scanner, const char *stop)
{
    if (scanner->repaired)
        fl_text_add(scanner->repaired, "%.*s", (int)(stop - scanner->copied), scanner->copied);
    scanner->copied = stop;
}

/* Of what has been read since `from`. */
static void replace(struct scanner *scanner, const char *from, const char *with)
{
    if (!scanner->repaired || scanner->depth > FL_MAX_JSON_DEPTH)
        return;
    copy_up_to(scanner, from);
    fl_text_add(scanner->repaired, "%s", with);
    scanner->copied = scanner->at;
}

static bool take_one_of(struct scanner *scanner, const char *characters)
{
    const bool is_there =
        scanner->at < scanner->end && *scanner->at && strchr(characters, *scanner->at);
    scanner->at += is_there;
    return is_there;
}

static bool take_all_of(struct scanner *scanner, const char *characters)
{
    const char *from = scanner->at;
    while (take_one_of(scanner, characters))
        continue;
    return scanner->at > from;
}

static bool take_word(struct scanner *scanner, const char *word)
{
    const size_t length = strlen(word);
    const bool is_there =
        (size_t)(scanner->end - scanner->at) >= length && memcmp(scanner->at, word, length) == 0;
    scanner->at += is_there ? length : 0;
    return is_there;
}

static bool take_mark(struct scanner *scanner, const char *mark)
{
    take_all_of(scanner, " \t\r\n");
    return take_one_of(scanner, mark);
}

static bool take_digits(struct scanner *scanner)
{
    const char *from = scanner->at;
    while (scanner->at < scanner->end && *scanner->at >= '0' && *scanner->at <= '9')
        scanner->at++;
    return scanner->at > from;
}

/* Whether jansson reads it, which does so in any locale. It refuses what no double holds, and so
 * all integers that are too long for Python. */
static bool is_finite(const char *number, size_t length)
{
    json_t *value = json_loadb(number, length, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
    const bool is_read = value;
    json_decref(value);
    return is_read;
}

static bool take_number(struct scanner *scanner)
{
    const char *from = scanner->at;
    take_word(scanner, "-");
    if (take_word(scanner, "NaN") || take_word(scanner, "Infinity") || take_word(scanner, "nan") ||
        take_word(scanner, "inf")) {
        replace(scanner, from, "null");
        return true;
    }

    if (!take_word(scanner, "0") && !take_digits(scanner))
        return false;
    if (take_word(scanner, ".") && !take_digits(scanner))
        return false;
    const bool has_exponent = take_one_of(scanner, "eE");
    const bool shrinks = has_exponent && !take_word(scanner, "+") && take_word(scanner, "-");
    if (has_exponent && !take_digits(scanner))
        return false;

    const size_t length = (size_t)(scanner->at - from);
    const bool may_overflow = length > 300 || (has_exponent && !shrinks);
    if (scanner->repaired && may_overflow && !is_finite(from, length))
        replace(scanner, from, "null");
    return true;
}

/* Returns the code unit of an escape such as \u00e5, or -1. */
static long take_code_unit(struct scanner *scanner)
{
    const char *from = scanner->at;
    char digits[5] = "";
    bool is_one = take_word(scanner, "\\u");
    for (int i = 0; i < 4 && is_one; i++)
        if ((is_one = take_one_of(scanner, "0123456789abcdefABCDEF")))
            digits[i] = scanner->at[-1];
    if (!is_one)
        scanner->at = from;
    return is_one ? strtol(digits, NULL, 16) : -1;
}

static void take_escape(struct scanner *scanner, bool in_key)
{
    const char *from = scanner->at;
    const long unit = take_code_unit(scanner);
    if (unit < 0) {
        /* A backslash that escapes nothing is meant as one, as in a path. */
        scanner->at++;
        if (!take_one_of(scanner, "\"\\/bfnrt"))
            replace(scanner, from, "\\\\");
        return;
    }

    const char *second = scanner->at;
    if (unit >> 10 == 0xd800 >> 10 && take_code_unit(scanner) >> 10 == 0xdc00 >> 10)
        return;
    scanner->at = second;
    /* jansson has no keys with a NUL. */
    if (unit >> 11 == 0xd800 >> 11 || (in_key && unit == 0))
        replace(scanner, from, "\\ufffd");
}

/* Returns the length of a character beyond ASCII, or 0 if it is no UTF-8. */
static int utf8_length(const uint8_t *at, const uint8_t *end)
{
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    const int length = *at >= 0xf8 ? 0 : *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : *at >= 0xc0 ? 2 : 0;
    if (length == 0 || end - at < length)
        return 0;
    uint32_t code = *at & 0x7fU >> length;
    for (int i = 1; i < length; i++) {
        if (at[i] >> 6 != 2)
            return 0;
        code = code << 6 | (at[i] & 0x3f);
    }
    return code >= lowest[length] && code <= 0x10ffff && code >> 11 != 0xd800 >> 11 ? length : 0;
}

/* After the opening quote. */
static bool take_string(struct scanner *scanner, bool is_key)
{
    while (scanner->at < scanner->end && *scanner->at != '"') {
        const char *from = scanner->at;
        const uint8_t byte = (uint8_t)*from;
        if (byte == '\\') {
            take_escape(scanner, is_key);
            continue;
        }
        const int length =
            byte < 0x80 ? 1 : utf8_length((const uint8_t *)from, (const uint8_t *)scanner->end);
        scanner->at += FL_MAX(length, 1);
        if (length == 0 || byte == 0) {
            replace(scanner, from, "?");
        } else if (byte < ' ') {
            char escape[8];
            snprintf(escape, sizeof escape, "\\u%04x", byte);
            replace(scanner, from, escape);
        }
    }
    return take_word(scanner, "\"");
}

static bool in_object(const struct scanner *scanner)
{
    const int level = scanner->depth - 1;
    return scanner->is_object[level / 8] >> level % 8 & 1;
}

/* After the opening bracket. */
static void descend(struct scanner *scanner)
{
    if (scanner->depth == FL_MAX_JSON_DEPTH)
        replace(scanner, scanner->at - 1, "\"(nested too deep)\"");
    const int level = scanner->depth++;
    uint8_t *bits = &scanner->is_object[level / 8];
    const unsigned below = level % 8 ? *bits & ((1U << level % 8) - 1) : 0;
    *bits = (uint8_t)(below | (scanner->at[-1] == '{') << level % 8);
}

static bool ascend(struct scanner *scanner)
{
    if (!take_mark(scanner, in_object(scanner) ? "}" : "]"))
        return false;
    if (scanner->depth-- > FL_MAX_JSON_DEPTH)
        scanner->copied = scanner->at;
    return true;
}

static bool take_scalar(struct scanner *scanner)
{
    if (take_word(scanner, "\""))
        return take_string(scanner, false);
    return take_word(scanner, "true") || take_word(scanner, "false") ||
           take_word(scanner, "null") || take_number(scanner);
}

static const char *take_value(struct scanner *scanner)
{
    for (;;) {
        if (scanner->depth && in_object(scanner) &&
            !(take_mark(scanner, "\"") && take_string(scanner, true) && take_mark(scanner, ":")))
            return "a quoted key and ':' expected";
        if (take_mark(scanner, "[{")) {
            descend(scanner);
            if (!ascend(scanner))
                continue;
        } else if (!take_scalar(scanner)) {
            return "a value expected";
        }

        while (scanner->depth && ascend(scanner))
            continue;
        if (scanner->depth == 0)
            return NULL;
        if (!take_mark(scanner, ","))
            return in_object(scanner) ? "',' or '}' expected" : "',' or ']' expected";
    }
}

const char *fl_json_text_read(const char **at, const char *end, struct fl_text *repaired)
{
    uint8_t is_object[FL_MAX_JSON_BYTES / 8];
    struct scanner scanner = {
        *at, *at + FL_MIN(end - *at, (ptrdiff_t)FL_MAX_JSON_BYTES), repaired, *at, 0, is_object};
    const char *fault = take_value(&scanner);
    if (!fault)
        copy_up_to(&scanner, scanner.at);
    *at = scanner.at;
    return fault;
}
