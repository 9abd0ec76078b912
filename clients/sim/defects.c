#include "clients/sim/defects.h"

#include <errno.h>
#include <stdlib.h>

#include "base/common.h"
#include "clients/sim/random.h"

/** reference: simulator Classes of defects
 *
 * | Class | Flag | Behaviour |
 * |---|---|---|
 * | 1 | `--dead` | No response. |
 * | 2 | `--over` | 1.6 to 2 times the normal response. |
 * | 3 | `--under` | 0.2 to 0.45 times the normal response. |
 * | 4 | `--noisy` | 12 times the read noise. |
 * | 5 | `--half-columns` | Dead from the top or bottom edge to the middle. |
 * | 6 | `--cluster` | One dead area. |
 *
 * With `--no-defects`, or if a side has fewer than 32 pixels, the default for each class is 0.
 */

int64_t fl_defects_usual_count(struct fl_shape shape, enum fl_defect_class kind)
{
    if (kind == FL_DEFECT_NONE || FL_MIN(shape.width, shape.height) < 32)
        return 0;
    if (kind == FL_DEFECT_HALF_COLUMN)
        return FL_DIVIDE_UP(shape.width, 512);
    if (kind == FL_DEFECT_CLUSTER)
        return 20;
    return FL_DIVIDE_UP((int64_t)fl_shape_pixels(shape), 10000);
}

bool fl_defects_fit(struct fl_shape shape, const int64_t counts[FL_DEFECT_CLASSES])
{
    int64_t pixels = 0;
    for (int kind = FL_DEFECT_DEAD; kind < FL_DEFECT_CLASSES; kind++)
        pixels += counts[kind] * (kind == FL_DEFECT_HALF_COLUMN ? (shape.height + 1) / 2 : 1);
    return pixels <= (int64_t)fl_shape_pixels(shape) / 2;
}

/* A panel is read out in two halves, and a broken line reaches from the edge to the middle. */
static void plant_half_columns(uint8_t *classes, struct fl_shape shape, int64_t count,
                               struct fl_random *random)
{
    const size_t width = shape.width, rows = (shape.height + 1) / 2;
    while (count > 0) {
        const size_t top = fl_random_below(random, 2) ? shape.height - rows : 0;
        uint8_t *column = classes + top * width + fl_random_below(random, width);
        if (column[0] || column[(rows - 1) * width])
            continue;
        for (size_t y = 0; y < rows; y++)
            column[y * width] = FL_DEFECT_HALF_COLUMN;
        count--;
    }
}

/* Grows from one pixel, by neighbours of random members. */
static int plant_cluster(uint8_t *classes, struct fl_shape shape, int64_t count,
                         struct fl_random *random)
{
    struct place {
        int32_t x, y;
    } *members = calloc(count + 1, sizeof *members);
    if (!members)
        return -ENOMEM;

    struct place at;
    at.x = (int32_t)fl_random_below(random, shape.width);
    at.y = (int32_t)fl_random_below(random, shape.height);
    for (uint32_t grown = 0; grown < count;) {
        uint8_t *pixel = &classes[(size_t)at.y * shape.width + at.x];
        if (*pixel != FL_DEFECT_CLUSTER)
            members[grown++] = at;
        *pixel = FL_DEFECT_CLUSTER;

        at = members[fl_random_below(random, grown)];
        const uint32_t direction = fl_random_below(random, 4);
        const int32_t step = direction & 1 ? 1 : -1;
        if (direction & 2)
            at.x = FL_CLAMP(at.x + step, 0, shape.width - 1);
        else
            at.y = FL_CLAMP(at.y + step, 0, shape.height - 1);
    }
    free(members);
    return 0;
}

int fl_defects_plant(uint8_t *classes, struct fl_shape shape,
                     const int64_t counts[FL_DEFECT_CLASSES], uint64_t seed)
{
    struct fl_random random = fl_random_of(seed, FL_RANDOM_DEFECTS);
    plant_half_columns(classes, shape, counts[FL_DEFECT_HALF_COLUMN], &random);
    const int rc = plant_cluster(classes, shape, counts[FL_DEFECT_CLUSTER], &random);

    for (int kind = FL_DEFECT_DEAD; kind <= FL_DEFECT_NOISY; kind++) {
        for (int64_t left = counts[kind]; left > 0;) {
            uint8_t *pixel = &classes[fl_random_below(&random, fl_shape_pixels(shape))];
            if (*pixel == FL_DEFECT_NONE) {
                *pixel = (uint8_t)kind;
                left--;
            }
        }
    }
    return rc;
}
