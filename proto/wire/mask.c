#include "proto/wire/mask.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"

static void take_words(struct fl_mask *mask, const char *words)
{
    for (size_t i = 0; i < fl_shape_pixels(mask->shape); i++) {
        uint32_t word;
        memcpy(&word, words + i * sizeof word, sizeof word);
        if (word) {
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

    char *decoded = is_plain ? NULL : malloc(words.plain_bytes);
    mask->shape = shape;
    mask->bits = calloc(FL_DIVIDE_UP(fl_shape_pixels(shape), 64), sizeof *mask->bits);
    if (!mask->bits || !(is_plain || decoded))
        rc = fl_fail(error, -ENOMEM, "there is no memory for it");
    else if (decoded)
        rc = fl_blocks_decode(blocks, decoded, error);
    if (rc == 0)
        take_words(mask, is_plain ? words.data : decoded);
    else
        fl_mask_clear(mask);
    free(decoded);
    return rc;
}

void fl_mask_clear(struct fl_mask *mask)
{
    free(mask->bits);
    *mask = (struct fl_mask){0};
}

void fl_mask_apply(const struct fl_mask *mask, void *pixels, size_t pixel_bytes, size_t first,
                   size_t last)
{
    for (size_t at = first; at < last;) {
        const uint64_t ahead = mask->bits[at / 64] >> at % 64;
        if (ahead & 1) {
            const size_t run = FL_MIN(~ahead ? (size_t)__builtin_ctzll(~ahead) : 64, last - at);
            memset((char *)pixels + at * pixel_bytes, 0xff, run * pixel_bytes);
            at += run;
        } else {
            at += ahead ? (size_t)__builtin_ctzll(ahead) : 64 - at % 64;
        }
    }
}
