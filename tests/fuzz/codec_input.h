/* What an input of the codec's fuzz target means: its first bytes choose a framing and sizes. */
#ifndef FL_TESTS_FUZZ_CODEC_INPUT_H
#define FL_TESTS_FUZZ_CODEC_INPUT_H

#include "proto/codec/codec.h"

enum {
    FUZZED_HEAD_BYTES = 4
};

/* `size` is more than the head. */
static inline struct fl_packed fuzzed_frame(const uint8_t *data, size_t size)
{
    return (struct fl_packed){
        .codec = data[0] % (FL_CODEC_LZ4_BARE + 1),
        .padded = data[0] & 0x80,
        .element_bytes = data[1],
        .plain_bytes = 1 + (data[2] << 8 | data[3]),
        .data = data + FUZZED_HEAD_BYTES,
        .bytes = size - FUZZED_HEAD_BYTES,
    };
}

#endif
