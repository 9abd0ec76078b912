#include "proto/wire/header.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"

/** reference: protocol introduction
 *
 * A frame is a ZeroMQ message of two parts: a JSON header, and then the pixels, row after row.
 * Plain pyzmq is a complete client:
 *
 * ```python
 * pixels = numpy.ascontiguousarray(image, image.dtype.name)  # row after row, little-endian
 * socket.send_json({"dtype": pixels.dtype.name, "shape": pixels.shape, "frame": 17}, zmq.SNDMORE)
 * socket.send(pixels)
 * ```
 *
 * A result has the same form, and results keep the order of their frames. Software on the daemon's
 * host can send the same headers through the [shared ring](ring.md). The daemon also understands
 * the [dialects](dialects.md) of detectors and viewers.
 */

/** reference: protocol Header keys
 *
 * A header has at most 64 KiB, and the daemon ignores keys that it does not know. A frame's keys
 * are passed on in its result, which has its own `dtype` and `shape`. The keys that describe raw
 * pixels are not passed on, and but for `mode` and `origin`, the daemon ignores any value of theirs
 * that is not listed here.
 *
 * Shape and type may change from frame to frame, but a frame whose shape differs from that of its
 * calibration is rejected, unless it has an `origin`. A NaN or infinite pixel is a defect of its
 * frame, and is counted. No pixel of a result is NaN or infinite.
 */

/* The object is walked member by member, with jansson reading each key and value, because only so
 * can the text of a value be kept. */
struct fl_header_reader {
    const char *start, *at, *end;
    struct fl_header *header;
    bool has_dtype, has_shape;
    bool has_tile, has_tiles;
    double invalid; /* as a number, whose meaning depends on the type */
    int fault;      /* of the first member that was wrong; the walk goes on after it */
    struct fl_error *error;
};

struct fl_header_member {
    const char *key;
    json_t *value;
    const char *text;
    size_t length;
};

static void refuse(struct fl_header_reader *reader, const struct fl_header_member *member,
                   const char *expected)
{
    if (reader->fault == 0)
        reader->fault = fl_fail(reader->error, -EINVAL, "\"%s\" is %.*s, expected %s", member->key,
                                (int)FL_MIN(member->length, 60), member->text, expected);
}

/* Returns the value as a C string, or NULL if it is no string or holds a NUL. */
static const char *plain_string(const json_t *value)
{
    const char *string = json_string_value(value);
    return string && strlen(string) == json_string_length(value) ? string : NULL;
}

static void read_integer(struct fl_header_reader *reader, const struct fl_header_member *member,
                         void *field)
{
    struct fl_optional_integer *integer = field;
    char digits[24] = "";
    if (member->length < sizeof digits)
        memcpy(digits, member->text, member->length);

    integer->present = fl_parse_integer(digits, &integer->value);
    if (!integer->present && !json_is_null(member->value))
        refuse(reader, member, "an integer that fits 64 bits");
}

static void read_name(struct fl_header_reader *reader, const struct fl_header_member *member,
                      void *field)
{
    struct fl_optional_name *name = field;
    const char *string = plain_string(member->value);
    name->present = string && strlen(string) <= FL_MAX_NAME_BYTES;
    snprintf(name->value, sizeof name->value, "%s", name->present ? string : "");
    if (!name->present && !json_is_null(member->value))
        refuse(reader, member, "a string of at most 255 bytes");
}

static void read_dtype(struct fl_header_reader *reader, const struct fl_header_member *member,
                       void *field)
{
    const char *name = plain_string(member->value);
    reader->has_dtype = true;
    if (!name || !fl_dtype_parse(name, field, &reader->header->swapped))
        refuse(reader, member, "a dtype: uint8, uint16, uint32, int16, int32 or float32");
}

static int32_t side(const json_t *shape, size_t index)
{
    const double value = json_number_value(json_array_get(shape, index));
    return value >= 1 && value <= FL_MAX_SIDE && value == (int32_t)value ? (int32_t)value : 0;
}

