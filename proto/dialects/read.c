#include "proto/dialects/read.h"

#include <inttypes.h>
#include <string.h>

#include "base/common.h"
#include "proto/dialects/json_part.h"
#include "proto/dialects/native.h"

/** reference: protocol Bad input
 *
 * The daemon rejects a message that it cannot use, and goes on with the next. It counts the message
 * under its cause in `rejected_by` of `status`, and explains it in `last_error` and in the log.
 *
 * | Cause | What is wrong |
 * |---|---|
 * | `header` | The JSON or CBOR is broken, a key is missing or wrong, or the header has more than 64 KiB. |
 * | `parts` | The message has too few or too many parts. |
 * | `length` | There are more or fewer bytes than the shape and the type need. |
 * | `size` | The frame is larger than `--max-frame-bytes`. |
 * | `calibration` | The `mode` names no set, the frame does not fit the calibration, or the chain cannot work on it. |
 * | `compression` | The compressed pixels are damaged, or hold more or less than the shape needs. |
 * | `descriptor` | A descriptor of the ring is wrong or stale. |
 */

static json_t *load_first(const struct fl_parse *parse, struct fl_error *error)
{
    json_t *first;
    const struct fl_part part = parse->parts->each[0];
    (void)fl_part_load(&first, part, "the header", error);
    for (const struct fl_dialect *const *each = fl_dialects; !first && *each; each++)
        if ((*each)->unescaped_key)
            first = fl_part_load_up_to(part, (*each)->unescaped_key);
    return first;
}

static int read_as(const struct fl_parse *parse, const struct fl_dialect *dialect)
{
    parse->reading->dialect = dialect;
    json_t *first = dialect->key ? load_first(parse, parse->error) : NULL;
    const int rc = first || !dialect->key ? dialect->read(parse, first) : -EINVAL;
    json_decref(first);
    return rc;
}

/* Asks the dialects that are JSON if the probe has that, and else the others. Returns NULL unless
 * one matches better than `best`. */
static const struct fl_dialect *detect(const struct fl_probe *probe, enum fl_match best)
{
    const struct fl_dialect *found = NULL;
    for (const struct fl_dialect *const *each = fl_dialects; *each; each++) {
        const bool is_asked = (*each)->detect && !(*each)->key == !probe->json;
        const enum fl_match match = is_asked ? (*each)->detect(probe) : FL_MATCH_NONE;
        if (match > best) {
            best = match;
            found = *each;
        }
    }
    return found;
}

static bool has_foreign_key(const struct fl_parse *parse)
{
    if (!parse->header->has_unknown_key)
        return false;
    for (const struct fl_dialect *const *each = fl_dialects; *each; each++)
        if ((*each)->key && fl_part_find_key(parse->parts->each[0], (*each)->key))
            return true;
    return false;
}

static bool is_bare(const struct fl_header *own)
{
    return !own->frame.present && !own->source.present && !own->series.present &&
           !own->time_ns.present && !own->meta && !own->mode.present && !own->origin.present &&
           own->kind == FL_MESSAGE_FRAME && own->compression == FL_CODEC_NONE;
}

static int read_any(const struct fl_parse *parse)
{
    const struct fl_part part = parse->parts->each[0];
    const struct fl_dialect *dialect = detect(&(struct fl_probe){part}, FL_MATCH_NONE);
    if (dialect)
        return read_as(parse, dialect);

    int rc = fl_native_read_header(parse);
    json_t *first = has_foreign_key(parse) ? load_first(parse, NULL) : NULL;
    if (first)
        dialect = detect(&(struct fl_probe){part, first, is_bare(parse->header)},
                         rc == 0 ? FL_MATCH_LIKELY : FL_MATCH_NONE);
    parse->reading->dialect = dialect ? dialect : &fl_dialect_native;
    if (dialect) {
        *parse->header = (struct fl_header){.kind = FL_MESSAGE_FRAME};
        rc = dialect->read(parse, first);
    } else if (rc == 0) {
        rc = fl_native_read_parts(parse);
    }
    json_decref(first);
    return rc;
}

static int check_sizes(const struct fl_parse *parse)
{
    const struct fl_header *header = parse->header;
    struct fl_packed *pixels = &parse->reading->pixels;
    const int bits = parse->reading->low_depth.bits;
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
    int rc = reader->dialect ? read_as(&parse, reader->dialect) : read_any(&parse);
    if (rc == 0 && reading->header.kind == FL_MESSAGE_FRAME)
        rc = check_sizes(&parse);
    if (rc < 0 && reading->dialect != &fl_dialect_native)
        return fl_fail_in(error, rc, reading->dialect->name);
    return rc;
}

void fl_name_after_tile(struct fl_optional_name *source, int64_t row, int64_t column)
{
    snprintf(source->value, sizeof source->value, "tile %" PRId64 ",%" PRId64, column, row);
    source->present = true;
}

bool fl_parts_advance(struct fl_parts *parts, const struct fl_reading *reading)
{
    parts->channel = reading->has_next_channel ? parts->channel + 1 : 0;
    if (reading->has_next_channel)
        return true;
    if (reading->next_part == 0)
        return false;
    parts->count -= reading->next_part;
    memmove(parts->each, parts->each + reading->next_part, parts->count * sizeof *parts->each);
    return true;
}
