/* DECTRIS Stream V2: one CBOR map a message. An image has all that it takes to decode it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "proto/dialects/announcement.h"
#include "proto/dialects/cbor_reader.h"

/** reference: dialects dectris-v2
 *
 * ```sh
 * fluorod --input tcp://detector:31001,connect
 * fluorod --input tcp://detector:31001,connect,channel=threshold_2
 * fluorod --input tcp://detector:31001,connect,channel=all
 * ```
 *
 * Switch the stream on over the detector's HTTP interface: set `stream/api/1.8.0/config/mode` to
 * `enabled`, and for V2 set `format` to `cbor`. **The detector gives each message to just one of
 * its clients.** A daemon beside a file writer therefore takes half of that writer's frames. For
 * the same reason, connect only one input to a detector.
 *
 * Without `channel=`, the daemon takes the first channel of each image. With `channel=all` it takes
 * up to four, each as a frame whose `source` is the channel's name, with its own mask and its own
 * memory in the stages. The counts and the end's `frames` then count each channel's frames.
 *
 * Results have [what the start announces](protocol.md#what-a-detector-announces). `image_id`
 * becomes `frame`, and `series_id` becomes `series`. `time_ns` is `series_date` plus `start_time`,
 * counted from 1970. `meta` has `channel`, `series_unique_id` and `exposure_ns`.
 *
 * | The detector says | Effect |
 * |---|---|
 * | `pixel_mask`, which it sends if `header_detail` is `all` | Until the next series, the masked pixels have no data. Bit 31 is only a tag, and masks nothing. |
 * | `pixel_mask_enabled` is false | A masked pixel keeps its count, if it has one. |
 * | A pixel outside the mask has all bits set | Its counter has overflowed. It is saturated, and its count is lowered by one. |
 * | There is no mask, and a pixel has all bits set | It has no data, because nothing tells a gap from an overflow. While the number of such pixels rises, [`regulate`](stages.md#regulate) asks for no more dose. |
 * | `saturation_value` | Higher counts are saturated, unless `--saturation` is given. |
 *
 * All rules but the last apply only to unsigned pixels, and `unmasked` on the input turns them all
 * off. The first frame with another saturation level has the chain compiled again, as a new shape
 * does. The detector's flat field is not used, because the detector applies it itself.
 *
 * The tests use recordings of an EIGER 4M and an EIGER2 16M. The EIGER simulator of tickit-devices
 * 0.4.1 also works, in V1 and V2, but is not part of the tests.
 */

enum {
    TAG_DATE = 0,
    TAG_ROW_MAJOR = 40,
    TAG_SELF_DESCRIBED = 55799,
    TAG_COMPRESSED = 56500,
};

/* RFC 8746's typed arrays. */
static const struct typed_array {
    uint64_t tag;
    enum fl_dtype dtype;
    bool big_endian;
} typed_arrays[] = {
    {64, FL_UINT8},        {68, FL_UINT8},       {69, FL_UINT16},      {70, FL_UINT32},
    {77, FL_INT16},        {78, FL_INT32},       {85, FL_FLOAT32},     {65, FL_UINT16, true},
    {66, FL_UINT32, true}, {73, FL_INT16, true}, {74, FL_INT32, true}, {81, FL_FLOAT32, true},
};

struct image {
    struct fl_shape shape;
    const struct typed_array *type;
    struct fl_packed pixels;
};

/* Simulators leave out the tag, and start with the map. */
static bool starts_message(struct fl_part first)
{
    const uint8_t *data = first.data;
    return first.size >= 3 && (memcmp(data, "\xd9\xd9\xf7", 3) == 0 ||
                               (data[0] >= 0xa1 && data[0] <= 0xbb) || data[0] == 0xbf);
}

static enum fl_match detect(const struct fl_probe *probe)
{
    return starts_message(probe->part) ? FL_MATCH_SURE : FL_MATCH_NONE;
}

static struct fl_optional_integer integer_of(struct fl_cbor value)
{
    const bool fits = value.kind == FL_CBOR_UNSIGNED && value.value <= INT64_MAX;
    return (struct fl_optional_integer){fits ? (int64_t)value.value : 0, fits};
}

/* Of seconds as a numerator and a denominator. */
static struct fl_optional_integer nanoseconds_of(struct fl_cbor rational)
{
    const struct fl_optional_integer ticks = integer_of(fl_cbor_element(rational, 0));
    const int64_t rate = integer_of(fl_cbor_element(rational, 1)).value;
    if (!ticks.present || rate == 0 || ticks.value / rate >= INT64_MAX / FL_NS_PER_S)
        return (struct fl_optional_integer){0};
    return (struct fl_optional_integer){(int64_t)((__int128)ticks.value * FL_NS_PER_S / rate),
                                        true};
}

