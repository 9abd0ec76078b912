#include <errno.h>
#include <inttypes.h>
#include <lz4.h>
#include <stdlib.h>
#include <string.h>

#include "proto/codec/framing.h"
#include "proto/codec/shuffle.h"

enum {
    MAX_RATIO = 255 /* of LZ4 */
};

static uint64_t number_at(const uint8_t *at, int bytes)
{
    uint64_t value = 0;
    while (bytes--)
        value = value << 8 | *at++;
    return value;
}

bool fl_has_preamble(const void *data, size_t bytes, size_t plain_bytes)
{
    return bytes >= FL_PREAMBLE_BYTES && number_at(data, FL_TOTAL_FIELD) == plain_bytes;
}

bool fl_blocks_next(struct fl_blocks *blocks, struct fl_block *block)
{
    size_t left = (size_t)(blocks->end - blocks->at);
    size_t plain_bytes = FL_MIN(blocks->block_bytes, blocks->last - blocks->first);
    size_t bytes = plain_bytes;
    bool is_plain = true;

    if (blocks->codec == FL_CODEC_LZ4_BARE) {
        bytes = left;
        is_plain = false;
    } else if (blocks->codec == FL_CODEC_LZ4 ||
               (fl_codec_shuffles(blocks->codec) && plain_bytes >= 8 * blocks->element_bytes)) {
        if (left < FL_LENGTH_FIELD)
            return false;
        bytes = number_at(blocks->at, FL_LENGTH_FIELD);
        blocks->at += FL_LENGTH_FIELD;
        left -= FL_LENGTH_FIELD;
        if (fl_codec_shuffles(blocks->codec))
            plain_bytes = fl_shuffled_bytes(plain_bytes, blocks->element_bytes);
        is_plain = blocks->codec == FL_CODEC_LZ4 && bytes == plain_bytes;
    }
    if (bytes > left || plain_bytes == 0)
        return false;

    *block = (struct fl_block){blocks->at, bytes, plain_bytes, is_plain};
    blocks->at += bytes;
    blocks->first += plain_bytes;
    return true;
}

static int read_preamble(struct fl_blocks *blocks, struct fl_error *error)
{
    if (blocks->end - blocks->at < FL_PREAMBLE_BYTES)
        return fl_fail(error, -EINVAL, "the compressed pixels have %td bytes, expected at least %d",
                       blocks->end - blocks->at, FL_PREAMBLE_BYTES);
    const uint64_t total = number_at(blocks->at, FL_TOTAL_FIELD);
    const size_t step = fl_codec_shuffles(blocks->codec) ? 8 * blocks->element_bytes : 1;
    blocks->block_bytes = number_at(blocks->at + FL_TOTAL_FIELD, FL_LENGTH_FIELD);
    blocks->at += FL_PREAMBLE_BYTES;

    if (total != blocks->last)
        return fl_fail(error, -EINVAL,
                       "the compressed pixels claim to hold %" PRIu64
                       " bytes, but shape and type need %zu",
                       total, blocks->last);
    if (blocks->block_bytes == 0 || blocks->block_bytes % step)
        return fl_fail(error, -EINVAL,
                       "the compressed blocks hold %zu bytes, expected a positive multiple of %zu",
                       blocks->block_bytes, step);
    return 0;
}

static int check_lengths(struct fl_blocks *whole, struct fl_error *error)
{
    struct fl_blocks blocks = *whole;
    while (blocks.first < blocks.last) {
        struct fl_block block;
        if (!fl_blocks_next(&blocks, &block))
            return fl_fail(error, -EINVAL, "the compressed pixels end within block %zu",
                           blocks.first / blocks.block_bytes);
        if (!block.is_plain && FL_MAX(block.bytes, block.plain_bytes) > LZ4_MAX_INPUT_SIZE)
            return fl_fail(error, -EINVAL, "a compressed block is larger than LZ4 allows");
        /* So that a few bytes cannot make the caller find room for a large frame. */
        if (block.plain_bytes > MAX_RATIO * block.bytes)
            return fl_fail(error, -EINVAL, "a compressed block of %zu bytes cannot hold %zu",
                           block.bytes, block.plain_bytes);
        whole->count++;
        whole->most_bytes = FL_MAX(whole->most_bytes, block.bytes);
    }
    if (blocks.at != blocks.end && !blocks.padded)
        return fl_fail(error, -EINVAL, "%td bytes follow the compressed pixels' last block",
                       blocks.end - blocks.at);
    return 0;
}

