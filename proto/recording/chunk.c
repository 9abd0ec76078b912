#include "proto/recording/chunk.h"

#include <stdlib.h>
#include <zlib.h>

#include "base/common.h"
#include "proto/codec/codec.h"

enum {
    DEFLATE_LEVEL = 1,
    DEFLATE_MEMORY_LEVEL = 8, /* zlib's default */
    PIECE_BYTES = 32 << 10,
};

/* HDF5's shuffle and deflate: the first bytes of all pixels, then the second, and so on. Noise has
 * no repeats but runs, so the search for others, which takes most of zlib's time, is left out. */
static size_t shuffle_and_deflate(void *out, size_t capacity, const struct fl_recorded_image *image)
{
    const size_t pixels = fl_shape_pixels(image->shape), size = fl_dtype_size(image->dtype);
    z_stream stream = {.next_out = out, .avail_out = capacity};
    if (deflateInit2(&stream, DEFLATE_LEVEL, Z_DEFLATED, MAX_WBITS, DEFLATE_MEMORY_LEVEL, Z_RLE))
        return 0;

    uint8_t piece[PIECE_BYTES];
    for (size_t byte = 0; byte < size; byte++) {
        for (size_t first = 0; first < pixels; first += PIECE_BYTES) {
            const uint8_t *from = (const uint8_t *)image->pixels + first * size + byte;
            const size_t count = FL_MIN(pixels - first, PIECE_BYTES);
            for (size_t i = 0; i < count; i++)
                piece[i] = from[i * size];
            stream.next_in = piece;
            stream.avail_in = count;
            deflate(&stream, Z_NO_FLUSH);
        }
    }
    const bool whole =
        deflate(&stream, Z_FINISH) == Z_STREAM_END && stream.total_in == pixels * size;
    deflateEnd(&stream);
    return whole ? stream.total_out : 0;
}

bool fl_chunk_fill(struct fl_chunk *chunk, const struct fl_recorded_image *image,
                   enum fl_compression compression)
{
    const size_t plain = fl_recorded_image_bytes(image);
    chunk->data = image->pixels;
    chunk->bytes = image->bslz4_bytes ? image->bslz4_bytes : plain;
    if (compression == FL_COMPRESSION_NONE || image->bslz4_bytes)
        return true;

    const bool is_bslz4 = compression == FL_COMPRESSION_BSLZ4;
    const size_t bound = is_bslz4 ? fl_encode_bound(plain) : compressBound(plain);
    if (chunk->capacity < bound) {
        free(chunk->buffer);
        chunk->buffer = malloc(bound);
        chunk->capacity = chunk->buffer ? bound : 0;
    }
    if (!chunk->buffer)
        return false;
    chunk->data = chunk->buffer;
    chunk->bytes = is_bslz4 ? fl_encode(FL_CODEC_BSLZ4, chunk->buffer, image->pixels, plain,
                                        fl_dtype_size(image->dtype))
                            : shuffle_and_deflate(chunk->buffer, bound, image);
    return chunk->bytes > 0;
}

const void *fl_plain_pixels(const struct fl_recorded_image *image, void **decoded)
{
    *decoded = NULL;
    if (!image->bslz4_bytes)
        return image->pixels;
    const struct fl_packed packed = {.codec = FL_CODEC_BSLZ4,
                                     .data = image->pixels,
                                     .bytes = image->bslz4_bytes,
                                     .plain_bytes = fl_recorded_image_bytes(image),
                                     .element_bytes = fl_dtype_size(image->dtype)};
    *decoded = malloc(packed.plain_bytes);
    return *decoded && fl_decode(&packed, *decoded, NULL) >= 0 ? *decoded : NULL;
}

bool fl_chunk_set_filters(hid_t creation, enum fl_compression compression, enum fl_dtype dtype)
{
    /* The version of bitshuffle whose chunks these are, and 0 for its usual block. */
    const unsigned parameters[] = {0, 4, fl_dtype_size(dtype), 0, FL_HDF5_BITSHUFFLE_LZ4};
    if (compression == FL_COMPRESSION_BSLZ4)
        return H5Pset_filter(creation, FL_HDF5_BITSHUFFLE, H5Z_FLAG_OPTIONAL, FL_COUNT(parameters),
                             parameters) >= 0;
    return compression == FL_COMPRESSION_NONE ||
           (H5Pset_shuffle(creation) >= 0 && H5Pset_deflate(creation, DEFLATE_LEVEL) >= 0);
}
