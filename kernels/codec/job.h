/* Compression on the device, as plain data. A warp takes one block of a frame. */
#ifndef FL_KERNELS_CODEC_JOB_H
#define FL_KERNELS_CODEC_JOB_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/common.h"

#ifdef __CUDACC__
#define FL_CODEC_INLINE static inline __host__ __device__
#else
#define FL_CODEC_INLINE static inline
#endif

enum {
    /* Every address in a job is a multiple of this, and memory can be read up to the next. */
    FL_CODEC_ALIGNMENT = 16,
    /* The least that a device gives a warp of its fast memory. */
    FL_CODEC_SHARED_BYTES = 48 << 10,
    /* Offsets have 32 bits. */
    FL_CODEC_MAX_BYTES = 1 << 30,
    FL_ENCODED_BLOCK_BYTES = 8192,
};

/* No sound LZ4 block of so many plain bytes is longer. */
#define FL_LZ4_BOUND(plain_bytes) ((plain_bytes) + (plain_bytes) / 255 + 16)

struct __attribute__((aligned(FL_CODEC_ALIGNMENT))) fl_coded_block {
    uint32_t at, bytes; /* in `packed` */
    uint32_t first;     /* in `plain` */
    uint32_t plain_bytes : 31, is_plain : 1;
};

/* The blocks' places are trusted, and their bytes are not. */
struct fl_decode_job {
    const uint8_t *packed;
    const struct fl_coded_block *blocks;
    uint32_t count;
    uint32_t most_bytes, most_plain_bytes; /* of any block */
    uint32_t element_bytes;                /* 0 if the bits are not shuffled */
    bool padded;                           /* a block may go on after its last literals */
    uint8_t *plain;
    uint8_t
        *scratch; /* fl_decode_work_bytes() for each block, or NULL if the fast memory has that */
    uint32_t *refused; /* set to 1 if a block breaks a rule of LZ4; `plain` is then undefined */

    /* What is done to the pixels afterwards. */
    uint32_t pixels, pixel_bytes;
    bool swapped;        /* they are big-endian */
    const uint8_t *mask; /* a bit a pixel, or NULL. Any other pixel of all ones is lowered by 1 */
    bool fills_masked;   /* with all ones */
};

/* A block's compressed bytes are copied with the rest of their first and last 16. */
FL_CODEC_INLINE size_t fl_decode_staging_bytes(const struct fl_decode_job *job)
{
    return FL_ROUND_UP((size_t)job->most_bytes, FL_CODEC_ALIGNMENT) + FL_CODEC_ALIGNMENT;
}

FL_CODEC_INLINE size_t fl_decode_work_bytes(const struct fl_decode_job *job)
{
    return fl_decode_staging_bytes(job) +
           FL_ROUND_UP((size_t)job->most_plain_bytes, FL_CODEC_ALIGNMENT);
}

/* A stream that the device has written. */
struct fl_encoded {
    uint64_t bytes;
    uint64_t unused;
    uint8_t data[];
};

/* Writes a chunk of HDF5's filter 32008 if `element_bytes` is 1, 2 or 4, and of 32004 if it is 0.
 */
struct fl_encode_job {
    const uint8_t *plain;
    uint32_t plain_bytes, element_bytes;
    /* Both have fl_encode_room(). Only what the stream needs is written of `out`, which may thus be
     * host memory. */
    uint8_t *scratch;
    struct fl_encoded *out;
};

enum {
    /* Of `scratch`, for a block with its length before it. All lengths follow the last block. */
    FL_ENCODED_STRIDE = FL_ROUND_UP(4 + FL_LZ4_BOUND(FL_ENCODED_BLOCK_BYTES), FL_CODEC_ALIGNMENT),
};

FL_CODEC_INLINE uint32_t fl_encode_blocks(size_t plain_bytes)
{
    return (uint32_t)FL_DIVIDE_UP(plain_bytes, FL_ENCODED_BLOCK_BYTES);
}

FL_CODEC_INLINE size_t fl_encode_room(size_t plain_bytes)
{
    const size_t blocks = fl_encode_blocks(plain_bytes);
    return FL_ROUND_UP(blocks * (FL_ENCODED_STRIDE + sizeof(uint32_t)) + 32, 256);
}

/* The GPU's code with a warp of one lane, for devices that are none. It gives the same bytes. */
void fl_serial_decode(const struct fl_decode_job *job);
void fl_serial_encode(const struct fl_encode_job *job);

#endif
