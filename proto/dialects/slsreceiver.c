#include <inttypes.h>
#include <math.h>

#include "base/common.h"
#include "proto/dialects/announcement.h"

/** reference: dialects slsreceiver
 *
 * ```sh
 * fluorod --input tcp://receiver:30001,sub,connect --input tcp://receiver:30002,sub,connect
 * ```
 *
 * The receiver publishes each tile on a port of its own, from 30001 on. Give the daemon an input
 * for each, and it [puts the tiles together](protocol.md#tiles) by `detshape`, `row` and `column`.
 * A daemon whose only input carries one port takes that tile as its frame, as does an input with
 * `untiled`. It knows that at once if it connects. If it binds, it goes by there having been no
 * other tile since it started: it waits `--tile-ms` in each series, and says so in `last_error`
 * once. An EIGER tile with `flipRows` is turned
 * upright. Values stay raw, so a JUNGFRAU's pixels still hold the gain stage in their top bits.
 * Its frames get `gain_bits`, and a chain with `offset` or `gain` rejects them unless it starts
 * with
 * [`jungfrau`](stages.md#jungfrau).
 *
 * | Header key | Comes from |
 * |---|---|
 * | `frame` | `frameIndex`. Each port counts that from the first frame that reached it, so the ports are lined up by `frameNumber`, which also tells one acquisition from the next. See below for a module with a counter of its own. |
 * | `series` | `fname` and `fileIndex`, joined by an underscore |
 * | `source` | The tile's place, as `tile COLUMN,ROW`. A frame that is put together has none. |
 * | `time_ns` | `timestamp` |
 * | [`detector`](protocol.md#what-a-detector-announces) | The name and pixel size of `detType`, and members of the same names in `addJsonHeader`, as from `rx_jsonpara distance_m 0.12`. An axis is given as `omega_start` and `omega_increment`. |
 * | `meta` | `frameNumber`, `completeImage`, `packetNumber`, `expLength`, `detType`, `detshape`, `row`, `column` and `addJsonHeader`, of the frame's first tile. The last is left out if its unescaped strings break the JSON. |
 *
 * | The receiver says | Effect |
 * |---|---|
 * | `progress` | It gives the number of frames, so frames lost at either end of the series are `missing`. Its six digits are exact up to 100,000 frames. Beyond that, the daemon takes the lowest number that fits. |
 * | A pixel of 16 or 32 bits has all bits set | The pixel has no data, because the receiver pads lost packets with ones. |
 * | `bitmode` is 4, 8 or 12 | The pixels become `uint8`, `uint16` and `uint16`. A full counter is saturated. Only the padding in a frame with `completeImage` 0 has no data. |
 * | `completeImage` is 0 | The frame counts as `incomplete`. It does not if only its outer rows are padded, as with `readnrows`, and no frame of the series has more packets. |
 *
 * Give all modules one `nextframenumber`. One that is 512 or more from the others', as after a
 * reboot, goes by `frameIndex`. A smaller difference looks like lost frames, until the module is
 * half of
 * `--tile-ms` ahead of the others, or passes the last frame. Its tiles then move to their right
 * frames, and those that have left already count as [`doubtful`](protocol.md#tiles). A difference
 * of a whole acquisition can split one in two. The daemon remembers the difference for later
 * series.
 *
 * With `unmasked` on the input, no pixel counts as saturated or without data by these rules. Leave
 * the receiver's `rx_padding` on, because nothing else tells which packets were lost. If
 * `rx_zmqfreq` thins the stream, add `share` to the input.
 *
 * The tests use recordings of slsReceiver 9.2 with its virtual detectors.
 */

/* Among the values of detType. */
enum {
    EIGER = 1,
    JUNGFRAU = 3,
    MOENCH = 5,
};

enum {
    NS_PER_TICK = 100,
    /* Of the pixels in a UDP packet. An EIGER's has four times as many over 10 GbE. */
    EIGER_PACKET_BYTES = 1024,
    JUNGFRAU_PACKET_BYTES = 8192,
    MOENCH_PACKET_BYTES = 6400,
};

static enum fl_match detect(const struct fl_probe *probe)
{
    return json_object_get(probe->json, "jsonversion") ? FL_MATCH_LIKELY : FL_MATCH_NONE;
}

