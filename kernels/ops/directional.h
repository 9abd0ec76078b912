/* Repairs defects along the structure that crosses them, in place, after the plain repair.
 *
 * The defects of a cell of 4 x 4 pixels share one direction. A group scores every direction for its
 * cell, and interpolates along the best. It reads good pixels and writes the cell's defects, so the
 * order of the groups does not matter. */
#ifndef FL_KERNELS_OPS_DIRECTIONAL_H
#define FL_KERNELS_OPS_DIRECTIONAL_H

#include "kernels/ops/group.h"
#include "kernels/ops/voids.h"

enum {
    FL_CELL_SIDE = 4,
    FL_CELL_PIXELS = FL_CELL_SIDE * FL_CELL_SIDE,
    FL_CELL_DIRECTIONS = 32, /* in half a turn */
    FL_CELL_LINES = 10,      /* parallel ones, side by side, that score a direction */
    /* A cell's reach is how far lines and rays go, along their main axis. */
    FL_CELL_NEAR = 8,
    FL_CELL_FAR = 16,
    /* A heading is a direction in finer steps. It moves this far along its main axis. */
    FL_HEADING_UNIT = 32,
    FL_HEADINGS = 4 * FL_HEADING_UNIT,
    FL_HEADINGS_PER_DIRECTION = FL_HEADINGS / FL_CELL_DIRECTIONS,
};

/* Names its cell by one of the defects in it. */
struct fl_defect_cell {
    uint16_t x, y;
};

/* Its extent is the number of cells, across. */
struct fl_directional_args {
    float *plane;
    struct fl_void_planes bad; /* with the defects among its voids */
    struct fl_shape shape;
    const struct fl_defect_cell *cells;
};

struct fl_crossing {
    double value, distance; /* along the main axis */
};

struct fl_directional_findings {
    float scores[2][FL_CELL_DIRECTIONS]; /* of lines of the near reach, and of the far */
    struct fl_crossing crossings[2][FL_CELL_PIXELS]; /* ahead, and behind */
};

/* A patch has the pixels around a cell, with NaN for those that are not good. An odd pitch suits
 * the GPU's banks. */
#define FL_PATCH_SIDE(reach) (2 * (reach) + FL_CELL_LINES)
#define FL_PATCH_PITCH(reach) (FL_PATCH_SIDE(reach) + 1)
#define FL_PATCH_FLOATS(reach) (FL_PATCH_SIDE(reach) * FL_PATCH_PITCH(reach))

/* The first patch is transposed. */
struct fl_directional_near_scratch {
    struct fl_directional_findings findings;
    float patches[2 * FL_PATCH_FLOATS(FL_CELL_NEAR)];
};

struct fl_directional_far_scratch {
    struct fl_directional_findings findings;
    float patches[2 * FL_PATCH_FLOATS(FL_CELL_FAR)];
};

/* Pixel (u, v) of a cell is at u * FL_PATCH_PITCH(reach) + v from this. u is x, or else y. */
FL_INLINE const float *fl_patch_cell(const float *patches, int reach, bool u_is_y)
{
    const int rim = (FL_PATCH_SIDE(reach) - FL_CELL_SIDE) / 2;
    return patches + u_is_y * FL_PATCH_FLOATS(reach) + rim * FL_PATCH_PITCH(reach) + rim;
}

/* Other groups write their defects meanwhile, so only good pixels are read. `is_inside` is a
 * constant, and says that the whole patch is. */
FL_INLINE void fl_directional_copy(const struct fl_directional_args *args, struct fl_group group,
                                   int left, int top, int reach, bool is_inside, float *patch)
{
    const int side = FL_PATCH_SIDE(reach);
    const uint8_t *fixed = args->bad.fixed;
    const uint8_t *of_frame = args->bad.of_frame ? args->bad.of_frame : fixed;
    FL_GROUP_FOR_GRID (group, row, side, column, side) {
        const int x = left + column, y = top + row, index = y * FL_PITCH(args->shape.width) + x;
        const bool exists = is_inside || ((uint32_t)x < (uint32_t)args->shape.width &&
                                          (uint32_t)y < (uint32_t)args->shape.height);
        const bool is_good = exists && !((fixed[index] | of_frame[index]) & FL_MARKS_BAD);
        patch[row * FL_PATCH_PITCH(reach) + column] = is_good ? args->plane[index] : NAN;
    }
}