static void read_shape(struct fl_header_reader *reader, const struct fl_header_member *member,
                       void *field)
{
    const struct fl_shape shape = {.height = side(member->value, 0),
                                   .width = side(member->value, 1)};
    reader->has_shape = true;
    if (json_array_size(member->value) == 2 && shape.width && shape.height)
        *(struct fl_shape *)field = shape;
    else
        refuse(reader, member, "[height, width], each a whole number from 1 to 16384");
}

/* Returns -1 for what is no column or row. */
static int32_t coordinate(const json_t *place, size_t index)
{
    const json_t *number = json_array_get(place, index);
    const double value = json_is_number(number) ? json_number_value(number) : -1;
    return value >= 0 && value < FL_MAX_SIDE && value == (int32_t)value ? (int32_t)value : -1;
}

static void read_place(struct fl_header_reader *reader, const struct fl_header_member *member,
                       void *field)
{
    const struct fl_optional_place place = {coordinate(member->value, 0),
                                            coordinate(member->value, 1), true};
    if (json_array_size(member->value) == 2 && place.x >= 0 && place.y >= 0)
        *(struct fl_optional_place *)field = place;
    else if (!json_is_null(member->value))
        refuse(reader, member, "[x, y], each a whole number from 0 to 16383");
}

/* The rest refuse nothing: to a sender they may be keys of its own, with any value. */

static void read_if_integer(struct fl_header_reader *reader, const struct fl_header_member *member,
                            void *field)
{
    struct fl_header_reader lenient = {.header = reader->header};
    read_integer(&lenient, member, field);
}

static const char *word_of(const struct fl_header_member *member)
{
    const char *word = plain_string(member->value);
    return word ? word : "";
}

static void read_event(struct fl_header_reader *reader, const struct fl_header_member *member,
                       void *field)
{
    (void)reader;
    if (strcmp(word_of(member), "end") == 0)
        *(enum fl_message_kind *)field = FL_MESSAGE_END;
    else if (strcmp(word_of(member), "padding") == 0)
        *(enum fl_message_kind *)field = FL_MESSAGE_PADDING;
}

static void read_flag(struct fl_header_reader *reader, const struct fl_header_member *member,
                      void *field)
{
    (void)reader;
    *(struct fl_optional_flag *)field =
        (struct fl_optional_flag){json_is_true(member->value), json_is_boolean(member->value)};
}

static void read_switch(struct fl_header_reader *reader, const struct fl_header_member *member,
                        void *field)
{
    (void)reader;
    *(bool *)field = json_is_true(member->value);
}

static void read_incomplete(struct fl_header_reader *reader, const struct fl_header_member *member,
                            void *field)
{
    (void)reader;
    *(enum fl_lack *)field = json_is_true(member->value) ? FL_LACKS_PACKETS : FL_LACKS_NOTHING;
}

static void read_meta(struct fl_header_reader *reader, const struct fl_header_member *member,
                      void *field)
{
    *(const char **)field = member->text;
    reader->header->meta_length = member->length;
}

static void read_compression(struct fl_header_reader *reader, const struct fl_header_member *member,
                             void *field)
{
    (void)reader;
    *(enum fl_codec *)field =
        FL_MAX(fl_choice_find(fl_codec_names, word_of(member)), FL_CODEC_NONE);
}

static void read_invalid(struct fl_header_reader *reader, const struct fl_header_member *member,
                         void *field)
{
    (void)field;
    reader->invalid =
        strcmp(word_of(member), "ones") == 0 ? INFINITY : json_number_value(member->value);
}

static void read_level(struct fl_header_reader *reader, const struct fl_header_member *member,
                       void *field)
{
    (void)reader;
    const double number = json_number_value(member->value);
    *(uint32_t *)field = number >= 1 && number <= UINT32_MAX ? (uint32_t)number : 0;
}

/* Gives -1 for what is no pair of counts. */
static void read_pair(const struct fl_header_member *member, int32_t *row, int32_t *column)
{
    int32_t *const fields[] = {row, column};
    for (size_t i = 0; i < FL_COUNT(fields); i++) {
        const json_t *element = json_array_get(member->value, i);
        const double value = json_number_value(element);
        const bool is_count = json_array_size(member->value) == 2 && json_is_number(element) &&
                              value >= 0 && value <= FL_MAX_TILES && value == (int32_t)value;
        *fields[i] = is_count ? (int32_t)value : -1;
    }
}

