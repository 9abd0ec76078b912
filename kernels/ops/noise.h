/* The noise that a pixel is expected to have, and how a frame's noise and
 * its change of dose are measured. Each cell of a sparse grid gives an estimate of both; the
 * medians of the estimates ignore whatever moves or has structure. */
#ifndef FL_KERNELS_OPS_NOISE_H
#define FL_KERNELS_OPS_NOISE_H

#include "kernels/ops/voids.h"

#define FL_OPS_noise(POINT, NEAR, WIDE, EACH) EACH(grid_estimate, grid_estimate)

/* variance = gain * level + floor */
struct fl_noise {
    const float *gain; /* on the device, since it may be measured there */
    float floor;
};

/* Held within bounds that make it safe to divide by. */
FL_INLINE fl_lanes fl_noise_variance(struct fl_noise noise, fl_lanes level)
{
    return fl_clamp(fl_max(level, fl_splat(0)) * *noise.gain + noise.floor, 1e-30F, 1e30F);
}

enum {
    FL_GRID_SIDE = 32, /* in cells */
    FL_GRID_CELL = 4,  /* in pixels */
    FL_GRID_PIXELS = FL_GRID_CELL * FL_GRID_CELL,
    FL_GRID_CELLS = FL_GRID_SIDE * FL_GRID_SIDE,
    /* The rest stand for no change, lest a cell that is lit by chance decide for a dark frame. */
    FL_GRID_ESTIMATES = FL_GRID_CELLS + 16,
};

enum fl_grid_quantity {
    FL_GRID_CHANGE, /* this frame's level over the past's, less 1 */
    FL_GRID_GAIN,
    FL_GRID_QUANTITIES,
};

struct fl_grid_estimate_args {
    const float *plane;
    const float *past; /* without one, the change is -1 */
    struct fl_void_planes voids;
    struct fl_shape shape;
    float *estimates; /* a row for each quantity; infinite where a cell gives none */
};

struct fl_grid_cell {
    double sum;       /* NaN if a pixel has no data */
    double diagonals; /* two opposite quarters less the others: blind to slopes and upright edges */
    bool lit;         /* all pixels are above 0 */
};

FL_INLINE int fl_grid_position(int cell, int offset, int side)
{
    const int centre = (2 * cell + 1) * side / (2 * FL_GRID_SIDE);
    return FL_CLAMP(centre - FL_GRID_CELL / 2 + offset, 0, side - 1);
}

FL_INLINE int fl_grid_index(struct fl_shape shape, int column, int row, int pixel)
{
    return fl_grid_position(row, pixel / FL_GRID_CELL, shape.height) * FL_PITCH(shape.width) +
           fl_grid_position(column, pixel % FL_GRID_CELL, shape.width);
}

/* `voids` has a bit for each pixel. */
FL_INLINE struct fl_grid_cell fl_grid_sum(const float pixels[FL_GRID_PIXELS], uint32_t voids)
{
    struct fl_grid_cell cell = {0, 0, true};
    FL_UNROLL
    for (int i = 0; i < FL_GRID_PIXELS; i++) {
        const int dx = i % FL_GRID_CELL, dy = i / FL_GRID_CELL;
        const double value = voids >> i & 1 ? NAN : pixels[i];
        cell.sum += value;
        cell.diagonals += (2 * dx < FL_GRID_CELL) == (2 * dy < FL_GRID_CELL) ? value : -value;
        cell.lit &= value > 0;
    }
    return cell;
}

FL_INLINE float fl_grid_change(struct fl_grid_cell now, struct fl_grid_cell past)
{
    const double most = 16;
    if ((!now.lit && !past.lit) || isnan(now.sum) || isnan(past.sum))
        return INFINITY;
    return (float)((now.sum < most * past.sum ? FL_MAX(now.sum / past.sum, 0) : most) - 1);
}

/* Cells without any noise are saturated or blanked. */
FL_INLINE float fl_grid_gain(struct fl_grid_cell cell)
{
    const double median_square = 0.454936; /* of a standard normal variable */
    if (!cell.lit || cell.diagonals == 0)
        return INFINITY;
    return (float)FL_MIN(cell.diagonals * cell.diagonals / (median_square * cell.sum), 1e30);
}

FL_INLINE void fl_grid_estimate(const struct fl_grid_estimate_args *args, int column, int row)
{
    /* All loads come first, so that a GPU waits for memory only once. */
    float pixels[FL_GRID_PIXELS], past[FL_GRID_PIXELS];
    FL_UNROLL
    for (int i = 0; i < FL_GRID_PIXELS; i++) {
        const int index = fl_grid_index(args->shape, column, row, i);
        pixels[i] = args->plane[index];
        past[i] = (args->past ? args->past : args->plane)[index];
    }
    uint32_t voids = 0;
    if (args->voids.voids) {
        FL_UNROLL
        for (int i = 0; i < FL_GRID_PIXELS; i++)
            voids |= (fl_void_at(args->voids, fl_grid_index(args->shape, column, row, i)) != 0)
                     << i;
    }

    const struct fl_grid_cell now = fl_grid_sum(pixels, voids);
    const int cell = row * FL_GRID_SIDE + column;
    args->estimates[FL_GRID_GAIN * FL_GRID_ESTIMATES + cell] = fl_grid_gain(now);
    args->estimates[FL_GRID_CHANGE * FL_GRID_ESTIMATES + cell] =
        args->past ? fl_grid_change(now, fl_grid_sum(past, voids)) : -1;
}

#endif
