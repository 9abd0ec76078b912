/* A pixel is held against the median of its tile. A tile that a cluster has taken over is told by
 * the median of the tiles around it, which then stands in for its own. */
#include "kernels/calibration/defects.h"

#include <errno.h>
#include <stdlib.h>

#include "base/common.h"
#include "kernels/ops/lanes.h"

enum {
    TILE_SIDE = 24,    /* or more, so that tiles divide the frame evenly */
    REGION_RADIUS = 6, /* in tiles */
};

const char *const fl_pixel_class_names[] = {"good",  "dead",   "over",  "under",
                                            "noisy", "listed", "masked"};

struct search {
    const struct fl_defect_rules *rules;
    struct fl_shape shape, tiles;
    uint8_t *classes;
    float *responses, *scratch; /* one for each pixel */
    float *medians;             /* one for each tile */
};

/* Reorders `values`, among which is no NaN. Gives 0 for none. */
static float median(float *values, size_t count)
{
    const ptrdiff_t middle = (ptrdiff_t)count / 2;
    for (ptrdiff_t low = 0, high = (ptrdiff_t)count - 1; low < high;) {
        const float pivot = values[middle];
        ptrdiff_t i = low, j = high;
        while (i <= j) {
            while (values[i] < pivot)
                i++;
            while (values[j] > pivot)
                j--;
            if (i <= j) {
                const float swapped = values[i];
                values[i++] = values[j];
                values[j--] = swapped;
            }
        }
        low = j < middle ? i : low;
        high = middle < i ? j : high;
    }
    return count ? values[middle] : 0;
}

static struct fl_rect tile_at(const struct search *search, size_t tile)
{
    const struct fl_shape shape = search->shape, tiles = search->tiles;
    const int u = (int)(tile % tiles.width), v = (int)(tile / tiles.width);
    const int x = u * shape.width / tiles.width, y = v * shape.height / tiles.height;
    return (struct fl_rect){x, y, (u + 1) * shape.width / tiles.width - x,
                            (v + 1) * shape.height / tiles.height - y};
}

static float tile_median(const struct search *search, struct fl_rect tile)
{
    size_t count = 0;
    for (int y = tile.y; y < tile.y + tile.height; y++)
        for (size_t i = (size_t)y * search->shape.width + tile.x, end = i + tile.width; i < end;
             i++)
            if (search->classes[i] != FL_CLASS_MASKED)
                search->scratch[count++] = search->responses[i];
    return median(search->scratch, count);
}

/* The median of the tiles within `radius` that respond with more than `floor`. */
static float region_median(const struct search *search, size_t tile, int radius, double floor)
{
    const struct fl_shape tiles = search->tiles;
    const int u = (int)(tile % tiles.width), v = (int)(tile / tiles.width);
    size_t count = 0;
    for (int y = FL_MAX(v - radius, 0); y <= FL_MIN(v + radius, tiles.height - 1); y++)
        for (int x = FL_MAX(u - radius, 0); x <= FL_MIN(u + radius, tiles.width - 1); x++)
            if (search->medians[y * tiles.width + x] > floor)
                search->scratch[count++] = search->medians[y * tiles.width + x];
    return median(search->scratch, count);
}

static enum fl_pixel_class class_of(const struct fl_defect_rules *rules, double response,
                                    double usual)
{
    if (response <= rules->dead * usual)
        return FL_CLASS_DEAD;
    if (response < rules->under * usual)
        return FL_CLASS_UNDER;
    return response > rules->over * usual ? FL_CLASS_OVER : FL_CLASS_GOOD;
}

static void classify_tile(const struct search *search, size_t index, double overall)
{
    const double region =
        region_median(search, index, REGION_RADIUS, search->rules->dead * overall);
    const double around = region > 0 ? region : overall, own = search->medians[index];
    const double usual = class_of(search->rules, own, around) == FL_CLASS_GOOD ? own : around;

    const struct fl_rect tile = tile_at(search, index);
    for (int y = tile.y; y < tile.y + tile.height; y++)
        for (size_t i = (size_t)y * search->shape.width + tile.x, end = i + tile.width; i < end;
             i++)
            if (search->classes[i] != FL_CLASS_MASKED)
                search->classes[i] = class_of(search->rules, search->responses[i], usual);
}

static void classify_responses(const struct search *search,
                               const struct fl_calibration *calibration)
{
    for (size_t i = 0; i < fl_shape_pixels(search->shape); i++) {
        const double value = fl_calibration_response(calibration, i);
        const double response = calibration->references[FL_GAIN] && value > 0 ? 1 / value : value;
        /* A flat is infinite where it was saturated throughout. */
        search->responses[i] = response > 0 ? (float)FL_MIN(response, FLT_MAX) : 0;
    }
    const size_t tiles = fl_shape_pixels(search->tiles);
    for (size_t i = 0; i < tiles; i++)
        search->medians[i] = tile_median(search, tile_at(search, i));

    const double overall = region_median(search, 0, FL_MAX_SIDE, 0);
    for (size_t i = 0; i < tiles; i++)
        classify_tile(search, i, overall);
}

