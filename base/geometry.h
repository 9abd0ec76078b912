/* Sizes and places, in pixels. x runs along a row, y down the rows, both from 0. */
#ifndef FL_BASE_GEOMETRY_H
#define FL_BASE_GEOMETRY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    FL_MAX_SIDE = 16384
};

struct fl_shape {
    int32_t width, height;
};

struct fl_rect {
    int32_t x, y, width, height;
};

/* Messages give a shape in words, since files and senders disagree on which side comes first. */
#define FL_SHAPE_FORMAT "%d x %d (width x height)"
#define FL_SHAPE_ARGS(shape) (shape).width, (shape).height

static inline size_t fl_shape_pixels(struct fl_shape shape)
{
    return (size_t)shape.width * (size_t)shape.height;
}

static inline bool fl_shape_equal(struct fl_shape a, struct fl_shape b)
{
    return a.width == b.width && a.height == b.height;
}

#endif