/* Of a date such as 2023-10-03T17:47:49.434+02:00, since 1970; 0 if it is none. */
static int64_t nanoseconds_at(struct fl_cbor date)
{
    char text[64];
    fl_cbor_text(text, sizeof text, fl_cbor_untag(date, TAG_DATE));
    struct tm time = {0}, zone = {0};
    const char *at = strptime(text, "%Y-%m-%dT%H:%M:%S", &time);
    if (!at || time.tm_year < 70 || time.tm_year > 300)
        return 0;

    int64_t fraction_ns = 0, unit_ns = FL_NS_PER_S;
    if (*at == '.')
        while (*++at >= '0' && *at <= '9')
            fraction_ns += (*at - '0') * (unit_ns /= 10);
    if (*at && !strptime(at, "%z", &zone))
        return 0;
    return (timegm(&time) - zone.tm_gmtoff) * FL_NS_PER_S + fraction_ns;
}

static int32_t side(struct fl_cbor sides, size_t index)
{
    const int64_t value = integer_of(fl_cbor_element(sides, index)).value;
    return value <= FL_MAX_SIDE ? (int32_t)value : 0;
}

static int read_bytes(struct fl_packed *pixels, struct fl_cbor content, struct fl_error *error)
{
    const struct fl_cbor compressed = fl_cbor_untag(content, TAG_COMPRESSED);
    const struct fl_cbor algorithm = fl_cbor_element(compressed, 0);
    *pixels = (struct fl_packed){FL_CODEC_NONE};
    if (fl_cbor_is(algorithm, "bslz4")) {
        pixels->codec = FL_CODEC_BSLZ4;
        pixels->element_bytes = (size_t)integer_of(fl_cbor_element(compressed, 1)).value;
    } else if (fl_cbor_is(algorithm, "lz4")) {
        pixels->codec = FL_CODEC_LZ4;
    } else if (compressed.kind) {
        char name[32];
        fl_cbor_text(name, sizeof name, algorithm);
        return fl_fail(error, -EINVAL, "the compression is '%s', expected bslz4 or lz4", name);
    }

    const struct fl_cbor bytes = compressed.kind ? fl_cbor_element(compressed, 2) : content;
    if (bytes.kind != FL_CBOR_BYTES)
        return fl_fail(error, -EINVAL, "the pixels are not one string of bytes");
    pixels->data = bytes.data;
    pixels->bytes = bytes.value;
    return 0;
}

static int read_array(struct image *image, struct fl_cbor tagged, struct fl_error *error)
{
    const struct fl_cbor array = fl_cbor_untag(tagged, TAG_ROW_MAJOR);
    const struct fl_cbor sides = fl_cbor_element(array, 0), typed = fl_cbor_element(array, 1);
    image->shape = (struct fl_shape){.height = side(sides, 0), .width = side(sides, 1)};
    if (!image->shape.width || !image->shape.height || fl_cbor_element(sides, 2).kind)
        return fl_fail(error, -EINVAL,
                       "the image is no row-major array of [height, width], each from 1 to %d",
                       FL_MAX_SIDE);

    for (size_t i = 0; i < FL_COUNT(typed_arrays); i++) {
        image->type = &typed_arrays[i];
        const struct fl_cbor content = fl_cbor_untag(typed, image->type->tag);
        if (content.kind)
            return read_bytes(&image->pixels, content, error);
    }
    return fl_fail(error, -EINVAL,
                   "the pixels are no array of uint8, uint16, uint32, int16, int32 or float32");
}

static bool takes_all(const struct fl_parse *parse)
{
    return strcmp(parse->reader->channel, "all") == 0;
}

/* Makes the reading that of the channel whose turn it is. */
static int take_turn(const struct fl_parse *parse, struct fl_cbor name, bool has_next)
{
    char text[64];
    fl_cbor_text(text, sizeof text, name);
    fl_name_set(&parse->header->source, text);
    if (parse->parts->channel == FL_MAX_CHANNELS)
        return fl_fail(parse->error, -EINVAL, "there are more than %d channels", FL_MAX_CHANNELS);
    parse->reading->channel = parse->parts->channel;
    parse->reading->has_next_channel = has_next;
    return 0;
}

/* Gives the channel that the user chose, or else the one whose turn it is, and its name. Leaves
 * the later ones in `channels`. */