static void read_tile(struct fl_header_reader *reader, const struct fl_header_member *member,
                      void *field)
{
    struct fl_tile_place *tiling = field;
    reader->has_tile = !json_is_null(member->value);
    read_pair(member, &tiling->row, &tiling->column);
}

static void read_tiles(struct fl_header_reader *reader, const struct fl_header_member *member,
                       void *field)
{
    struct fl_tile_place *tiling = field;
    reader->has_tiles = !json_is_null(member->value);
    read_pair(member, &tiling->rows, &tiling->columns);
}

static void read_detector(struct fl_header_reader *reader, const struct fl_header_member *member,
                          void *field)
{
    const bool fits = json_is_object(member->value) && member->length <= FL_MAX_DETECTOR_BYTES;
    *(const char **)field = fits ? member->text : NULL;
    reader->header->detector_length = fits ? member->length : 0;
}

#define AT(member) offsetof(struct fl_header, member)

const struct fl_header_key fl_header_keys[] = {
    {.help = "Frames"},
    {"dtype", "string",
     "Required: `uint8`, `uint16`, `uint32`, `int16`, `int32` or `float32`, or NumPy's code for "
     "one, "
     "such as `<u2` or `>u2`.",
     read_dtype, AT(dtype)},
    {"shape", "[height, width]", "Required: each from 1 to 16384, within `--max-frame-bytes`.",
     read_shape, AT(shape)},
    {"frame", "integer", "The sender's number, by which the daemon finds gaps.", read_integer,
     AT(frame)},
    {"series", "string", "The name of the series, in up to 255 bytes.", read_name, AT(series)},
    {"source", "string", "The name of the detector or sender, in up to 255 bytes.", read_name,
     AT(source)},
    {"time_ns", "integer", "The sender's time.", read_integer, AT(time_ns)},
    {"beam", "boolean", "Whether the frame was exposed. Without it, the daemon judges the picture.",
     read_flag, AT(beam)},
    {"meta", "any", "Whatever the sender wants to pass along.", read_meta, AT(meta)},
    {"detector", "object",
     "[The detector and the experiment](#what-a-detector-announces), in up to 2048 bytes.",
     read_detector, AT(detector)},

    {.help = "Tiles"},
    {"tile", "[row, column]", "The pixels are this [tile](#tiles) of the frame, counted from 0.",
     read_tile, AT(tiling)},
    {"tiles", "[rows, columns]",
     "How many tiles the frame has, up to 256 in all. Neither key counts without the other.",
     read_tiles, AT(tiling)},
    {"incomplete", "boolean",
     "True in the result of a frame that lost tiles or packets. A frame that comes with it, as "
     "from a recording, is counted as such.",
     read_incomplete, AT(tracking.lack)},
    {"absent_tiles", "[[row, column], ...]", "In such a result: the tiles that have no data."},

    {.help = "Raw pixels"},
    {"mode", "string",
     "The name of the saved set that [corrects this frame](calibration.md#modes).", read_name,
     AT(mode)},
    {"origin", "[x, y]",
     "The frame is a part of the calibrated area, and begins at this column and row.", read_place,
     AT(origin)},
    {"compression", "string",
     "`bslz4` or `lz4`, but not on the ring. A result has it if its output compresses.",
     read_compression, AT(compression)},
    {"invalid", "`\"ones\"` or number",
     "A pixel with all bits set has no data. As a number that is the type's largest, or -1 in a "
     "signed type and in `float32`. A result has the number if it could have such pixels, unless "
     "they were filled.",
     read_invalid},
    {"saturated_from", "integer", "Stands for `--saturation` if that is not given.", read_level,
     AT(levels.saturated_from)},
    {"gain_bits", "boolean",
     "The pixels are a JUNGFRAU's raw words, so `offset` and `gain` take them only after "
     "`jungfrau`.",
     read_switch, AT(levels.has_gain_bits)},

    {.help = "Ends"},
    {"event", "string",
     "`end` for the end of a series, which is a message of one part. `padding` for a message that "
     "the daemon ignores.",
     read_event, AT(kind)},
    {"frames", "integer", "How many frames the sender has sent in this series.", read_if_integer,
     AT(frames)},
    {"results", "integer", "Added by the daemon: the `seq` that the next result will have.",
     read_if_integer, AT(results)},
    {"missing", "integer", "Added unless it is 0: the frames of the series that never came."},
    {"dropped", "integer", "Added unless it is 0: those that the daemon dropped."},
    {"rejected", "integer", "Added unless it is 0: those that the daemon rejected."},

    {.help = "Results"},
    {"seq", "integer", "Counts all results from 0. A gap tells a reader what it has missed.",
     read_if_integer, AT(seq)},
    {"generation", "integer",
     "The number of the settings that made the result. It rises with each change of the chain, an "
     "option or a reference, and with each `cue`."},
    {"set", "string", "The name of the calibration set that corrected the frame, if one did."},
    {"set_modified", "boolean",
     "Added if references were changed after that set was put in use. Never for a frame with a "
     "`mode`."},
    {"summed", "integer", "After [`sum`](stages.md#sum): how many frames the result holds."},
    {"last_frame", "integer", "The number of the last of them. `frame` is that of the first."},
    {"summed_frames", "[[first, last], ...]", "All their numbers, if they make at most 32 runs."},
    {"calibrated", "boolean",
     "False if a stage lacked its dark or gain, and passed the frame through; or if one computed "
     "with pixels that still had `gain_bits`."},
    {"clipped", "integer", "How many pixels did not fit the output type."},
    {"non_finite", "integer", "How many pixels of the frame were NaN or infinite."},
    {"tap", "string", "The name of the output's tap, if it has one."},
    {"stats", "object",
     "What the stages have measured, such as `beam` and `held`; it may be empty. Of a stage that "
     "occurs twice, it has the figures of the last."},
    {"timing", "object",
     "`upload_us`, `compute_us`, `download_us`, `waiting_us` and `latency_us`, each null if it was "
     "not measured."},

    {.help = "Viewers and lossless readers"},
    {"first_seq", "integer",
     "On a `pub` output: the `seq` of the first result since the last end of a series."},
    {"again", "boolean", "True on an end that some viewers have had already."},
    {"ticket", "integer", "What a lossless reader of a `pub` output confirms in its receipt."},
    {0},
};

