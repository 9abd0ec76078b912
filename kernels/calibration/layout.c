/* Sorts defects into lines, clusters and single pixels. */
#include <errno.h>
#include <stdlib.h>

#include "base/common.h"
#include "kernels/calibration/defects.h"

enum {
    MIN_LINE_LENGTH = 16,
    MAX_LINE_WIDTH = 3,
};

/* The frame as rows, or as columns. */
struct direction {
    int lines, length;
    size_t across, along; /* steps in memory */
};

static bool is_defect(const uint8_t *classes, struct direction way, int line, int place)
{
    return line >= 0 && line < way.lines && place < way.length &&
           fl_class_is_defect(classes[line * way.across + place * way.along]);
}

static bool is_thin(const uint8_t *classes, struct direction way, int line, int place)
{
    int width = 1;
    for (int side = -1; side <= 1; side += 2)
        for (int other = line + side;
             width <= MAX_LINE_WIDTH && is_defect(classes, way, other, place); other += side)
            width++;
    return width <= MAX_LINE_WIDTH;
}

/* Counts the runs that are long and mostly thin, and marks their pixels as `counted`. */
static size_t count_lines(const uint8_t *classes, struct direction way, uint8_t *counted)
{
    size_t count = 0;
    for (int line = 0; line < way.lines; line++) {
        for (int start = 0, end = 0; start < way.length; start = ++end) {
            int thin = 0;
            for (; is_defect(classes, way, line, end); end++)
                thin += is_thin(classes, way, line, end);
            if (end - start < MIN_LINE_LENGTH || 2 * thin <= end - start)
                continue;
            count++;
            for (int place = start; place < end; place++)
                counted[line * way.across + place * way.along] = true;
        }
    }
    return count;
}

/* Returns the size of the group that holds `seed`. */
static size_t flood(const uint8_t *classes, struct fl_shape shape, uint32_t seed, uint8_t *counted,
                    uint32_t *queue)
{
    size_t size = 1;
    queue[0] = seed;
    counted[seed] = true;
    for (size_t next = 0; next < size; next++) {
        const int x = (int)(queue[next] % shape.width), y = (int)(queue[next] / shape.width);
        for (int v = FL_MAX(y - 1, 0); v <= FL_MIN(y + 1, shape.height - 1); v++) {
            for (int u = FL_MAX(x - 1, 0); u <= FL_MIN(x + 1, shape.width - 1); u++) {
                const uint32_t pixel = v * shape.width + u;
                if (!counted[pixel] && fl_class_is_defect(classes[pixel])) {
                    counted[pixel] = true;
                    queue[size++] = pixel;
                }
            }
        }
    }
    return size;
}

static void count_groups(struct fl_defect_layout *layout, const uint8_t *classes,
                         struct fl_shape shape, uint8_t *counted, uint32_t *queue)
{
    for (uint32_t pixel = 0; pixel < fl_shape_pixels(shape); pixel++) {
        if (counted[pixel] || !fl_class_is_defect(classes[pixel]))
            continue;
        const size_t size = flood(classes, shape, pixel, counted, queue);
        ++*(size == 1 ? &layout->isolated : &layout->clusters);
        if (size > 1)
            layout->largest_cluster = FL_MAX(layout->largest_cluster, size);
    }
}

int fl_defects_lay_out(struct fl_defect_layout *layout, const uint8_t *classes,
                       struct fl_shape shape, struct fl_error *error)
{
    uint8_t *counted = calloc(fl_shape_pixels(shape), 1);
    uint32_t *queue = malloc(fl_shape_pixels(shape) * sizeof *queue);
    const int rc = counted && queue ? 0 : fl_fail(error, -ENOMEM, "no memory to group the defects");
    if (rc == 0) {
        const struct direction rows = {shape.height, shape.width, shape.width, 1};
        const struct direction columns = {shape.width, shape.height, 1, shape.width};
        *layout = (struct fl_defect_layout){0};
        layout->columns = count_lines(classes, columns, counted);
        layout->rows = count_lines(classes, rows, counted);
        count_groups(layout, classes, shape, counted, queue);
    }
    free(counted);
    free(queue);
    return rc;
}