static struct fl_cbor choose_channel(const struct fl_parse *parse, struct fl_cbor *channels,
                                     struct fl_cbor *name)
{
    const char *wanted = takes_all(parse) ? "" : parse->reader->channel;
    for (int i = 0; channels->kind == FL_CBOR_MAP && (*name = fl_cbor_pop(channels)).kind; i++) {
        const struct fl_cbor channel = fl_cbor_pop(channels);
        if (*wanted ? fl_cbor_is(*name, wanted) : i == parse->parts->channel)
            return channel;
    }
    return (struct fl_cbor){FL_CBOR_ABSENT};
}

static int refuse_channels(const struct fl_parse *parse, struct fl_cbor channels)
{
    char list[200], name[64];
    struct fl_text names = fl_text_over(list, sizeof list);
    for (struct fl_cbor key;
         channels.kind == FL_CBOR_MAP && !names.cut && (key = fl_cbor_pop(&channels)).kind;) {
        fl_cbor_text(name, sizeof name, key);
        fl_text_add(&names, "%s'%s'", names.length ? ", " : "", name);
        fl_cbor_pop(&channels);
    }
    if (names.length == 0)
        return fl_fail(parse->error, -EINVAL, "the image has no channel in \"data\"");
    return fl_fail(parse->error, -EINVAL, "the image has no channel '%s', only %s",
                   parse->reader->channel, list);
}

static void read_labels(const struct fl_parse *parse, struct fl_cbor map, struct fl_cbor channel)
{
    struct fl_optional_integer *time_ns = &parse->header->time_ns;
    *time_ns = nanoseconds_of(fl_cbor_member(map, "start_time"));
    time_ns->present &= !__builtin_add_overflow(
        time_ns->value, nanoseconds_at(fl_cbor_member(map, "series_date")), &time_ns->value);

    char name[64], id[128];
    fl_cbor_text(name, sizeof name, channel);
    fl_cbor_text(id, sizeof id, fl_cbor_member(map, "series_unique_id"));
    const struct fl_optional_integer exposure = nanoseconds_of(fl_cbor_member(map, "real_time"));
    fl_parse_set_meta(parse, json_pack("{ss ss* so*}", "channel", name, "series_unique_id",
                                       *id ? id : NULL, "exposure_ns",
                                       exposure.present ? json_integer(exposure.value) : NULL));
}

static int read_image(const struct fl_parse *parse, struct fl_cbor map)
{
    struct fl_header *header = parse->header;
    header->frame = integer_of(fl_cbor_member(map, "image_id"));

    struct fl_cbor name;
    struct image image;
    const struct fl_cbor channels = fl_cbor_member(map, "data");
    struct fl_cbor later = channels;
    const struct fl_cbor channel = choose_channel(parse, &later, &name);
    if (!channel.kind)
        return refuse_channels(parse, channels);
    if (takes_all(parse))
        FL_TRY(take_turn(parse, name, fl_cbor_pop(&later).kind));
    const int rc = read_array(&image, channel, parse->error);
    if (rc < 0)
        return rc;

    header->shape = image.shape;
    header->dtype = image.type->dtype;
    header->swapped = image.type->big_endian;
    header->levels.ones_are_invalid = fl_dtype_min(header->dtype) == 0;
    parse->reading->pixels = image.pixels;
    read_labels(parse, map, name);
    return 0;
}

/* `channel` is its name in the start's list, if there is one. */
static void read_mask(const struct fl_parse *parse, struct fl_cbor map, struct fl_cbor channel)
{
    struct fl_reading *reading = parse->reading;
    struct fl_cbor masks = fl_cbor_member(map, "pixel_mask"), name;
    char listed[64];
    fl_cbor_text(listed, sizeof listed, channel);

    /* The masks need not be in the images' order. */
    const struct fl_cbor mask = *listed && (!*parse->reader->channel || takes_all(parse))
                                    ? fl_cbor_member(masks, listed)
                                    : choose_channel(parse, &masks, &name);
    struct image image;
    if (!mask.kind)
        return;
    reading->mask_is_unreadable =
        read_array(&image, mask, NULL) < 0 || fl_dtype_size(image.type->dtype) != sizeof(uint32_t);
    if (!reading->mask_is_unreadable) {
        reading->mask_shape = image.shape;
        reading->mask = image.pixels;
    }
}

/* Returns NULL for anything else than a finite number, a flag or a text. */
static json_t *scalar_json(struct fl_cbor value)
{
    char text[128];
    fl_cbor_text(text, sizeof text, value);
    if (value.kind == FL_CBOR_TEXT)
        return json_string(text);
    if (value.kind == FL_CBOR_TRUE || value.kind == FL_CBOR_FALSE)
        return json_boolean(value.kind == FL_CBOR_TRUE);
    if (value.kind == FL_CBOR_REAL)
        return json_real(value.real);
    return integer_of(value).present ? json_integer(integer_of(value).value) : NULL;
}

