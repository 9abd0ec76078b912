#include "kernels/chain/loaded_image.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct fl_loaded_image *fl_loaded_image_create(struct fl_shape shape, const void *pixels)
{
    const size_t count = fl_shape_pixels(shape);
    struct fl_loaded_image *image = malloc(sizeof *image + count * sizeof(float));
    if (!image)
        return NULL;
    *image = (struct fl_loaded_image){1, shape};
    memcpy(image->pixels, pixels, count * sizeof(float));
    for (size_t i = 0; i < count; i++)
        if (!isfinite(image->pixels[i]))
            image->pixels[i] = NAN;
    return image;
}

struct fl_loaded_image *fl_loaded_image_hold(struct fl_loaded_image *image)
{
    if (image)
        image->holders++;
    return image;
}

void fl_loaded_image_release(struct fl_loaded_image *image)
{
    if (image && atomic_fetch_sub(&image->holders, 1) == 1)
        free(image);
}
