#include <lz4.h>
#include <string.h>

#include "proto/codec/framing.h"
#include "proto/codec/shuffle.h"

const char *const fl_codec_names[] = {"none", "bslz4", "lz4", NULL};

enum {
    /* As far as LZ4 looks back, so larger blocks gain little and leave a reader less to share. */
    LZ4_BLOCK_BYTES = FL_SLICE_STEP_BYTES,
};

size_t fl_encode_bound(size_t plain_bytes)
{
    /* LZ4 adds at most a byte in 255 and 16 a block; a full block has over half the usual size. */
    const size_t blocks = plain_bytes / (FL_USUAL_BLOCK_BYTES / 2) + 1;
    return FL_PREAMBLE_BYTES + plain_bytes + plain_bytes / 255 + blocks * (16 + FL_LENGTH_FIELD);
}

static char *put_number(char *at, uint64_t value, int bytes)
{
    while (bytes--)
        *at++ = (char)(value >> 8 * bytes);
    return at;
}

static char *put_bslz4(char *at, const char *plain, size_t plain_bytes, size_t element_bytes)
{
    const struct fl_shuffler *shuffler = fl_shuffler_available(0);
    const size_t block_bytes = fl_shuffled_bytes(FL_USUAL_BLOCK_BYTES, element_bytes);
    const size_t shuffled = fl_shuffled_bytes(plain_bytes, element_bytes);
    _Alignas(64) char planes[FL_USUAL_BLOCK_BYTES];

    for (size_t done = 0; done < shuffled; done += block_bytes) {
        const int bytes = (int)FL_MIN(block_bytes, shuffled - done);
        shuffler->shuffle(planes, plain + done, bytes, element_bytes);
        const int length =
            LZ4_compress_default(planes, at + FL_LENGTH_FIELD, bytes, LZ4_COMPRESSBOUND(bytes));
        at = put_number(at, length, FL_LENGTH_FIELD) + length;
    }
    return mempcpy(at, plain + shuffled, plain_bytes - shuffled);
}

static char *put_lz4(char *at, const char *plain, size_t plain_bytes)
{
    for (size_t done = 0; done < plain_bytes; done += LZ4_BLOCK_BYTES) {
        const int bytes = (int)FL_MIN((size_t)LZ4_BLOCK_BYTES, plain_bytes - done);
        /* A block of its plain size is taken for plain, so one that does not shrink has to be. */
        int length = LZ4_compress_default(plain + done, at + FL_LENGTH_FIELD, bytes, bytes - 1);
        if (length == 0) {
            memcpy(at + FL_LENGTH_FIELD, plain + done, bytes);
            length = bytes;
        }
        at = put_number(at, length, FL_LENGTH_FIELD) + length;
    }
    return at;
}

size_t fl_encode_preamble(enum fl_codec codec, void *out, size_t plain_bytes, size_t element_bytes)
{
    const size_t block_bytes = codec == FL_CODEC_BSLZ4
                                   ? fl_shuffled_bytes(FL_USUAL_BLOCK_BYTES, element_bytes)
                                   : LZ4_BLOCK_BYTES;
    put_number(put_number(out, plain_bytes, FL_TOTAL_FIELD), block_bytes, FL_LENGTH_FIELD);
    return FL_PREAMBLE_BYTES;
}

size_t fl_encode_slice(enum fl_codec codec, void *out, const void *plain, size_t plain_bytes,
                       size_t element_bytes)
{
    const char *end = codec == FL_CODEC_BSLZ4 ? put_bslz4(out, plain, plain_bytes, element_bytes)
                                              : put_lz4(out, plain, plain_bytes);
    return (size_t)(end - (char *)out);
}

size_t fl_encode(enum fl_codec codec, void *out, const void *plain, size_t plain_bytes,
                 size_t element_bytes)
{
    const size_t preamble = fl_encode_preamble(codec, out, plain_bytes, element_bytes);
    return preamble +
           fl_encode_slice(codec, (char *)out + preamble, plain, plain_bytes, element_bytes);
}