static void classify_noise(const struct search *search, const float *variances)
{
    const size_t pixels = fl_shape_pixels(search->shape);
    size_t count = 0;
    for (size_t i = 0; i < pixels; i++)
        if (search->classes[i] == FL_CLASS_GOOD && !isnan(variances[i]))
            search->scratch[count++] = variances[i];

    /* A photon counter's dark is all zeros: take what rounding to whole counts would leave. */
    const double middle = median(search->scratch, count), usual = middle > 0 ? middle : 1.0 / 12;
    const double most = search->rules->noisy * search->rules->noisy * usual;
    for (size_t i = 0; i < pixels; i++)
        if (search->classes[i] == FL_CLASS_GOOD && variances[i] > most)
            search->classes[i] = FL_CLASS_NOISY;
}

static void classify(const struct search *search, const struct fl_calibration *calibration,
                     uint8_t *marks)
{
    const size_t pixels = fl_shape_pixels(search->shape);
    const struct fl_reference *dark = calibration->references[FL_DARK];
    const struct fl_reference *flat = calibration->references[FL_FLAT];
    fl_calibration_mark_listed(calibration, search->shape, marks);
    for (size_t i = 0; i < pixels; i++) {
        const bool has_no_data =
            (dark && isnan(dark->values[i])) || (flat && isnan(flat->values[i]));
        search->classes[i] =
            marks[i] == FL_MARK_MASKED || has_no_data ? FL_CLASS_MASKED : FL_CLASS_GOOD;
    }

    if (flat || calibration->references[FL_GAIN])
        classify_responses(search, calibration);
    if (dark && dark->variances)
        classify_noise(search, dark->variances);
}

int fl_defects_classify(uint8_t *classes, const struct fl_calibration *calibration,
                        const struct fl_defect_rules *rules, struct fl_error *error)
{
    const struct fl_shape shape = fl_calibration_shape(calibration);
    const struct fl_shape tiles = {FL_MAX(shape.width / TILE_SIDE, 1),
                                   FL_MAX(shape.height / TILE_SIDE, 1)};
    const size_t pixels = fl_shape_pixels(shape);
    float *floats = calloc(2 * pixels + fl_shape_pixels(tiles), sizeof *floats);
    uint8_t *marks = malloc(pixels);
    const int rc = floats && marks ? 0 : fl_fail(error, -ENOMEM, "no memory to find defects");
    if (rc == 0)
        classify(&(struct search){rules, shape, tiles, classes, floats, floats + pixels,
                                  floats + 2 * pixels},
                 calibration, marks);
    free(floats);
    free(marks);
    return rc;
}

/** reference: calibration Classes of defects
 *
 * `fluorod-ctl calibrate defects` puts each pixel in a class. The number is the pixel's value in
 * the map, and the colour is that in a PNG of it. The other classes of ASTM E2597 need further
 * frames, and [`fluorod-client measure defects`](measuring.md#defects) finds them.
 *
 * | Class | Flag | Default | A pixel whose | Number | Colour |
 * |---|---|---|---|---|---|
 * | good | | | | 0 | black |
 * | dead | `--dead` | 0.1 | response is at most this times the usual one | 1 | white |
 * | over | `--over` | 1.3 | response is more than this times the usual one | 2 | red |
 * | under | `--under` | 0.6 | response is less than this times the usual one | 3 | blue |
 * | noisy | `--noisy` | 6 | standard deviation in the dark is more than this times the median | 4 | yellow |
 * | listed | | | entry in the list was kept | 5 | green |
 * | masked | | | place is masked, or had no data. It is no defect | 6 | grey |
 *
 * The response is flat - dark. The usual response is the median of the pixel's tile of about 24
 * x 24, so a smooth fall across the field does no harm. Where a cluster fills most of a tile,
 * the median of the 13 x 13 tiles around is used. Noisy pixels can be found only with a dark
 * that was taken from the stream. A result in which most pixels are defects is refused without
 * `--force`.
 *
 * The report also tells how the defects lie. A column or row is a run of at least 16 that is
 * mostly 3 wide or less, so half a column counts. Of the rest, a cluster is two or more that
 * touch, if only at a corner.
 *
 * Listed or not, a pixel is repaired as a defect if its dark is not finite, its response is not
 * finite and positive, or its flats do not rise from level to level.
 */
