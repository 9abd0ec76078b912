/* The file of areaDetector's NDPluginBadPixel: {"Bad pixels": [{"Pixel": [x, y], ...}, ...]}.
 * How an entry wants to be repaired is ignored, since the defect stage has its own rule. */
#include <errno.h>
#include <jansson.h>
#include <math.h>

#include "proto/files/formats.h"

static bool read_coordinate(const json_t *pair, size_t index, struct fl_index_range *span)
{
    const json_t *number = json_array_get(pair, index);
    const double value = json_number_value(number);
    if (!json_is_number(number) || value != floor(value) || fabs(value) > 1e15)
        return false;
    *span = fl_span_at((int64_t)value);
    return true;
}

static int read_entries(struct fl_rects *rects, const json_t *entries, struct fl_error *error)
{
    if (!json_is_array(entries))
        return fl_fail(error, -EINVAL, "this JSON lacks areaDetector's array \"Bad pixels\"");

    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *pair = json_object_get(json_array_get(entries, i), "Pixel");
        struct fl_index_range x, y;
        const int rc =
            json_array_size(pair) == 2 && read_coordinate(pair, 0, &x) &&
                    read_coordinate(pair, 1, &y)
                ? fl_rects_add(rects, x, y, error)
                : fl_fail(error, -EINVAL, "expected \"Pixel\": [x, y], in whole numbers");
        if (rc < 0)
            return fl_fail(error, rc, "entry %zu: %s", i + 1, error->text);
    }
    return 0;
}

int fl_areadetector_read(struct fl_rects *rects, const char *text, struct fl_error *error)
{
    json_error_t where;
    json_t *root = json_loads(text, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &where);
    if (!root)
        return fl_fail(error, -EINVAL, "line %d: the JSON is truncated or broken: %s", where.line,
                       where.text);
    const int rc = read_entries(rects, json_object_get(root, "Bad pixels"), error);
    json_decref(root);
    return rc;
}
