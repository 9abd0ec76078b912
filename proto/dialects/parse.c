#include "proto/dialects/parse.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

int fl_key_refuse(const struct fl_parse *parse, const json_t *object, const char *key,
                  const char *expected)
{
    char *value = json_dumps(json_object_get(object, key), JSON_ENCODE_ANY | JSON_COMPACT);
    fl_error_set(parse->error, "\"%s\" is %.60s, expected %s", key, value ? value : "missing",
                 expected);
    free(value);
    return -EINVAL;
}

const char *fl_key_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static struct fl_optional_integer integer_of(const json_t *value)
{
    const double real = json_real_value(value);
    if (json_is_real(value) && real > -0x1p63 && real < 0x1p63 && real == (double)(int64_t)real)
        return (struct fl_optional_integer){(int64_t)real, true};
    return (struct fl_optional_integer){json_integer_value(value), json_is_integer(value)};
}

struct fl_optional_integer fl_key_integer(const json_t *object, const char *key)
{
    return integer_of(json_object_get(object, key));
}

int fl_key_read_integer(const struct fl_parse *parse, const json_t *object, const char *key,
                        struct fl_optional_integer *integer)
{
    const json_t *value = json_object_get(object, key);
    *integer = integer_of(value);
    return integer->present || !value || json_is_null(value)
               ? 0
               : fl_key_refuse(parse, object, key, "an integer that fits 64 bits");
}

int fl_key_read_dtype(const struct fl_parse *parse, const json_t *object, const char *key)
{
    return fl_dtype_parse(fl_key_text(object, key), &parse->header->dtype, &parse->header->swapped)
               ? 0
               : fl_key_refuse(parse, object, key,
                               "uint8, uint16, uint32, int16, int32 or float32");
}

static int32_t side(const json_t *sides, size_t index)
{
    const int64_t value = integer_of(json_array_get(sides, index)).value;
    return value >= 1 && value <= FL_MAX_SIDE ? (int32_t)value : 0;
}

int fl_key_read_shape(const struct fl_parse *parse, const json_t *object, bool width_first,
                      struct fl_shape *shape)
{
    const json_t *sides = json_object_get(object, "shape");
    const size_t count = json_array_size(sides);
    const size_t first = count == 3 && side(sides, 2) != 1;
    const int32_t a = side(sides, first), b = count == 1 ? 1 : side(sides, first + 1);

    if (!a || !b || count > 3 || (first && side(sides, 0) != 1))
        return fl_key_refuse(parse, object, "shape",
                             width_first ? "[width, height] of a grey image, each from 1 to 16384"
                                         : "[height, width] of a grey image, each from 1 to 16384");
    *shape = width_first || count == 1 ? (struct fl_shape){a, b} : (struct fl_shape){b, a};
    return 0;
}

size_t fl_parse_own_parts(const struct fl_parse *parse, size_t first,
                          bool (*starts_message)(struct fl_part part))
{
    const struct fl_parts *parts = parse->parts;
    for (size_t i = first; parts->count <= FL_MAX_PARTS && i < parts->count; i++)
        if (starts_message(parts->each[i]))
            return parse->reading->next_part = i;
    return parts->count;
}

int fl_parse_two_parts(const struct fl_parse *parse)
{
    const struct fl_parts *parts = parse->parts;
    if (parts->count != 2)
        return fl_fail(parse->error, -EPROTO,
                       "the message has %zu part%s, expected 2 parts: the header and the pixels",
                       parts->count, parts->count == 1 ? "" : "s");
    parse->reading->pixels.data = parts->each[1].data;
    parse->reading->pixels.bytes = parts->each[1].size;
    return 0;
}

void fl_parse_set_meta(const struct fl_parse *parse, json_t *meta)
{
    char *room = parse->reader->room;
    const size_t length =
        json_object_size(meta) ? json_dumpb(meta, room, FL_MAX_META_BYTES, JSON_COMPACT) : 0;
    json_decref(meta);
    if (length > 0 && length <= FL_MAX_META_BYTES) {
        parse->header->meta = room;
        parse->header->meta_length = length;
    }
}

void fl_parse_set_series(const struct fl_parse *parse, struct fl_optional_integer number)
{
    struct fl_optional_name *name = &parse->header->series;
    parse->header->tracking.series_number = number;
    name->present = number.present;
    if (number.present)
        snprintf(name->value, sizeof name->value, "%" PRId64, number.value);
}

void fl_name_set(struct fl_optional_name *name, const char *text)
{
    name->present = text && strlen(text) < sizeof name->value;
    snprintf(name->value, sizeof name->value, "%s", name->present ? text : "");
}
