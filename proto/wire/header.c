#include "proto/wire/header.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"

/* The object is walked member by member, with jansson reading each key and value, because only so
 * can the text of a value be kept. */
struct reader {
    const char *start, *at, *end;
    struct fl_header *header;
    bool has_dtype, has_shape;
    double invalid; /* as a number, whose meaning depends on the type */
    int verdict;    /* of the first member that was wrong; the walk goes on behind it */
    struct fl_error *error;
};

struct member {
    const char *key;
    json_t *value;
    const char *text;
    size_t length;
};

static void refuse(struct reader *reader, const struct member *member, const char *expected)
{
    if (reader->verdict == 0)
        reader->verdict =
            fl_fail(reader->error, -EINVAL, "\"%s\" is %.*s, expected %s", member->key,
                    (int)FL_MIN(member->length, 60), member->text, expected);
}

/* Returns the value as a C string, or NULL if it is no string or holds a NUL. */
static const char *plain_string(const json_t *value)
{
    const char *string = json_string_value(value);
    return string && strlen(string) == json_string_length(value) ? string : NULL;
}

static void read_integer(struct reader *reader, const struct member *member,
                         struct fl_optional_integer *integer)
{
    char digits[24] = "";
    if (member->length < sizeof digits)
        memcpy(digits, member->text, member->length);

    integer->present = fl_parse_integer(digits, &integer->value);
    if (!integer->present && !json_is_null(member->value))
        refuse(reader, member, "an integer that fits 64 bits");
}

static void read_name(struct reader *reader, const struct member *member,
                      struct fl_optional_name *name)
{
    const char *string = plain_string(member->value);
    name->present = string && strlen(string) <= FL_MAX_NAME_BYTES;
    snprintf(name->value, sizeof name->value, "%s", name->present ? string : "");
    if (!name->present && !json_is_null(member->value))
        refuse(reader, member, "a string of at most 255 bytes");
}

static void read_dtype(struct reader *reader, const struct member *member)
{
    const char *name = plain_string(member->value);
    reader->has_dtype = true;
    if (!name || !fl_dtype_parse(name, &reader->header->dtype, &reader->header->swapped))
        refuse(reader, member, "a dtype: uint8, uint16, uint32, int16, int32 or float32");
}

static int32_t side(const json_t *shape, size_t index)
{
    const double value = json_number_value(json_array_get(shape, index));
    return value >= 1 && value <= FL_MAX_SIDE && value == (int32_t)value ? (int32_t)value : 0;
}

static void read_shape(struct reader *reader, const struct member *member)
{
    const struct fl_shape shape = {.height = side(member->value, 0),
                                   .width = side(member->value, 1)};
    reader->has_shape = true;
    if (json_array_size(member->value) == 2 && shape.width && shape.height)
        reader->header->shape = shape;
    else
        refuse(reader, member, "[height, width], each a whole number from 1 to 16384");
}

static void read_event(struct reader *reader, const struct member *member)
{
    const char *name = plain_string(member->value);
    if (name && strcmp(name, "end") == 0)
        reader->header->kind = FL_MESSAGE_END;
    else if (name && strcmp(name, "padding") == 0)
        reader->header->kind = FL_MESSAGE_PADDING;
}

/* A key that the daemon adds. In what a sender wrote it is an unknown key, which may be anything.
 */
static void read_added(struct reader *reader, const struct member *member,
                       struct fl_optional_integer *integer)
{
    struct reader lenient = {.header = reader->header};
    read_integer(&lenient, member, integer);
}

/* Like a key that the daemon adds, these mean something only with the right value. */
static void read_lenient(struct reader *reader, const struct member *member)
{
    static const char *const foreign_keys[] = {"htype", "jsonversion", "msg", "dsize", NULL};
    struct fl_header *header = reader->header;
    const char *word = json_is_string(member->value) ? json_string_value(member->value) : "";
    const double number = json_number_value(member->value);

    if (strcmp(member->key, "compression") == 0)
        header->compression = FL_MAX(fl_choice_find(fl_codec_names, word), FL_CODEC_NONE);
    else if (strcmp(member->key, "invalid") == 0)
        reader->invalid = strcmp(word, "ones") == 0 ? INFINITY : number;
    else if (strcmp(member->key, "beam") == 0)
        header->beam =
            (struct fl_optional_flag){json_is_true(member->value), json_is_boolean(member->value)};
    else if (strcmp(member->key, "saturated_from") == 0)
        header->levels.saturated_from = number >= 1 && number <= UINT32_MAX ? (uint32_t)number : 0;
    else
        header->has_foreign_key |= fl_choice_find(foreign_keys, member->key) >= 0;
}

