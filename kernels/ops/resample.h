/* Takes each pixel from between four others: see fl_resample_build() in kernels/compiler/moving.h.
 */
#ifndef FL_KERNELS_OPS_RESAMPLE_H
#define FL_KERNELS_OPS_RESAMPLE_H

#include "kernels/ops/voids.h"

#define FL_OPS_resample(POINT, NEAR, WIDE, EACH) EACH(resample, resample)

/* Places are in fixed point, so that the host's marks and the device's pixels agree. */
enum {
    FL_PLACE_BITS = 40
};
#define FL_PLACE_UNIT (INT64_C(1) << FL_PLACE_BITS)

/* One coordinate of the source of pixel (x, y) is origin + x * along + y * down. */
struct fl_coordinate {
    int64_t origin, along, down;
};

struct fl_resample_args {
    const float *from;
    float *to;
    struct fl_void_planes voids;
    uint8_t *to_marks; /* NULL if frames have none of their own */
    struct fl_shape shape;
    struct fl_coordinate x, y;
};

FL_INLINE int64_t fl_coordinate_at(struct fl_coordinate coordinate, int x, int y)
{
    return coordinate.origin + x * coordinate.along + y * coordinate.down;
}

/* The index of the source's nearest pixel, in rows of `pitch`; -1 if that is outside the frame. */
FL_INLINE int fl_resample_nearest(const struct fl_resample_args *args, int x, int y, int pitch)
{
    const int64_t u = (fl_coordinate_at(args->x, x, y) + FL_PLACE_UNIT / 2) >> FL_PLACE_BITS;
    const int64_t v = (fl_coordinate_at(args->y, x, y) + FL_PLACE_UNIT / 2) >> FL_PLACE_BITS;
    const bool inside = u >= 0 && v >= 0 && u < args->shape.width && v < args->shape.height;
    return inside ? (int)(v * pitch + u) : -1;
}

FL_INLINE float fl_place_part(int64_t place)
{
    return (float)(int32_t)(place >> (FL_PLACE_BITS - 24) & 0xffffff) * 0x1p-24F;
}

/* A pixel is void if the nearest one is, so voids neither grow nor shrink. */
FL_INLINE void fl_resample(const struct fl_resample_args *args, int x, int y)
{
    const int pitch = FL_PITCH(args->shape.width), nearest = fl_resample_nearest(args, x, y, pitch);
    const int marks = nearest < 0 ? FL_MARK_MASKED : fl_void_at(args->voids, nearest);
    if (args->to_marks)
        args->to_marks[y * pitch + x] = marks & FL_MARKS_SCANNED;
    if (marks) {
        args->to[y * pitch + x] = 0;
        return;
    }

    const int64_t u = fl_coordinate_at(args->x, x, y), v = fl_coordinate_at(args->y, x, y);
    const float right = fl_place_part(u), down = fl_place_part(v);
    double sum = 0, weights = 0;
    FL_UNROLL
    for (int i = 0; i < 4; i++) {
        const int column = FL_CLAMP((int)(u >> FL_PLACE_BITS) + i % 2, 0, args->shape.width - 1);
        const int row = FL_CLAMP((int)(v >> FL_PLACE_BITS) + i / 2, 0, args->shape.height - 1);
        const double weight = (i % 2 ? right : 1 - right) * (i / 2 ? down : 1 - down);
        if (!fl_void_at(args->voids, row * pitch + column)) {
            sum += weight * args->from[row * pitch + column];
            weights += weight;
        }
    }
    args->to[y * pitch + x] = (float)(sum / weights);
}

#endif
