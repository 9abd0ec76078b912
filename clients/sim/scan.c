#include "clients/sim/scan.h"

#include <math.h>

#include "base/common.h"

/** reference: simulator The rotating phantom
 *
 * `--scene tomo` makes a scan in a parallel beam: `--darks`, then `--flats`, and then
 * `--projections` of a phantom. Projection i is at i x `--arc` / `--projections` degrees, and the
 * darks and flats are at 0. Without `--frames` the simulator makes one scan, and with more frames
 * it starts another. Each frame that is sent has both facts in its `meta`, as in
 * `{"angle_deg": 12.5, "image_key": 0}`. The key is NXtomo's: 0 for a projection, 1 for a flat and
 * 2 for a dark.
 *
 * The axis is upright, and passes through the frame's centre: column (width - 1) / 2, counted from
 * 0. Lengths are in units of half the frame's width. At an angle a, the point (x, z) of a slice
 * appears x cos a + z sin a to the right of the axis. So in a slice that is drawn with x to the
 * right and z upwards, as by scikit-image's `iradon`, the parts lie as listed.
 *
 * | Part | x | z | Radius | Attenuation per unit |
 * |---|---|---|---|---|
 * | the body, an upright cylinder | 0 | 0 | 0.8 | 0.6 |
 * | a dense rod in it | 0.4 | 0 | 0.15 | 1.8 |
 * | a hole | 0 | 0.45 | 0.2 | 0 |
 * | a faint rod | -0.35 | -0.25 | 0.22 | 0.72 |
 * | a pin | -0.45 | 0.25 | 0.04 | 3.6 |
 * | a ball, centred a quarter of the frame's height from its top | 0.15 | -0.45 | 0.15 | 1.2 |
 *
 * A pixel gets exp(-the integral of the attenuation along the ray through its centre) of the dose.
 * Divide the last column by half the width for the values of a reconstruction in pixels.
 */
static const struct phantom_part {
    double x, z, radius;
    double attenuation; /* beyond the body's */
    bool is_ball;
} parts[] = {
    {0, 0, 0.8, 0.6},           {0.4, 0, 0.15, 1.2},    {0, 0.45, 0.2, -0.6},
    {-0.35, -0.25, 0.22, 0.12}, {-0.45, 0.25, 0.04, 3}, {0.15, -0.45, 0.15, 0.6, true},
};

int64_t fl_scan_frames(const struct fl_scan_spec *spec)
{
    return spec->darks + spec->flats + spec->projections;
}

struct fl_scan_view fl_scan_view_of(const struct fl_scan_spec *spec, int64_t frame)
{
    const int64_t projection = frame % fl_scan_frames(spec) - spec->darks - spec->flats;
    if (projection < 0)
        return (struct fl_scan_view){projection < -spec->flats ? FL_KEY_DARK : FL_KEY_FLAT};
    return (struct fl_scan_view){FL_KEY_PROJECTION,
                                 spec->arc_deg * (double)projection / (double)spec->projections};
}

void fl_scan_shade(struct fl_scan_view view, struct fl_shape shape, int32_t y, float *row)
{
    if (view.key != FL_KEY_PROJECTION)
        return;
    const double unit = shape.width / 2.0, angle = view.angle_deg * M_PI / 180;
    const double below_ball = (y + 0.5 - shape.height / 4.0) / unit;
    float paths[FL_MAX_SIDE];
    for (int32_t x = 0; x < shape.width; x++)
        paths[x] = 0;

    for (size_t i = 0; i < FL_COUNT(parts); i++) {
        const struct phantom_part part = parts[i];
        const double centre = 1 + part.x * cos(angle) + part.z * sin(angle);
        const double room = part.radius * part.radius - part.is_ball * below_ball * below_ball;
        for (int32_t x = 0; room > 0 && x < shape.width; x++) {
            const double aside = (x + 0.5) / unit - centre;
            paths[x] += (float)(2 * part.attenuation * sqrt(FL_MAX(room - aside * aside, 0)));
        }
    }
    for (int32_t x = 0; x < shape.width; x++)
        row[x] *= expf(-paths[x]);
}