static void read_member(struct reader *reader, const struct member *member)
{
    struct fl_header *header = reader->header;
    const char *key = member->key;

    if (strcmp(key, "dtype") == 0) {
        read_dtype(reader, member);
    } else if (strcmp(key, "shape") == 0) {
        read_shape(reader, member);
    } else if (strcmp(key, "frame") == 0) {
        read_integer(reader, member, &header->frame);
    } else if (strcmp(key, "time_ns") == 0) {
        read_integer(reader, member, &header->time_ns);
    } else if (strcmp(key, "series") == 0) {
        read_name(reader, member, &header->series);
    } else if (strcmp(key, "source") == 0) {
        read_name(reader, member, &header->source);
    } else if (strcmp(key, "meta") == 0) {
        header->meta = member->text;
        header->meta_length = member->length;
    } else if (strcmp(key, "event") == 0) {
        read_event(reader, member);
    } else if (strcmp(key, "frames") == 0) {
        read_added(reader, member, &header->frames);
    } else if (strcmp(key, "seq") == 0) {
        read_added(reader, member, &header->seq);
    } else if (strcmp(key, "results") == 0) {
        read_added(reader, member, &header->results);
    } else {
        read_lenient(reader, member);
    }
}

static void skip_space(struct reader *reader)
{
    while (reader->at < reader->end && *reader->at && strchr(" \t\r\n", *reader->at))
        reader->at++;
}

static bool take(struct reader *reader, char punctuation)
{
    skip_space(reader);
    if (reader->at == reader->end || *reader->at != punctuation)
        return false;
    reader->at++;
    skip_space(reader);
    return true;
}

static int broken(const struct reader *reader, const char *cause)
{
    return fl_fail(reader->error, -EINVAL, "the header is not valid JSON: %s at byte %td", cause,
                   reader->at - reader->start);
}

static int skip_value(struct reader *reader)
{
    const char *fault = fl_json_text_read(&reader->at, reader->end, NULL);
    return fault ? broken(reader, fault) : 0;
}

/* `value` stays NULL if it is JSON only by a sender's standards, as NaN is. That is wrong for the
 * keys that need a value, and nothing to the others. */
static int take_value(struct reader *reader, json_t **value)
{
    /* Integers are read from their text, so jansson need not refuse those past 64 bits. */
    const size_t flags =
        JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL;
    json_error_t where;
    *value = json_loadb(reader->at, (size_t)(reader->end - reader->at), flags, &where);
    if (!*value)
        return skip_value(reader);
    reader->at += where.position;
    return 0;
}

static int take_member(struct reader *reader)
{
    json_t *key = NULL;
    struct member member = {0};

    const bool is_quoted = reader->at < reader->end && *reader->at == '"';
    int rc = is_quoted ? take_value(reader, &key) : 0;
    if (rc == 0 && !(is_quoted && take(reader, ':')))
        rc = broken(reader, "a quoted key and ':' expected");
    member.text = reader->at;
    member.key = plain_string(key);
    if (rc == 0 && member.key && strcmp(member.key, "meta") != 0)
        rc = take_value(reader, &member.value);
    else if (rc == 0)
        rc = skip_value(reader);
    if (rc == 0 && member.key) {
        member.length = (size_t)(reader->at - member.text);
        read_member(reader, &member);
    }
    json_decref(key);
    json_decref(member.value);
    return rc;
}

static int take_object(struct reader *reader)
{
    if (!take(reader, '{'))
        return broken(reader, "an object expected");
    if (!take(reader, '}')) {
        do {
            const int rc = take_member(reader);
            if (rc < 0)
                return rc;
        } while (take(reader, ','));
        if (!take(reader, '}'))
            return broken(reader, "',' or '}' expected");
    }
    /* C senders often count the terminator in. */
    take(reader, '\0');
    return reader->at == reader->end ? 0 : broken(reader, "text behind the object");
}

