#include "proto/dialects/cbor_reader.h"

#include <cbor.h>
#include <errno.h>
#include <string.h>

#include "base/common.h"
#include "base/text.h"

#define UNTIL_BREAK UINT64_MAX

/* libcbor's streaming decoder reads one head, and tells what it was by the callback it makes. */
#define ON_VALUE(name, type, ...)                                \
    static void name(void *head, type value)                     \
    {                                                            \
        *(struct fl_cbor *)head = (struct fl_cbor){__VA_ARGS__}; \
    }
#define ON_STRING(name, kind)                                           \
    static void name(void *head, cbor_data data, size_t length)         \
    {                                                                   \
        *(struct fl_cbor *)head = (struct fl_cbor){kind, length, data}; \
    }
#define ON_MARK(name, ...)                                       \
    static void name(void *head)                                 \
    {                                                            \
        *(struct fl_cbor *)head = (struct fl_cbor){__VA_ARGS__}; \
    }
ON_VALUE(on_uint8, uint8_t, FL_CBOR_UNSIGNED, value)
ON_VALUE(on_uint16, uint16_t, FL_CBOR_UNSIGNED, value)
ON_VALUE(on_uint32, uint32_t, FL_CBOR_UNSIGNED, value)
ON_VALUE(on_uint64, uint64_t, FL_CBOR_UNSIGNED, value)
ON_VALUE(on_negative8, uint8_t, FL_CBOR_REAL, .real = -1.0 - value)
ON_VALUE(on_negative16, uint16_t, FL_CBOR_REAL, .real = -1.0 - value)
ON_VALUE(on_negative32, uint32_t, FL_CBOR_REAL, .real = -1.0 - value)
ON_VALUE(on_float, float, FL_CBOR_REAL, .real = value)
ON_VALUE(on_double, double, FL_CBOR_REAL, .real = value)
ON_VALUE(on_boolean, bool, value ? FL_CBOR_TRUE : FL_CBOR_FALSE)
ON_VALUE(on_tag, uint64_t, FL_CBOR_TAG, value, .children = 1)
ON_VALUE(on_array, size_t, FL_CBOR_ARRAY, .children = FL_MIN(value, (size_t)UINT32_MAX))
ON_VALUE(on_map, size_t, FL_CBOR_MAP, .children = 2 * FL_MIN(value, (size_t)UINT32_MAX))
ON_STRING(on_bytes, FL_CBOR_BYTES)
ON_STRING(on_text, FL_CBOR_TEXT)
ON_MARK(on_open_array, FL_CBOR_ARRAY, .children = UNTIL_BREAK)
ON_MARK(on_open_map, FL_CBOR_MAP, .children = UNTIL_BREAK)
ON_MARK(on_open_string, FL_CBOR_OTHER, .children = UNTIL_BREAK)
ON_MARK(on_break, FL_CBOR_BREAK)

/* Debian 12's libcbor refuses the short tags and the simple values that it has no name for. */
static struct fl_cbor unnamed_head_at(const uint8_t *at, const uint8_t *end)
{
    if (*at >= 0xc0 && *at <= 0xd7)
        return (struct fl_cbor){FL_CBOR_TAG, *at - 0xc0, .children = 1, .next = at + 1, .end = end};
    const ptrdiff_t length = *at >= 0xe0 && *at <= 0xf3 ? 1 : *at == 0xf8 ? 2 : 0;
    if (length == 0 || length > end - at)
        return (struct fl_cbor){FL_CBOR_ABSENT};
    return (struct fl_cbor){FL_CBOR_OTHER, .next = at + length, .end = end};
}

/* Is absent if it cannot be read. */
static struct fl_cbor head_at(const uint8_t *at, const uint8_t *end)
{
    struct cbor_callbacks callbacks = cbor_empty_callbacks;
    callbacks.uint8 = on_uint8;
    callbacks.uint16 = on_uint16;
    callbacks.uint32 = on_uint32;
    callbacks.uint64 = on_uint64;
    callbacks.negint8 = on_negative8;
    callbacks.negint16 = on_negative16;
    callbacks.negint32 = on_negative32;
    callbacks.float2 = callbacks.float4 = on_float;
    callbacks.float8 = on_double;
    callbacks.boolean = on_boolean;
    callbacks.tag = on_tag;
    callbacks.array_start = on_array;
    callbacks.map_start = on_map;
    callbacks.byte_string = on_bytes;
    callbacks.string = on_text;
    callbacks.indef_array_start = on_open_array;
    callbacks.indef_map_start = on_open_map;
    callbacks.byte_string_start = callbacks.string_start = on_open_string;
    callbacks.indef_break = on_break;

