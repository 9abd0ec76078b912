/* DECTRIS Stream V1: parts of JSON around the pixels, with the width first in every shape. */
#include <string.h>

#include "base/common.h"
#include "proto/dialects/announcement.h"
#include "proto/dialects/json_part.h"

/** reference: dialects dectris-v1
 *
 * ```sh
 * fluorod --input tcp://detector:9999,connect
 * ```
 *
 * What is said of [Stream V2](#dectris-v2) holds here too, but V1 has no channels and uses other
 * names. `pixel_mask_applied` stands for `pixel_mask_enabled`, and
 * `countrate_correction_count_cutoff` for `saturation_value`.
 *
 * `frame` and `series` are kept. `start_time`, which is on the detector's clock, becomes `time_ns`.
 * `meta` has `exposure_ns`.
 */

/* The parts after the first. Simulators misname some, so they are known by their place. */
enum {
    START_SETTINGS = 1,
    START_MASK_FORM = 4,
    START_MASK = 5,

    IMAGE_FORM = 1,
    IMAGE_PIXELS = 2,
    IMAGE_TIMES = 3,
    IMAGE_PARTS = 4, /* and perhaps the user's appendix */
};

enum kind {
    START,
    IMAGE,
    END
};

/* Returns -1 if it is none. */
static int kind_of(const json_t *first)
{
    static const char *const htypes[] = {"dheader-1.0", "dimage-1.0", "dseries_end-1.0", NULL};
    return fl_choice_find(htypes, fl_key_text(first, "htype"));
}

static enum fl_match detect(const struct fl_probe *probe)
{
    return *fl_key_text(probe->json, "htype") == 'd' ? FL_MATCH_LIKELY : FL_MATCH_NONE;
}

static bool starts_message(struct fl_part part)
{
    json_t *first;
    const bool starts = fl_part_load(&first, part, "", NULL) == 0 && kind_of(first) >= 0;
    json_decref(first);
    return starts;
}

/* Returns NULL if the part is missing or unreadable. */
static json_t *optional_part(const struct fl_parse *parse, size_t index)
{
    json_t *object = NULL;
    if (index < parse->parts->count)
        (void)fl_part_load(&object, parse->parts->each[index], "", NULL);
    return object;
}

static void read_settings(const struct fl_parse *parse, const json_t *settings)
{
    const char *mode = fl_key_text(settings, "trigger_mode");
    const bool one_a_trigger = strcmp(mode, "inte") == 0 || strcmp(mode, "exte") == 0;
    const int64_t images = one_a_trigger ? 1 : fl_key_integer(settings, "nimages").value;
    const int64_t triggers = fl_key_integer(settings, "ntrigger").value;
    struct fl_optional_integer *announced = &parse->header->tracking.announced;
    announced->present =
        images > 0 && triggers > 0 && !__builtin_mul_overflow(images, triggers, &announced->value);

    const json_t *applied = json_object_get(settings, "pixel_mask_applied");
    parse->reading->mask_is_off =
        json_is_false(applied) || (json_is_number(applied) && json_number_value(applied) == 0);

    const int64_t cutoff = fl_key_integer(settings, "countrate_correction_count_cutoff").value;
    if (cutoff > 0 && cutoff < UINT32_MAX)
        parse->header->levels.saturated_from = (uint32_t)cutoff + 1;
}

static void read_mask(const struct fl_parse *parse)
{
    struct fl_reading *reading = parse->reading;
    json_t *form = optional_part(parse, START_MASK_FORM);
    reading->mask_is_unreadable = parse->parts->count <= START_MASK ||
                                  fl_key_read_shape(parse, form, true, &reading->mask_shape) < 0;
    json_decref(form);
    if (reading->mask_is_unreadable)
        return;
    const struct fl_part part = parse->parts->each[START_MASK];
    reading->mask = (struct fl_packed){FL_CODEC_NONE, part.data, part.size};
}

static void read_start(const struct fl_parse *parse, const json_t *first)
{
    const char *detail = fl_key_text(first, "header_detail");
    parse->header->kind = FL_MESSAGE_PADDING;
    parse->header->tracking.starts = true;

    json_t *settings = strcmp(detail, "none") == 0 ? NULL : optional_part(parse, START_SETTINGS);
    read_settings(parse, settings);
    fl_parse_set_detector(parse, fl_announcement_of_flat(FL_WORDS_DECTRIS_V1, settings));
    json_decref(settings);
    if (strcmp(detail, "all") == 0)
        read_mask(parse);
}

