/* The noise that a weighted sum of pixels is expected to have, and how a frame's noise and its
 * change of dose are measured. Each cell of a sparse grid gives estimates of both; the medians of
 * the estimates ignore whatever moves or has structure. */
#ifndef FL_KERNELS_OPS_NOISE_H
#define FL_KERNELS_OPS_NOISE_H

#include "kernels/ops/voids.h"

#define FL_OPS_noise(POINT, NEAR, WIDE, EACH) \
    EACH(grid_estimate, grid_estimate) EACH(noise_fit, noise_fit)

/* variance = gain * level + floor. Ops read it from the device, since it may be measured there. */
struct fl_noise {
    float gain, floor;
};

/* Held within bounds that make it safe to divide by. */
FL_INLINE fl_lanes fl_noise_variance(struct fl_noise noise, fl_lanes level)
{
    return fl_clamp(fl_max(level, fl_splat(0)) * noise.gain + noise.floor, 1e-30F, 1e30F);
}

enum {
    FL_GRID_SIDE = 32, /* in cells */
    FL_GRID_CELL = 4,  /* in pixels */
    FL_GRID_WIDE_CELL = 6,
    FL_GRID_CELLS = FL_GRID_SIDE * FL_GRID_SIDE,
    /* The rest stand for no change, lest a cell that is lit by chance decide for a dark frame. */
    FL_GRID_ESTIMATES = FL_GRID_CELLS + 16,
};

enum fl_grid_quantity {
    FL_GRID_CHANGE, /* this frame's level over the past's, less 1 */
    /* The variance of a weighted sum, for each count of level. Both are second differences along
     * the rows and down the columns, which are blind to slopes, bends and upright edges. */
    FL_GRID_FINE,
    FL_GRID_COARSE,
    FL_GRID_QUANTITIES,
};

/* Its extent is FL_GRID_SIDE across, and as much down for each quantity that is wanted. */
struct fl_grid_estimate_args {
    const float *plane;
    const float *past; /* without one, the change is -1 */
    struct fl_void_planes voids;
    struct fl_shape shape;
    float *estimates; /* a row for each quantity; infinite where a cell gives none */
};

struct fl_grid_cell {
    double sum; /* NaN if a pixel has no data */
    double weighted;
    bool lit; /* all pixels are above 0 */
};

/* 1 -1 -1 1 for a cell, and 1 1 -2 -2 1 1 for a wide one. */
FL_INLINE int fl_grid_weight(int offset, int size)
{
    if (size == FL_GRID_CELL)
        return offset == 1 || offset == 2 ? -1 : 1;
    return offset == 2 || offset == 3 ? -2 : 1;
}

FL_INLINE int fl_grid_position(int cell, int offset, int size, int side)
{
    const int centre = (2 * cell + 1) * side / (2 * FL_GRID_SIDE);
    return FL_MIN(FL_MAX(FL_MIN(centre - size / 2, side - size), 0) + offset, side - 1);
}

/* `size` is a constant. No load depends on another, so a GPU waits for them together. */
FL_INLINE struct fl_grid_cell fl_grid_sum(const struct fl_grid_estimate_args *args,
                                          const float *plane, int column, int row, int size)
{
    struct fl_grid_cell cell = {0, 0, true};
    bool has_void = false;
    FL_UNROLL
    for (int i = 0; i < size * size; i++) {
        const int dx = i % size, dy = i / size;
        const int index =
            fl_grid_position(row, dy, size, args->shape.height) * FL_PITCH(args->shape.width) +
            fl_grid_position(column, dx, size, args->shape.width);
        const double value = plane[index];
        cell.sum += value;
        cell.weighted += value * (fl_grid_weight(dx, size) * fl_grid_weight(dy, size));
        cell.lit &= value > 0;
        has_void |= args->voids.voids && fl_void_at(args->voids, index);
    }
    cell.sum = has_void ? NAN : cell.sum;
    return cell;
}

FL_INLINE float fl_grid_change(const struct fl_grid_estimate_args *args, int column, int row)
{
    const double most = 16;
    if (!args->past)
        return -1;
    const struct fl_grid_cell now = fl_grid_sum(args, args->plane, column, row, FL_GRID_CELL);
    const struct fl_grid_cell past = fl_grid_sum(args, args->past, column, row, FL_GRID_CELL);
    if ((!now.lit && !past.lit) || isnan(now.sum) || isnan(past.sum))
        return INFINITY;
    return (float)((now.sum < most * past.sum ? FL_MAX(now.sum / past.sum, 0) : most) - 1);
}

/* Cells without any noise are saturated or blanked. */
FL_INLINE float fl_grid_noise(const struct fl_grid_estimate_args *args, int column, int row,
                              int size)
{
    const double median_square = 0.454936; /* of a standard normal variable */
    const struct fl_grid_cell cell = fl_grid_sum(args, args->plane, column, row, size);
    if (!cell.lit || isnan(cell.sum) || cell.weighted == 0)
        return INFINITY;
    return (float)FL_MIN(cell.weighted * cell.weighted * (size * size) / (median_square * cell.sum),
                         1e30);
}

FL_INLINE void fl_grid_estimate(const struct fl_grid_estimate_args *args, int column, int y)
{
    const int quantity = y / FL_GRID_SIDE, row = y % FL_GRID_SIDE;
    args->estimates[quantity * FL_GRID_ESTIMATES + row * FL_GRID_SIDE + column] =
        quantity == FL_GRID_CHANGE ? fl_grid_change(args, column, row)
        : quantity == FL_GRID_FINE ? fl_grid_noise(args, column, row, FL_GRID_CELL)
                                   : fl_grid_noise(args, column, row, FL_GRID_WIDE_CELL);
}

/* The more a scintillator blurs, the less fine noise it leaves beside the coarse. The host lists
 * some blurs, and the device looks up between them. */
enum {
    FL_NOISE_BLURS = 20
};

struct fl_noise_choices {
    float gains[FL_NOISE_BLURS], floor;
};

/* Its extent is the number of sums. */
struct fl_noise_fit_args {
    const float *medians; /* of the grid */
    const struct fl_noise_choices *choices;
    struct fl_noise *results;
    float ratios[FL_NOISE_BLURS]; /* of the coarse median to the fine; they do not fall */
    bool scales;                  /* the gains are for a coarse median of 1 */
};

FL_INLINE void fl_noise_fit(const struct fl_noise_fit_args *args, int sum, int y)
{
    (void)y;
    const double fine = args->medians[FL_GRID_FINE], coarse = args->medians[FL_GRID_COARSE];
    const double ratio = fine > 0 ? coarse / fine : 0;
    const float *gains = args->choices[sum].gains;
    double gain = gains[0];
    FL_UNROLL
    for (int i = 1; i < FL_NOISE_BLURS; i++) {
        const double low = args->ratios[i - 1], high = args->ratios[i];
        if (ratio >= high)
            gain = gains[i];
        else if (ratio > low)
            gain += (gains[i] - gain) * ((ratio - low) / (high - low));
    }
    args->results[sum].gain = (float)FL_MIN(args->scales ? gain * coarse : gain, FLT_MAX);
    args->results[sum].floor = args->choices[sum].floor;
}

#endif
