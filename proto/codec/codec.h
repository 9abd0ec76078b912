/* Lossless compression of pixels, in the framings that detectors and HDF5 files use. No threads of
 * its own, and any may call. docs/reference/protocol.md has the bytes. */
#ifndef FL_PROTO_CODEC_CODEC_H
#define FL_PROTO_CODEC_CODEC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum fl_codec {
    FL_CODEC_NONE,
    FL_CODEC_BSLZ4, /* bitshuffle and LZ4, as a chunk of HDF5's filter 32008 */
    FL_CODEC_LZ4,   /* as a chunk of HDF5's filter 32004 */
    /* These two are only read. */
    FL_CODEC_BSLZ4_BARE, /* without the 12 bytes that give the sizes */
    FL_CODEC_LZ4_BARE,   /* a single LZ4 block */
};

static inline bool fl_codec_shuffles(enum fl_codec codec)
{
    return codec == FL_CODEC_BSLZ4 || codec == FL_CODEC_BSLZ4_BARE;
}

/* Of those that can be written, indexed by codec and terminated by NULL. */
extern const char *const fl_codec_names[FL_CODEC_LZ4 + 2];

enum {
    FL_MAX_ELEMENT_BYTES = 64
};

/* The room that fl_encode() needs. */
size_t fl_encode_bound(size_t plain_bytes);
/* Compresses elements of `element_bytes` with FL_CODEC_BSLZ4 or FL_CODEC_LZ4. Returns the size. */
size_t fl_encode(enum fl_codec codec, void *out, const void *plain, size_t plain_bytes,
                 size_t element_bytes);

/* The same in steps, for threads that share a frame: the preamble, and then the blocks of each
 * slice. All slices but the last are multiples of this, which needs elements of 1, 2, 4 or 8. */
enum {
    FL_SLICE_STEP_BYTES = 64 << 10
};
size_t fl_encode_preamble(enum fl_codec codec, void *out, size_t plain_bytes, size_t element_bytes);
size_t fl_encode_slice(enum fl_codec codec, void *out, const void *plain, size_t plain_bytes,
                       size_t element_bytes);

/* Whether compressed data starts with the sizes, which the bare framings lack. */
bool fl_has_preamble(const void *data, size_t bytes, size_t plain_bytes);

/* Pixels as they came, with what the message around them says. Nothing need be aligned. */
struct fl_packed {
    enum fl_codec codec;
    const void *data;
    size_t bytes;
    size_t plain_bytes, element_bytes;
    bool padded; /* bytes of no meaning may follow the last block */
};

/* Writes exactly `plain_bytes`. Returns 0, -EINVAL for damage, or -ENOMEM. LZ4 has no checksum, so
 * damage shows only where it breaks the structure. */
int fl_decode(const struct fl_packed *packed, void *plain, struct fl_error *error);

/* The same in steps, for threads that share a frame: blocks that follow each other. */
struct fl_blocks {
    enum fl_codec codec;
    size_t element_bytes, block_bytes;
    bool padded;
    const uint8_t *at, *end;
    size_t first, last;       /* the plain bytes that they hold */
    size_t count, most_bytes; /* of the whole frame: its blocks, and the longest as it came */
};

struct fl_block {
    const uint8_t *data;
    size_t bytes, plain_bytes;
    bool is_plain; /* neither compressed nor shuffled */
};

/* Checks the sizes and every block's length, without decoding any. Returns 0 or -EINVAL. */
int fl_blocks_open(struct fl_blocks *blocks, const struct fl_packed *packed,
                   struct fl_error *error);
/* Takes one off the front. Returns false if there is none, or the data ends before it does. */
bool fl_blocks_next(struct fl_blocks *blocks, struct fl_block *block);
/* Takes at least `plain_bytes` off the front, or all that is left. */
struct fl_blocks fl_blocks_take(struct fl_blocks *blocks, size_t plain_bytes);
/* `plain` is the start of the whole frame. Returns like fl_decode(). */
int fl_blocks_decode(struct fl_blocks blocks, void *plain, struct fl_error *error);

#endif