/* A map gives its first few scalars. */
static json_t *look_up(const void *map, const char *key)
{
    struct fl_cbor value = fl_cbor_member(*(const struct fl_cbor *)map, key), name;
    if (value.kind != FL_CBOR_MAP)
        return scalar_json(value);
    json_t *object = json_object();
    for (int i = 0; i < FL_MAX_CHANNELS && (name = fl_cbor_pop(&value)).kind; i++) {
        char text[32];
        fl_cbor_text(text, sizeof text, name);
        json_object_set_new(object, text, scalar_json(fl_cbor_pop(&value)));
    }
    return object;
}

static void read_announcement(const struct fl_parse *parse, struct fl_cbor map)
{
    json_t *announcement = fl_announcement_gather(FL_WORDS_DECTRIS_V2, look_up, &map);
    /* Detectors give the translation along the beam with either sign. */
    json_t *along = scalar_json(fl_cbor_element(fl_cbor_member(map, "detector_translation"), 2));
    if (json_is_number(along) && !json_object_get(announcement, "distance_m"))
        json_object_set_new(announcement, "distance_m", json_real(fabs(json_number_value(along))));
    json_decref(along);

    struct fl_cbor axes = fl_cbor_member(map, "goniometer");
    for (struct fl_cbor name; axes.kind == FL_CBOR_MAP && (name = fl_cbor_pop(&axes)).kind;) {
        const struct fl_cbor axis = fl_cbor_pop(&axes);
        json_t *start = look_up(&axis, "start"), *increment = look_up(&axis, "increment");
        char text[32];
        fl_cbor_text(text, sizeof text, name);
        fl_announcement_add_axis(announcement, text, start, increment);
        json_decref(start);
        json_decref(increment);
    }
    fl_parse_set_detector(parse, announcement);
}

static int read_start(const struct fl_parse *parse, struct fl_cbor map)
{
    const struct fl_cbor channels = fl_cbor_member(map, "channels");
    const struct fl_cbor channel = fl_cbor_element(channels, parse->parts->channel);
    /* Nothing tells then which sources the series has, so their frames have to begin it. */
    if (takes_all(parse) && !channel.kind)
        return 0;
    if (takes_all(parse))
        FL_TRY(
            take_turn(parse, channel, fl_cbor_element(channels, parse->parts->channel + 1).kind));

    const int64_t highest = integer_of(fl_cbor_member(map, "saturation_value")).value;
    if (highest > 0 && highest < UINT32_MAX)
        parse->header->levels.saturated_from = (uint32_t)highest + 1;
    parse->header->tracking.starts = true;
    parse->header->tracking.announced = integer_of(fl_cbor_member(map, "number_of_images"));
    parse->reading->mask_is_off = fl_cbor_member(map, "pixel_mask_enabled").kind == FL_CBOR_FALSE;
    read_mask(parse, map, channel);
    read_announcement(parse, map);
    return 0;
}

static int read_message(const struct fl_parse *parse, const json_t *no_json)
{
    (void)no_json;
    const struct fl_part first = parse->parts->each[0];
    const size_t parts = fl_parse_own_parts(parse, 1, starts_message);
    struct fl_cbor map;
    parse->header->tracking.one_at_a_time = true;
    const int rc = fl_cbor_parse(&map, first.data, first.size, parse->error);
    if (rc < 0)
        return rc;
    if (map.kind == FL_CBOR_TAG)
        map = fl_cbor_untag(map, TAG_SELF_DESCRIBED);

    const struct fl_cbor type = fl_cbor_member(map, "type");
    if (type.kind != FL_CBOR_TEXT)
        return fl_fail(parse->error, -EINVAL, "the message is no map with a \"type\"");
    if (parts != 1)
        return fl_fail(parse->error, -EPROTO, "the message has %zu parts, expected 1", parts);

    fl_parse_set_series(parse, integer_of(fl_cbor_member(map, "series_id")));
    if (fl_cbor_is(type, "image"))
        return read_image(parse, map);
    /* Other senders add types of their own, such as Jungfraujoch's calibration. */
    parse->header->kind = fl_cbor_is(type, "end") ? FL_MESSAGE_END : FL_MESSAGE_PADDING;
    return fl_cbor_is(type, "start") ? read_start(parse, map) : 0;
}

const struct fl_dialect fl_dialect_dectris_v2 = {
    .name = "dectris-v2",
    .summary = "DECTRIS Stream V2, in CBOR",
    .detect = detect,
    .read = read_message,
    .has_channels = true,
};
