/* What the encoder and the decoder agree on. */
#ifndef FL_PROTO_CODEC_FRAMING_H
#define FL_PROTO_CODEC_FRAMING_H

#include "base/common.h"
#include "proto/codec/codec.h"

enum {
    /* The whole's size in 8 bytes and a block's in 4, and before each block its compressed size.
     * All are big-endian. */
    FL_TOTAL_FIELD = 8,
    FL_LENGTH_FIELD = 4,
    FL_PREAMBLE_BYTES = FL_TOTAL_FIELD + FL_LENGTH_FIELD,

    /* Some readers assume it, whatever the preamble says. */
    FL_USUAL_BLOCK_BYTES = 8192,
};

/* Elements are shuffled in eights. Those left over at the end are stored as they are. */
static inline size_t fl_shuffled_bytes(size_t plain_bytes, size_t element_bytes)
{
    return plain_bytes - plain_bytes % (8 * element_bytes);
}

#endif
