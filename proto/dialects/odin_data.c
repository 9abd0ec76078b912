#include <string.h>

#include "base/text.h"
#include "proto/dialects/parse.h"

/** reference: dialects odin-data
 *
 * ```sh
 * fluorod --input tcp://processor:5020,sub,connect
 * ```
 *
 * `frame_num` becomes `frame`, `acquisition_id` becomes `series`, and `dataset` becomes `source`.
 * If the plugin sends only some of the frames, add `share` to the input.
 *
 * `shape` must be two strings with the rows first, as the plugin writes it and its viewers read it.
 * odin-data's specification says [x, y], so the daemon rejects a shape of numbers as ambiguous. It
 * also rejects compressed frames.
 *
 * The messages in the tests are built from odin-data's source code. The program itself has not been
 * run against the daemon.
 */

static enum fl_match detect(const struct fl_probe *probe)
{
    return probe->is_bare && json_object_get(probe->json, "frame_num") &&
                   json_object_get(probe->json, "dsize")
               ? FL_MATCH_SURE
               : FL_MATCH_NONE;
}

static int32_t side(const json_t *sides, size_t index)
{
    const char *digits = json_string_value(json_array_get(sides, index));
    int64_t value;
    const bool fits =
        digits && fl_parse_integer(digits, &value) && value >= 1 && value <= FL_MAX_SIDE;
    return fits ? (int32_t)value : 0;
}

/* The plugin writes the sides as strings, and its viewers take the first for the rows. Its
 * specification says [x, y], so numbers, which can only be from another sender, are ambiguous. */
static int read_shape(const struct fl_parse *parse, const json_t *first)
{
    const json_t *sides = json_object_get(first, "shape");
    const struct fl_shape shape = {.height = side(sides, 0), .width = side(sides, 1)};
    if (json_array_size(sides) != 2 || !shape.width || !shape.height)
        return fl_key_refuse(parse, first, "shape",
                             "[\"HEIGHT\", \"WIDTH\"] as odin-data writes it: two strings, each "
                             "from 1 to 16384");
    parse->header->shape = shape;
    return 0;
}

static int read_message(const struct fl_parse *parse, const json_t *first)
{
    const char *acquisition = fl_key_text(first, "acquisition_id");
    const char *dataset = fl_key_text(first, "dataset");
    fl_name_set(&parse->header->series, *acquisition ? acquisition : NULL);
    fl_name_set(&parse->header->source, *dataset ? dataset : NULL);
    int rc = fl_key_read_integer(parse, first, "frame_num", &parse->header->frame);

    if (strcmp(fl_key_text(first, "dtype"), "float") == 0)
        parse->header->dtype = FL_FLOAT32;
    else if (rc == 0)
        rc = fl_key_read_dtype(parse, first, "dtype");
    if (rc == 0)
        rc = read_shape(parse, first);
    /* "unknown" is what a frame has that no plugin has labelled. Its length still has to fit. */
    const char *compression = fl_key_text(first, "compression");
    if (rc == 0 && strcmp(compression, "none") != 0 && strcmp(compression, "unknown") != 0)
        rc = fl_key_refuse(parse, first, "compression", "none");
    return rc < 0 ? rc : fl_parse_two_parts(parse);
}

const struct fl_dialect fl_dialect_odin_data = {
    .name = "odin-data",
    .summary = "the live view of odin-data's frame processor",
    .key = "dsize",
    .detect = detect,
    .read = read_message,
};
