#include "proto/dialects/mask.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"

/* It tells that a pixel is virtual, which is no reason not to use it. */
#define TAG_BIT (UINT32_C(1) << 31)

static void take_words(struct fl_mask *mask, const char *words)
{
    for (size_t i = 0; i < fl_shape_pixels(mask->shape); i++) {
        uint32_t word;
        memcpy(&word, words + i * sizeof word, sizeof word);
        if (word & ~TAG_BIT) {
            mask->bits[i / 64] |= UINT64_C(1) << i % 64;
            mask->count++;
        }
    }
}

int fl_mask_read(struct fl_mask *mask, struct fl_shape shape, struct fl_packed words,
                 struct fl_error *error)
{
    fl_mask_clear(mask);
    const bool is_plain = words.codec == FL_CODEC_NONE;
    words.plain_bytes = fl_shape_pixels(shape) * sizeof(uint32_t);
    if (is_plain && words.bytes != words.plain_bytes)
        return fl_fail(error, -EINVAL, "it has %zu bytes, but " FL_SHAPE_FORMAT " needs %zu",
                       words.bytes, FL_SHAPE_ARGS(shape), words.plain_bytes);
    struct fl_blocks blocks;
    int rc = fl_blocks_open(&blocks, &words, error);
    if (rc < 0)
        return rc;

    mask->shape = shape;
    mask->words = fl_blob_create(words.plain_bytes);
    mask->bits = calloc(FL_DIVIDE_UP(fl_shape_pixels(shape), 64), sizeof *mask->bits);
    rc = mask->bits && mask->words ? fl_blocks_decode(blocks, mask->words->data, error)
                                   : fl_fail(error, -ENOMEM, "there is no memory for it");
    if (rc == 0)
        take_words(mask, (const char *)mask->words->data);
    else
        fl_mask_clear(mask);
    return rc;
}

void fl_mask_clear(struct fl_mask *mask)
{
    fl_blob_release(mask->words);
    free(mask->bits);
    *mask = (struct fl_mask){0};
}

#define DEFINE_LOWERING(bits)                                                              \
    static void lower_overflows_##bits(uint##bits##_t *pixels, size_t count, bool swapped) \
    {                                                                                      \
        const uint##bits##_t one = (uint##bits##_t)1 << (swapped ? (bits)-8 : 0);          \
        size_t i = 0;                                                                      \
        /* In blocks of a fixed length, which every compiler vectorises. */                \
        for (; i + 32 <= count; i += 32)                                                   \
            for (size_t j = 0; j < 32; j++)                                                \
                pixels[i + j] -= pixels[i + j] == UINT##bits##_MAX ? one : 0;              \
        for (; i < count; i++)                                                             \
            pixels[i] -= pixels[i] == UINT##bits##_MAX ? one : 0;                          \
    }
DEFINE_LOWERING(8)
DEFINE_LOWERING(16)
DEFINE_LOWERING(32)

/* Where the run of pixels that are all masked, or all not, ends. */
static size_t end_of_run(const struct fl_mask *mask, size_t at, size_t last, bool masked)
{
    while (at < last) {
        const uint64_t others = (masked ? ~mask->bits[at / 64] : mask->bits[at / 64]) >> at % 64;
        if (others)
            return FL_MIN(at + __builtin_ctzll(others), last);
        at += 64 - at % 64;
    }
    return last;
}

void fl_mask_apply(const struct fl_mask *mask, void *pixels, size_t pixel_bytes, bool swapped,
                   size_t first, size_t last)
{
    for (size_t at = first, end; at < last; at = end) {
        const bool masked = mask->bits[at / 64] >> at % 64 & 1;
        void *run = (char *)pixels + at * pixel_bytes;
        end = end_of_run(mask, at, last, masked);
        if (masked)
            memset(run, 0xff, mask->enabled ? (end - at) * pixel_bytes : 0);
        else if (pixel_bytes == 1)
            lower_overflows_8(run, end - at, swapped);
        else if (pixel_bytes == 2)
            lower_overflows_16(run, end - at, swapped);
        else
            lower_overflows_32(run, end - at, swapped);
    }
}
