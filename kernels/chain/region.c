#include "kernels/chain/region.h"

#include <math.h>

#include "base/common.h"

bool fl_region_is_round(const struct fl_region *region)
{
    return region->circle.radius > 0 || !isnan(region->central);
}

static struct fl_chord overlap(struct fl_chord chord, double left, double right)
{
    left = FL_MAX(left, chord.left);
    right = FL_MIN(right, chord.right);
    return left < right ? (struct fl_chord){(int32_t)left, (int32_t)right} : (struct fl_chord){0};
}

static struct fl_chord within_circle(struct fl_chord chord, struct fl_circle circle, int y)
{
    const double square = circle.radius * circle.radius - (y - circle.y) * (y - circle.y);
    if (square < 0)
        return (struct fl_chord){0};
    return overlap(chord, ceil(circle.x - sqrt(square)), floor(circle.x + sqrt(square)) + 1);
}

struct fl_chord fl_region_chord(const struct fl_region *region, struct fl_shape shape, int y)
{
    const struct fl_rect roi = region->roi;
    struct fl_chord chord = {0, shape.width};
    if (roi.width)
        chord = overlap(chord, roi.x, y >= roi.y && y < roi.y + roi.height ? roi.x + roi.width : 0);
    if (region->circle.radius > 0)
        chord = within_circle(chord, region->circle, y);
    if (!isnan(region->central)) {
        const double radius = region->central * FL_MIN(shape.width, shape.height) / 2;
        const struct fl_circle central = {(shape.width - 1) / 2.0, (shape.height - 1) / 2.0,
                                          radius};
        chord = within_circle(chord, central, y);
    }
    return chord;
}

struct fl_rect fl_region_bounds(const struct fl_region *region, struct fl_shape shape)
{
    int left = shape.width, right = 0, top = shape.height, bottom = 0;
    for (int y = 0; y < shape.height; y++) {
        const struct fl_chord chord = fl_region_chord(region, shape, y);
        if (!chord.right)
            continue;
        left = FL_MIN(left, chord.left);
        right = FL_MAX(right, chord.right);
        top = FL_MIN(top, y);
        bottom = y + 1;
    }
    return right ? (struct fl_rect){left, top, right - left, bottom - top} : (struct fl_rect){0};
}

/** reference: stages Regions
 *
 * `regulate`, `window` and `shutter` take a region. It is the part of the frame that lies within
 * all the shapes that are given, or the whole frame if none is.
 *
 * | Option | Shape |
 * |---|---|
 * | `roi=X,Y,W,H` | a rectangle, cut to the frame |
 * | `circle=X,Y,R` | the pixels whose centre is within R of (X, Y) |
 * | `central=SHARE` | a centred circle, whose diameter is this share of the shorter side |
 */