FL_INLINE void fl_directional_read(const struct fl_directional_args *args, struct fl_group group,
                                   struct fl_defect_cell cell, int reach, float *patches)
{
    const int side = FL_PATCH_SIDE(reach), pitch = FL_PATCH_PITCH(reach),
              rim = (side - FL_CELL_SIDE) / 2;
    const int left = (cell.x & -FL_CELL_SIDE) - rim, top = (cell.y & -FL_CELL_SIDE) - rim;
    float *upright = patches + FL_PATCH_FLOATS(reach);
    if (left >= 0 && top >= 0 && left + side <= args->shape.width &&
        top + side <= args->shape.height)
        fl_directional_copy(args, group, left, top, reach, true, upright);
    else
        fl_directional_copy(args, group, left, top, reach, false, upright);
    FL_GROUP_BARRIER();
    FL_GROUP_FOR_GRID (group, row, side, column, side)
        patches[row * pitch + column] = upright[column * pitch + row];
    FL_GROUP_BARRIER();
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

/* Of the good pixels on some parallel lines. */
struct fl_line_sums {
    float counts[FL_CELL_LINES], sums[FL_CELL_LINES], squares[FL_CELL_LINES];
};

/* How much the lines differ from each other, beyond an even gradient across them, over how much the
 * pixels differ within a line. Noise averages out along a line, so this finds a wire that no single
 * pair of pixels would show. It is 0 for too few pixels, and if their squares overflow. */
FL_INLINE float fl_directional_contrast(const struct fl_line_sums *lines, int least_count)
{
    float count = 0, total = 0, squares = 0, explained = 0;
    float moment = 0, places = 0, place_squares = 0;
    FL_UNROLL
    for (int line = 0; line < FL_CELL_LINES; line++) {
        const float sum = lines->sums[line], own = lines->counts[line];
        count += own, total += sum, squares += lines->squares[line];
        explained += sum * sum * fl_inverse_lane(FL_MAX(own, 1));
        moment += sum * (float)line;
        places += own * (float)line;
        place_squares += own * (float)(line * line);
    }
    /* A little of the gradient counts, for where there is nothing else to go by. */
    const float of_mean = total * total / count, trend = count * moment - places * total;
    const float between = count * (explained - of_mean) -
                          0.98F * trend * trend / (count * place_squares - places * places);
    /* With a floor, which is above the sums' rounding. */
    const float contrast = between / (squares - explained + 1e-4F * (squares - of_mean));
    return count >= (float)least_count && contrast > 0 && contrast < 1e9F ? contrast : 0;
}

/* Where the first of a heading's lines passes the cell's middle. */
FL_INLINE const float *fl_directional_middle(const float *patches, int reach, int heading)
{
    return fl_patch_cell(patches, reach, fl_heading_is_steep(heading)) +
           FL_CELL_SIDE / 2 * (FL_PATCH_PITCH(reach) + 1) - FL_CELL_LINES / 2;
}

/* Of lines that go `length` either way. Taking `level` off keeps their squares exact enough. */
FL_INLINE float fl_directional_score(const float *patches, int reach, int heading, int length,
                                     float level)
{
    const float *middle = fl_directional_middle(patches, reach, heading);
    struct fl_line_sums lines = {{0}, {0}, {0}};
    FL_ROLLED
    for (int t = -length; t < length; t++) {
        /* The slope times t + 1/2, to the nearest pixel. */
        const int drift = (fl_heading_slope(heading) * (2 * t + 1) + FL_HEADING_UNIT) >> 6;
        const float *pixels = middle + t * FL_PATCH_PITCH(reach) + drift;
        FL_IN_LANES
        for (int line = 0; line < FL_CELL_LINES; line++) {
            const float change = pixels[line] - level;
            const float value = fl_or_0(!isnan(change), change);
            lines.counts[line] += fl_or_0(!isnan(change), 1);
            lines.sums[line] += value;
            lines.squares[line] += value * value;
        }
    }
    return fl_directional_contrast(&lines, 2 * length + 4);
}

/* Long lines find a faint wire. Short ones follow a bend, and score higher wherever it shows. */
FL_INLINE float fl_directional_total(const struct fl_directional_findings *findings, int reach,
                                     int direction)
{
    const int i = (direction + FL_CELL_DIRECTIONS) % FL_CELL_DIRECTIONS;
    return findings->scores[0][i] + (reach == FL_CELL_FAR ? findings->scores[1][i] : 0);
}

/* The top of a parabola through the best score and its neighbours; -1 if none scores. */
FL_INLINE int fl_directional_heading(const struct fl_directional_findings *findings, int reach)
{
    int best = 0;
    float top = 0;
    FL_UNROLL
    for (int i = 0; i < FL_CELL_DIRECTIONS; i++) {
        const float score = fl_directional_total(findings, reach, i);
        best = score > top ? i : best;
        top = FL_MAX(score, top);
    }
    const float rise = top - fl_directional_total(findings, reach, best - 1);
    const float fall = top - fl_directional_total(findings, reach, best + 1);
    const float past_middle = rise + fall > 0 ? rise / (rise + fall) : 0.5F;
    const int steps = (int)(past_middle * FL_HEADINGS_PER_DIRECTION + 0.5F);
    return top > 0 ? ((2 * best - 1) * FL_HEADINGS_PER_DIRECTION / 2 + steps + FL_HEADINGS) %
                         FL_HEADINGS
                   : -1;
}

/* Between p[0] and p[1]; NaN unless both are good. Where the pixels beyond them curve the same way,
 * as in a wire and not at an edge, the gentler curve is followed. */
FL_INLINE double fl_directional_between(const float *p, double part)
{
    if (part == 0)
        return p[0];
    const double first = p[-1] - 2.0 * p[0] + p[1], second = p[0] - 2.0 * p[1] + p[2];
    const double curve = first * second > 0 ? fabs(first) < fabs(second) ? first : second : 0;
    return p[0] + part * ((double)p[1] - p[0] - (1 - part) / 2 * curve);
}

/* The first row of a patch in which a ray from `start` passes between good pixels, if that is
 * nearer than `found`. */
FL_INLINE struct fl_crossing fl_directional_cross(const float *start, int reach, int du, int dv,
                                                  struct fl_crossing found)
{
    const int run = du < 0 ? -du : du;
    FL_ROLLED
    for (int k = 1; k * FL_HEADING_UNIT <= reach * run; k++) {
        const double distance = (double)(k * FL_HEADING_UNIT) / run;
        if (distance >= found.distance)
            break;
        const int rise = k * dv + reach * run; /* never negative */
        const float *pixel = start + (du < 0 ? -k : k) * FL_PATCH_PITCH(reach) + rise / run - reach;
        const struct fl_crossing here = {fl_directional_between(pixel, (double)(rise % run) / run),
                                         distance};
        if (!isnan(here.value))
            return here;
    }
    return found;
}

/* `sign` is 1 along the heading, and -1 against it. */
FL_INLINE struct fl_crossing fl_directional_follow(const float *patches, int reach, int pixel,
                                                   int heading, int sign)
{
    const bool steep = fl_heading_is_steep(heading);
    const int x = pixel % FL_CELL_SIDE, y = pixel / FL_CELL_SIDE, pitch = FL_PATCH_PITCH(reach);
    const int dx = sign * (steep ? fl_heading_slope(heading) : FL_HEADING_UNIT);
    const int dy = sign * (steep ? FL_HEADING_UNIT : fl_heading_slope(heading));
    struct fl_crossing found = {NAN, INFINITY};
    found = fl_directional_cross(fl_patch_cell(patches, reach, false) + x * pitch + y, reach, dx,
                                 dy, found);
    return fl_directional_cross(fl_patch_cell(patches, reach, true) + y * pitch + x, reach, dy, dx,
                                found);
}

/* The mean square of the error that the good pixels of the cell and beside it would have, if they
 * were interpolated from `distance` either way. */
FL_INLINE float fl_directional_trial(const float *patches, int reach, int heading, int distance)
{
    const int pitch = FL_PATCH_PITCH(reach);
    const int away =
        distance * pitch + ((fl_heading_slope(heading) * distance + FL_HEADING_UNIT / 2) >> 5);
    const float *first = fl_directional_middle(patches, reach, heading) - FL_CELL_SIDE / 2 * pitch;
    float squares = 0, count = 0;
    FL_ROLLED
    for (int i = 0; i < FL_CELL_SIDE * FL_CELL_LINES; i++) {
        const float *pixel = first + i / FL_CELL_LINES * pitch + i % FL_CELL_LINES;
        const float error = pixel[0] - (pixel[away] + pixel[-away]) / 2;
        squares += fl_or_0(!isnan(error), error * error);
        count += fl_or_0(!isnan(error), 1);
    }
    return squares / FL_MAX(count, 1);
}

/* The variance that rays of this length owe to what crosses them. Noise shows at any length. */
FL_INLINE float fl_directional_doubt(const float *patches, int reach, int heading, double length)
{
    const int distance = FL_MIN((int)(length + 0.5), reach - FL_CELL_SIDE / 2);
    if (distance < 2)
        return 0;
    /* Half as far too, since ribs may happen to repeat at the whole distance. */
    const float whole = fl_directional_trial(patches, reach, heading, distance);
    const float half = fl_directional_trial(patches, reach, heading, distance / 2);
    return FL_MAX(whole, half) - 2 * fl_directional_trial(patches, reach, heading, 1);
}

/* A long ray may end in something that the defect has no part in. So both ends are held against the
 * good pixels in the largest window of a plain repair, and the change to that against the doubt. */
FL_INLINE void fl_directional_join(const float *patches, int reach, int place, int heading,
                                   struct fl_crossing ahead, struct fl_crossing behind,
                                   float *result)
{
    const int radius = FL_MAX_REPAIR_RADIUS, pitch = FL_PATCH_PITCH(reach);
    const float *pixel =
        fl_patch_cell(patches, reach, true) + place / FL_CELL_SIDE * pitch + place % FL_CELL_SIDE;
    float lowest = FLT_MAX, highest = -FLT_MAX;
    FL_ROLLED
    for (int dy = -radius; dy <= radius; dy++) {
        FL_UNROLL
        for (int dx = -radius; dx <= radius; dx++) {
            const float value = pixel[dy * pitch + dx];
            lowest = value < lowest ? value : lowest;
            highest = value > highest ? value : highest;
        }
    }
    if (!(2 * fabs(ahead.value - behind.value) <= (double)highest - lowest))
        return;
    const double value = (ahead.value * behind.distance + behind.value * ahead.distance) /
                         (ahead.distance + behind.distance);
    const double doubt =
        fl_directional_doubt(patches, reach, heading, (ahead.distance + behind.distance) / 2);
    if ((value - *result) * (value - *result) >= 4 * doubt)
        *result = (float)FL_CLAMP(value, lowest, highest);
}

/* Returns where that pixel of the cell is in a plane if it is a defect, and else -1. */
FL_INLINE int fl_directional_defect(const struct fl_directional_args *args, int left, int top,
                                    int pixel)
{
    const int x = left + pixel % FL_CELL_SIDE, y = top + pixel / FL_CELL_SIDE;
    const int index = y * FL_PITCH(args->shape.width) + x;
    const bool is_inside = x < args->shape.width && y < args->shape.height;
    return is_inside && args->bad.fixed[index] == FL_MARK_DEFECT ? index : -1;
}

/* `reach` is a constant. */
FL_INLINE void fl_directional_repair(const struct fl_directional_args *args, struct fl_group group,
                                     int reach, float *patches,
                                     struct fl_directional_findings *findings)
{
    const struct fl_defect_cell cell = args->cells[group.x];
    const int left = cell.x & -FL_CELL_SIDE, top = cell.y & -FL_CELL_SIDE;
    const float level = args->plane[cell.y * FL_PITCH(args->shape.width) + cell.x];
    fl_directional_read(args, group, cell, reach, patches);

