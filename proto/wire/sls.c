/* The receiver of PSI's slsDetectorPackage, which publishes each tile on a socket of its own. */
#include <inttypes.h>

#include "base/common.h"
#include "proto/wire/dialects.h"

enum {
    EIGER = 1, /* among the values of detType */
    NS_PER_TICK = 100,
};

static int read_depth(const struct fl_parse *parse, const json_t *first)
{
    const int64_t bits = fl_key_integer(first, "bitmode").value;
    if (bits != 4 && bits != 8 && bits != 16 && bits != 32)
        return fl_key_refuse(parse, first, "bitmode", "4, 8, 16 or 32");
    parse->header->dtype = bits == 32 ? FL_UINT32 : bits == 16 ? FL_UINT16 : FL_UINT8;
    parse->reading->in_nibbles = bits == 4;
    return 0;
}

/* Returns -1 if there is none. */
static int flag(const json_t *first, const char *key)
{
    const json_t *value = json_object_get(first, key);
    return value ? json_is_true(value) || json_number_value(value) != 0 : -1;
}

static void read_labels(const struct fl_parse *parse, const json_t *first)
{
    static const char *const kept[] = {"frameNumber", "completeImage", "packetNumber",
                                       "expLength",   "detType",       "detshape",
                                       "row",         "column",        "addJsonHeader"};
    struct fl_header *header = parse->header;
    char name[2 * FL_MAX_NAME_BYTES];

    snprintf(name, sizeof name, "%s_%" PRId64, fl_key_text(first, "fname"),
             fl_key_integer(first, "fileIndex").value);
    fl_name_set(&header->series, name);
    snprintf(name, sizeof name, "tile %" PRId64 ",%" PRId64, fl_key_integer(first, "column").value,
             fl_key_integer(first, "row").value);
    fl_name_set(&header->source, name);

    const struct fl_optional_integer ticks = fl_key_integer(first, "timestamp");
    header->time_ns.present =
        ticks.present && !__builtin_mul_overflow(ticks.value, NS_PER_TICK, &header->time_ns.value);

    json_t *meta = json_object();
    for (size_t i = 0; i < FL_COUNT(kept); i++)
        json_object_set(meta, kept[i], json_object_get(first, kept[i]));
    fl_parse_set_meta(parse, meta);
}

int fl_sls_read(const struct fl_parse *parse, const json_t *first)
{
    struct fl_reading *reading = parse->reading;
    parse->header->tracking.one_at_a_time = true;
    if (flag(first, "data") == 0) {
        parse->header->kind = FL_MESSAGE_END;
        return 0;
    }

    read_labels(parse, first);
    int rc = fl_key_read_integer(parse, first, "frameIndex", &parse->header->frame);
    parse->header->tracking.starts =
        parse->header->frame.present && parse->header->frame.value == 0;
    parse->header->tracking.lack = flag(first, "completeImage") == 0;
    /* As in the package's own client, which heeds the flag for this detector only. */
    reading->upside_down =
        flag(first, "flipRows") == 1 && fl_key_integer(first, "detType").value == EIGER;
    if (rc == 0)
        rc = read_depth(parse, first);
    if (rc == 0)
        rc = fl_key_read_shape(parse, first, true, &parse->header->shape);
    return rc < 0 ? rc : fl_parse_two_parts(parse);
}