static int read_encoding(const struct fl_parse *parse, const json_t *form)
{
    static const struct {
        const char *name;
        enum fl_codec codec;
        size_t element_bytes;
    } encodings[] = {
        {"", FL_CODEC_NONE},
        {"lz4", FL_CODEC_LZ4_BARE},
        {"bs8-lz4", FL_CODEC_BSLZ4, 1},
        {"bs16-lz4", FL_CODEC_BSLZ4, 2},
        {"bs32-lz4", FL_CODEC_BSLZ4, 4},
    };
    const char *text = fl_key_text(form, "encoding");
    const size_t length = strcspn(text, "<>");
    for (size_t i = 0; strlen(text + length) == 1 && i < FL_COUNT(encodings); i++) {
        if (strlen(encodings[i].name) != length || memcmp(encodings[i].name, text, length) != 0)
            continue;
        parse->reading->pixels.codec = encodings[i].codec;
        parse->reading->pixels.element_bytes = encodings[i].element_bytes;
        parse->header->swapped = text[length] == '>' && fl_dtype_size(parse->header->dtype) > 1;
        return 0;
    }
    return fl_key_refuse(parse, form, "encoding", "<, lz4<, bs8-lz4<, bs16-lz4< or bs32-lz4<");
}

static int read_form(const struct fl_parse *parse, const json_t *form)
{
    const struct fl_part pixels = parse->parts->each[IMAGE_PIXELS];
    parse->reading->pixels = (struct fl_packed){.data = pixels.data, .bytes = pixels.size};

    struct fl_optional_integer size;
    int rc = fl_key_read_dtype(parse, form, "type");
    if (rc == 0)
        rc = fl_key_read_shape(parse, form, true, &parse->header->shape);
    if (rc == 0)
        rc = read_encoding(parse, form);
    if (rc == 0)
        rc = fl_key_read_integer(parse, form, "size", &size);
    if (rc == 0 && size.present && (uint64_t)size.value != pixels.size)
        rc = fl_fail(parse->error, -EMSGSIZE,
                     "the pixels' length is %zu bytes, but \"size\" is %lld", pixels.size,
                     (long long)size.value);
    return rc;
}

static void read_times(const struct fl_parse *parse)
{
    json_t *times = optional_part(parse, IMAGE_TIMES);
    const struct fl_optional_integer exposure = fl_key_integer(times, "real_time");
    parse->header->time_ns = fl_key_integer(times, "start_time");
    if (exposure.present)
        fl_parse_set_meta(parse, json_pack("{sI}", "exposure_ns", (json_int_t)exposure.value));
    json_decref(times);
}

static int read_image(const struct fl_parse *parse, const json_t *first)
{
    const size_t count = fl_parse_own_parts(parse, IMAGE_PARTS, starts_message);
    json_t *form = NULL;
    int rc = fl_key_read_integer(parse, first, "frame", &parse->header->frame);
    if (rc == 0 && count != IMAGE_PARTS && count != IMAGE_PARTS + 1)
        rc = fl_fail(parse->error, -EPROTO, "the image has %zu part%s, expected 4 or 5", count,
                     count == 1 ? "" : "s");
    if (rc == 0)
        rc = fl_part_load(&form, parse->parts->each[IMAGE_FORM], "the second part", parse->error);
    if (rc == 0)
        rc = read_form(parse, form);
    if (rc == 0)
        read_times(parse);
    json_decref(form);
    parse->header->levels.ones_are_invalid = fl_dtype_min(parse->header->dtype) == 0;
    return rc;
}

static int read_message(const struct fl_parse *parse, const json_t *first)
{
    const int kind = kind_of(first);
    parse->header->tracking.one_at_a_time = true;
    if (kind < 0)
        return fl_key_refuse(parse, first, "htype", "dheader-1.0, dimage-1.0 or dseries_end-1.0");
    fl_parse_set_series(parse, fl_key_integer(first, "series"));
    if (kind == IMAGE)
        return read_image(parse, first);

    fl_parse_own_parts(parse, 1, starts_message);
    if (kind == START)
        read_start(parse, first);
    else
        parse->header->kind = FL_MESSAGE_END;
    return 0;
}

const struct fl_dialect fl_dialect_dectris_v1 = {
    .name = "dectris-v1",
    .summary = "DECTRIS Stream V1, of JSON parts around the pixels",
    .key = "htype",
    .detect = detect,
    .read = read_message,
};
