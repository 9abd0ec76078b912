#include "proto/dialects/low_depth.h"

#include <string.h>

#include "base/common.h"

enum fl_dtype fl_low_depth_dtype(int bits)
{
    return bits == 4 ? FL_UINT8 : FL_UINT16;
}

bool fl_is_padding(const uint8_t *bytes, size_t count)
{
    return bytes[0] == 0xff && memcmp(bytes, bytes + 1, count - 1) == 0;
}

/* The orders are those of the package's own viewer. */
static unsigned pixel_at(const uint8_t *packed, size_t index, int bits)
{
    if (bits == 4)
        return index % 2 ? packed[index / 2] & 15U : packed[index / 2] >> 4U;
    if (bits == 8)
        return packed[index];
    const uint8_t *at = packed + index * 3 / 2;
    return (at[0] | (unsigned)at[1] << 8) >> (index % 2 * 4) & 0xfff;
}

static inline void widen(void *out, const uint8_t *packed, size_t first, size_t count, int bits)
{
    for (size_t i = 0; i < count; i++) {
        if (bits == 4)
            ((uint8_t *)out)[i] = (uint8_t)pixel_at(packed, first + i, bits);
        else
            ((uint16_t *)out)[i] = (uint16_t)pixel_at(packed, first + i, bits);
    }
}

/* A pixel of 12 bits may have only some of them in the lost packet. */
static void mark_packets(char *out, struct fl_low_depth depth, const uint8_t *packed, size_t first,
                         size_t count)
{
    const size_t size = fl_dtype_size(fl_low_depth_dtype(depth.bits));
    const size_t bits = (size_t)depth.bits, packet_bits = 8 * depth.packet_bytes;
    for (size_t packet = first * bits / packet_bits; packet * packet_bits < (first + count) * bits;
         packet++) {
        if (!fl_is_padding(packed + packet * depth.packet_bytes, depth.packet_bytes))
            continue;
        const size_t from = FL_MAX(packet * packet_bits / bits, first);
        const size_t to = FL_MIN(FL_DIVIDE_UP((packet + 1) * packet_bits, bits), first + count);
        memset(out + (from - first) * size, 0xff, (to - from) * size);
    }
}

static void mark_ones(char *out, int bits, const uint8_t *packed, size_t first, size_t count)
{
    const size_t size = fl_dtype_size(fl_low_depth_dtype(bits));
    for (size_t i = 0; i < count; i++)
        if (pixel_at(packed, first + i, bits) == (1U << bits) - 1)
            memset(out + i * size, 0xff, size);
}

void fl_low_depth_widen(void *out, struct fl_low_depth depth, const uint8_t *packed, size_t first,
                        size_t count)
{
    /* With a constant, each becomes a loop of its own. */
    if (depth.bits == 4)
        widen(out, packed, first, count, 4);
    else if (depth.bits == 8)
        widen(out, packed, first, count, 8);
    else
        widen(out, packed, first, count, 12);

    if (depth.is_padded && depth.packet_bytes)
        mark_packets(out, depth, packed, first, count);
    else if (depth.is_padded)
        mark_ones(out, depth.bits, packed, first, count);
}
