/* PSI's array-1.0, which areaDetector's ADZMQ speaks from 1.4 on; and ADZMQ's forms before that,
 * whose `htype` is a list and whose `shape` starts with the width. */
#include <math.h>
#include <string.h>

#include "base/common.h"
#include "proto/dialects/dialects.h"

static int check_htype(const struct fl_parse *parse, const json_t *first)
{
    /* The last is what mflow's generator sends. */
    static const char *const names[] = {"array-1.0", "chunk-1.0", "raw-1.0", NULL};
    const json_t *htype = json_object_get(first, "htype");
    const char *name = json_string_value(json_is_array(htype) ? json_array_get(htype, 0) : htype);
    const bool known = name && fl_choice_find(names, name) >= 0;
    return known || parse->reader->format != FL_FORMAT_AUTO
               ? 0
               : fl_key_refuse(parse, first, "htype", "array-1.0");
}

static int read_byte_order(const struct fl_parse *parse, const json_t *first)
{
    /* The specification spells it both ways. */
    const char *key = json_object_get(first, "endianess") ? "endianess" : "endianness";
    const char *order = fl_key_text(first, key);
    if (strcmp(order, "big") == 0)
        parse->header->swapped = fl_dtype_size(parse->header->dtype) > 1;
    else if (*order && strcmp(order, "little") != 0)
        return fl_key_refuse(parse, first, key, "little or big");
    return 0;
}

static int read_encoding(const struct fl_parse *parse, const json_t *first)
{
    static const char *const names[] = {"", "none", "bslz4", "lz4", "lz4hdf5", NULL};
    static const enum fl_codec codecs[] = {FL_CODEC_NONE, FL_CODEC_NONE, FL_CODEC_BSLZ4_BARE,
                                           FL_CODEC_LZ4_BARE, FL_CODEC_LZ4};
    const char *key = *fl_key_text(first, "cmpr") ? "cmpr" : "encoding";
    const int found = fl_choice_find(names, fl_key_text(first, key));
    if (found < 0)
        return fl_key_refuse(parse, first, key, "none, bslz4, lz4 or lz4hdf5");

    struct fl_packed *pixels = &parse->reading->pixels;
    pixels->codec = codecs[found];
    /* ADZMQ sends as many bytes as the plain pixels have. */
    pixels->padded = true;
    /* Other senders keep the preamble that areaDetector leaves out. */
    if (pixels->codec == FL_CODEC_BSLZ4_BARE &&
        fl_has_preamble(pixels->data, pixels->bytes, fl_header_pixel_bytes(parse->header)))
        pixels->codec = FL_CODEC_BSLZ4;
    return 0;
}

static void read_labels(const struct fl_parse *parse, const json_t *first)
{
    struct fl_header *header = parse->header;
    const json_t *stamp = json_object_get(first, "timeStamp");
    const double seconds = json_number_value(stamp), whole = trunc(seconds);
    header->time_ns = fl_key_integer(first, "time_ns");
    if (!header->time_ns.present && json_is_number(stamp) && fabs(seconds) < 9e9)
        header->time_ns = (struct fl_optional_integer){
            (int64_t)whole * FL_NS_PER_S + llround((seconds - whole) * 1e9), true};

    if (*fl_key_text(first, "source"))
        fl_name_set(&header->source, fl_key_text(first, "source"));
    fl_name_set(&header->series, json_string_value(json_object_get(first, "series")));
    json_t *attributes = json_object_get(first, "ndattr");
    if (json_object_size(attributes))
        fl_parse_set_meta(parse, json_pack("{sO}", "ndattr", attributes));
}

int fl_array_read(const struct fl_parse *parse, const json_t *first)
{
    const bool is_old = parse->reading->format == FL_FORMAT_ADZMQ;
    read_labels(parse, first);
    int rc = fl_key_read_integer(parse, first, "frame", &parse->header->frame);
    if (rc == 0)
        rc = check_htype(parse, first);
    if (rc == 0)
        rc = fl_key_read_dtype(parse, first, "type");
    if (rc == 0)
        rc = fl_key_read_shape(parse, first, is_old, &parse->header->shape);
    if (rc == 0)
        rc = read_byte_order(parse, first);
    if (rc == 0)
        rc = fl_parse_two_parts(parse);
    return rc < 0 ? rc : read_encoding(parse, first);
}
