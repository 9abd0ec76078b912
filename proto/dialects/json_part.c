#include "proto/dialects/json_part.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static json_t *load(const char *text, size_t size, json_error_t *where)
{
    /* Some senders have unsigned numbers of 64 bits. */
    json_t *json = json_loadb(text, size, JSON_ALLOW_NUL, where);
    if (!json && json_error_code(where) == json_error_numeric_overflow)
        json = json_loadb(text, size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, where);
    return json;
}

static json_t *load_repaired(const char *text, size_t size)
{
    const size_t room = 6 * size + 1; /* a byte may become \u00XX */
    char *array = size && *text == '{' ? malloc(room) : NULL;
    if (!array)
        return NULL;
    struct fl_text repaired = fl_text_over(array, room);
    const char *at = text;
    const bool is_json = !fl_json_text_read(&at, text + size, &repaired);
    fl_text_add(&repaired, "%.*s", (int)(text + size - at), at);
    json_t *json = is_json ? load(array, repaired.length, &(json_error_t){0}) : NULL;
    free(array);
    return json;
}

int fl_part_load(json_t **object, struct fl_part part, const char *name, struct fl_error *error)
{
    *object = NULL;
    if (part.size > FL_MAX_HEADER_BYTES)
        return fl_fail(error, -EINVAL, "%s has %zu bytes, expected at most %d", name, part.size,
                       FL_MAX_HEADER_BYTES);

    /* C senders often count the terminator in. */
    const size_t size = part.size - (part.size && ((const char *)part.data)[part.size - 1] == '\0');
    json_error_t where;
    json_t *json = load(part.data, size, &where);
    json = json ? json : load_repaired(part.data, size);
    if (json_is_object(json)) {
        *object = json;
        return 0;
    }
    const char *cause = json ? "an object expected" : where.text;
    json_decref(json);
    return fl_fail(error, -EINVAL, "%s is not valid JSON: %s at byte %d", name, cause,
                   where.position);
}

const char *fl_part_find_key(struct fl_part part, const char *key)
{
    char quoted[64];
    struct fl_text text = fl_text_over(quoted, sizeof quoted);
    fl_text_add(&text, "\"%s\"", key);
    const char *found = memmem(part.data, part.size, quoted, text.length);
    return found ? found + text.length : NULL;
}

json_t *fl_part_load_up_to(struct fl_part part, const char *key)
{
    static const char ending[] = ":null}";
    const char *end = part.size <= FL_MAX_HEADER_BYTES ? fl_part_find_key(part, key) : NULL;
    if (!end)
        return NULL;

    const size_t kept = (size_t)(end - (const char *)part.data);
    char *text = malloc(kept + sizeof ending);
    json_t *object = NULL;
    if (text) {
        memcpy(mempcpy(text, part.data, kept), ending, sizeof ending);
        (void)fl_part_load(&object, (struct fl_part){text, kept + strlen(ending)}, "", NULL);
    }
    free(text);
    return object;
}
