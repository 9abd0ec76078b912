/* The parts of a dark's or a flat's frames in which their noise is measured: 4 x 4 patches, spread
 * evenly, that are kept side by side as one image of floats for each of the first frames. Along a
 * side that is too short to leave room between them, they are the whole side. */
#ifndef FL_BASE_PATCHES_H
#define FL_BASE_PATCHES_H

#include "base/common.h"
#include "base/geometry.h"

enum {
    FL_PATCH_SIDE = 64,
    FL_PATCHES_A_SIDE = 4,
    FL_PATCHES_SIDE = FL_PATCH_SIDE * FL_PATCHES_A_SIDE,
    FL_PATCH_FRAMES = 16,
};

/* Macros, since the GPU uses them too. `side` is the frame's width or height. */
#define FL_PATCHES_LENGTH(side) FL_MIN(side, FL_PATCHES_SIDE)
#define FL_PATCH_STRIDE(side) FL_MAX((side) / FL_PATCHES_A_SIDE, FL_PATCH_SIDE)
#define FL_PATCH_MARGIN(side) ((FL_PATCH_STRIDE(side) - FL_PATCH_SIDE) / 2)
#define FL_PATCH_OFFSET(position, side) ((position) % FL_PATCH_STRIDE(side) - FL_PATCH_MARGIN(side))

/* From a column or row of the patches' image to the frame's. */
#define FL_PATCHES_TO_FRAME(index, side)                                       \
    ((index) / FL_PATCH_SIDE * FL_PATCH_STRIDE(side) + FL_PATCH_MARGIN(side) + \
     (index) % FL_PATCH_SIDE)

/* The other way; -1 outside the patches. */
#define FL_FRAME_TO_PATCHES(position, side)                                                     \
    ((position) / FL_PATCH_STRIDE(side) < FL_PATCHES_A_SIDE &&                                  \
             (unsigned)FL_PATCH_OFFSET(position, side) < FL_PATCH_SIDE                          \
         ? (position) / FL_PATCH_STRIDE(side) * FL_PATCH_SIDE + FL_PATCH_OFFSET(position, side) \
         : -1)

#define FL_PATCHES_PIXELS(shape) \
    ((size_t)FL_PATCHES_LENGTH((shape).width) * FL_PATCHES_LENGTH((shape).height))

#endif
