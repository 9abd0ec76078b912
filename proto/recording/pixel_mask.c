#include "proto/recording/pixel_mask.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "proto/recording/chunk.h"

enum {
    /* NXmx's bits. */
    GAP = 1 << 0,
    DEAD = 1 << 1,
    BY_USER = 1 << 8,
    /* Ours, until the mask is finished. */
    WITHOUT_DATA = 1 << 30,

    /* A pixel that merely overflowed, or lost its packet, has data in one of so many images. */
    WHOLE_IMAGES = 4,
    MOST_IMAGES = 64,
};

#define VIRTUAL (UINT32_C(1) << 31) /* a tag, which masks nothing */

/* Returns false if the image's pixels are not simply some of the frame's. */
static bool take_announced(struct fl_pixel_mask *mask, const struct fl_recorded_frame *recorded,
                           const struct fl_recorded_image *image)
{
    const struct fl_blob *announced = recorded->experiment.mask;
    const struct fl_shape frame = recorded->images[FL_TRACK_RAW].shape;
    if (!announced || announced->bytes != fl_shape_pixels(frame) * sizeof(uint32_t) ||
        fabs(fl_affine_area(image->view)) != 1 ||
        fl_shape_pixels(mask->shape) > fl_shape_pixels(frame))
        return false;
    uint32_t *word = mask->words;
    for (int y = 0; y < mask->shape.height; y++) {
        for (int x = 0; x < mask->shape.width; x++, word++) {
            const struct fl_spot spot = fl_affine_spot(image->view, x + 0.5, y + 0.5);
            if (spot.x < 0 || spot.y < 0 || spot.x >= frame.width || spot.y >= frame.height)
                continue;
            const size_t pixel = (size_t)spot.y * frame.width + (size_t)spot.x;
            memcpy(word, announced->data + pixel * sizeof *word, sizeof *word);
        }
    }
    return true;
}

static bool take_markers(struct fl_pixel_mask *mask, const struct fl_recorded_image *image)
{
    const size_t size = fl_dtype_size(image->dtype);
    void *decoded;
    const char *pixels = fl_plain_pixels(image, &decoded);
    const void *marker =
        image->dtype == FL_FLOAT32 ? (const void *)&(float){-1} : "\xff\xff\xff\xff";
    for (size_t i = 0; pixels && i < fl_shape_pixels(mask->shape); i++)
        if (mask->words[i] & WITHOUT_DATA && memcmp(pixels + i * size, marker, size) != 0)
            mask->words[i] &= ~(uint32_t)WITHOUT_DATA;
    free(decoded);
    return pixels != NULL;
}

static bool begin(struct fl_pixel_mask *mask, const struct fl_recorded_frame *recorded,
                  const struct fl_recorded_image *image)
{
    const size_t pixels = fl_shape_pixels(image->shape);
    mask->shape = image->shape;
    mask->words = calloc(pixels, sizeof *mask->words);
    if (!mask->words)
        return false;
    mask->is_settled = take_announced(mask, recorded, image) || !image->has_invalid;
    for (size_t i = 0; i < pixels; i++) {
        const bool by_user =
            image->masked && image->masked->data[i] && !(mask->words[i] & ~VIRTUAL);
        mask->words[i] |= by_user ? BY_USER : mask->is_settled ? 0 : WITHOUT_DATA;
    }
    mask->is_from_images = !mask->is_settled;
    return true;
}

bool fl_pixel_mask_add(struct fl_pixel_mask *mask, const struct fl_recorded_frame *recorded,
                       enum fl_track track)
{
    const struct fl_recorded_image *image = &recorded->images[track];
    if (!mask->words && !begin(mask, recorded, image))
        return false;
    if (mask->is_settled)
        return true;
    mask->whole_images += !recorded->experiment.is_incomplete;
    mask->is_settled = ++mask->images == MOST_IMAGES || mask->whole_images == WHOLE_IMAGES;
    return take_markers(mask, image);
}

/* A line across the whole image that is masked lies between modules. */
static void mark_if_gap(uint32_t *first, size_t step, int count)
{
    int masked = 0;
    while (masked < count && first[masked * step])
        masked++;
    for (int i = 0; masked == count && i < count; i++)
        first[i * step] |= first[i * step] & WITHOUT_DATA ? GAP : 0;
}

void fl_pixel_mask_finish(struct fl_pixel_mask *mask)
{
    const struct fl_shape shape = mask->shape;
    if (!mask->is_from_images)
        return;
    for (int y = 0; y < shape.height; y++)
        mark_if_gap(mask->words + (size_t)y * shape.width, 1, shape.width);
    for (int x = 0; x < shape.width; x++)
        mark_if_gap(mask->words + x, shape.width, shape.height);
    for (uint32_t *word = mask->words; word < mask->words + fl_shape_pixels(shape); word++)
        if (*word & WITHOUT_DATA)
            *word = *word & GAP ? GAP : DEAD;
}

void fl_pixel_mask_clear(struct fl_pixel_mask *mask)
{
    free(mask->words);
    *mask = (struct fl_pixel_mask){0};
}