int fl_blocks_open(struct fl_blocks *blocks, const struct fl_packed *packed, struct fl_error *error)
{
    *blocks = (struct fl_blocks){
        .codec = packed->codec,
        .element_bytes = packed->element_bytes,
        .block_bytes = packed->plain_bytes,
        .padded = packed->padded,
        .at = packed->data,
        .end = (const uint8_t *)packed->data + packed->bytes,
        .last = packed->plain_bytes,
    };
    if (fl_codec_shuffles(packed->codec) &&
        (packed->element_bytes == 0 || packed->element_bytes > FL_MAX_ELEMENT_BYTES))
        return fl_fail(error, -EINVAL, "the shuffled elements have %zu bytes, expected 1 to %d",
                       packed->element_bytes, FL_MAX_ELEMENT_BYTES);

    int rc = 0;
    if (packed->codec == FL_CODEC_BSLZ4 || packed->codec == FL_CODEC_LZ4)
        rc = read_preamble(blocks, error);
    else if (packed->codec == FL_CODEC_BSLZ4_BARE)
        blocks->block_bytes = fl_shuffled_bytes(FL_USUAL_BLOCK_BYTES, packed->element_bytes);
    return rc < 0 ? rc : check_lengths(blocks, error);
}

struct fl_blocks fl_blocks_take(struct fl_blocks *blocks, size_t plain_bytes)
{
    struct fl_blocks share = *blocks;
    struct fl_block block;
    while (blocks->first < blocks->last && blocks->first - share.first < plain_bytes)
        fl_blocks_next(blocks, &block);
    share.end = blocks->at;
    share.last = blocks->first;
    return share;
}

static bool inflate(const struct fl_blocks *blocks, const struct fl_block *block, char *out)
{
    const char *data = (const char *)block->data;
    const int bytes = (int)block->bytes, plain_bytes = (int)block->plain_bytes;
    if (blocks->codec == FL_CODEC_LZ4_BARE && blocks->padded)
        return LZ4_decompress_safe_partial(data, out, bytes, plain_bytes, plain_bytes) ==
               plain_bytes;
    return LZ4_decompress_safe(data, out, bytes, plain_bytes) == plain_bytes;
}

/* `planes` has room for a block, or is NULL if they are not shuffled. */
static int decode_through(struct fl_blocks blocks, char *planes, char *plain,
                          struct fl_error *error)
{
    const struct fl_shuffler *shuffler = fl_shuffler_available(0);
    struct fl_block block;
    for (size_t at = blocks.first; fl_blocks_next(&blocks, &block); at = blocks.first) {
        if (block.is_plain)
            memcpy(plain + at, block.data, block.plain_bytes);
        else if (!inflate(&blocks, &block, planes ? planes : plain + at))
            return fl_fail(error, -EINVAL, "compressed block %zu is damaged",
                           at / blocks.block_bytes);
        else if (planes)
            shuffler->unshuffle(plain + at, planes, block.plain_bytes, blocks.element_bytes);
    }
    return 0;
}

int fl_blocks_decode(struct fl_blocks blocks, void *plain, struct fl_error *error)
{
    _Alignas(64) char usual[4 * FL_USUAL_BLOCK_BYTES];
    const size_t room = FL_MIN(blocks.block_bytes, blocks.last - blocks.first);
    if (!fl_codec_shuffles(blocks.codec))
        return decode_through(blocks, NULL, plain, error);
    if (room <= sizeof usual)
        return decode_through(blocks, usual, plain, error);

    char *large = malloc(room);
    const int rc = large ? decode_through(blocks, large, plain, error)
                         : fl_fail(error, -ENOMEM, "no memory for a block of %zu bytes", room);
    free(large);
    return rc;
}

int fl_decode(const struct fl_packed *packed, void *plain, struct fl_error *error)
{
    struct fl_blocks blocks;
    const int rc = fl_blocks_open(&blocks, packed, error);
    return rc < 0 ? rc : fl_blocks_decode(blocks, plain, error);
}

/** reference: protocol Compression
 *
 * Pixels can be compressed without loss in two ways. `bslz4` first sorts the bits of each block
 * into planes (bitshuffle), and suits low counts best. `lz4` compresses the bytes as they are.
 * Neither shrinks noise. Both are framed as in DECTRIS's streams and in HDF5's filters 32008 and
 * 32004, with big-endian integers:
 *
 * | Bytes | Hold |
 * |---|---|
 * | 8 | the plain size of all blocks together |
 * | 4 | the plain size of a block; the last one may be shorter |
 * | 4 + n, for each block | n, and then n bytes in LZ4's block format |
 *
 * In `bslz4` a block holds a multiple of 8 pixels. Up to 7 pixels are left over, and follow the
 * last block as they are. In `lz4`, a block whose n equals its plain size is not compressed.
 *
 * A compressed result says so under the header key `compression`. `libfluorod` decodes it, and so
 * does Python's `Receiver` if `dectris-compression` is installed.
 *
 * An input checks every length before it takes memory for the frame. A frame with a damaged block
 * is rejected with the cause `compression`, and reaches no stage. LZ4 has no checksum, so damage
 * that leaves a block's structure whole goes unnoticed.
 */
