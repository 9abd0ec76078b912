/* Repairs defects along the structure that crosses them, in place, after the plain repair.
 *
 * The defects of a cell of 4 x 4 pixels share one direction. One job scores every direction for
 * every cell, and a second interpolates along the best. Both read good pixels alone and the second
 * writes defects alone, so the order of their threads does not matter. */
#ifndef FL_KERNELS_OPS_DIRECTIONAL_H
#define FL_KERNELS_OPS_DIRECTIONAL_H

#include "kernels/ops/voids.h"

enum {
    FL_CELL_SIDE = 4,
    FL_CELL_DIRECTIONS = 32, /* in half a turn: one warp scores a cell */
    FL_CELL_LINES = 10,      /* parallel ones, side by side, that score a direction */
    FL_CELL_LINE_PIXELS = 16,
    FL_CELL_REACH = 16, /* how far a defect's sources may be, along either axis */
    /* A heading is a direction in finer steps. It moves this far along its main axis. */
    FL_HEADING_UNIT = 32,
    FL_HEADINGS = 4 * FL_HEADING_UNIT,
    FL_HEADINGS_PER_DIRECTION = FL_HEADINGS / FL_CELL_DIRECTIONS,
};

struct fl_defect_cell {
    uint16_t x, y; /* of its upper left pixel */
};

struct fl_directional_args {
    float *plane;
    struct fl_void_planes bad; /* with the defects among its voids */
    struct fl_shape shape;
    const struct fl_defect_cell *cells;
    double *scores; /* FL_CELL_DIRECTIONS for each cell */
    int32_t cell_count, cells_per_row;
};

/* The plane with its axes as they are, or swapped. */
struct fl_plane_axes {
    int32_t along, across; /* strides */
    int32_t length, breadth;
};

FL_INLINE struct fl_plane_axes fl_plane_axes_of(struct fl_shape shape, bool swapped)
{
    const int32_t pitch = FL_PITCH(shape.width);
    const struct fl_plane_axes plain = {1, pitch, shape.width, shape.height};
    const struct fl_plane_axes other = {pitch, 1, shape.height, shape.width};
    return swapped ? other : plain;
}

/* NaN if the pixel is not good or not in the frame. */
FL_INLINE float fl_directional_source(const struct fl_directional_args *args,
                                      struct fl_plane_axes axes, int u, int v)
{
    if ((uint32_t)u >= (uint32_t)axes.length || (uint32_t)v >= (uint32_t)axes.breadth)
        return NAN;
    const int index = u * axes.along + v * axes.across;
    return fl_void_at(args->bad, index) ? NAN : args->plane[index];
}

/* Headings start up and to the right, and turn clockwise. The second half has y as its main axis.
 */
FL_INLINE bool fl_heading_is_steep(int heading)
{
    return heading >= FL_HEADINGS / 2;
}

/* How far a heading moves along its other axis. */
FL_INLINE int fl_heading_slope(int heading)
{
    return fl_heading_is_steep(heading) ? 3 * FL_HEADING_UNIT - heading : heading - FL_HEADING_UNIT;
}

/* Of the good pixels on some parallel lines, scaled down so that no sum overflows. */
struct fl_line_sums {
    float sums[FL_CELL_LINES];
    int32_t counts[FL_CELL_LINES];
    double squares;
};

/* Adds one pixel of each line, from (u, v) on. */
FL_INLINE void fl_directional_add(const struct fl_directional_args *args, struct fl_plane_axes axes,
                                  int u, int v, struct fl_line_sums *lines)
{
    const uint8_t *fixed = args->bad.fixed;
    const uint8_t *of_frame = args->bad.of_frame ? args->bad.of_frame : fixed;
    const bool inside = v >= 0 && v + FL_CELL_LINES <= axes.breadth;
    double squares = 0;
    FL_UNROLL
    for (int line = 0; line < FL_CELL_LINES; line++) {
        const int index = u * axes.along + (v + line) * axes.across;
        if ((inside || (uint32_t)(v + line) < (uint32_t)axes.breadth) &&
            !((fixed[index] | of_frame[index]) & FL_MARKS_BAD)) {
            const float value = args->plane[index] * (0.5F / FL_CELL_LINE_PIXELS);
            lines->sums[line] += value;
            lines->counts[line]++;
            squares += (double)value * value;
        }
    }
    lines->squares += squares;
}