    const int lengths = reach == FL_CELL_FAR ? 2 : 1;
    FL_GROUP_FOR_GRID (group, is_far, lengths, direction, FL_CELL_DIRECTIONS)
        findings->scores[is_far][direction] =
            fl_directional_score(patches, reach, direction * FL_HEADINGS_PER_DIRECTION,
                                 is_far ? FL_CELL_FAR : FL_CELL_NEAR, level);
    FL_GROUP_BARRIER();

    const int heading = fl_directional_heading(findings, reach);
    if (heading < 0)
        return;
    FL_GROUP_FOR_GRID (group, behind, 2, pixel, FL_CELL_PIXELS) {
        if (fl_directional_defect(args, left, top, pixel) >= 0)
            findings->crossings[behind][pixel] =
                fl_directional_follow(patches, reach, pixel, heading, behind ? -1 : 1);
    }
    FL_GROUP_BARRIER();

    FL_GROUP_FOR (group, pixel, FL_CELL_PIXELS) {
        const int index = fl_directional_defect(args, left, top, pixel);
        if (index >= 0)
            fl_directional_join(patches, reach, pixel, heading, findings->crossings[0][pixel],
                                findings->crossings[1][pixel], args->plane + index);
    }
}

FL_INLINE void fl_directional_near(const struct fl_directional_args *args, struct fl_group group,
                                   struct fl_directional_near_scratch *scratch)
{
    fl_directional_repair(args, group, FL_CELL_NEAR, scratch->patches, &scratch->findings);
}

FL_INLINE void fl_directional_far(const struct fl_directional_args *args, struct fl_group group,
                                  struct fl_directional_far_scratch *scratch)
{
    fl_directional_repair(args, group, FL_CELL_FAR, scratch->patches, &scratch->findings);
}

#endif