static void read_member(struct fl_header_reader *reader, const struct fl_header_member *member)
{
    const struct fl_header_key *key = fl_header_keys;
    while (key->help && (!key->name || strcmp(key->name, member->key) != 0))
        key++;
    if (key->read)
        key->read(reader, member, (char *)reader->header + key->offset);
    reader->header->has_unknown_key |= !key->name;
}

static void skip_space(struct fl_header_reader *reader)
{
    while (reader->at < reader->end && *reader->at && strchr(" \t\r\n", *reader->at))
        reader->at++;
}

static bool take(struct fl_header_reader *reader, char punctuation)
{
    skip_space(reader);
    if (reader->at == reader->end || *reader->at != punctuation)
        return false;
    reader->at++;
    skip_space(reader);
    return true;
}

static int broken(const struct fl_header_reader *reader, const char *cause)
{
    return fl_fail(reader->error, -EINVAL, "the header is not valid JSON: %s at byte %td", cause,
                   reader->at - reader->start);
}

static int skip_value(struct fl_header_reader *reader)
{
    const char *fault = fl_json_text_read(&reader->at, reader->end, NULL);
    return fault ? broken(reader, fault) : 0;
}

/* `value` stays NULL if it is JSON only by a sender's standards, as NaN is. That is wrong for the
 * keys that need a value, and nothing to the others. */
static int take_value(struct fl_header_reader *reader, json_t **value)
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