/* How much the lines differ from each other, beyond an even gradient across them, over how much the
 * pixels differ within a line. Noise averages out along a line, so this finds a wire that no single
 * pair of pixels would show. */
FL_INLINE double fl_directional_contrast(const struct fl_line_sums *lines)
{
    double total = 0, explained = 0, moment = 0;
    int count = 0, places = 0, place_squares = 0;
    FL_UNROLL
    for (int line = 0; line < FL_CELL_LINES; line++) {
        const double sum = lines->sums[line];
        total += sum;
        explained += sum * sum / FL_MAX(lines->counts[line], 1);
        moment += sum * line;
        count += lines->counts[line];
        places += lines->counts[line] * line;
        place_squares += lines->counts[line] * line * line;
    }
    const int spread = count * place_squares - places * places;
    const double trend = count * moment - places * total;
    /* With a floor, which is above the sums' rounding. */
    const double within = lines->squares * (1 + 1e-5) - explained;
    if (count < FL_CELL_LINES * FL_CELL_LINE_PIXELS / 8 || !(within > 0))
        return 0;
    return (count * explained - total * total - trend * trend / spread) / within;
}

FL_INLINE void fl_directional_score(const struct fl_directional_args *args, int x, int y)
{
    const int number = y * args->cells_per_row + x / FL_CELL_DIRECTIONS;
    const int direction = x % FL_CELL_DIRECTIONS, heading = direction * FL_HEADINGS_PER_DIRECTION;
    if (number >= args->cell_count)
        return;
    const struct fl_defect_cell cell = args->cells[number];
    const bool steep = fl_heading_is_steep(heading);
    const struct fl_plane_axes axes = fl_plane_axes_of(args->shape, steep);
    const int u = (steep ? cell.y : cell.x) + FL_CELL_SIDE / 2;
    const int v = (steep ? cell.x : cell.y) + FL_CELL_SIDE / 2 - FL_CELL_LINES / 2;

    struct fl_line_sums lines = {{0}, {0}, 0};
    FL_ROLLED
    for (int t = FL_MAX(-FL_CELL_LINE_PIXELS / 2, -u);
         t < FL_MIN(FL_CELL_LINE_PIXELS / 2, axes.length - u); t++) {
        /* The slope times t + 1/2, to the nearest pixel. */
        const int drift = (fl_heading_slope(heading) * (2 * t + 1) + FL_HEADING_UNIT) >> 6;
        fl_directional_add(args, axes, u + t, v + drift, &lines);
    }
    args->scores[number * FL_CELL_DIRECTIONS + direction] = fl_directional_contrast(&lines);
}

/* The top of a parabola through the best score and its neighbours. */
FL_INLINE int fl_directional_heading(const double *scores)
{
    int best = 0;
    for (int i = 1; i < FL_CELL_DIRECTIONS; i++)
        best = scores[i] > scores[best] ? i : best;
    const double rise = scores[best] - scores[(best + FL_CELL_DIRECTIONS - 1) % FL_CELL_DIRECTIONS];
    const double fall = scores[best] - scores[(best + 1) % FL_CELL_DIRECTIONS];
    const double past_middle = rise + fall > 0 ? rise / (rise + fall) : 0.5;
    const int nearest =
        (int)((best + past_middle - 0.5) * FL_HEADINGS_PER_DIRECTION + FL_HEADINGS + 0.5);
    return nearest % FL_HEADINGS;
}

/* Between the pixels v and v + 1 of a column; NaN unless both are good. Where the pixels beyond
 * them curve the same way, as in a wire and not at an edge, the gentler curve is followed. */
FL_INLINE double fl_directional_between(const struct fl_directional_args *args,
                                        struct fl_plane_axes axes, int u, int v, double part)
{
    double p[4];
    FL_UNROLL
    for (int i = 0; i < 4; i++)
        p[i] = fl_directional_source(args, axes, u, v + i - 1);
    if (part == 0)
        return p[1];
    const double first = p[0] - 2 * p[1] + p[2], second = p[1] - 2 * p[2] + p[3];
    const double curve = first * second > 0 ? fabs(first) < fabs(second) ? first : second : 0;
    return p[1] + part * (p[2] - p[1] - (1 - part) / 2 * curve);
}

