/* The pixels that a detector has told us not to use. The detector gives them all ones, but also any
 * other pixel whose counter overflowed. With the mask, the two can be told apart. */
#ifndef FL_PROTO_DIALECTS_MASK_H
#define FL_PROTO_DIALECTS_MASK_H

#include "base/blob.h"
#include "base/geometry.h"
#include "proto/codec/codec.h"

/* Starts zeroed, which is no mask. */
struct fl_mask {
    struct fl_shape shape;
    struct fl_blob *words; /* as they came, 32 bits a pixel */
    uint64_t *bits;        /* one a pixel */
    size_t count;          /* of those that are set */
    bool enabled;          /* else a masked pixel keeps its count, if it has one */
};

/* Replaces the mask by one of 32 bits a pixel; after a failure there is none. */
int fl_mask_read(struct fl_mask *mask, struct fl_shape shape, struct fl_packed words,
                 struct fl_error *error);
void fl_mask_clear(struct fl_mask *mask);

/* Of the pixels from `first` to before `last`, gives those that are masked all ones, and takes 1
 * from any other that has them. `swapped` tells that they are big-endian. */
void fl_mask_apply(const struct fl_mask *mask, void *pixels, size_t pixel_bytes, bool swapped,
                   size_t first, size_t last);

#endif
