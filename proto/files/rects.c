#include "proto/files/rects.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"

static int place(const struct fl_rects *rects, struct fl_index_range span, const char *axis,
                 int32_t *start, int32_t *length, struct fl_error *error)
{
    if (span.whole)
        return 0;
    if (span.last < span.first)
        return fl_fail(error, -EINVAL, "%s runs backwards, from %" PRId64 " to %" PRId64, axis,
                       span.first, span.last);

    const int low = rects->first_index, high = low + FL_MAX_SIDE - 1;
    if (span.first < low || span.last > high)
        return fl_fail(error, -EINVAL, "%s is %" PRId64 ", expected %d to %d", axis,
                       span.first < low ? span.first : span.last, low, high);
    *start = (int32_t)(span.first - low);
    *length = (int32_t)(span.last - span.first + 1);
    return 0;
}

int fl_rects_add(struct fl_rects *rects, struct fl_index_range x, struct fl_index_range y,
                 struct fl_error *error)
{
    if (x.whole && y.whole)
        return fl_fail(error, -EINVAL, "the entry covers the whole frame");

    struct fl_rect rect = {0};
    int rc = place(rects, x, "x", &rect.x, &rect.width, error);
    if (rc == 0)
        rc = place(rects, y, "y", &rect.y, &rect.height, error);
    return rc < 0 ? rc : fl_rects_append(rects, rect, error);
}

int fl_rects_append(struct fl_rects *rects, struct fl_rect rect, struct fl_error *error)
{
    if (rects->count == FL_MAX_ENTRIES)
        return fl_fail(error, -EFBIG, "a list has at most %d entries; use an image",
                       FL_MAX_ENTRIES);
    if (rects->count == rects->capacity) {
        const size_t capacity = FL_MAX(2 * rects->capacity, 64);
        struct fl_rect *items = realloc(rects->items, capacity * sizeof *items);
        if (!items)
            return fl_fail(error, -ENOMEM, "no memory for the list");
        rects->items = items;
        rects->capacity = capacity;
    }
    rects->items[rects->count++] = rect;
    return 0;
}

int fl_rects_draw(const struct fl_rects *rects, uint8_t *image, struct fl_shape shape,
                  struct fl_error *error)
{
    for (size_t i = 0; i < rects->count; i++) {
        const struct fl_rect rect = rects->items[i];
        const int32_t right = rect.width ? rect.x + rect.width : shape.width;
        const int32_t bottom = rect.height ? rect.y + rect.height : shape.height;
        if (right > shape.width || bottom > shape.height)
            return fl_fail(error, -EINVAL, "an entry reaches x %d, y %d, outside " FL_SHAPE_FORMAT,
                           right - 1 + rects->first_index, bottom - 1 + rects->first_index,
                           FL_SHAPE_ARGS(shape));
        for (int32_t y = rect.y; y < bottom; y++)
            memset(image + (size_t)y * shape.width + rect.x, 1, (size_t)(right - rect.x));
    }
    return 0;
}
