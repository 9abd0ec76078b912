/* Where the pixels of a picture lie in the frame that it was made of. */
#ifndef FL_BASE_AFFINE_H
#define FL_BASE_AFFINE_H

#include <stdbool.h>

/* In pixels, from the outer corner of the first one. */
struct fl_spot {
    double x, y;
};

/* The picture's spot (x, y) is the frame's `origin` + x `along` + y `down`. All zero if no such
 * rule holds. */
struct fl_affine {
    struct fl_spot origin, along, down;
};

#define FL_AFFINE_IDENTITY ((struct fl_affine){{0, 0}, {1, 0}, {0, 1}})

/* The area of one of the picture's pixels, which is negative if it is mirrored. */
static inline double fl_affine_area(struct fl_affine view)
{
    return view.along.x * view.down.y - view.along.y * view.down.x;
}

static inline struct fl_spot fl_affine_spot(struct fl_affine view, double x, double y)
{
    return (struct fl_spot){view.origin.x + x * view.along.x + y * view.down.x,
                            view.origin.y + x * view.along.y + y * view.down.y};
}

/* The view of a picture that was made, as `then` says, of one with the view `first`. */
static inline struct fl_affine fl_affine_join(struct fl_affine first, struct fl_affine then)
{
    const struct fl_affine steps = {{0, 0}, first.along, first.down};
    return (struct fl_affine){fl_affine_spot(first, then.origin.x, then.origin.y),
                              fl_affine_spot(steps, then.along.x, then.along.y),
                              fl_affine_spot(steps, then.down.x, then.down.y)};
}

static inline bool fl_affine_equal(struct fl_affine a, struct fl_affine b)
{
    return a.origin.x == b.origin.x && a.origin.y == b.origin.y && a.along.x == b.along.x &&
           a.along.y == b.along.y && a.down.x == b.down.x && a.down.y == b.down.y;
}

#endif
