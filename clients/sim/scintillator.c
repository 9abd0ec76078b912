#include "clients/sim/scintillator.h"

#include <math.h>

/** reference: simulator The scintillator: MTF and NPS
 *
 * Each pixel counts the photons that fall on its square. Their light is then spread along the rows
 * and down the columns, with weights w[k] in proportion to exp(-k^2 / (2 `--blur`^2)). These add up
 * to 1 over the whole numbers k within 4 `--blur`, rounded up. The frame is mirrored at its edges.
 * Signal and quantum noise are thus blurred alike, and the read noise stays white. `--blur 0` gives
 * a panel that converts directly.
 *
 * With frequencies u and v in cycles per pixel, and sinc(u) = sin(pi u) / (pi u), the right answers
 * of a measurement are:
 *
 * ```
 * W(u)      = sum over k of w[k] * cos(2 pi u k)
 * MTF(u, v) = sinc(u) * W(u) * sinc(v) * W(v)
 * NPS(u, v) = sensitivity^2 * dose * W(u)^2 * W(v)^2 + read_noise^2 + 1/12
 * ```
 *
 * The MTF is the presampled one. An edge at an angle a shows it at (f cos a, f sin a). The NPS is
 * that of a flat without lag, after `offset | gain | defect`, in counts^2 pixels^2; 1/12 comes from
 * rounding. For a pitch of P mm, divide frequencies by P and multiply the NPS by P^2.
 *
 * | `--blur` | MTF50, cycles per pixel | MTF(0.25, 0) | MTF(0.5, 0) | A pixel's quantum variance, over sensitivity^2 * dose |
 * |---|---|---|---|---|
 * | 0 | 0.603 | 0.900 | 0.637 | 1.000 |
 * | 0.5 | 0.374 | 0.708 | 0.366 | 0.411 |
 * | 0.7, the default | 0.248 | 0.496 | 0.113 | 0.168 |
 * | 1 | 0.180 | 0.262 | 0.009 | 0.080 |
 * | 1.5 | 0.123 | 0.056 | 0.000 | 0.035 |
 */

struct fl_scintillator fl_scintillator_of(double sigma)
{
    struct fl_scintillator scintillator = {(int)ceil(4 * sigma), {1}};
    float sum = 1;
    for (int k = 1; k <= scintillator.radius; k++) {
        scintillator.weights[k] = (float)exp(-k * k / (2 * sigma * sigma));
        sum += 2 * scintillator.weights[k];
    }
    for (int k = 0; k <= scintillator.radius; k++)
        scintillator.weights[k] /= sum;
    return scintillator;
}

static int32_t mirrored(int32_t place, int32_t side)
{
    while (place < 0 || place >= side)
        place = (place < 0 ? 0 : 2 * side) - 1 - place;
    return place;
}

void fl_scintillator_row(const struct fl_scintillator *scintillator, const float *photons,
                         struct fl_shape shape, int32_t y, float *light)
{
    const float *weights = scintillator->weights;
    const int radius = scintillator->radius;
    float padded[FL_MAX_SIDE + 2 * FL_MAX_SCINTILLATOR_RADIUS], *down = padded + radius;

    for (int32_t x = 0; x < shape.width; x++)
        down[x] = weights[0] * photons[(size_t)y * shape.width + x];
    for (int k = 1; k <= radius; k++) {
        const float *above = photons + (size_t)mirrored(y - k, shape.height) * shape.width;
        const float *below = photons + (size_t)mirrored(y + k, shape.height) * shape.width;
        for (int32_t x = 0; x < shape.width; x++)
            down[x] += weights[k] * (above[x] + below[x]);
    }
    for (int k = 1; k <= radius; k++) {
        down[-k] = down[mirrored(-k, shape.width)];
        down[shape.width - 1 + k] = down[mirrored(shape.width - 1 + k, shape.width)];
    }

    for (int32_t x = 0; x < shape.width; x++)
        light[x] = weights[0] * down[x];
    for (int k = 1; k <= radius; k++)
        for (int32_t x = 0; x < shape.width; x++)
            light[x] += weights[k] * (down[x - k] + down[x + k]);
}
