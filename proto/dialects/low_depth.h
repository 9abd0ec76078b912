/* slsReceiver's pixels of 4, 8 and 12 bits. All ones is a count that they really reach, so they are
 * widened to a type whose all ones can stand for the padding of a lost packet. */
#ifndef FL_PROTO_DIALECTS_LOW_DEPTH_H
#define FL_PROTO_DIALECTS_LOW_DEPTH_H

#include "base/dtype.h"
#include "base/geometry.h"

struct fl_low_depth {
    int bits; /* 0 if the pixels are of the header's type */
    bool is_padded;
    /* Padding comes in aligned pieces of this size. With 0, it is every pixel of all ones. */
    size_t packet_bytes;
};

enum fl_dtype fl_low_depth_dtype(int bits);

/* Widens `count` pixels, from number `first` on, out of a frame's `packed` bytes. */
void fl_low_depth_widen(void *out, struct fl_low_depth depth, const uint8_t *packed, size_t first,
                        size_t count);

bool fl_is_padding(const uint8_t *bytes, size_t count);

#endif
