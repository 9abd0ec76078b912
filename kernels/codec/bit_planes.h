/* Bitshuffle's transform, for a warp. A lane takes a column: one byte of every plane, which holds
 * eight elements. Elements start at a multiple of eight from an aligned address. */
#ifndef FL_KERNELS_CODEC_BIT_PLANES_H
#define FL_KERNELS_CODEC_BIT_PLANES_H

#include "kernels/codec/warp.h"

/* Bit b of byte k changes places with bit k of byte b. */
FL_WARP_INLINE uint64_t fl_transpose_bits(uint64_t bits)
{
    uint32_t halves[2] = {(uint32_t)bits, (uint32_t)(bits >> 32)};
    FL_WARP_UNROLL
    for (int i = 0; i < 2; i++) {
        uint32_t differing = (halves[i] ^ halves[i] >> 7) & 0x00AA00AA;
        halves[i] ^= differing ^ differing << 7;
        differing = (halves[i] ^ halves[i] >> 14) & 0x0000CCCC;
        halves[i] ^= differing ^ differing << 14;
    }
    const uint32_t differing = (halves[0] ^ halves[1] << 4) & 0xF0F0F0F0;
    return (uint64_t)(halves[1] ^ differing >> 4) << 32 | (halves[0] ^ differing);
}

/* The same byte of a column's eight elements, from its eight planes. */
FL_WARP_INLINE uint64_t fl_read_planes(const uint8_t *planes, uint32_t columns)
{
    uint64_t bits = 0;
    FL_WARP_UNROLL
    for (uint32_t bit = 0, at = 0; bit < 8; bit++, at += columns)
        bits |= (uint64_t)planes[at] << 8 * bit;
    return fl_transpose_bits(bits);
}

/* `size` is a constant: 1, 2 or 4. */
FL_WARP_INLINE void fl_unshuffle_usual(uint8_t *elements, const uint8_t *planes, uint32_t columns,
                                       uint32_t size)
{
    FL_WARP_FOR (column, columns) {
        struct fl_vector vectors[2] = {{{0, 0}}, {{0, 0}}};
        FL_WARP_UNROLL
        for (uint32_t byte = 0; byte < size; byte++) {
            const uint64_t bytes = fl_read_planes(planes + (8 * byte * columns + column), columns);
            FL_WARP_UNROLL
            for (uint32_t i = 0, at = byte; i < 8; i++, at += size)
                vectors[at / 16].halves[at / 8 % 2] |= (bytes >> 8 * i & 255) << 8 * (at % 8);
        }
        uint8_t *to = elements + (size_t)column * 8 * size;
        if (size == 1)
            FL_STORE(uint64_t, to, vectors[0].halves);
        FL_WARP_UNROLL
        for (size_t i = 0; i < size / 2; i++)
            FL_STORE(struct fl_vector, to + 16 * i, &vectors[i]);
    }
}

FL_WARP_INLINE void fl_unshuffle_any(uint8_t *elements, const uint8_t *planes, uint32_t columns,
                                     uint32_t size)
{
    FL_WARP_FOR (index, columns * size) {
        const uint32_t column = index / size, byte = index % size;
        const uint64_t bytes = fl_read_planes(planes + (8 * byte * columns + column), columns);
        FL_WARP_UNROLL
        for (uint32_t i = 0; i < 8; i++)
            elements[(8 * column + i) * size + byte] = (uint8_t)(bytes >> 8 * i);
    }
}

FL_WARP_INLINE void fl_warp_unshuffle(uint8_t *elements, const uint8_t *planes, uint32_t bytes,
                                      uint32_t size)
{
    if (size == 1)
        fl_unshuffle_usual(elements, planes, bytes / 8, 1);
    else if (size == 2)
        fl_unshuffle_usual(elements, planes, bytes / 16, 2);
    else if (size == 4)
        fl_unshuffle_usual(elements, planes, bytes / 32, 4);
    else
        fl_unshuffle_any(elements, planes, bytes / (8 * size), size);
}

/* `size` is a constant: 1, 2 or 4. */
FL_WARP_INLINE void fl_shuffle_usual(uint8_t *planes, const uint8_t *elements, uint32_t columns,
                                     uint32_t size)
{
    FL_WARP_FOR (column, columns) {
        const uint8_t *from = elements + (size_t)column * 8 * size;
        struct fl_vector vectors[2];
        if (size == 1)
            FL_LOAD(uint64_t, vectors[0].halves, from);
        FL_WARP_UNROLL
        for (size_t i = 0; i < size / 2; i++)
            FL_LOAD(struct fl_vector, &vectors[i], from + 16 * i);
        FL_WARP_UNROLL
        for (uint32_t byte = 0; byte < size; byte++) {
            uint64_t bytes = 0;
            FL_WARP_UNROLL
            for (uint32_t i = 0, at = byte; i < 8; i++, at += size)
                bytes |= (vectors[at / 16].halves[at / 8 % 2] >> 8 * (at % 8) & 255) << 8 * i;
            const uint64_t bits = fl_transpose_bits(bytes);
            FL_WARP_UNROLL
            for (uint32_t bit = 0; bit < 8; bit++)
                planes[(8 * byte + bit) * columns + column] = (uint8_t)(bits >> 8 * bit);
        }
    }
}

FL_WARP_INLINE void fl_warp_shuffle(uint8_t *planes, const uint8_t *elements, uint32_t bytes,
                                    uint32_t size)
{
    if (size == 1)
        fl_shuffle_usual(planes, elements, bytes / 8, 1);
    else if (size == 2)
        fl_shuffle_usual(planes, elements, bytes / 16, 2);
    else
        fl_shuffle_usual(planes, elements, bytes / 32, 4);
}

#endif