struct fl_crossing {
    double value, distance; /* along the main axis */
};

/* The first column in which a ray from (u, v) passes between good pixels, if that is nearer than
 * `found`. */
FL_INLINE struct fl_crossing fl_directional_cross(const struct fl_directional_args *args,
                                                  struct fl_plane_axes axes, int u, int v, int du,
                                                  int dv, struct fl_crossing found)
{
    const int run = du < 0 ? -du : du;
    FL_ROLLED
    for (int k = 1; k * FL_HEADING_UNIT <= FL_CELL_REACH * run; k++) {
        const double distance = (double)(k * FL_HEADING_UNIT) / run;
        if (distance >= found.distance)
            break;
        const int rise = k * dv + FL_CELL_REACH * run; /* never negative */
        const struct fl_crossing here = {fl_directional_between(args, axes, du < 0 ? u - k : u + k,
                                                                v + rise / run - FL_CELL_REACH,
                                                                (double)(rise % run) / run),
                                         distance};
        if (!isnan(here.value))
            return here;
    }
    return found;
}

FL_INLINE struct fl_crossing fl_directional_reach(const struct fl_directional_args *args, int x,
                                                  int y, int dx, int dy)
{
    struct fl_crossing found = {NAN, INFINITY};
    found = fl_directional_cross(args, fl_plane_axes_of(args->shape, false), x, y, dx, dy, found);
    return fl_directional_cross(args, fl_plane_axes_of(args->shape, true), y, x, dy, dx, found);
}

struct fl_range {
    double lowest, highest;
};

/* Of the good pixels in the largest window of a plain repair. */
FL_INLINE struct fl_range fl_directional_range(const struct fl_directional_args *args, int x, int y)
{
    const struct fl_plane_axes axes = fl_plane_axes_of(args->shape, false);
    float lowest = FLT_MAX, highest = -FLT_MAX;
    FL_ROLLED
    for (int dy = -FL_MAX_REPAIR_RADIUS; dy <= FL_MAX_REPAIR_RADIUS; dy++) {
        FL_UNROLL
        for (int dx = -FL_MAX_REPAIR_RADIUS; dx <= FL_MAX_REPAIR_RADIUS; dx++) {
            const float value = fl_directional_source(args, axes, x + dx, y + dy);
            lowest = value < lowest ? value : lowest;
            highest = value > highest ? value : highest;
        }
    }
    const struct fl_range range = {lowest, highest};
    return range;
}

FL_INLINE void fl_directional_repair(const struct fl_directional_args *args, int x, int y)
{
    const int number = y * args->cells_per_row + x / (FL_CELL_SIDE * FL_CELL_SIDE);
    if (number >= args->cell_count)
        return;
    const int column = args->cells[number].x + x % FL_CELL_SIDE;
    const int row = args->cells[number].y + x / FL_CELL_SIDE % FL_CELL_SIDE;
    const int index = row * FL_PITCH(args->shape.width) + column;
    if (column >= args->shape.width || row >= args->shape.height ||
        args->bad.fixed[index] != FL_MARK_DEFECT)
        return;

    const int heading = fl_directional_heading(args->scores + number * FL_CELL_DIRECTIONS);
    const bool steep = fl_heading_is_steep(heading);
    const int dx = steep ? fl_heading_slope(heading) : FL_HEADING_UNIT;
    const int dy = steep ? FL_HEADING_UNIT : fl_heading_slope(heading);
    const struct fl_crossing ahead = fl_directional_reach(args, column, row, dx, dy);
    const struct fl_crossing behind = fl_directional_reach(args, column, row, -dx, -dy);
    /* A long ray may end in something that the defect has no part in. */
    const struct fl_range range = fl_directional_range(args, column, row);
    if (!(2 * fabs(ahead.value - behind.value) <= range.highest - range.lowest))
        return;
    const double value = (ahead.value * behind.distance + behind.value * ahead.distance) /
                         (ahead.distance + behind.distance);
    args->plane[index] = (float)FL_CLAMP(value, range.lowest, range.highest);
}

#endif