    struct fl_cbor head = {FL_CBOR_OTHER};
    if (at == end)
        return (struct fl_cbor){FL_CBOR_ABSENT};
    const struct cbor_decoder_result result =
        cbor_stream_decode(at, (size_t)(end - at), &callbacks, &head);
    if (result.status != CBOR_DECODER_FINISHED)
        return unnamed_head_at(at, end);
    head.next = at + result.read;
    head.end = end;
    return head;
}

/* Moves `at` past one whole value. Returns NULL, or what is wrong there. */
static const char *skip(const uint8_t **at, const uint8_t *end)
{
    uint64_t left[FL_MAX_CBOR_DEPTH + 1] = {1};
    int depth = 0;
    for (int items = 0; items < FL_MAX_CBOR_ITEMS; items++) {
        const struct fl_cbor head = head_at(*at, end);
        if (head.kind == FL_CBOR_ABSENT ||
            (head.kind == FL_CBOR_BREAK && left[depth] != UNTIL_BREAK))
            return "a value is malformed or cut short";
        if (head.children && depth == FL_MAX_CBOR_DEPTH)
            return "values are nested more than 32 deep";

        *at = head.next;
        if (head.kind == FL_CBOR_BREAK)
            left[depth] = 0;
        else if (left[depth] != UNTIL_BREAK)
            left[depth]--;
        if (head.children)
            left[++depth] = head.children;
        while (left[depth] == 0)
            if (depth-- == 0)
                return NULL;
    }
    return "there are more than 100000 values";
}

int fl_cbor_parse(struct fl_cbor *root, const void *data, size_t size, struct fl_error *error)
{
    const uint8_t *start = data, *at = start, *end = start + size;
    const char *fault = skip(&at, end);
    if (fault || at != end)
        return fl_fail(error, -EINVAL, "the CBOR cannot be read: %s, at byte %td",
                       fault ? fault : "more follows the first value", at - start);
    *root = head_at(start, end);
    return 0;
}

struct fl_cbor fl_cbor_pop(struct fl_cbor *parent)
{
    if (parent->children == 0)
        return (struct fl_cbor){FL_CBOR_ABSENT};
    const struct fl_cbor child = head_at(parent->next, parent->end);
    if (child.kind == FL_CBOR_BREAK)
        return (struct fl_cbor){FL_CBOR_ABSENT};
    parent->children -= parent->children != UNTIL_BREAK;
    skip(&parent->next, parent->end);
    return child;
}

struct fl_cbor fl_cbor_element(struct fl_cbor array, size_t index)
{
    if (array.kind != FL_CBOR_ARRAY)
        return (struct fl_cbor){FL_CBOR_ABSENT};
    while (index--)
        fl_cbor_pop(&array);
    return fl_cbor_pop(&array);
}

struct fl_cbor fl_cbor_member(struct fl_cbor map, const char *key)
{
    for (struct fl_cbor name; map.kind == FL_CBOR_MAP && (name = fl_cbor_pop(&map)).kind;) {
        const struct fl_cbor value = fl_cbor_pop(&map);
        if (fl_cbor_is(name, key))
            return value;
    }
    return (struct fl_cbor){FL_CBOR_ABSENT};
}

struct fl_cbor fl_cbor_untag(struct fl_cbor tagged, uint64_t tag)
{
    return tagged.kind == FL_CBOR_TAG && tagged.value == tag ? fl_cbor_pop(&tagged)
                                                             : (struct fl_cbor){FL_CBOR_ABSENT};
}

bool fl_cbor_is(struct fl_cbor value, const char *text)
{
    return value.kind == FL_CBOR_TEXT && value.value == strlen(text) &&
           memcmp(value.data, text, value.value) == 0;
}

void fl_cbor_text(char *out, size_t size, struct fl_cbor value)
{
    char raw[256] = "";
    if (value.kind == FL_CBOR_TEXT)
        memcpy(raw, value.data, FL_MIN(value.value, sizeof raw - 1));
    fl_text_printable(out, size, raw);
}
