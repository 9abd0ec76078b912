#include "proto/dialects/dialects.h"

#include <string.h>

#include "base/common.h"

static int read_own_header(const struct fl_parse *parse)
{
    const struct fl_part first = parse->parts->each[0];
    if (first.size > FL_MAX_HEADER_BYTES)
        return fl_fail(parse->error, -EINVAL, "the header has %zu bytes, expected at most %d",
                       first.size, FL_MAX_HEADER_BYTES);
    return fl_header_parse(parse->header, first.data, first.size, parse->error);
}

static int read_own_parts(const struct fl_parse *parse)
{
    if (parse->header->kind == FL_MESSAGE_END && parse->parts->count != 1)
        return fl_fail(parse->error, -EPROTO, "an end of series has %zu parts, expected 1",
                       parse->parts->count);
    parse->reading->pixels.codec = parse->header->compression;
    return parse->header->kind == FL_MESSAGE_FRAME ? fl_parse_two_parts(parse) : 0;
}

/* Our own keys win, since to us the others are unknown ones that a sender is free to add. */
static enum fl_format recognise(const json_t *first, const struct fl_header *own, bool is_own)
{
    const char *htype = fl_key_text(first, "htype");
    const bool has_type = json_object_get(first, "type");
    if (has_type && json_is_array(json_object_get(first, "htype")))
        return FL_FORMAT_ADZMQ;
    if (has_type && strcmp(htype, "array-1.0") == 0)
        return FL_FORMAT_ARRAY;
    const bool is_bare = !own->frame.present && !own->source.present && !own->series.present &&
                         !own->time_ns.present && !own->meta && own->kind == FL_MESSAGE_FRAME &&
                         own->compression == FL_CODEC_NONE;
    if (is_bare && json_object_get(first, "msg"))
        return FL_FORMAT_IMAGEZMQ;
    if (is_bare && json_object_get(first, "frame_num") && json_object_get(first, "dsize"))
        return FL_FORMAT_ODIN;
    if (is_own)
        return FL_FORMAT_NATIVE;
    if (json_object_get(first, "jsonversion"))
        return FL_FORMAT_SLS;
    if (*htype == 'd')
        return FL_FORMAT_DECTRIS_V1;
    return *htype ? FL_FORMAT_ARRAY : FL_FORMAT_NATIVE;
}

static int read_foreign(const struct fl_parse *parse, const json_t *first)
{
    *parse->header = (struct fl_header){.kind = FL_MESSAGE_FRAME};
    switch (parse->reading->format) {
    case FL_FORMAT_DECTRIS_V1:
        return fl_dectris_v1_read(parse, first);
    case FL_FORMAT_SLS:
        return fl_sls_read(parse, first);
    case FL_FORMAT_ODIN:
        return fl_odin_read(parse, first);
    case FL_FORMAT_IMAGEZMQ:
        return fl_imagezmq_read(parse, first);
    default:
        return fl_array_read(parse, first);
    }
}

static json_t *load_first(const struct fl_parse *parse, struct fl_error *error)
{
    json_t *first;
    const struct fl_part part = parse->parts->each[0];
    if (fl_part_load(&first, part, "the header", error) == 0)
        return first;
    /* ADZMQ and slsReceiver write the user's strings without escapes, behind all that we need. */
    first = fl_part_salvage(part, "\"ndattr\"");
    return first ? first : fl_part_salvage(part, "\"addJsonHeader\"");
}

/* A header of ours is parsed only once. */
static int read_any(const struct fl_parse *parse)
{
    int rc = read_own_header(parse);
    json_t *first = parse->header->has_foreign_key ? load_first(parse, NULL) : NULL;
    parse->reading->format = first ? recognise(first, parse->header, rc == 0) : FL_FORMAT_NATIVE;
    if (parse->reading->format != FL_FORMAT_NATIVE)
        rc = read_foreign(parse, first);
    else if (rc == 0)
        rc = read_own_parts(parse);
    json_decref(first);
    return rc;
}

static int read_as(const struct fl_parse *parse, enum fl_format format)
{
    parse->reading->format = format;
    if (format == FL_FORMAT_AUTO)
        return read_any(parse);
    if (format == FL_FORMAT_DECTRIS_V2)
        return fl_dectris_v2_read(parse);
    if (format == FL_FORMAT_NATIVE) {
        const int rc = read_own_header(parse);
        return rc < 0 ? rc : read_own_parts(parse);
    }
    json_t *first = load_first(parse, parse->error);
    const int rc = first ? read_foreign(parse, first) : -EINVAL;
    json_decref(first);
    return rc;
}

static int check_sizes(const struct fl_parse *parse)
{
    const struct fl_header *header = parse->header;
    struct fl_packed *pixels = &parse->reading->pixels;
    const int bits = parse->reading->narrow.bits;
    const size_t bytes = fl_header_pixel_bytes(header);
    const char *dtype = bits == 4    ? "4 bits"
                        : bits == 8  ? "8 bits"
                        : bits == 12 ? "12 bits"
                                     : fl_dtype_names[header->dtype];

    pixels->plain_bytes = bits ? FL_DIVIDE_UP(fl_shape_pixels(header->shape) * bits, 8) : bytes;
    if (!pixels->element_bytes)
        pixels->element_bytes = fl_dtype_size(header->dtype);
    if (bytes > parse->reader->max_frame_bytes)
        return fl_fail(parse->error, -EFBIG,
                       FL_SHAPE_FORMAT " of %s is %zu bytes, more than --max-frame-bytes %zu",
                       FL_SHAPE_ARGS(header->shape), dtype, bytes, parse->reader->max_frame_bytes);
    if (pixels->codec == FL_CODEC_NONE && pixels->bytes != pixels->plain_bytes)
        return fl_fail(parse->error, -EMSGSIZE,
                       "the pixels' length is %zu bytes, but " FL_SHAPE_FORMAT " of %s needs %zu",
                       pixels->bytes, FL_SHAPE_ARGS(header->shape), dtype, pixels->plain_bytes);
    return 0;
}

int fl_dialect_read(const struct fl_dialect_reader *reader, const struct fl_parts *parts,
                    struct fl_reading *reading, struct fl_error *error)
{
    *reading = (struct fl_reading){0};
    const struct fl_parse parse = {reader, parts, reading, &reading->header, error};
    const bool is_cbor =
        reader->format == FL_FORMAT_AUTO && fl_dectris_v2_recognise(parts->each[0]);

    int rc = read_as(&parse, is_cbor ? FL_FORMAT_DECTRIS_V2 : reader->format);
    if (rc == 0 && reading->header.kind == FL_MESSAGE_FRAME)
        rc = check_sizes(&parse);
    if (rc < 0 && reading->format != FL_FORMAT_NATIVE)
        return fl_fail_in(error, rc, fl_format_names[reading->format]);
    return rc;
}

bool fl_parts_advance(struct fl_parts *parts, const struct fl_reading *reading)
{
    if (reading->next_part == 0)
        return false;
    parts->count -= reading->next_part;
    memmove(parts->each, parts->each + reading->next_part, parts->count * sizeof *parts->each);
    return true;
}
