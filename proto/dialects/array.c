#include "proto/dialects/array.h"

#include <math.h>
#include <string.h>

#include "base/common.h"

/** reference: dialects array-1.0
 *
 * | Program | Flag of the daemon |
 * |---|---|
 * | areaDetector's `NDPluginZMQ`, publishing | `--input tcp://ioc:1234,sub,connect` |
 * | The same, pushing to this host | `--input tcp://0.0.0.0:1234` |
 * | PSI's std-daq live stream | `--input tcp://daq:20000,sub,connect` |
 * | mflow, sending | `--input tcp://sender:9999,connect` |
 * | areaDetector's `ZMQDriver` from 1.4, subscribing | `--output tcp://0.0.0.0:5432,format=array-1.0` |
 * | mflow, pulling | `--output tcp://0.0.0.0:9999,push,format=array-1.0` |
 *
 * An input keeps `frame`, `series` and `source`. `timeStamp`, which is on the driver's clock,
 * becomes `time_ns`, and `ndattr` goes into `meta`. `shape` is [height, width], and `encoding` may
 * be `bslz4`, `lz4` or `lz4hdf5`. ADZMQ does not escape the strings in `ndattr`. If that breaks the
 * JSON beyond [repair](protocol.md#meta), the frame is processed without `ndattr`.
 *
 * An output writes `htype`, `type`, `shape` and `frame`, which is `seq` if the sender gave no
 * number. It adds fluorod's `dtype`, `seq`, `time_ns`, `series` and `source`. The header stays
 * below the 1024 bytes that `ZMQDriver` can hold. That driver refuses `float32`, so `--output-type
 * auto` gives such an output an integer type.
 *
 * The tests run mflow itself. Their messages of ADZMQ are built from its source code.
 */

enum {
    /* ADZMQ's driver copies the header, unchecked, into 1024 bytes. */
    MAX_HEADER_BYTES = 1023,
};

static enum fl_match detect(const struct fl_probe *probe)
{
    const char *htype = fl_key_text(probe->json, "htype");
    if (json_object_get(probe->json, "type") && strcmp(htype, "array-1.0") == 0)
        return FL_MATCH_SURE;
    return *htype ? FL_MATCH_GUESS : FL_MATCH_NONE;
}

static int check_htype(const struct fl_parse *parse, const json_t *first)
{
    /* The last is what mflow's generator sends. */
    static const char *const names[] = {"array-1.0", "chunk-1.0", "raw-1.0", NULL};
    const json_t *htype = json_object_get(first, "htype");
    const char *name = json_string_value(json_is_array(htype) ? json_array_get(htype, 0) : htype);
    const bool known = name && fl_choice_find(names, name) >= 0;
    return known || parse->reader->dialect ? 0 : fl_key_refuse(parse, first, "htype", "array-1.0");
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

int fl_array_read(const struct fl_parse *parse, const json_t *first, bool width_first)
{
    read_labels(parse, first);
    int rc = fl_key_read_integer(parse, first, "frame", &parse->header->frame);
    if (rc == 0)
        rc = check_htype(parse, first);
    if (rc == 0)
        rc = fl_key_read_dtype(parse, first, "type");
    if (rc == 0)
        rc = fl_key_read_shape(parse, first, width_first, &parse->header->shape);
    if (rc == 0)
        rc = read_byte_order(parse, first);
    if (rc == 0)
        rc = fl_parse_two_parts(parse);
    return rc < 0 ? rc : read_encoding(parse, first);
}

static int read_message(const struct fl_parse *parse, const json_t *first)
{
    return fl_array_read(parse, first, false);
}

static void write_header(struct fl_text *text, const struct fl_header *header, struct fl_part own)
{
    (void)own;
    struct fl_header brief = *header;
    brief.meta = NULL;
    if (!brief.frame.present)
        brief.frame = brief.seq;

    for (;;) {
        (void)fl_header_open(text, &brief);
        fl_text_add(text, ",\"htype\":\"array-1.0\",\"type\":\"%s\"", fl_dtype_names[brief.dtype]);
        if (text->length + strlen("}") <= MAX_HEADER_BYTES)
            return;
        /* Only names that are mostly escapes can be too long. */
        *text = fl_text_over(text->data, text->size);
        brief.series.present = brief.source.present = false;
    }
}

const struct fl_dialect fl_dialect_array = {
    .name = "array-1.0",
    .summary = "PSI's format, as in mflow, std-daq and areaDetector's ADZMQ from version 1.4",
    .key = "htype",
    .unescaped_key = "ndattr",
    .detect = detect,
    .read = read_message,
    .write_header = write_header,
    .lacks_floats = true,
};