static int take_member(struct fl_header_reader *reader)
{
    json_t *key = NULL;
    struct fl_header_member member = {0};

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

static int take_object(struct fl_header_reader *reader)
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
    return reader->at == reader->end ? 0 : broken(reader, "text after the object");
}

int fl_header_parse(struct fl_header *header, const char *text, size_t length,
                    struct fl_error *error)
{
    *header = (struct fl_header){.kind = FL_MESSAGE_FRAME};
    struct fl_header_reader reader = {text, text, text + length, header, .error = error};

    const int rc = take_object(&reader);
    if (!reader.has_tile || !reader.has_tiles)
        header->tiling = (struct fl_tile_place){0};
    if (rc < 0)
        return rc;
    if (reader.has_dtype || reader.has_shape)
        header->kind = FL_MESSAGE_FRAME;
    header->levels.ones_are_invalid =
        isinf(reader.invalid) || reader.invalid == fl_dtype_ones(header->dtype);
    if (reader.fault < 0)
        return reader.fault;

    if (header->kind == FL_MESSAGE_FRAME && !(reader.has_dtype && reader.has_shape))
        return fl_fail(error, -EINVAL,
                       "the header lacks \"%s\"; a frame needs dtype and shape, an end of series "
                       "is {\"event\": \"end\"}",
                       reader.has_dtype ? "shape" : "dtype");
    if (header->kind == FL_MESSAGE_FRAME && reader.has_tile && reader.has_tiles &&
        !fl_tiling_is_valid(header->tiling))
        return fl_fail(error, -EINVAL,
                       "\"tile\" is no [row, column], from 0, within \"tiles\" of [rows, columns] "
                       "and at most %d in all",
                       FL_MAX_TILES);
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

/* Repairs must not lengthen a header beyond what its readers have room for. */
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

static void add_tiles(struct fl_text *text, const struct fl_header *header)
{
    const struct fl_tile_place tiling = header->tiling;
    if (fl_tiling_is_valid(tiling))
        fl_text_add(text, ",\"tile\":[%d,%d],\"tiles\":[%d,%d]", tiling.row, tiling.column,
                    tiling.rows, tiling.columns);

    const int columns = header->absent_columns;
    if (header->tracking.lack == FL_LACKS_PACKETS || header->tracking.lack == FL_LACKS_COUNTED)
        fl_text_add(text, ",\"incomplete\":true");
    if (!columns)
        return;
    const char *before = ",\"absent_tiles\":[";
    for (int i = 0; i < FL_MAX_TILES; i++) {
        if (fl_tile_set_has(&header->absent_tiles, i)) {
            fl_text_add(text, "%s[%d,%d]", before, i / columns, i % columns);
            before = ",";
        }
    }
    fl_text_add(text, "]");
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
    if (header->levels.has_gain_bits)
        fl_text_add(text, ",\"gain_bits\":true");
    if (header->levels.saturated_from)
        fl_text_add(text, ",\"saturated_from\":%" PRIu32, header->levels.saturated_from);
    if (header->origin.present)
        fl_text_add(text, ",\"origin\":[%d,%d]", header->origin.x, header->origin.y);
    add_tiles(text, header);
    if (header->meta)
        add_meta(text, header);
    if (header->detector) {
        const char *at = header->detector;
        fl_text_add(text, ",\"detector\":");
        fl_json_text_read(&at, at + header->detector_length, text);
    }

    FL_TRY(fl_header_add_name(text, "mode", &header->mode));
    const int rc = fl_header_add_name(text, "series", &header->series);
    return rc < 0 ? rc : fl_header_add_name(text, "source", &header->source);
}

void fl_header_warm_up(void)
{
    struct fl_header header = {
        .kind = FL_MESSAGE_FRAME,
        .dtype = FL_UINT16,
        .shape = {1024, 1024},
        .frame = {1, true},
        .series = {"a", true},
    };
    char bytes[128];
    struct fl_text text = fl_text_over(bytes, sizeof bytes);
    struct fl_error unused;
    (void)fl_header_open(&text, &header);
    fl_text_add(&text, "}");
    (void)fl_header_parse(&header, text.data, text.length, &unused);
}