static int read_depth(const struct fl_parse *parse, const json_t *first)
{
    struct fl_header *header = parse->header;
    const int64_t bits = fl_key_integer(first, "bitmode").value;
    if (bits != 4 && bits != 8 && bits != 12 && bits != 16 && bits != 32)
        return fl_key_refuse(parse, first, "bitmode", "4, 8, 12, 16 or 32");

    /* The receiver pads with ones what it did not get. */
    header->levels.ones_are_invalid = true;
    header->dtype = bits == 32 ? FL_UINT32 : FL_UINT16;
    if (bits < 16) {
        parse->reading->low_depth.bits = (int)bits;
        header->dtype = fl_low_depth_dtype((int)bits);
        header->levels.saturated_from = (1U << bits) - 1;
    }
    return 0;
}

/* Returns -1 if there is none. */
static int flag(const json_t *first, const char *key)
{
    const json_t *value = json_object_get(first, key);
    return value ? json_is_true(value) || json_number_value(value) != 0 : -1;
}

static int32_t tile_count(const json_t *value)
{
    const json_int_t count = json_integer_value(value);
    return count >= 0 && count <= FL_MAX_TILES ? (int32_t)count : -1;
}

static int read_tiling(const struct fl_parse *parse, const json_t *first)
{
    const json_t *grid = json_object_get(first, "detshape");
    const struct fl_tile_place tiling = {
        tile_count(json_array_get(grid, 1)), tile_count(json_array_get(grid, 0)),
        tile_count(json_object_get(first, "row")), tile_count(json_object_get(first, "column"))};
    if (parse->reader->tiles != FL_JOIN_TILES || !tiling.rows || !tiling.columns ||
        (tiling.rows == 1 && tiling.columns == 1))
        return 0;
    parse->header->tiling = tiling;
    return fl_tiling_is_valid(tiling)
               ? 0
               : fl_key_refuse(parse, first, "detshape",
                               "at most 256 tiles, among which are \"column\" and \"row\"");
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
    if (!header->tiling.rows)
        fl_name_after_tile(&header->source, fl_key_integer(first, "row").value,
                           fl_key_integer(first, "column").value);

    const struct fl_optional_integer ticks = fl_key_integer(first, "timestamp");
    header->time_ns.present =
        ticks.present && !__builtin_mul_overflow(ticks.value, NS_PER_TICK, &header->time_ns.value);

    json_t *meta = json_object();
    for (size_t i = 0; i < FL_COUNT(kept); i++)
        json_object_set(meta, kept[i], json_object_get(first, kept[i]));
    fl_parse_set_meta(parse, meta);
}

static void read_announcement(const struct fl_parse *parse, const json_t *first, int64_t detector)
{
    const char *description = detector == EIGER      ? "PSI EIGER"
                              : detector == JUNGFRAU ? "JUNGFRAU"
                              : detector == MOENCH   ? "MOENCH"
                                                     : NULL;
    const double pixel_m = detector == MOENCH ? 25e-6 : 75e-6;
    json_t *announcement =
        fl_announcement_of_flat(FL_WORDS_OWN, json_object_get(first, "addJsonHeader"));
    json_t *known = description ? json_pack("{ss sf sf}", "description", description,
                                            "pixel_size_x_m", pixel_m, "pixel_size_y_m", pixel_m)
                                : NULL;
    json_object_update_missing(announcement, known);
    json_decref(known);
    fl_parse_set_detector(parse, announcement);
}

/* `progress` is 100 (frameIndex + 1) / frames, to six digits. That tells the number of frames
 * exactly up to 100 000; beyond, this is the fewest that it can be. */
static struct fl_optional_integer frames_by_progress(const json_t *first,
                                                     struct fl_optional_integer index)
{
    const double progress = json_number_value(json_object_get(first, "progress"));
    if (!index.present || index.value < 0 || !(progress > 0 && progress <= 100))
        return (struct fl_optional_integer){0};
    const double most = progress + 0.5 * pow(10, floor(log10(progress)) - 5);
    const double frames = round(100 * ((double)index.value + 1) / most);
    return (struct fl_optional_integer){(int64_t)fmin(frames, 0x1p62), true};
}