int fl_header_parse(struct fl_header *header, const char *text, size_t length,
                    struct fl_error *error)
{
    *header = (struct fl_header){.kind = FL_MESSAGE_FRAME};
    struct reader reader = {text, text, text + length, header, .error = error};

    const int rc = take_object(&reader);
    if (rc < 0)
        return rc;
    if (reader.has_dtype || reader.has_shape)
        header->kind = FL_MESSAGE_FRAME;
    header->levels.ones_are_invalid =
        isinf(reader.invalid) || reader.invalid == fl_dtype_ones(header->dtype);
    if (reader.verdict < 0)
        return reader.verdict;

    if (header->kind == FL_MESSAGE_FRAME && !(reader.has_dtype && reader.has_shape))
        return fl_fail(error, -EINVAL,
                       "the header lacks \"%s\"; a frame needs dtype and shape, an end of series "
                       "is {\"event\": \"end\"}",
                       reader.has_dtype ? "shape" : "dtype");
    if (header->kind != FL_MESSAGE_END || header->frames.value < 0)
        header->frames.present = false;
    return 0;
}

size_t fl_header_pixel_bytes(const struct fl_header *header)
{
    return fl_shape_pixels(header->shape) * fl_dtype_size(header->dtype);
}

static void add_integer(struct fl_text *text, const char *key, struct fl_optional_integer integer)
{
    if (integer.present)
        fl_text_add(text, ",\"%s\":%" PRId64, key, integer.value);
}

int fl_header_add_name(struct fl_text *text, const char *key, const struct fl_optional_name *name)
{
    if (!name->present)
        return 0;

    char quoted[6 * FL_MAX_NAME_BYTES + 2]; /* a byte may become \u00XX */
    json_t *string = json_string(name->value);
    const size_t length = string ? json_dumpb(string, quoted, sizeof quoted, JSON_ENCODE_ANY) : 0;
    json_decref(string);
    if (length == 0)
        return -EINVAL;
    fl_text_add(text, ",\"%s\":%.*s", key, (int)length, quoted);
    return 0;
}

/* Mending must not lengthen a header beyond what its readers have room for. */
static void add_meta(struct fl_text *text, const struct fl_header *header)
{
    enum {
        MOST_GROWTH = 1024,
        MOST_BESIDE = 6 * 1024, /* names at their longest, and the other keys */
    };
    fl_text_add(text, ",\"meta\":");
    const struct fl_text before = *text;
    const char *at = header->meta;
    fl_json_text_read(&at, at + header->meta_length, text);
    const size_t most =
        FL_MAX(header->meta_length + MOST_GROWTH, FL_MAX_HEADER_BYTES - MOST_BESIDE);
    const bool would_have_fitted = header->meta_length < before.size - before.length;
    if (would_have_fitted && (text->cut || text->length - before.length > most)) {
        *text = before;
        fl_text_add(text, "\"(too long once mended)\"");
    }
}

int fl_header_open(struct fl_text *text, const struct fl_header *header)
{
    if (header->kind == FL_MESSAGE_FRAME)
        fl_text_add(text, "{\"dtype\":\"%s\",\"shape\":[%d,%d]", fl_dtype_names[header->dtype],
                    header->shape.height, header->shape.width);
    else
        fl_text_add(text, "{\"event\":\"%s\"", header->kind == FL_MESSAGE_END ? "end" : "padding");

    add_integer(text, "frame", header->frame);
    add_integer(text, "time_ns", header->time_ns);
    add_integer(text, "frames", header->frames);
    add_integer(text, "seq", header->seq);
    add_integer(text, "results", header->results);
    if (header->levels.ones_are_invalid)
        fl_text_add(text, ",\"invalid\":%" PRId64, (int64_t)fl_dtype_ones(header->dtype));
    if (header->beam.present)
        fl_text_add(text, ",\"beam\":%s", header->beam.value ? "true" : "false");
    if (header->levels.saturated_from)
        fl_text_add(text, ",\"saturated_from\":%" PRIu32, header->levels.saturated_from);
    if (header->meta)
        add_meta(text, header);

    const int rc = fl_header_add_name(text, "series", &header->series);
    return rc < 0 ? rc : fl_header_add_name(text, "source", &header->source);
}
