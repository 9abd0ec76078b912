/* The noise that a pixel is expected to have, and the poll that measures a frame's noise and
 * its change of dose. The poll takes a vote from each cell of a sparse grid; the medians of the
 * votes ignore whatever moves or has structure. */
#ifndef FL_KERNELS_OPS_NOISE_H
#define FL_KERNELS_OPS_NOISE_H

#include "kernels/ops/voids.h"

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
    FL_POLL_SIDE = 32, /* in cells */
    FL_POLL_CELL = 4,  /* in pixels */
    FL_POLL_CELLS = FL_POLL_SIDE * FL_POLL_SIDE,
    /* The rest vote for no change, lest a cell that is lit by chance decide for a dark frame. */
    FL_POLL_VOTES = FL_POLL_CELLS + 16,
};

enum fl_poll_question {
    FL_POLL_CHANGE, /* this frame's level over the past's, less 1 */
    FL_POLL_GAIN,
    FL_POLL_QUESTIONS,
};

struct fl_poll_args {
    const float *plane;
    const float *past; /* without one, the change is -1 */
    struct fl_void_planes voids;
    struct fl_shape shape;
    float *votes; /* a row for each question; infinite for an abstention */
};

struct fl_poll_cell {
    double sum;   /* NaN if a pixel has no data */
    double twist; /* two opposite quarters less the others: blind to slopes and upright edges */
    bool lit;     /* all pixels are above 0 */
};

FL_INLINE int fl_poll_position(int cell, int offset, int side)
{
    const int centre = (2 * cell + 1) * side / (2 * FL_POLL_SIDE);
    return FL_CLAMP(centre - FL_POLL_CELL / 2 + offset, 0, side - 1);
}

FL_INLINE struct fl_poll_cell fl_poll_read(const struct fl_poll_args *args, const float *plane,
                                           int column, int row)
{
    const struct fl_shape shape = args->shape;
    struct fl_poll_cell cell = {0, 0, true};
    FL_UNROLL
    for (int i = 0; i < FL_POLL_CELL * FL_POLL_CELL; i++) {
        const int dx = i % FL_POLL_CELL, dy = i / FL_POLL_CELL;
        const int x = fl_poll_position(column, dx, shape.width);
        const int y = fl_poll_position(row, dy, shape.height);
        const int index = y * FL_PITCH(shape.width) + x;
        const double value = fl_void_at(args->voids, index) ? NAN : plane[index];
        cell.sum += value;
        cell.twist += (2 * dx < FL_POLL_CELL) == (2 * dy < FL_POLL_CELL) ? value : -value;
        cell.lit &= value > 0;
    }
    return cell;
}

FL_INLINE float fl_poll_change(struct fl_poll_cell now, struct fl_poll_cell past)
{
    const double most = 16;
    if ((!now.lit && !past.lit) || isnan(now.sum) || isnan(past.sum))
        return INFINITY;
    return (float)((now.sum < most * past.sum ? FL_MAX(now.sum / past.sum, 0) : most) - 1);
}

/* Cells without any noise are saturated or blanked. */
FL_INLINE float fl_poll_gain(struct fl_poll_cell cell)
{
    const double median_square = 0.454936; /* of a standard normal variable */
    if (!cell.lit || cell.twist == 0)
        return INFINITY;
    return (float)FL_MIN(cell.twist * cell.twist / (median_square * cell.sum), 1e30);
}

FL_INLINE void fl_poll(const struct fl_poll_args *args, int column, int row)
{
    const struct fl_poll_cell now = fl_poll_read(args, args->plane, column, row);
    const int vote = row * FL_POLL_SIDE + column;
    args->votes[FL_POLL_GAIN * FL_POLL_VOTES + vote] = fl_poll_gain(now);
    args->votes[FL_POLL_CHANGE * FL_POLL_VOTES + vote] =
        args->past ? fl_poll_change(now, fl_poll_read(args, args->past, column, row)) : -1;
}

#endif
