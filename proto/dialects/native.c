#include "proto/dialects/native.h"

/** reference: dialects native
 *
 * This is what fluorod's own clients send, and what the [protocol](protocol.md) describes. A few
 * lines of pyzmq are enough to speak it.
 */

int fl_native_read_header(const struct fl_parse *parse)
{
    const struct fl_part first = parse->parts->each[0];
    if (first.size > FL_MAX_HEADER_BYTES)
        return fl_fail(parse->error, -EINVAL, "the header has %zu bytes, expected at most %d",
                       first.size, FL_MAX_HEADER_BYTES);
    return fl_header_parse(parse->header, first.data, first.size, parse->error);
}

int fl_native_read_parts(const struct fl_parse *parse)
{
    if (parse->header->kind == FL_MESSAGE_END && parse->parts->count != 1)
        return fl_fail(parse->error, -EPROTO, "an end of series has %zu parts, expected 1",
                       parse->parts->count);
    parse->reading->pixels.codec = parse->header->compression;
    return parse->header->kind == FL_MESSAGE_FRAME ? fl_parse_two_parts(parse) : 0;
}

static int read_message(const struct fl_parse *parse, const json_t *first)
{
    (void)first;
    FL_TRY(fl_native_read_header(parse));
    return fl_native_read_parts(parse);
}

void fl_native_write_header(struct fl_text *text, const struct fl_header *header,
                            struct fl_part own)
{
    (void)header;
    fl_text_add(text, "%.*s", (int)own.size, (const char *)own.data);
}

/* It needs no detection, being what is left when no other dialect matches. */
const struct fl_dialect fl_dialect_native = {
    .name = "native",
    .summary = "fluorod's own: a JSON header, then the pixels",
    .read = read_message,
    .write_header = fl_native_write_header,
};