static struct fl_optional_integer counter_base(const json_t *first,
                                               struct fl_optional_integer index)
{
    const struct fl_optional_integer counter = fl_key_integer(first, "frameNumber");
    if (!counter.present || !index.present || index.value < 0 || counter.value < index.value)
        return (struct fl_optional_integer){0};
    return (struct fl_optional_integer){counter.value - index.value, true};
}

/* The packets of padding at one end of the pixels. */
static size_t count_padded(struct fl_packed pixels, size_t packet_bytes, bool from_end)
{
    const size_t packets = pixels.bytes / packet_bytes;
    size_t count = 0;
    while (count < packets &&
           fl_is_padding((const uint8_t *)pixels.data +
                             (from_end ? packets - 1 - count : count) * packet_bytes,
                         packet_bytes))
        count++;
    return count;
}

/* With `readnrows`, the receiver takes the rows that were not read for lost. They are the outer
 * ones: an EIGER's last, and the first and last of the others, whose module may be two tiles. */
static bool lacks_only_outer_rows(const struct fl_parse *parse, int64_t detector)
{
    const struct fl_packed pixels = parse->reading->pixels;
    const size_t packet_bytes = detector == EIGER      ? EIGER_PACKET_BYTES
                                : detector == JUNGFRAU ? JUNGFRAU_PACKET_BYTES
                                : detector == MOENCH   ? MOENCH_PACKET_BYTES
                                                       : 0;
    const int64_t caught = parse->header->tracking.packets;
    if (!packet_bytes || pixels.bytes % packet_bytes || caught <= 0)
        return false;

    const size_t before = detector == EIGER ? 0 : count_padded(pixels, packet_bytes, false);
    const size_t after = count_padded(pixels, packet_bytes, true);
    const int64_t between = (int64_t)(pixels.bytes / packet_bytes - before - after);
    if (detector == EIGER)
        return after && (between == caught || (between % 4 == 0 && between / 4 == caught));
    const bool is_half = parse->header->shape.height == (detector == JUNGFRAU ? 256 : 200);
    return between == caught && (is_half ? !before != !after : before && before == after);
}

static void read_lack(const struct fl_parse *parse, const json_t *first, int64_t detector)
{
    struct fl_reading *reading = parse->reading;
    parse->header->tracking.packets = fl_key_integer(first, "packetNumber").value;
    if (flag(first, "completeImage") != 0)
        return;
    parse->header->tracking.lack =
        lacks_only_outer_rows(parse, detector) ? FL_LACKS_ROWS : FL_LACKS_PACKETS;
    reading->low_depth.is_padded = true;
    if (detector == EIGER && reading->pixels.bytes % EIGER_PACKET_BYTES == 0)
        reading->low_depth.packet_bytes = EIGER_PACKET_BYTES;
}

static int read_message(const struct fl_parse *parse, const json_t *first)
{
    struct fl_header *header = parse->header;
    header->tracking.one_at_a_time = true;
    if (flag(first, "data") == 0) {
        header->kind = FL_MESSAGE_END;
        return 0;
    }

    int rc = read_tiling(parse, first);
    read_labels(parse, first);
    if (rc == 0)
        rc = fl_key_read_integer(parse, first, "frameIndex", &header->frame);
    header->tracking.starts = header->frame.present && header->frame.value == 0;
    header->tracking.announced = frames_by_progress(first, header->frame);
    header->tracking.base = counter_base(first, header->frame);
    const int64_t detector = fl_key_integer(first, "detType").value;
    read_announcement(parse, first, detector);
    /* As in the package's own client, which heeds the flag for this detector only. */
    parse->reading->upside_down = flag(first, "flipRows") == 1 && detector == EIGER;
    if (rc == 0)
        rc = read_depth(parse, first);
    header->levels.has_gain_bits =
        detector == JUNGFRAU && fl_key_integer(first, "bitmode").value == 16;
    if (rc == 0)
        rc = fl_key_read_shape(parse, first, true, &header->shape);
    if (rc == 0)
        rc = fl_parse_two_parts(parse);
    if (rc == 0)
        read_lack(parse, first, detector);
    return rc;
}

const struct fl_dialect fl_dialect_slsreceiver = {
    .name = "slsreceiver",
    .summary = "the receiver of PSI's slsDetectorPackage",
    .key = "jsonversion",
    .unescaped_key = "addJsonHeader",
    .detect = detect,
    .read = read_message,
};
