/* The steps of a job, each for one block or a few pixels. */
#ifndef FL_KERNELS_CODEC_STEPS_H
#define FL_KERNELS_CODEC_STEPS_H

#include "kernels/codec/bit_planes.h"
#include "kernels/codec/lz4_block.h"

enum {
    FL_ENCODE_WORK_BYTES = FL_ENCODED_BLOCK_BYTES + FL_LZ4_TABLE_BYTES,
    /* The whole's size in 8 bytes and a block's in 4. */
    FL_ENCODED_PREAMBLE_BYTES = 12,
};

/* `work` has fl_decode_work_bytes(). The compressed bytes are read once, so they can stay in host
 * memory: blocks are then decoded while others cross the link. */
FL_WARP_INLINE void fl_decode_block(const struct fl_decode_job *job, uint32_t index, uint8_t *work)
{
    struct fl_coded_block block;
    FL_LOAD(struct fl_coded_block, &block, job->blocks + index);
    const uint32_t skew = block.at % FL_CODEC_ALIGNMENT;
    uint8_t *decoded = work + fl_decode_staging_bytes(job), *plain = job->plain + block.first;
    fl_warp_copy_vectors(work, job->packed + (block.at - skew), skew + block.bytes);
    fl_warp_sync();

    if (!block.is_plain &&
        !fl_lz4_decode(decoded, block.plain_bytes, work + skew, block.bytes, job->padded))
        *job->refused = 1;
    else if (!block.is_plain && job->element_bytes)
        fl_warp_unshuffle(plain, decoded, block.plain_bytes, job->element_bytes);
    else
        fl_warp_copy(plain, block.is_plain ? work + skew : decoded, block.plain_bytes);
}

FL_WARP_INLINE uint32_t fl_amend_pixel(const struct fl_decode_job *job, uint32_t pixel, bool masked,
                                       uint32_t size)
{
    const uint32_t ones = ~0U >> (32 - 8 * size);
    if (job->swapped)
        pixel = (pixel << 24 | (pixel & 0xff00) << 8 | (pixel >> 8 & 0xff00) | pixel >> 24) >>
                (32 - 8 * size);
    if (masked)
        return job->fills_masked ? ones : pixel;
    return pixel - (job->mask && pixel == ones);
}

/* `size` is a constant. */
FL_WARP_INLINE void fl_amend_usual(const struct fl_decode_job *job, uint32_t index, uint32_t size)
{
    const uint32_t count = 16 / size, first = index * count;
    uint32_t masked = job->mask ? job->mask[first / 8] >> first % 8 : 0;
    if (job->mask && count > 8)
        masked |= (uint32_t)job->mask[first / 8 + 1] << 8;

    struct fl_vector old, amended = {{0, 0}};
    FL_LOAD(struct fl_vector, &old, job->plain + 16 * (size_t)index);
    FL_WARP_UNROLL
    for (uint32_t i = 0, at = 0; i < count; i++, at += size) {
        const uint32_t pixel =
            (uint32_t)(old.halves[at / 8] >> 8 * (at % 8)) & ~0U >> (32 - 8 * size);
        const uint32_t value = fl_amend_pixel(job, pixel, masked >> i & 1, size);
        /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it misses the cast */
        amended.halves[at / 8] |= (uint64_t)value << 8 * (at % 8);
    }
    if (amended.halves[0] != old.halves[0] || amended.halves[1] != old.halves[1])
        FL_STORE(struct fl_vector, job->plain + 16 * (size_t)index, &amended);
}

/* How many vectors of decoded pixels have to be swapped or masked. */
FL_CODEC_INLINE uint32_t fl_vectors_to_amend(const struct fl_decode_job *job)
{
    return job->swapped || job->mask ? FL_DIVIDE_UP(job->pixels * job->pixel_bytes, 16) : 0;
}

/* One lane's. */
FL_WARP_INLINE void fl_amend_vector(const struct fl_decode_job *job, uint32_t index)
{
    if (job->pixel_bytes == 1)
        fl_amend_usual(job, index, 1);
    else if (job->pixel_bytes == 2)
        fl_amend_usual(job, index, 2);
    else
        fl_amend_usual(job, index, 4);
}

FL_WARP_INLINE void fl_write_big_endian(uint8_t *to, uint64_t value, uint32_t bytes)
{
    FL_WARP_FOR (i, bytes)
        to[i] = (uint8_t)(value >> 8 * (bytes - 1 - i));
}

FL_WARP_INLINE uint32_t *fl_encoded_lengths(const struct fl_encode_job *job)
{
    const size_t blocks = fl_encode_blocks(job->plain_bytes);
    return (uint32_t *)(job->scratch + blocks * FL_ENCODED_STRIDE);
}

/* Into the scratch, since its place in the stream depends on the blocks before it. `work` has
 * FL_ENCODE_WORK_BYTES. */
FL_WARP_INLINE void fl_encode_block(const struct fl_encode_job *job, uint32_t index, uint8_t *work)
{
    const uint32_t first = index * FL_ENCODED_BLOCK_BYTES, size = job->element_bytes;
    const uint32_t all = FL_MIN(job->plain_bytes - first, (uint32_t)FL_ENCODED_BLOCK_BYTES);
    /* Elements are shuffled in eights, and those left over follow as they are. */
    const uint32_t bytes = size ? all - all % (8 * size) : all;
    const uint8_t *plain = job->plain + first;
    uint8_t *out = job->scratch + (size_t)index * FL_ENCODED_STRIDE;

    uint32_t length = 0;
    if (bytes) {
        if (size) {
            fl_warp_shuffle(work, plain, bytes, size);
        } else {
            fl_warp_copy_vectors(work, plain, bytes / 16 * 16);
            fl_warp_copy(work + bytes / 16 * 16, plain + bytes / 16 * 16, bytes % 16);
        }
        length = fl_lz4_encode(out + 4, work, bytes, (uint16_t *)(work + FL_ENCODED_BLOCK_BYTES));
        /* Filter 32004 takes a block of its plain size for plain. */
        if (!size && length >= bytes) {
            fl_warp_sync();
            fl_warp_copy(out + 4, work, bytes);
            length = bytes;
        }
        fl_write_big_endian(out, length, 4);
        length += 4;
    }
    fl_warp_copy(out + length, plain + bytes, all - bytes);
    if (FL_LANE == 0)
        fl_encoded_lengths(job)[index] = length + all - bytes;
}

/* Moves a block into the stream, after the `before` bytes of the earlier ones. */
FL_WARP_INLINE void fl_gather_block(const struct fl_encode_job *job, uint32_t index,
                                    uint32_t before)
{
    const uint32_t at = FL_ENCODED_PREAMBLE_BYTES + before, length = fl_encoded_lengths(job)[index];
    if (index == 0) {
        fl_write_big_endian(job->out->data, job->plain_bytes, 8);
        fl_write_big_endian(job->out->data + 8, FL_ENCODED_BLOCK_BYTES, 4);
    }
    fl_warp_copy(job->out->data + at, job->scratch + (size_t)index * FL_ENCODED_STRIDE, length);
    if (index == fl_encode_blocks(job->plain_bytes) - 1 && FL_LANE == 0)
        job->out->bytes = at + length;
}

#endif
